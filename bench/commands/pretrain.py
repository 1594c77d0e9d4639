"""`bench pretrain`: runs a model's pre-training step without a task."""

from dataclasses import dataclass

from bench.config.resolver import resolve_models
from bench.config.schema import Config
from bench.errors import BenchError, prefix_errors
from bench.planning.planner import plan_pretraining, select_runtime
from bench.planning.pretraining import CachedPretraining
from bench.system import hub
from bench.system.formatting import format_row_name


@dataclass(frozen=True)
class PretrainingResult:
    model: str
    scores: dict[str, float]
    weights: str
    """The path of the weights file."""


def pretrain_model(config: Config, name: str, *, refresh: bool = False) -> list[PretrainingResult]:
    """Run each distinct pre-training of the model `name` that is not cached, and return the results of all.

    `refresh` pins checkpoints to their latest revisions first.
    """
    hub.set_requested_revisions(config.file.revisions)
    plans: dict[str, tuple[str, CachedPretraining]] = {}
    for model in resolve_models(config, name):
        for _, settings in model.candidates:
            with prefix_errors(name):
                if step := model.adapter_class(settings).get_pretraining():
                    for checkpoint in step.list_checkpoints() if refresh else ():
                        hub.pin_latest_revision(checkpoint)
                    plan = plan_pretraining(step, config, select_runtime(config, refresh=refresh))
                    plans.setdefault(plan.identity, (format_row_name(name, model.variant), plan))
    if not plans:
        raise BenchError(f"{name} has no pre-training step to run")
    return [PretrainingResult(row, plan.ensure_trained(), str(plan.weights_file)) for row, plan in plans.values()]
