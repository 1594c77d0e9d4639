"""Helpers for the tests of `bench.report`: synthetic records, a rule-based adapter and a Markdown parser."""

import json
import re
from pathlib import Path

from bench.storage.records import Record
from bench.storage.store import Store

SPECIAL_NAME = '=cmd|"x" <img src=x onerror=alert(1)> \\input{a} [1] *_&%$#~^ -- 猫 é'
"""A model name with the special characters of every report format."""
SPECIAL_TEXT = "</p><script>document.title='owned'</script> {{ 7*7 }}"

RULE_ADAPTER_SOURCE = """
from bench.contracts import Model, Needs, Prediction
from bench.settings import Settings


class RuleSettings(Settings):
    error_period: int = 1000
    constant: str | None = None
    price: float | None = None


class Rule(Model):
    settings_type = RuleSettings
    kinds = frozenset({"coarse"})

    def needs(self, brief):
        return Needs(images=False, device=False)

    def fit(self, train, dev, context):
        pass

    def predict(self, samples):
        for index, sample in enumerate(samples, 1):
            positive = ("love" in sample.text) != (index % self.settings.error_period == 0)
            label = self.settings.constant or ("yes" if positive else "no")
            yield Prediction(sample.id, label, cost=self.settings.price)


class Prompt(Rule):
    family = "prompt"


class Llm(Rule):
    family = "llm"


class Mistyped(Rule):
    family = "LLM"
"""
RULE_MODELS = {
    "msap": {"use": "rules.py:Prompt", "error_period": 3},
    "best-prompt": {"use": "rules.py:Prompt"},
    "good-llm": {"use": "rules.py:Llm", "error_period": 10, "price": 0.002},
    "weak-llm": {"use": "rules.py:Llm", "error_period": 2},
    "undeclared": {"use": "rules.py:Rule", "error_period": 4},
    "constant": {"use": "rules.py:Llm", "constant": "yes"},
}


def write_records(model, scores, group="g", day=1, planned_seed_count=None, **overrides):
    """Write a complete record of `model` for each of `scores`, with the score's index as its seed.

    Return the run directories.
    """
    directories = []
    for seed, score in enumerate(scores):
        fields = {
            "status": "complete",
            "identity": f"{group}{seed}",
            "group": group,
            "requested": f"2027-01-{day:02}",
            "model": model,
            "preset": model,
            "settings": {},
            "task": "mvsa-s",
            "task_preset": "mvsa-s",
            "kind": "coarse",
            "labels": [],
            "training": "few1",
            "images": "pictures",
            "on": "test",
            "limit": None,
            "test_set": "t",
            "samples": 408,
            "seed": seed,
            "planned_seeds": list(range(planned_seed_count or len(scores))),
            "metrics": dict.fromkeys(["accuracy", "weighted_f1", "macro_f1"], score),
            "hardware": "A",
            "seconds_per_500": 2.0 + seed,
        }
        record = Record(**fields | overrides)
        directory, _ = Store(Path("runs")).resolve_run_directory(record.task, model, seed, record.identity)
        directory.write_record(record)
        directories.append(directory)
    return directories


def read_measured_rows(run_cli, *options):
    """Return the measured rows of the JSON leaderboard."""
    return [row for row in run_cli("leaderboard", "--format", "json", *options).json if row["source"] == "measured"]


def edit_record(pattern, edit):
    """Apply `edit` to the content of the one run.json in runs/ whose directory matches `pattern`."""
    (file,) = Path("runs").glob(f"{pattern}/run.json")
    content = json.loads(file.read_text())
    edit(content)
    file.write_text(json.dumps(content))


def parse_tables(markdown):
    """Return the rows of each section's first table, by heading."""
    tables = {}
    for heading, body in re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", markdown, re.MULTILINE):
        grid = [[cell.strip() for cell in line.split("|")[1:-1]] for line in body.splitlines() if line[:1] == "|"]
        tables[heading] = [dict(zip(grid[0], cells, strict=True)) for cells in grid[2:]]
    return tables
