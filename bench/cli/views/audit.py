"""Renders the result of `bench data check`."""

from collections.abc import Mapping

from bench.commands.audit import Audit, SplitOverlap, SplitStatistics
from bench.report import markdown
from bench.report.sections import ReportSection, SectionNote

MAX_LISTED_IDS = 3


def render_audit(audit: Audit) -> str:
    """Return `audit` as Markdown."""
    label_rows = [
        {"Label": label} | {name: _format_label_share(split, label) for name, split in audit.splits.items()}
        for label in audit.splits["test"].labels
    ]
    unreadable_notes = [
        SectionNote(name, f": unreadable, such as {', '.join(split.unreadable)}")
        for name, split in audit.splits.items()
        if split.unreadable
    ]
    overlap_notes = [
        SectionNote(
            name, f": repeats the test ids {', '.join(ids[:MAX_LISTED_IDS])}{', …' * (len(ids) > MAX_LISTED_IDS)}"
        )
        for name, overlap in audit.overlap.items()
        if (ids := overlap.repeated_ids)
    ]
    duplicate_definition = (
        "A duplicate has an earlier row's text, aspect and image. It conflicts if their labels differ."
    )
    overlap_definition = "Test samples whose whole row, text, or image pixels also occur in another split."
    sections = [
        ReportSection("Splits", duplicate_definition, _format_counts(audit, audit.splits), unreadable_notes),
        ReportSection("Labels", "", label_rows),
        ReportSection("Overlap with test", overlap_definition, _format_counts(audit, audit.overlap), overlap_notes),
    ]
    legend = " ".join([f"The {audit.kind} kind, with the training data {audit.training}.", *audit.notes])
    return markdown.render_document(audit.task, legend, sections)


def _format_counts(audit: Audit, splits: Mapping[str, SplitStatistics | SplitOverlap]) -> list[dict[str, str]]:
    """Return a table row for each of `splits`, with a column for each integer field."""
    return [
        {"Split": name}
        | {
            key.replace("picture", "image").replace("_", " ").capitalize(): (
                "not compared" if value is None else f"{value:,}"
            )
            for key, value in vars(split).items()
            if isinstance(value, int | None) and (key != "aspects" or audit.kind != "coarse")
        }
        for name, split in splits.items()
    ]


def _format_label_share(split: SplitStatistics, label: str) -> str:
    count = split.labels[label]
    return f"{count:,} ({count / (sum(split.labels.values()) or 1):.1%})"
