"""Sends one request, with retries and within the spending limits."""

import random
import threading
import weakref
from dataclasses import replace

import httpx2
import openai
import tenacity

from bench.contracts import Context
from bench.system.hashing import hash_values
from bench.system.timer import invalidate_time

from ..prompting.reply import Reply
from .budget import BudgetTracker
from .credentials import Credentials, is_openai_url
from .field_negotiation import FieldNegotiator
from .http_errors import ErrorResponse, RequestFailedError, convert_error_response
from .ledger import AttemptStatus
from .providers import RequestFields
from .request_encoder import EncodedRequest
from .request_fields import RequestPlan
from .responses import parse_response
from .settings import ApiSettings
from .usage import estimate_max_token_count

INITIAL_RETRY_DELAY_S = 0.5
MAX_BACKOFF_S = 120
# A gateway reports these if the model's server is still working, so the request may be billed.
GATEWAY_TIMEOUT_STATUSES = (504, 524)
_CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class Transport:
    """The connection of one run to the server of `settings`. Its methods are thread-safe."""

    def __init__(self, settings: ApiSettings, context: Context, plan: RequestPlan) -> None:
        self.settings = settings
        self.max_output_tokens: int = plan.fields[plan.alternative_names[0][0]]
        self.credentials = Credentials.read_environment(settings)
        self.budget = BudgetTracker(settings, context.output_directory)
        negotiator_key = (FieldNegotiator, hash_values(settings.base_url, repr(plan.fields)))
        self.negotiator: FieldNegotiator = context.grid_state.setdefault(
            negotiator_key, FieldNegotiator(settings, plan)
        )
        self.sdk_client = _create_sdk_client(settings, self.credentials.api_key)
        weakref.finalize(self, self.sdk_client.close)

    def send_request(self, request: EncodedRequest, cancelled: threading.Event) -> Reply:
        """Return the reply to `request`, or raise `RequestFailedError`. No attempt starts once `cancelled` is set."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, RequestFailedError) and error.retryable),
            stop=tenacity.stop_after_attempt(self.settings.retries + 1),
            wait=_compute_retry_delay_s,
            sleep=lambda delay_s: _sleep_unless_cancelled(delay_s, cancelled),
            before_sleep=lambda _: invalidate_time("a request was retried after a rate limit or an error"),
            reraise=True,
        )
        reply = self.negotiator.send_body(
            request.body, lambda body: retrying(self._send_once, request, body, cancelled)
        )
        return replace(reply, unanswered_count=self.budget.ledger.unanswered_counts[request.key])

    def _send_once(self, request: EncodedRequest, body: RequestFields, cancelled: threading.Event) -> Reply:
        max_input_tokens = estimate_max_token_count(request.conversation)
        attempt = self.budget.reserve_attempt(request.key, max_input_tokens, self.max_output_tokens)
        status: AttemptStatus = "unanswered"
        reply = None
        try:
            if cancelled.is_set():
                status = "unsent"
                raise RequestFailedError("the run was cancelled before the request was sent", retryable=False)
            body = self.credentials.add_fields(body)
            response = self.sdk_client.post("/chat/completions", body=body, cast_to=httpx2.Response)
            reply = parse_response(response.content, self.credentials)
            status = "answered"
            return reply
        except openai.APIStatusError as error:
            if error.status_code not in GATEWAY_TIMEOUT_STATUSES:
                status = "rejected"
            error_response = ErrorResponse.parse_response(error.response, self.credentials)
            if error_response.is_filtered:
                return Reply(error_response.describe_error(), "content_filter", None, None)
            raise convert_error_response(error_response, self.settings) from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, _CONNECT_ERRORS):
                status = "unsent"
            reason = f"{self.settings.base_url}: {error} {error.__cause__ or ''}".strip()
            raise RequestFailedError(self.credentials.redact_text(reason)) from None
        finally:
            self.budget.settle_attempt(attempt, status, reply)


def _create_sdk_client(settings: ApiSettings, api_key: str | None) -> openai.OpenAI:
    limits = httpx2.Limits(max_connections=settings.concurrency, max_keepalive_connections=settings.concurrency)
    client = openai.OpenAI(
        base_url=settings.base_url,
        api_key=api_key or "none",
        timeout=settings.timeout_s,
        max_retries=0,  # the ledger must count every attempt, so only `Transport` retries
        # A redirect would forward the body, with the values of `options_env`, to any host.
        http_client=openai.DefaultHttpxClient(limits=limits, follow_redirects=not settings.options_env),
    )
    if not is_openai_url(settings.base_url):  # values that the SDK reads from OPENAI_* variables are for OpenAI only
        client.organization = None
        client.project = None
        client._custom_headers = {}
    return client


def _sleep_unless_cancelled(delay_s: float, cancelled: threading.Event) -> None:
    if cancelled.wait(delay_s):
        raise RequestFailedError("the run was cancelled before the request was retried")


def _compute_retry_delay_s(state: tenacity.RetryCallState) -> float:
    """Return the delay that the response requests, or else an exponential backoff with jitter."""
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, RequestFailedError) and error.retry_after_s is not None:
        return error.retry_after_s
    backoff_s = tenacity.wait_exponential(INITIAL_RETRY_DELAY_S)(state)
    return min(backoff_s * random.uniform(0.5, 1), MAX_BACKOFF_S)
