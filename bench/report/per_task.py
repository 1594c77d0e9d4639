"""The leaderboard's section for each test set, and the subsection with its published results."""

from collections.abc import Iterator, Sequence

from bench.contracts import PublishedResult
from bench.report.hardware_legend import HardwareLegend
from bench.report.notes import describe_incomplete_row, list_row_notes
from bench.report.resources import RESOURCE_METRICS, TIME_METRIC
from bench.report.row import LeaderboardRow, MeanStd
from bench.report.sections import Cells, NumericCell, ReportSection, SectionNote, format_mean_std
from bench.report.table import LeaderboardTable
from bench.scoring.bootstrap import MAX_RESAMPLED_PARTS
from bench.scoring.metrics import METRIC_TITLES
from bench.scoring.outcomes import UNSEEN_PART

LEGEND = (
    "Scores are percentages: the mean over seeds ± the sample standard deviation, then a 95% interval over posts."
    " ≈ marks a row that a paired test over posts and seeds cannot tell from the best, with Holm's correction."
    " A row marked too few seeds is not a tie: its runs are worse than the best row's, but the seeds vary too much"
    " to confirm that for the method. Time is the median number of seconds per 500 samples, from raw post to"
    " prediction: that of bench time, or else the runs' own. A note says why a row has none."
)


def build_task_sections(tables: Sequence[LeaderboardTable]) -> Iterator[ReportSection]:
    """Yield a section for each of `tables`, followed by a subsection if it has published results."""
    for table in tables:
        yield _build_measured_section(table)
        if table.published_results:
            yield _build_published_section(table.published_results)


def _build_measured_section(table: LeaderboardTable) -> ReportSection:
    record = table.latest
    size = f"{record.folds} folds" if record.folds else f"{record.samples:,} {record.on} samples"
    introduction = f"{size} of the {record.kind} kind."
    if table.positive_label:
        introduction += f" Precision, recall and F1 are those of the label {table.positive_label}."
    parts = {part for row in table.rows for part in row.parts}
    if (part_count := len(parts - {UNSEEN_PART})) > MAX_RESAMPLED_PARTS:
        introduction += f" The scores of its {part_count:,} parts are in the JSON and CSV reports."
        parts &= {UNSEEN_PART}
    hardware_legend = HardwareLegend(table.rows)
    rows = [_build_cells(table, row, parts, hardware_legend) for row in table.rows]
    notes = [
        SectionNote(table.get_row_name(row), ": " + " ".join(row_notes))
        for row in table.rows
        if (row_notes := list_row_notes(row))
    ]
    notes += [SectionNote(row.latest.model, describe_incomplete_row(row)) for row in table.incomplete_rows]
    return ReportSection(table.title, introduction, rows, notes + hardware_legend.build_notes(), table=table)


def _build_cells(
    table: LeaderboardTable, row: LeaderboardRow, parts: set[str], hardware_legend: HardwareLegend
) -> Cells:
    record = row.latest
    primary_metric = table.primary_metric
    headline_titles = " / ".join(METRIC_TITLES[metric] for metric in table.headline_metrics)
    return {
        "Model": record.model + row.status_suffix,
        "Best": table.get_rank_mark(row),
        "Training": row.training_description,
        "Prior": row.class_prior or "",
        "Images": row.images_description,
        **{METRIC_TITLES[metric]: _build_score_cell(row, metric) for metric in table.metrics},
        **{
            f"{METRIC_TITLES[primary_metric]}, {part}": _build_score_cell(row, primary_metric, part)
            for part in row.parts
            if part in parts
        },
        f"Middle three: {headline_titles}": _build_middle_three_cell(table, row),
        f"Published: {headline_titles}": _build_published_cell(table, row),
        "Folds" if record.folds else "Seeds": NumericCell(str(len(row.runs)), len(row.runs)),
        "s / 500": hardware_legend.build_time_cell(row),
        **{
            metric.title: ""
            if (value := metric.get_value(row)) is None
            else NumericCell(metric.format_value(value), value)
            for name, metric in RESOURCE_METRICS.items()
            if name != TIME_METRIC
        },
        "Number format": record.precision or "",
    }


def _build_score_cell(row: LeaderboardRow, metric: str, part: str | None = None) -> NumericCell:
    score = row.compute_mean_std(metric, part)
    interval = row.compute_interval(metric, part)
    annotation = "({:.1f}–{:.1f})".format(*interval) if interval else ""
    return NumericCell(format_mean_std(score), score.mean, annotation=annotation)


def _build_middle_three_cell(table: LeaderboardTable, row: LeaderboardRow) -> str:
    scores = [score for metric in table.headline_metrics if (score := row.compute_middle_three(metric))]
    return NumericCell(" / ".join(map(format_mean_std, scores)), scores[0].mean) if scores else ""


def _build_published_cell(table: LeaderboardTable, row: LeaderboardRow) -> str:
    if not (result := table.find_published_result(row)):
        return ""
    text = " / ".join(f"{result.metrics[metric]:.2f}" for metric in table.headline_metrics)
    return NumericCell(text, result.metrics[table.primary_metric])


def _build_published_section(results: Sequence[PublishedResult]) -> ReportSection:
    flags = list(dict.fromkeys(flag for result in results for flag in result.flags))
    rows = [_build_published_cells(result, flags) for result in results]
    introduction = "As the papers print them; not measured here."
    return ReportSection("Published figures", introduction, rows, footnotes=flags, is_subsection=True)


def _build_published_cells(result: PublishedResult, footnotes: Sequence[str]) -> Cells:
    seconds = result.seconds_per_500
    return {
        "Model": result.printed_name,
        "Training": " or ".join(result.training),
        **{
            METRIC_TITLES[metric]: NumericCell(format_mean_std(MeanStd(mean, result.deviations.get(metric))), mean)
            for metric, mean in result.metrics.items()
        },
        "s / 500": "" if seconds is None else NumericCell(f"{seconds:.2f}", seconds),
        "Source": result.table,
        "Flags": ", ".join(str(footnotes.index(flag) + 1) for flag in result.flags),
    }
