"""Synthetic records of sweeps, transfer and image ablations, with or without predictions."""

from report_helpers import write_records

from bench.planning.identity import hash_ablation
from bench.scoring.outcomes import Outcome
from bench.storage.record_scores import update_scores
from bench.system.formatting import format_row_name, format_settings
from bench.system.hashing import hash_values


def write_variant(model_name, scores, model_variant=None, task_variant=None, **overrides):
    """Write the records of one row of a sweep, and return their run directories."""
    task_variant = task_variant or {}
    variant = (model_variant or {}) | task_variant
    name = format_row_name(model_name, variant)
    test_images = task_variant.get("test_images", "original")
    fit_variant = {key: value for key, value in variant.items() if key != "test_images"}
    fields = {
        "group": hash_ablation(hash_values(model_name, fit_variant, overrides)[:8], test_images),
        "preset": model_name,
        "model_name": model_name,
        "variant": variant,
        "task_variant": format_settings(task_variant),
        "task_preset": "own",
        "test_images": test_images,
        "train_task": task_variant.get("train_task"),
    }
    return write_records(name, scores, **fields | overrides)


def write_predictions(model_name, gold, predictions_by_seed, task_variant=None, **overrides):
    """Write a scored run of `model_name` for each list in `predictions_by_seed`, with the answers `gold`."""
    fields = {"samples": len(gold), "posts": len(gold), "labels": ["a", "b", "c"]} | overrides
    for directory, predictions in zip(
        write_variant(model_name, [0] * len(predictions_by_seed), None, task_variant, **fields),
        predictions_by_seed,
        strict=True,
    ):
        outcomes = [Outcome(f"s{index}", *pair) for index, pair in enumerate(zip(gold, predictions, strict=True))]
        directory.write_outcomes(outcomes)
        directory.write_record(update_scores(directory.read_record(), outcomes, None))
