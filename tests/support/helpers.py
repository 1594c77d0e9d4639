"""Shared test functions for writing configs, planning runs and reading results."""

import json
from pathlib import Path

from bench.config.loader import load_config
from bench.config.resolver import resolve_tasks
from bench.planning.datasets import load_datasets_by_seed
from bench.planning.planner import plan_runs

PROJECT_ROOT = Path(__file__).parents[2]


def format_toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {format_toml(item)}" for key, item in value.items()) + " }"
    return "[" + ", ".join(map(format_toml, value)) + "]" if isinstance(value, list) else json.dumps(value, default=str)


def write_config(models=None, tasks=None, **run):
    """Write bench.toml, with the [run] keys in `run`. `models` and `tasks` are lists of names, or tables by name."""
    run = {"models": list(models or ["majority"]), "tasks": list(tasks or ["demo-coarse"]), "seeds": [1]} | run
    tables = {name: value for name, value in (("models", models), ("tasks", tasks)) if isinstance(value, dict)}
    tables["run"] = {"precision": "float32"} | run
    Path("bench.toml").write_text("".join(f"{name} = {format_toml(table)}\n" for name, table in tables.items()))


def read_records(model="*", out="runs"):
    records = [json.loads(file.read_text()) for file in sorted(Path(out).glob("*/*/*.json"))]
    return [record for record in records if model in ("*", record["model"])]


def read_leaderboard():
    return Path("runs/LEADERBOARD.md").read_text(encoding="utf-8")


def read_json_lines(pattern):
    (file,) = Path().glob(pattern)
    return [json.loads(line) for line in file.read_text().split("\n") if line]


def plan_candidate(name, settings, task="demo-coarse", task_settings=None, **run):
    write_config({name: settings}, {task: task_settings or {}}, **run)
    return plan_runs(load_config())[-1].candidates[0]


def fit_model(name, settings, task="demo-coarse", task_settings=None, **run):
    """Return the model `name`, fitted with `settings` as the runner does, and the test samples of `task`."""
    import torch

    candidate = plan_candidate(name, settings, task, task_settings, **run)
    if candidate.pretraining:
        candidate.pretraining.ensure_trained()
    model = candidate.create_model()
    training = candidate.inputs.training
    samples = [example.strip_gold() for example in candidate.inputs.scored]
    model.check(training.train, samples, candidate.context)
    torch.manual_seed(0)
    model.fit(training.train, training.dev, candidate.context)
    return model, samples


def write_samples(path, count=60, columns="id,text,label,author"):
    """Write `count` CSV rows to `path`, and return its task table. A keyword predicts 6 of every 7 labels."""
    rows = [columns]
    for i in range(count):
        is_positive = i % 3 > 0
        word = "love" if is_positive != (i % 7 == 0) else "hate"
        label = "yes" if is_positive else "no"
        cells = {"id": i, "text": f"we {word} number {i}", "label": label, "author": f"a{i // 5}"}
        rows.append(",".join(str(cells[column]) for column in columns.split(",")))
    Path(path).write_text("\n".join(rows) + "\n")
    return {"kind": "coarse", "file": str(path)}


def load_datasets(task, **run):
    """Return the dataset of `task` for each seed, as the planner loads it."""
    write_config(tasks=task, **run)
    config = load_config()
    return load_datasets_by_seed(resolve_tasks(config, next(iter(task)))[0], config.run.seeds)


def index_by_id(predictions):
    return {prediction.id: prediction for prediction in predictions}
