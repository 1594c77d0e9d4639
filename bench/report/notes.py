"""The sentences that qualify a row's scores. They are part of LEADERBOARD.md and leaderboard.json."""

from collections import Counter
from collections.abc import Iterator

from bench.report.caveats import describe_answer_rates, has_failed_answers, list_caveats
from bench.report.row import LeaderboardRow
from bench.storage.records import Record
from bench.system.formatting import format_settings


def describe_incomplete_row(row: LeaderboardRow) -> str:
    """Return the missing seeds of `row` and the command that adds them, as text that follows the row's name."""
    missing = f"{'fold' if row.latest.folds else 'seed'} {', '.join(map(str, row.missing_seeds))}"
    remedy = "bench score --seed adds it" if row.latest.source == "external" else "bench run resumes it"
    return f" is incomplete and unranked: it lacks {missing}. {remedy}."


def describe_degenerate_row(row: LeaderboardRow) -> str:
    """Return why the degenerate `row` is not ranked."""
    assert row.dominant_label
    label, share, _ = row.dominant_label
    consequence = "" if row.is_ablated else ", so it is neither ranked nor tested"  # `bench compare` tests an ablation
    return f"Degenerate: {share:.1%} of its predictions have one label ({label}){consequence}."


def describe_missing_time(row: LeaderboardRow) -> list[str]:
    """Return the sentence that says why `row` has no time, or no sentence if it has one."""
    return [f"No time: {reason}."] if (reason := row.no_time_reason) else []


def suggest_remedy(row: LeaderboardRow) -> str:
    """Return the settings to change for the degenerate `row`."""
    settings = row.latest.settings
    may_have_probabilities = row.latest.kind != "mabsa" and not row.sum_count("generated")
    remedies = {
        'set decoding = "constrained"': settings.get("decoding") == "free",
        "remove calibrate = false": settings.get("calibrate") is False and row.family == "llm",
        'set class_prior = "estimated"': row.class_prior == "uniform" and may_have_probabilities,
        'set class_prior = "uniform"': row.class_prior == "estimated",
        "raise `shots` or change `prompts`": row.family == "llm",
        "raise `epochs` or change `learning_rate`": "learning_rate" in settings,
    }
    options = "; ".join(remedy for remedy, applies in remedies.items() if applies)
    return f"To change that: {options or 'check that the model reads its input'}. Compare settings with `--on dev`."


def list_row_notes(row: LeaderboardRow) -> list[str]:
    """Return all notes on the complete `row`: its status, settings, caveats, evaluation, answers and API usage."""
    return [
        *_describe_status(row),
        *_describe_settings(row),
        *list_caveats(row),
        *_describe_evaluation(row),
        *_describe_answers(row),
        *_describe_usage(row),
    ]


def _describe_status(row: LeaderboardRow) -> Iterator[str]:
    record = row.latest
    if row.is_degenerate:
        yield describe_degenerate_row(row)
    if record.source == "external":
        yield "Predicted elsewhere, and scored here."
    elif not _is_named_after_preset(record):
        yield f"Based on {record.preset}."
    if row.is_replaced:
        yield f"Replaced by a newer row of this name (this one is from {record.requested[:16]})."


def _is_named_after_preset(record: Record) -> bool:
    """Return whether the model of `record` has its preset's name. Without `model_name`, the row's name must show it."""
    if record.model_name:
        return record.model_name == record.preset
    return record.model == record.preset or record.model.startswith(f"{record.preset} (")


def _describe_settings(row: LeaderboardRow) -> Iterator[str]:
    record = row.latest
    yield from dict.fromkeys(note for run in row.runs for note in run.notes)
    if record.changed:
        yield f"Settings: {format_settings(record.changed)}."
    if record.search:
        choice_counts = Counter(format_settings(run.chosen) for run in row.runs)
        choices = "; ".join(f"{choice} ({count}×)" for choice, count in sorted(choice_counts.items()))
        yield f"Chosen on dev: {choices}."


def _describe_evaluation(row: LeaderboardRow) -> Iterator[str]:
    if not row.draws:
        remedy = "bench run adds them" if row.latest.posts is None else "they need each run's predictions.jsonl"
        yield f"It has no intervals or tests: {remedy}."
    yield from describe_missing_time(row)


def _describe_answers(row: LeaderboardRow) -> Iterator[str]:
    if row.sum_count("generated") and not has_failed_answers(row):  # failed answers are a caveat
        yield describe_answer_rates(row)
    if unmatched_count := row.sum_count("unmatched_terms"):
        yield f"{100 * unmatched_count / row.sum_count('predicted_aspects'):.1f}% of its terms are not in the post."


def _describe_usage(row: LeaderboardRow) -> Iterator[str]:
    if row.latest.ran_on_server and row.sum_count("input_tokens"):
        yield f"Tokens: {row.sum_count('input_tokens'):,} in, {row.sum_count('output_tokens'):,} out."
    if reasoning_token_count := row.sum_count("reasoning_tokens"):
        yield f"Reasoning: {reasoning_token_count:,} of the {row.sum_count('output_tokens'):,} output tokens."
    if cached_token_count := sum(run.facts.get("cached_tokens", 0) for run in row.runs):
        yield f"The server read {cached_token_count:,} input tokens from its cache."
    if costs := [run.cost for run in row.runs if run.cost is not None]:
        yield f"Cost: {sum(costs):.4g}."
        if reused_count := sum(run.facts.get("reused_replies", 0) for run in row.runs):
            yield f"That counts {reused_count:,} saved replies, which were not paid for again."
        if calibration_cost := sum(run.facts.get("calibration_cost", 0) for run in row.runs):
            yield f"Calibration cost another {calibration_cost:.4g}."
