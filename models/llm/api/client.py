"""Sends concurrent requests to an OpenAI-compatible server, and reuses saved replies."""

import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue

from bench.contracts import REFUSAL_REASONS, Context, Failure
from bench.errors import BenchError

from ..prompting.conversation import Conversation, Request
from ..prompting.reply import Reply
from .http_errors import RequestFailedError
from .prompt_truncation import TruncationDetector
from .request_encoder import RequestEncoder
from .request_fields import build_request_plan
from .saved_replies import SavedReplies
from .settings import ApiSettings
from .transport import Transport

# After this many consecutive samples without an answer, the server is assumed to be down or to reject all requests.
MAX_CONSECUTIVE_FAILURE_COUNT = 8
# After an interruption, the workers get this long to save the replies that have arrived.
SHUTDOWN_TIMEOUT_S = 0.3
# Ctrl-C does not interrupt a blocked queue read on Windows, or if the signal is delivered to another thread.
SIGNAL_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class ApiResult:
    """The server's reply for one sample."""

    sample_id: str
    reply: Reply
    cached: bool
    """The reply was saved before this call of `send_requests`."""


@dataclass
class _Batch:
    """The state that the workers of one `send_requests` call share."""

    outcomes: SimpleQueue[tuple[threading.Thread, ApiResult | Failure | Exception]] = field(default_factory=SimpleQueue)
    cancelled: threading.Event = field(default_factory=threading.Event)
    locks_by_key: dict[str, threading.Lock] = field(default_factory=dict)
    sent_keys: set[str] = field(default_factory=set)


class ApiClient:
    """The client of one run. Replies are saved in `context.output_directory`, so none is paid for twice."""

    def __init__(self, settings: ApiSettings, context: Context, max_new_tokens: int, *, ranks_labels: bool) -> None:
        plan = build_request_plan(settings, context.brief, max_new_tokens, ranks_labels=ranks_labels)
        self.settings = settings
        self.requires_logprobs = ranks_labels
        self.encoder = RequestEncoder(settings, plan, context.seed)
        self.transport = Transport(settings, context, plan)
        self.saved_replies = SavedReplies(settings, context)
        # The detector's requests would distort a timing.
        detects_truncation = settings.get_provider().truncates_prompts and context.allow_cache
        self.truncation_detector = TruncationDetector() if detects_truncation else None
        self.has_sent_request = False

    def send_requests(self, requests: Sequence[Request]) -> Generator[ApiResult | Failure]:
        """Yield a result for each of `requests`, in order of completion.

        An error that stops the run is raised after the results of the requests in flight. If the generator is closed
        or interrupted instead, those requests are abandoned: their workers are daemon threads.
        """
        batch = _Batch()
        pending_requests = deque(requests)
        workers: set[threading.Thread] = set()
        fatal_error: Exception | None = None
        failure_count = 0
        try:
            while True:
                # The first uncached request is sent alone, so that a wrong key, model id or price is detected early.
                max_worker_count = self.settings.concurrency if self.has_sent_request else 1
                while pending_requests and len(workers) < max_worker_count and not batch.cancelled.is_set():
                    request = pending_requests.popleft()
                    worker = threading.Thread(target=self._run_worker, args=(request, batch), daemon=True)
                    worker.start()
                    workers.add(worker)
                if not workers:
                    break
                try:
                    worker, outcome = batch.outcomes.get(timeout=SIGNAL_POLL_INTERVAL_S)
                except Empty:
                    continue
                workers.remove(worker)
                if isinstance(outcome, Exception):
                    fatal_error = fatal_error or outcome
                    batch.cancelled.set()
                    continue
                if isinstance(outcome, Failure) or not outcome.cached:
                    self.has_sent_request = True
                    failure_count = failure_count + 1 if isinstance(outcome, Failure) else 0
                if isinstance(outcome, Failure) and failure_count >= MAX_CONSECUTIVE_FAILURE_COUNT:
                    message = f"{failure_count} consecutive samples got no answer ({outcome.reason})."
                    fatal_error = fatal_error or BenchError(f"{message} Run again to resume.")
                    batch.cancelled.set()
                yield outcome
        finally:
            batch.cancelled.set()
            deadline_s = time.monotonic() + SHUTDOWN_TIMEOUT_S
            for worker in workers:
                worker.join(max(deadline_s - time.monotonic(), 0))
        if fatal_error:
            raise fatal_error

    def _run_worker(self, request: Request, batch: _Batch) -> None:
        outcome: ApiResult | Failure | Exception
        try:
            outcome = self._process_request(request, batch)
        except RequestFailedError as error:
            outcome = Failure(request.sample.id, str(error))
        except Exception as error:  # `send_requests` raises it in the calling thread
            outcome = error
        batch.outcomes.put((threading.current_thread(), outcome))

    def _process_request(self, request: Request, batch: _Batch) -> ApiResult:
        """Return the saved reply to `request`, or else send it and save the reply."""
        encoded = self.encoder.encode_request(request)

        def send_conversation(conversation: Conversation) -> Reply:
            probe = self.encoder.encode_request(replace(request, conversation=conversation))
            return self.transport.send_request(probe, batch.cancelled)

        with batch.locks_by_key.setdefault(encoded.key, threading.Lock()):  # an identical request waits for the first
            if reply := self.saved_replies.find_reply(encoded):
                return ApiResult(request.sample.id, reply, cached=encoded.key not in batch.sent_keys)
            reply = self.transport.send_request(encoded, batch.cancelled)
            self._check_logprobs(reply)
            if self.truncation_detector:
                self.truncation_detector.check_reply(request.conversation, reply, send_conversation)
            self.saved_replies.save_reply(encoded, reply)
            batch.sent_keys.add(encoded.key)
            return ApiResult(request.sample.id, reply, cached=False)

    def _check_logprobs(self, reply: Reply) -> None:
        has_answer = reply.text and reply.finish_reason not in REFUSAL_REASONS
        if self.requires_logprobs and has_answer and not reply.token_logprobs:
            raise BenchError("the server returned no log-probabilities. Set logprobs = false, and remove `calibrate`.")
