"""Times the commands for studies and figures, on the command line and in Python, at a usual size and ten times it.

    python benchmarks/study_commands.py

The model is a trivial stand-in on synthetic posts, so the times are those of the harness.
"""

import contextlib
import io
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from bench import Bench
from bench.report.markdown import render_table

LABELS = ("negative", "neutral", "positive")
IMAGE_COUNT = 50
# The number of test posts and of swept numeric values. Each value is run with three prompts and three seeds.
SIZES = {"usual": (1_000, 4), "10× posts": (10_000, 4), "10× rows": (1_000, 40)}
MODEL_SOURCE = """
import random
from bench.contracts import Model, Needs, Prediction
from bench.settings import Settings

class NoisySettings(Settings):
    level: int = 1
    prompt: str = ""

class Noisy(Model[NoisySettings]):
    settings_type = NoisySettings
    kinds = frozenset({"coarse"})

    def needs(self, brief):
        return Needs(device=False)

    def fit(self, train, dev, context):
        self.labels, self.rng = context.brief.labels, random.Random(f"{self.settings} {context.seed}")

    def predict(self, samples):
        for sample in samples:
            is_right = self.rng.random() < self.settings.level / (self.settings.level + 3)
            yield Prediction(sample.id, sample.text.split()[0] if is_right else self.rng.choice(self.labels))
"""
CONFIG = """
run = {{ models = ["noisy"], tasks = ["posts"], seeds = [1, 2, 3] }}
models.noisy = {{ use = "noisy.py:Noisy", sweep = {{ level = {levels}, prompt = {{ a = "A", b = "B", c = "C" }} }} }}
models.single.use = "noisy.py:Noisy"
tasks.posts = {{ {task} }}
tasks.source = {{ kind = "coarse", train = "source.jsonl", test = "test.jsonl" }}
tasks.ablated = {{ {task}, train_task = "source", sweep.test_images = ["original", "shuffled", "blank"] }}
"""
FIRST, SECOND = "noisy:1,a", "noisy:2,a"
# Each workload's arguments on the command line, and its call in Python.
WORKLOADS: dict[str, tuple[str, Callable[[], object]]] = {
    "`run` of the sweep": ("run", lambda: Bench().run()),
    "The same, repeated": ("run", lambda: Bench().run()),
    "`run` with transfer and ablation": (
        "run -m single -t ablated",
        lambda: Bench(models="single", tasks="ablated").run(),
    ),
    "`plot time`": ("plot time --file time.pdf", lambda: Bench().plot("time", file="time.pdf")),
    "`plot sweep`": (
        "plot sweep --key level --file sweep.pdf",
        lambda: Bench().plot("sweep", key="level", file="sweep.pdf"),
    ),
    "`plot confusion`": (
        f"plot confusion -m {FIRST} --file confusion.pdf",
        lambda: Bench().plot("confusion", models=FIRST, file="confusion.pdf"),
    ),
    "`leaderboard --sensitivity`": ("leaderboard --sensitivity prompt", lambda: Bench().report(sensitivity="prompt")),
    "A LaTeX table with times": (
        "leaderboard --format latex --metric accuracy --metric seconds_per_500",
        lambda: Bench().report("latex", metrics=["accuracy", "seconds_per_500"]),
    ),
    "`compare --disagreements`": (
        f"compare {FIRST} {SECOND} --disagreements",
        lambda: Bench().disagreements(FIRST, SECOND),
    ),
}


def write_project(post_count: int, level_count: int) -> None:
    """Write a config, its model and its data into the working directory."""
    rng = random.Random(0)
    for index in range(IMAGE_COUNT):
        Image.frombytes("RGB", (32, 32), rng.randbytes(32 * 32 * 3)).save(f"{index}.png")
    for split, row_count in (("train", 100), ("source", 100), ("test", post_count)):
        rows = [
            {"text": f"{label} {split} post {index}", "label": label, "image": f"{index % IMAGE_COUNT}.png"}
            for index, label in enumerate(rng.choices(LABELS, k=row_count))
        ]
        Path(f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("noisy.py").write_text(MODEL_SOURCE)
    task = 'kind = "coarse", train = "train.jsonl", test = "test.jsonl"'
    Path("bench.toml").write_text(CONFIG.format(levels=[*range(1, level_count + 1)], task=task))


def time_workloads(post_count: int, level_count: int, *, in_python: bool) -> dict[str, float]:
    """Return the seconds of each of `WORKLOADS` in a new project of the given size."""
    times_s = {}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_project(post_count, level_count)
        for name, (arguments, call) in WORKLOADS.items():
            start_s = time.perf_counter()
            if in_python:
                with contextlib.redirect_stderr(io.StringIO()):
                    call()
            else:
                process = subprocess.run(
                    [sys.executable, "-m", "bench", *arguments.split()], capture_output=True, text=True, check=False
                )
                if process.returncode:
                    raise SystemExit(process.stderr)
            times_s[name] = time.perf_counter() - start_s
    return times_s


def main() -> None:
    rows = {name: {"Command line / Python, s": name} for name in WORKLOADS}
    for size_name, size in SIZES.items():
        command_times_s, python_times_s = (time_workloads(*size, in_python=in_python) for in_python in (False, True))
        for name, row in rows.items():
            row[size_name.capitalize()] = f"{command_times_s[name]:.2f} / {python_times_s[name]:.2f}"
    print(render_table([*rows.values()]))


if __name__ == "__main__":
    main()
