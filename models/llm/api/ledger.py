"""Records every request to one server and model in the output directory, so that all commands share its limits."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

lazy from filelock import FileLock

from bench.system.hashing import hash_values

from ..jsonl_cache import JsonlLog
from .settings import ApiSettings

AttemptStatus = Literal["unanswered", "answered", "rejected", "unsent"]


@dataclass(frozen=True)
class Attempt:
    """A line of the ledger, whose keys are the field names. It replaces an earlier line with the same `id`."""

    id: str
    request_key: str
    status: AttemptStatus
    """An attempt is "unanswered" from before it is sent, so a timeout or a killed process leaves it counted."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """The maximum cost while the attempt is unanswered. It is None if the command had no `prices`."""
    excess_cost: float = 0
    """The amount by which the billed cost exceeded the estimated maximum."""


class SpendingLedger:
    """The totals of the attempts for the server and model of `settings`. It is not thread-safe."""

    def __init__(self, settings: ApiSettings, output_directory: Path | None) -> None:
        endpoint_hash = hash_values(settings.base_url.rstrip("/"), settings.model)[:12]
        self.path = output_directory / f"spending-{endpoint_hash}.jsonl" if output_directory else None
        self.prices = settings.prices
        self.request_count = 0
        self.total_cost = 0.0
        self.max_excess_cost = 0.0
        self.unanswered_counts: Counter[str] = Counter()
        """The number of unanswered attempts, by request key."""
        self._attempts: dict[str, Attempt] = {}
        self._log = JsonlLog(self.path)
        self.load_new_attempts()

    def lock_file(self) -> AbstractContextManager[object]:
        """Return a context manager that excludes other processes from the file."""
        return FileLock(self.path.with_name(f".{self.path.stem}.lock")) if self.path else nullcontext()

    def load_new_attempts(self) -> None:
        """Update the totals with the attempts that any process has recorded since the previous call."""
        for values in self._log.read_new_objects():
            self._apply_attempt(Attempt(**values))

    def record_attempt(self, attempt: Attempt) -> None:
        """Append `attempt` to the file, and update the totals. The caller holds `lock_file`."""
        if self.path:
            self._log.append_object(asdict(attempt))
            self.load_new_attempts()
        else:
            self._apply_attempt(attempt)

    def _apply_attempt(self, attempt: Attempt) -> None:
        if previous := self._attempts.get(attempt.id):
            self._add_to_totals(previous, -1)
        self._add_to_totals(attempt, 1)
        self._attempts[attempt.id] = attempt
        self.max_excess_cost = max(self.max_excess_cost, attempt.excess_cost)

    def _add_to_totals(self, attempt: Attempt, sign: int) -> None:
        cost = attempt.cost
        if cost is None:
            cost = self.prices.compute_cost(attempt.input_tokens, attempt.output_tokens) if self.prices else 0
        self.total_cost += sign * cost
        self.request_count += sign * (attempt.status != "unsent")
        self.unanswered_counts[attempt.request_key] += sign * (attempt.status == "unanswered")
