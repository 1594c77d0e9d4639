import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench import Bench, BenchError, RunsFailed
from bench.config.definitions import hash_definition

CELL = """
import re, threading
from functools import cache
import numpy as np
from bench.contracts import Brief, Dataset, Example, Model, Needs, Prediction, Task, TrainingData
from bench.settings import Settings

WORDS = {"love", "like", "great"}
PATTERN = re.compile("[a-z]+")
WEIGHTS = np.array([1.0, 2.0])
FITS = []
unused = label = 1

@cache
def count_words(text, offset=0):
    return len(WORDS & set(PATTERN.findall(text))) * WEIGHTS[0] + offset

class MySettings(Settings):
    threshold: float = 0.5

class MyModel(Model[MySettings]):
    settings_type = MySettings
    def needs(self, brief):
        return Needs(images=False, device=False)
    def fit(self, train, dev, context):
        FITS.append(context.seed)
        self.label = "no"
    def predict(self, samples):
        for sample in samples:
            yield Prediction(sample.id, "yes" if count_words(sample.text) > self.settings.threshold else self.label)

class MyTask(Task):
    def load(self, seed):
        train, dev, test = (
            (Example("1", f"love {name}", label="yes"), Example("2", f"hate {name}", label="no")) for name in "abc"
        )
        brief = Brief("coarse", ("no", "yes"), {"no": "no", "yes": "yes"}, None, "no", "none")
        return Dataset(brief, TrainingData("mine", train, dev), test)
"""


def execute_cell(source=CELL, name="__main__"):
    namespace = {"__name__": name} if name else {}
    exec(source, namespace)
    return namespace


def create_bench(cell, **options):
    return Bench({"run": {"seeds": (1,)}}, models=[cell["MyModel"], "majority"], tasks=cell["MyTask"], **options)


@pytest.mark.parametrize("name", ["__main__", None])
@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ('"great"', '"good"', True),
        ("[a-z]+", "[a-y]+", True),
        ("1.0, 2.0", "1.0, 3.0", True),
        ("offset=0", "offset=1", True),
        ("+ offset", "- offset", True),
        ("= 0.5", "= 0.6", True),
        ('self.label = "no"', 'self.label = "yes"', True),
        ("label = 1", "label = 2\n\n# a comment", False),
    ],
)
def test_hash_changes_only_with_what_the_class_uses(name, old, new, is_changed):
    before, after = (hash_definition(execute_cell(s, name)["MyModel"]) for s in (CELL, CELL.replace(old, new)))
    assert (before != after) == is_changed


def test_hash_is_equal_in_another_process():
    script = CELL + "from bench.config.definitions import hash_definition; print(hash_definition(MyModel))"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert output.decode().strip() == hash_definition(execute_cell()["MyModel"])


def test_runs_are_reused_until_the_class_is_edited():
    cell = execute_cell()
    bench = create_bench(cell)
    assert bench.run().set_index("model")["accuracy"].to_dict() == {"MyModel": 100, "majority": 50}
    bench.run()  # `fit` has modified the global FITS
    assert cell["FITS"] == [1]
    assert set(create_bench(execute_cell()).plan()["action"]) == {"reuse"}
    assert list(create_bench(execute_cell(CELL.replace('"great"', '"good"'))).plan()["action"]) == ["reuse", "run"]

    model, task = cell["MyModel"], cell["MyTask"]
    assert bench.compare(model, "majority", task=task)["difference"][0] == 50
    assert len(bench.show(model)["samples"]) == len(bench.data(task)) == len(bench.leaderboard(task)) == 2
    assert list(Bench({}).predict(["love it"], model, task=task)["label"]) == ["yes"]


def test_class_is_named_after_the_table_that_uses_it():
    cell = execute_cell()
    tables = {"tuned": {"use": cell["MyModel"], "sweep": {"threshold": range(2)}}}
    bench = Bench({"models": tables}, models=cell["MyModel"], tasks=cell["MyTask"], seeds=1)
    assert list(bench.plan()["model"]) == ["majority", "tuned (threshold=0)", "tuned (threshold=1)"]


def test_invalid_classes_are_rejected():
    cell = execute_cell()
    with pytest.raises(BenchError, match="two classes"):
        Bench({}, models=[cell["MyModel"], execute_cell()["MyModel"]])
    with pytest.raises(BenchError, match="not a subclass"):
        Bench({}, models=cell["MyTask"], tasks="demo-coarse").plan()


def test_class_runs_in_a_worker_process_or_names_the_obstacle():
    cell = execute_cell()
    assert list(create_bench(cell, device="cpu,cpu").run()["accuracy"]) == [100, 50]
    assert cell["FITS"] == []
    cell = execute_cell(CELL.replace("FITS = []", "FITS = [threading.Lock()]"))
    with pytest.raises(RunsFailed, match="cannot be sent to a worker process"):
        create_bench(cell, device="cpu,cpu").run()
    assert not list(Path().rglob("error.log"))
