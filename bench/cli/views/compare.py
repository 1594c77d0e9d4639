"""Renders the result of `bench compare`."""

from collections.abc import Iterator, Sequence

from bench.commands.compare import ComparedRow, Comparison
from bench.report.formats import ReportFormat
from bench.report.leaderboard import render_sections
from bench.report.row import MeanStd
from bench.report.sections import ReportSection, SectionNote, format_mean_std
from bench.scoring.metrics import METRIC_TITLES


def render_comparisons(comparisons: Sequence[Comparison], report_format: ReportFormat) -> str:
    """Return `comparisons`, which are of the same two rows, in `report_format`."""
    rows = []
    for comparison in comparisons:
        rows.append(
            {
                "Metric": METRIC_TITLES[comparison.metric],
                "First": format_mean_std(MeanStd(comparison.first.mean, comparison.first.deviation)),
                "Second": format_mean_std(MeanStd(comparison.second.mean, comparison.second.deviation)),
                "Difference": f"{comparison.difference:+.2f}",
                "95% interval": "{:+.2f} to {:+.2f}".format(*comparison.interval),
                "p": _format_p_value(comparison.p),
                "p, posts only": _format_p_value(comparison.p_posts_only),
                "Better": _format_verdict(comparison),
            }
        )
    first, second = comparisons[0].first, comparisons[0].second
    title = f"Paired test on {comparisons[0].task}"
    section = ReportSection(title, _describe_test(comparisons[0]), rows, build_caveat_notes(first, second))
    return render_sections(report_format, "", "", [section])


def build_caveat_notes(first: ComparedRow, second: ComparedRow) -> list[SectionNote]:
    """Return a note for each of `first` and `second` that has caveats."""
    return [SectionNote(row.model, ": " + " ".join(row.caveats)) for row in (first, second) if row.caveats]


def describe_conditions(first: ComparedRow, second: ComparedRow) -> Iterator[str]:
    """Yield a sentence for each difference in training between `first` and `second`, and for each degenerate row."""
    if first.training_description != second.training_description:
        yield f"Their training data differs: {first.training_description}, and {second.training_description}."
    if {first.class_prior, second.class_prior} == {"estimated", "uniform"}:
        yield f"Their class priors differ: {first.class_prior}, and {second.class_prior}."
    for row in (first, second):
        if row.degenerate:
            yield f"{row.model} is degenerate: it gives nearly every sample one label."


def _format_verdict(comparison: Comparison) -> str:
    if not comparison.tested:
        return "not tested: degenerate"
    if not comparison.different:
        return "cannot tell: too few seeds" if comparison.too_few_seeds else "cannot tell"
    better = comparison.first if comparison.difference > 0 else comparison.second
    return f"{better.model} (these runs only)" if comparison.single_seed_test else better.model


def _describe_test(comparison: Comparison) -> str:
    first, second = comparison.first, comparison.second
    first_name, second_name = (f"{r.model} ({len(r.seeds)} run{'s' * (len(r.seeds) > 1)})" for r in (first, second))
    has_several_seeds = min(len(first.seeds), len(second.seeds)) > 1
    seed_clause = "and of seeds" if has_several_seeds else "but not for the seed of a row with one run"
    sentences = [
        f"First is {first_name}, and second is {second_name}.",
        f"The interval and p account for the sampling of posts {seed_clause}.",
        "The p for posts only applies to these particular runs.",
    ]
    test_images = f"{first.test_images}, and {second.test_images}"
    if comparison.ablation:
        sentences.append(f"They are the same model, so the difference is the effect of its test images: {test_images}.")
    elif first.test_images != second.test_images:
        sentences.append(f"Their test images differ: {test_images}.")
    return " ".join([*sentences, *describe_conditions(first, second)])


def _format_p_value(value: float) -> str:
    return "below 0.001" if value < 0.001 else f"{value:.3f}"
