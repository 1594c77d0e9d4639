"""`bench check`: verifies that a model adapter follows the contract."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from bench.config.resolver import get_model_kinds
from bench.config.schema import Config
from bench.contracts import Kind
from bench.execution.conformance import verify_contract
from bench.planning.planner import plan_runs
from bench.system.console import log_message
from bench.system.kernels import use_reproducible_kernels


@dataclass(frozen=True)
class RuleResult:
    task: str
    model: str
    rule: str
    breach: str | None
    """How the model violates the rule, or None if it follows it."""


def check_model(config: Config, name: str, tasks: Sequence[str] = ()) -> list[RuleResult]:
    """Return the result of each rule for the model `name` on each of `tasks`.

    `tasks` defaults to the demo task of each kind that the model supports.
    """
    tasks = tasks or [f"demo-{kind}" for kind in get_args(Kind) if kind in get_model_kinds(config, name)]
    # In half precision, rounding alone makes predictions depend on the batch.
    precision = "float32" if config.run.precision == "auto" else config.run.precision
    config = config.override_run(
        models=[name], tasks=tasks, seeds=config.run.seeds[:1], limit=None, precision=precision
    )
    results = []
    for run in plan_runs(config):
        if run.model.name == name and run.is_first_seed:
            log_message(f"Checking {run}")
            with use_reproducible_kernels(run.candidates[0].device):
                results += [
                    RuleResult(run.task.name, run.row_name, *pair) for pair in verify_contract(run.candidates[0])
                ]
    return results
