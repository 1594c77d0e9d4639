"""Renders the results of `bench show`."""

from collections.abc import Sequence

from bench.commands.show import RunSummary, SampleDetails
from bench.contracts import Example
from bench.report import markdown
from bench.report.error_examples import format_answer, format_outcome, truncate_text
from bench.report.sections import ReportSection
from bench.scoring.error_analysis import SPAN_ERROR_TYPES
from bench.scoring.metrics import LABEL_METRICS, METRIC_TITLES
from bench.scoring.outcomes import Outcome

MAX_TEXT_LENGTH = 160


def render_run_summary(summary: RunSummary, errors: Sequence[tuple[Outcome, Example | None]]) -> str:
    """Return `summary` as Markdown, with a table of `errors` if there are any."""
    class_rows = [
        {"Label": label}
        | {METRIC_TITLES[metric]: f"{scores[metric]:.2f}" for metric in LABEL_METRICS}
        | {"Gold": str(scores["support"]), "Predicted": str(scores["predicted"])}
        for label, scores in summary.classes.items()
    ]
    confusion_rows = [
        {"Gold \\ predicted": gold} | {predicted: str(count) for predicted, count in counts.items()}
        for gold, counts in summary.confusion.items()
    ]
    confusion_scope = "" if summary.errors is None else "Aspects whose span was predicted exactly."
    sections = [ReportSection("Classes", "", class_rows), ReportSection("Confusion", confusion_scope, confusion_rows)]
    if summary.errors is not None:
        rows = [{"Kind": k, "Count": str(count), "Meaning": SPAN_ERROR_TYPES[k]} for k, count in summary.errors.items()]
        sections.append(ReportSection("Extraction errors", "", rows))
    if errors:
        rows = [
            format_outcome(outcome, example) | {"Text": truncate_text(example.text if example else "", MAX_TEXT_LENGTH)}
            for outcome, example in errors
        ]
        introduction = f"{len(errors)} of {len(summary.wrong):,}, evenly spaced. --id shows one in full."
        sections.append(ReportSection("Errors", introduction, rows))
    legend = ", ".join(f"{METRIC_TITLES[metric]} {value:.2f}" for metric, value in summary.metrics.items())
    return markdown.render_document(f"{summary.model} on {summary.task}, seed {summary.seed}", f"{legend}.", sections)


def render_sample(sample: SampleDetails) -> str:
    """Return `sample` as Markdown, with its text, prompt, reasoning and answer in code blocks."""
    fields = {
        "Id": sample.id,
        "Aspect": sample.aspect,
        "Image": sample.image,
        "Caption": sample.caption,
        "Finish reason": sample.finish_reason,
        "Gold": format_answer(sample.gold, sample.text),
        "Predicted": format_answer(sample.predicted, sample.text),
        "Probabilities": ", ".join(f"{label} {p:.3f}" for label, p in (sample.probabilities or {}).items()),
    }
    texts = {"Text": sample.text, "Prompt": sample.prompt, "Reasoning": sample.reasoning, "Answer": sample.answer}
    blocks = ["\n".join(f"- {title}: {markdown.escape_text(value)}" for title, value in fields.items() if value)]
    blocks += [f"{title}:\n\n{markdown.render_code_block(text)}" for title, text in texts.items() if text]
    if not sample.prompt:
        blocks.append("No prompt was recorded.")
    return "\n\n".join(blocks) + "\n"
