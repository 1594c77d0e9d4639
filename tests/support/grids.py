"""Sets up and inspects grids of the adapters in adapter_sources.py."""

import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from adapter_sources import CONSTANT_ADAPTER
from helpers import read_records, write_config
from PIL import Image


class GridResults(NamedTuple):
    """The results that must not depend on how a grid was interrupted or distributed."""

    records: list[dict]
    predictions: list[str]


def build_constant_table(**settings):
    """Return the config table of the constant adapter with `settings`."""
    return {"use": "mine.py:Constant"} | settings


def write_constant_grid(tasks=None, *, settings=None, **run):
    """Write the constant adapter, and a config that runs it as the model "mine" with `settings`."""
    Path("mine.py").write_text(CONSTANT_ADAPTER)
    write_config({"mine": build_constant_table(**settings or {})}, tasks, **run)


def write_small_task():
    """Write the task "small", whose majority label is negative on dev and positive on test. Return its tables."""
    Image.new("RGB", (4, 4)).save("1.png")
    Path("train.csv").write_text("text,label\nt1,positive\nt2,negative\n")
    Path("dev.csv").write_text("text,label\nd1,negative\nd2,negative\nd3,positive\n")
    Path("test.csv").write_text("text,label,image\na,positive,1.png\nb,positive,1.png\nc,negative,1.png\n")
    return {"small": {"kind": "coarse", "train": "train.csv", "dev": "dev.csv", "test": "test.csv"}}


def read_calls(prefix):
    """Return the adapter's logged calls that start with `prefix`."""
    return [line for line in Path("calls").read_text().splitlines() if line.startswith(prefix)]


def clear_calls():
    Path("calls").write_text("")


def list_planned_actions(run_cli):
    """Return the dry run's action for each run, except those of the majority baseline."""
    return [row["action"] for row in run_cli("run", "--dry-run", "--format", "json").json if row["model"] != "majority"]


def start_run(*arguments):
    """Start `bench run` with `arguments` in a subprocess, and return it."""
    return subprocess.Popen(
        [sys.executable, "-m", "bench", "run", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores SIGINT
    )


def read_results(output_directory="runs"):
    keys = ("model", "seed", "identity", "status", "metrics", "counts", "facts", "search")
    return GridResults(
        [{key: record[key] for key in keys} for record in read_records("*", output_directory)],
        [file.read_text() for file in sorted(Path(output_directory).glob("*/*/predictions.jsonl"))],
    )


def run_reference_grid(run_cli, *arguments):
    """Run the grid without interruption in another output directory, and return its results."""
    run_cli("run", *arguments, "--out", "reference")
    return read_results("reference")
