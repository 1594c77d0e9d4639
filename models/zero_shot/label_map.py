"""Matches the labels of a classification checkpoint with the labels of a task."""

from collections.abc import Collection, Sequence

from bench.contracts import Brief
from bench.errors import BenchError

from .settings import ClassifierSettings, NliSettings


def resolve_label_map(
    settings: ClassifierSettings, checkpoint_labels: Sequence[str], brief: Brief
) -> dict[str, str | None]:
    """Return the task label of each of `checkpoint_labels`, or None for one in `settings.ignored_labels`.

    A label of the checkpoint or of the task that is neither mapped nor excluded in `settings` raises `BenchError`.
    """

    def create_error(problem: str) -> BenchError:
        return BenchError(
            f"{problem} The labels of {settings.checkpoint} are {_format_labels(checkpoint_labels)}."
            f" The task's labels are {_format_labels(brief.labels)}."
        )

    def require_label(name: str, labels: Sequence[str], setting: str, owner: str) -> str:
        if (label := _find_label(name, labels)) is None:
            raise create_error(f"`{setting}` has {name!r}, which is not a label of the {owner}.")
        return label

    label_map: dict[str, str | None] = {}
    for setting, pairs in (
        ("label_map", settings.label_map.items()),
        ("ignored_labels", dict.fromkeys(settings.ignored_labels).items()),
    ):
        for name, target in pairs:
            if (label := require_label(name, checkpoint_labels, setting, "checkpoint")) in label_map:
                raise create_error(f"{label!r} occurs more than once in `label_map` and `ignored_labels`.")
            label_map[label] = None if target is None else require_label(target, brief.labels, setting, "task")
    labels_by_word = {word: label for label, word in brief.label_words.items()}
    for label in checkpoint_labels:
        target = _find_label(label, brief.labels) or labels_by_word.get(_find_label(label, labels_by_word) or "")
        if target:
            label_map.setdefault(label, target)
    if unmapped := [label for label in checkpoint_labels if label not in label_map]:
        raise create_error(
            f"no task label matches {_format_labels(unmapped)} of the checkpoint. Map each in `label_map`, as in"
            f' {{ "{unmapped[0]}" = "TASK LABEL" }}, or list it in `ignored_labels`. The model card has their meanings.'
        )

    targets = set(label_map.values()) - {None}
    missing = {require_label(name, brief.labels, "missing_labels", "task") for name in settings.missing_labels}
    if mapped := [label for label in brief.labels if label in missing & targets]:
        raise create_error(f"`missing_labels` has {_format_labels(mapped)}, which a checkpoint label maps to.")
    if len(targets) < 2:
        raise create_error("the checkpoint's labels must map to at least two task labels, or the answer is constant.")
    if unreachable := [label for label in brief.labels if label not in targets | missing]:
        raise create_error(
            f"no checkpoint label maps to {_format_labels(unreachable)}, which would never be predicted."
            f" Change `label_map`, or accept that with missing_labels = {unreachable}."
        )
    return {label: label_map[label] for label in checkpoint_labels}


def find_entailment_index(settings: NliSettings, checkpoint_labels: Sequence[str]) -> int:
    """Return the index of the entailment class in `checkpoint_labels`. Raise `BenchError` unless there is one."""
    if settings.entailment_label is None:
        matches = [label for label in checkpoint_labels if label.casefold().startswith("entail")]
        label = matches[0] if len(matches) == 1 else None
        problem = "cannot identify the entailment class"
    else:
        label = _find_label(settings.entailment_label, checkpoint_labels)
        problem = f"`entailment_label` {settings.entailment_label!r} is unknown"
    if label is None:
        raise BenchError(
            f"{problem}: the labels of {settings.checkpoint} are {_format_labels(checkpoint_labels)}."
            " Set `entailment_label` to one of them, or `checkpoint` to an NLI model."
        )
    return checkpoint_labels.index(label)


def _find_label(name: str, labels: Collection[str]) -> str | None:
    """Return the item of `labels` that equals `name`, or else the only one that equals it ignoring case."""
    if name in labels:
        return name
    matches = [label for label in labels if label.casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def _format_labels(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels))
