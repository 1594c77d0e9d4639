"""Renders the result of `bench compare --disagreements`."""

from collections.abc import Sequence

from bench.cli.views.compare import build_caveat_notes, describe_conditions
from bench.cli.views.show import MAX_TEXT_LENGTH
from bench.commands.disagreements import Disagreement, Disagreements, MajorityAnswer, Side
from bench.report.error_examples import ErrorExamples, format_answer, truncate_text
from bench.report.formats import ReportFormat
from bench.report.leaderboard import render_sections
from bench.report.sections import Cells, NumericCell, ReportSection
lazy from bench.commands.error_examples import build_error_example

RESULT_TITLES = {
    "first": "Only first",
    "second": "Only second",
    "both": "Both",
    "neither": "Neither",
    "undecided": "Undecided",
}


def render_disagreements(result: Disagreements, report_format: ReportFormat) -> str:
    """Return `result` in `report_format`. On an HTML page, samples that have an example are shown with their images."""
    count_rows = [
        {"Right": RESULT_TITLES[name], "Samples": NumericCell(f"{count:,}", count)}
        for name, count in result.counts.items()
        if count or name != "undecided"
    ]
    notes = build_caveat_notes(result.first, result.second)
    sections = [ReportSection(f"Disagreements on {result.task}", _describe_method(result), count_rows, notes)]
    examples = {}
    names: dict[Side, str] = {"first": result.first.model, "second": result.second.model}
    for side, name in names.items():
        if not (samples := [sample for sample in result.samples if sample.correct == side]):
            continue
        title = f"Only {name} is right"
        introduction = f"{len(samples):,} of {result.counts[side]:,} samples, the most consistent over runs first."
        introduction += " --max-samples lists more." * (len(samples) < result.counts[side])
        if report_format == "html" and samples[0].example:
            sections.append(ReportSection(title, introduction, []))
            examples[title] = [_build_cards(samples, result)]
        else:
            sections.append(ReportSection(title, introduction, [*map(_build_cells, samples)]))
    return render_sections(report_format, "Disagreements" * (report_format == "html"), "", sections, examples)


def _describe_method(result: Disagreements) -> str:
    sentences = [f"First is {result.first.model}, and second is {result.second.model}."]
    if max(len(result.first.seeds), len(result.second.seeds)) > 1:
        sentences.append(
            "A row is right or wrong on a sample if it is so in more than half of the runs that scored it."
        )
    if result.counts["undecided"]:
        sentences.append("A sample is undecided if a row is right in exactly half.")
    if result.kind == "mabsa":
        sentences.append("A run is right on a post if it has every gold aspect with its label, and no other aspect.")
    return " ".join([*sentences, *describe_conditions(result.first, result.second)])


def _build_cards(samples: Sequence[Disagreement], result: Disagreements) -> ErrorExamples:
    cards = [build_error_example(sample.example, _format_fields(sample)) for sample in samples if sample.example]
    has_ablation = any(row.test_images != "original" for row in (result.first, result.second))
    return ErrorExamples("Samples" + ", shown with the original images" * has_ablation, cards, is_expanded=True)


def _build_cells(sample: Disagreement) -> Cells:
    text = sample.example.text if sample.example else ""
    return _format_fields(sample) | {"Text": truncate_text(text, MAX_TEXT_LENGTH)}


def _format_fields(sample: Disagreement) -> dict[str, str]:
    text = sample.example.text if sample.example else None

    def format_prediction(answer: MajorityAnswer) -> str:
        run_counts = f" (right in {answer.correct_runs} of {answer.runs})" * (answer.runs > 1)
        return format_answer(answer.predicted, text) + run_counts

    return {
        "Id": sample.id,
        "Aspect": (sample.example and sample.example.aspect) or "",
        "Gold": format_answer(sample.gold, text),
        "First": format_prediction(sample.first),
        "Second": format_prediction(sample.second),
    }
