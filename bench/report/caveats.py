"""The sentences that change how a row's scores are read. Every report that shows a score also shows these."""

from collections.abc import Iterator

from bench.report.row import LeaderboardRow


def list_caveats(row: LeaderboardRow) -> list[str]:
    """Return the caveats of the complete `row`, on its training data, inputs, answers and seeds."""
    caveats = [*_describe_training(row), *_describe_inputs(row)]
    if has_failed_answers(row):
        caveats.append(describe_answer_rates(row))
    if row.has_single_seed:
        caveats.append("One seed only: intervals and tests omit the variance between seeds.")
    return caveats


def has_failed_answers(row: LeaderboardRow) -> bool:
    """Return whether any answer of `row` was unparseable, empty, cut off or refused."""
    return any(map(row.sum_count, ("unparseable", "empty", "cut_off", "refused")))


def describe_answer_rates(row: LeaderboardRow) -> str:
    """Return the percentage of the answers of `row` with each kind of failure."""
    count_names = ("unparseable", "empty", "cut_off", *(["refused"] if row.sum_count("refused") else []))
    rates = (f"{name.replace('_', ' ')} {row.compute_percentage(name):.1f}%" for name in count_names)
    return f"Answers: {', '.join(rates)}."


def describe_ablation(row: LeaderboardRow) -> list[str]:
    """Return the sentence that says how the test images of `row` were replaced, or no sentence if they were not."""
    return [f"Its test images were {row.latest.test_images}, so it is not ranked."] if row.is_ablated else []


def _describe_training(row: LeaderboardRow) -> Iterator[str]:
    record = row.latest
    if row.has_no_training_data:
        yield "No training data: it read no train or dev labels."
        return
    if row.train_task_name:
        yield f"Transfer: trained on {row.train_task_name}."
    if row.is_outdated:
        yield "Its training data has been edited since it ran."
    if row.trains_on_dev:
        yield "Trained on dev as well as on train."
    if seen_total := sum(run.seen for run in row.runs):
        is_constant = all(run.seen == record.seen for run in row.runs)
        seen_count = f"{record.seen:,}" if is_constant else f"On average, {seen_total / len(row.runs):.1f}"
        yield f"{seen_count} of the {record.samples:,} test rows are also in its training or dev data."


def _describe_inputs(row: LeaderboardRow) -> Iterator[str]:
    record = row.latest
    yield from describe_ablation(row)
    if record.images == "none":
        yield "Every image was blank."
    split_counts = []
    # Seeds and folds can draw different samples, so their counts can differ.
    for split in dict.fromkeys(split for run in row.runs for split in run.missing_images):
        counts = {run.missing_images.get(split, 0) for run in row.runs}
        split_counts.append(f"{'up to ' * (len(counts) > 1)}{max(counts)} in {split}")
    if split_counts:
        yield f"Missing or broken images: {', '.join(split_counts)}."
    if truncated_count := record.counts.get("posts_cut"):
        yield f"{truncated_count} of {record.samples} posts were cut to max_length."
