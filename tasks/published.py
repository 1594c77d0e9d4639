"""The papers' results as printed, with a flag on each result that is inconsistent or not comparable.

MSAP: Applied Sciences 15(4):2095, doi:10.3390/app15042095. LLM4SA: arXiv:2411.15408.
"""

from collections import defaultdict
from pathlib import Path

from bench.contracts import PublishedResult

_TRIMMED_DEVIATIONS = (
    "Deviations cover the middle three of five runs on one unnamed split, so they understate variance."
)
_SELECTED_ON_TEST = "The released code chooses its checkpoint or learning rate on the test set."
_LLM_PROTOCOL = "The paper gives no parser, decoding settings, seeds or model snapshot."

# (table prefix, space-separated tasks, space-separated models, flag). An empty string matches every task or model.
_FLAGS = [
    ("MSAP", "", "", _TRIMMED_DEVIATIONS),
    ("MSAP Table 3", "mvsa-m", "", "Always answering the majority label scores a higher accuracy, 67.39."),
    ("MSAP Table 3", "mvsa-s mvsa-m", "msap", "Table 6 gives another weighted F1 for the same setting."),
    ("MSAP Table 3", "tumemo", "msap", "Table 6 gives 43.48 / 49.43 for the same setting."),
    ("MSAP Table 4", "", "msap", "Table 6 gives other figures for the same setting."),
    ("MSAP Table 4", "", "msap", "The printed aspect templates have no slot for the picture."),
    (
        "MSAP Table 4",
        "twitter15 twitter17",
        "msap",
        "Unconfirmed: all four Twitter figures lie within 0.2 of the paper's MVSA figures.",
    ),
    ("MSAP Table 4", "masad", "", "1,660 of the 4,935 test rows are also in the full training split."),
    ("MSAP", "", "up-mpf", _SELECTED_ON_TEST),
    ("MSAP Table 5", "mvsa-m", "", "Training both parts has the best weighted F1, against the paper's text."),
    ("MSAP Table 6", "", "", "P1 should repeat Table 3 or 4 and does not: treat this table as a list of templates."),
    ("MSAP Table 6", "tumemo", "", "Accuracy is printed as 43.4x, probably for 49.4x."),
    ("MSAP Table 6", "twitter17", "", 'P4\'s accuracy is printed as "6368".'),
    ("MSAP Table 6", "masad", "", "This pair of accuracy and weighted F1 is impossible on the public test set."),
    ("LLM4SA", "", "", "Rows use different scorers, and only the first decimal is meaningful."),
    ("LLM4SA", "", "", "Times are not comparable: the paper names two GPUs and no batch size."),
    ("LLM4SA", "", "roberta", "No recipe is stated, and other papers quote 63.5 and 66.2."),
    ("LLM4SA", "", "dtca aom", _SELECTED_ON_TEST),
    ("LLM4SA", "", "dqpsa", "Scored on strings, where one gold pair can count twice."),
    ("LLM4SA", "", "llama2 llava gpt-3.5", _LLM_PROTOCOL),
    ("LLM4SA", "", "llama2", "The image projector is never said to be trained."),
    ("LLM4SA", "", "llava", "Ten illustrated demonstrations do not fit LLaVA-7B's context."),
    ("LLM4SA", "", "gpt-3.5", "The model takes no image vectors, has five shots, and its time includes the network."),
]


def _get_flags(table: str, task: str, model: str) -> tuple[str, ...]:
    return tuple(
        flag
        for table_prefix, tasks, models, flag in _FLAGS
        if table.startswith(table_prefix)
        and (not tasks or task in tasks.split())
        and (not models or model in models.split())
    )


def _read_published_results() -> dict[str, list[PublishedResult]]:
    """Return the rows of published.tsv by task. A figure is written `metric=mean` or `metric=mean±deviation`."""
    results = defaultdict(list)
    for line in Path(__file__).with_name("published.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        table, task, model, printed_name, figures = line.split("\t")
        metrics = {}
        deviations = {}
        for figure in figures.split():
            metric, value = figure.split("=")
            mean, _, deviation = value.partition("±")
            metrics[metric] = float(mean)
            if deviation:
                deviations[metric] = float(deviation)
        seconds_per_500 = metrics.pop("seconds_per_500", None)
        results[task].append(
            PublishedResult(
                model,
                printed_name,
                table,
                metrics,
                deviations=deviations,
                seconds_per_500=seconds_per_500,
                training=("few1", "few2") if table.startswith("MSAP") else ("full",),
                flags=_get_flags(table, task, model),
                ablation=table in ("MSAP Table 5", "MSAP Table 6"),
            )
        )
    return dict(results)


ROWS = _read_published_results()
