"""Enforces `max_requests` and `max_cost`, for all commands with the same output directory, server and model."""

import math
import threading
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bench.contracts import Context
from bench.errors import BenchError, BudgetExceededError

from ..prompting.reply import Reply
from .credentials import Credentials
from .ledger import Attempt, AttemptStatus, SpendingLedger
from .settings import ApiSettings
from .usage import compute_reply_cost


class BudgetTracker:
    """Each attempt reserves its maximum cost before it is sent, and settles its actual cost afterwards."""

    def __init__(self, settings: ApiSettings, output_directory: Path | None) -> None:
        self.settings = settings
        self.ledger = SpendingLedger(settings, output_directory)
        self._in_flight_count = 0
        self._condition = threading.Condition()

    def reserve_attempt(self, request_key: str, max_input_tokens: int, max_output_tokens: int) -> Attempt:
        """Record and return an unanswered attempt with the cost of `max_input_tokens` and `max_output_tokens`.

        This blocks while requests in flight could use up `max_cost`, and raises `BudgetExceededError` if the attempt
        would exceed a limit.
        """
        ledger = self.ledger
        prices = self.settings.prices
        with self._condition:
            while True:
                with ledger.lock_file():
                    ledger.load_new_attempts()
                    cost = None
                    if prices:  # some servers bill images or reasoning far above the estimate
                        cost = prices.compute_cost(max_input_tokens, max_output_tokens) + ledger.max_excess_cost
                    if ledger.request_count >= (self.settings.max_requests or math.inf):
                        raise self._create_limit_error(f"max_requests = {self.settings.max_requests} is reached")
                    if ledger.total_cost + (cost or 0) <= (self.settings.max_cost or math.inf):
                        attempt_id = uuid.uuid4().hex
                        attempt = Attempt(
                            attempt_id, request_key, "unanswered", max_input_tokens, max_output_tokens, cost
                        )
                        ledger.record_attempt(attempt)
                        self._in_flight_count += 1
                        return attempt
                if not self._in_flight_count:
                    cause = f"one more request could exceed max_cost = {self.settings.max_cost:g}"
                    raise self._create_limit_error(cause)
                self._condition.wait()

    def settle_attempt(self, attempt: Attempt, status: AttemptStatus, reply: Reply | None = None) -> None:
        """Record the `status` of `attempt`. It keeps its reserved cost if it is unanswered, or `reply` has no usage."""
        prices = self.settings.prices
        settled = replace(attempt, status=status)
        if status in ("rejected", "unsent"):
            settled = replace(settled, input_tokens=0, output_tokens=0, cost=0)
        elif reply and reply.input_tokens is not None:
            cost = compute_reply_cost(reply, prices)
            estimated_cost = prices.compute_cost(attempt.input_tokens, attempt.output_tokens) if prices else 0
            settled = replace(
                settled,
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens or 0,
                cost=cost,
                excess_cost=max((cost or 0) - estimated_cost, 0),
            )
        with self._condition:
            self._in_flight_count -= 1
            self._condition.notify_all()
            with self.ledger.lock_file():
                self.ledger.record_attempt(settled)

    def _create_limit_error(self, cause: str) -> BudgetExceededError:
        ledger = self.ledger
        totals = f"{ledger.request_count:,} requests to this model"
        if self.settings.prices:
            totals += f", which cost {round(ledger.total_cost, 9):.6g}"
        return BudgetExceededError(
            f"{cause}. All commands on this output directory have sent {totals}."
            " Raise the limit, and run again to resume."
        )


def check_spending_limit(settings: ApiSettings) -> None:
    """Raise `BenchError` if `settings` uses an API key, and has neither `max_requests` nor `max_cost`."""
    credentials = Credentials.read_environment(settings)
    if (credentials.api_key or credentials.values_by_path) and not (settings.max_cost or settings.max_requests):
        raise BenchError(
            "a run that sends an API key needs a spending limit: set `max_requests`, or `max_cost` and `prices`."
            " `bench run --dry-run` estimates both."
        )


def reserve_timing_usage(settings: ApiSettings, context: Context, usage: Mapping[str, float]) -> None:
    """Add `usage` to the spent and planned total, and raise `BenchError` if that exceeds a limit of `settings`.

    `bench time` caches no replies, so reaching a limit midway would waste every request that was already sent.
    """
    key = (Counter, settings.base_url, settings.model)
    if key not in context.grid_state:
        ledger = SpendingLedger(settings, context.output_directory)
        context.grid_state[key] = Counter({"requests": ledger.request_count, "cost": ledger.total_cost})
    planned_usage = context.grid_state[key]
    planned_usage.update(usage)
    for name, limit in (("requests", settings.max_requests), ("cost", settings.max_cost)):
        if limit and planned_usage[name] > limit:
            raise BenchError(
                f"the timing needs max_{name} of about {planned_usage[name]:.6g}, including earlier commands, but"
                f" max_{name} = {limit:g}. Raise it, or lower --samples, --repeats or --singles."
            )
