"""Derives the runs with shuffled or blank test images from the run with the original ones."""

from collections.abc import Sequence
from dataclasses import replace

from bench.config.resolver import ResolvedTask
from bench.data.image_ablation import ablate_images
from bench.planning.identity import hash_ablation
from bench.planning.run_spec import RunSpec
from bench.system.console import log_message


def group_by_training(tasks: Sequence[ResolvedTask]) -> list[list[ResolvedTask]]:
    """Return `tasks` in groups whose members differ only in `test_images`, in order of first occurrence."""
    keys = [
        replace(task, variant={}, alias_keys=frozenset(), name_indices={}, test_images="original") for task in tasks
    ]
    groups: dict[int, list[ResolvedTask]] = {}
    for task, key in zip(tasks, keys, strict=True):
        groups.setdefault(keys.index(key), []).append(task)  # the keys are not hashable
    return list(groups.values())


def expand_ablations(runs: Sequence[RunSpec], tasks: Sequence[ResolvedTask]) -> list[RunSpec]:
    """Return each of `runs`, the seeds of one row with the original images, once for each of `tasks`.

    The runs of one seed are adjacent, so that they can share a fitted model. A model without images is not ablated.
    """
    model = runs[0].model
    ablations = [task for task in tasks if task.test_images != "original"]
    if ablations and all(candidate.context.brief.images == "none" for candidate in runs[0].candidates):
        modes = " and ".join(dict.fromkeys(task.test_images for task in ablations))
        log_message(f"Skipping the {modes} test images of {tasks[0].name} for {model.name}: it receives no images.")
        tasks = [task for task in tasks if task.test_images == "original"]
        if model.preset.baseline and not tasks:  # every table has its baselines
            variant = {key: value for key, value in ablations[0].variant.items() if key != "test_images"}
            tasks = [replace(ablations[0], variant=variant, test_images="original")]
    return [_apply_task(run, task) for run in runs for task in tasks]


def _apply_task(run: RunSpec, task: ResolvedTask) -> RunSpec:
    mode = task.test_images
    candidates = [
        replace(c, inputs=replace(c.inputs, scored=ablate_images(c.inputs.scored, mode, run.seed)))
        if c.context.brief.images != "none"
        else c
        for c in run.candidates
    ]
    return replace(
        run,
        evaluation=replace(run.evaluation, task=task),
        candidates=tuple(candidates),
        identity=hash_ablation(run.identity, mode),
        group=hash_ablation(run.group, mode),
    )
