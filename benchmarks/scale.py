"""Times the harness at a typical input size and at ten times that size, both as a subprocess and in process.

bench data fetch tumemo mvsa-s
python benchmarks/scale.py
"""

import contextlib
import io
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import random_models
from measurement import ModelUnderTest

from bench import cli
from bench.config.loader import load_config
from bench.report.markdown import render_table
from bench.storage.run_directory import get_run_directory
from bench.storage.store import Store
from bench.system.memory import PeakMemory

FILE_SCALE_FACTORS = (1, 10)
RUN_COUNTS = (1_000, 10_000)
IMAGE_COUNTS = (500, 5_000)
MODES = ("subprocess", "in-process")
SUBPROCESS_SCRIPT = """
import sys, bench.cli
from bench.system.memory import PeakMemory
with PeakMemory(None) as memory:
    bench.cli.app(standalone_mode=False)
print(memory.peak_bytes, file=sys.stderr)
"""
FILE_TASK_CONFIG = """
run = { models = ["majority"], tasks = ["posts"], seeds = [1] }
tasks.posts = { kind = "coarse", train = "train.jsonl", test = "test.jsonl" }
"""

TableRow = dict[str, str]


def run_cli(*arguments: object) -> str:
    """Run `bench` with `arguments` in this process, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()):
        cli.app([*map(str, arguments)], standalone_mode=False)
    return stdout.getvalue()


def build_row(workload: str, subprocess_s: float | None, in_process_s: float, peak_bytes: int) -> TableRow:
    """Return the measurements of `workload`, with the column names of docs/performance.md."""
    return {
        "Workload": workload,
        "As a command, s": "" if subprocess_s is None else f"{subprocess_s:.2f}",
        "Inside Python, s": f"{in_process_s:.2f}",
        "Peak memory, MB": f"{peak_bytes / 1e6:.0f}",
    }


def time_command(workload: str, *arguments: object) -> TableRow:
    """Return the times of `bench` with `arguments` in both `MODES`. Each mode's name replaces `{mode}` in them."""
    subprocess_arguments, in_process_arguments = ([str(a).format(mode=mode) for a in arguments] for mode in MODES)
    start_s = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", SUBPROCESS_SCRIPT, *subprocess_arguments], check=True, capture_output=True, text=True
    )
    subprocess_s = time.perf_counter() - start_s
    start_s = time.perf_counter()
    run_cli(*in_process_arguments)
    return build_row(workload, subprocess_s, time.perf_counter() - start_s, int(process.stderr.split()[-1]))


def time_cold_and_warm_cache(workload: str, output_directory: Path, *arguments: str) -> Iterator[TableRow]:
    """Yield the times of two consecutive commands with `arguments`, on a copy of `output_directory` for each mode."""
    for mode in MODES:
        shutil.copytree(output_directory, f"{output_directory}-{mode}")
    for cache_state in ("cold cache", "warm cache"):
        yield time_command(f"{workload}, {cache_state}", *arguments, "--out", f"{output_directory}-{{mode}}")


def time_runs(directory: Path) -> Iterator[TableRow]:
    """Yield the times of `bench run` on TumEmo, and on files that repeat its test split."""
    grid = ["--model=majority", "--task=tumemo", *(f"--seed={seed}" for seed in range(5))]
    yield time_command("majority on TumEmo, five seeds", "run", *grid, "--out", directory / "{mode}")
    rows = [json.loads(line) | {"id": "", "image": ""} for line in run_cli("data", "export", "tumemo").splitlines()]
    (directory / "bench.toml").write_text(FILE_TASK_CONFIG)
    (directory / "train.jsonl").write_text("\n".join(map(json.dumps, rows[::20])))
    for factor in FILE_SCALE_FACTORS:
        (directory / "test.jsonl").write_text("\n".join(map(json.dumps, rows * factor)))
        workload = f"majority on a file of {len(rows) * factor:,} posts"
        yield time_command(workload, "run", "--config", directory / "bench.toml", "--out", directory / "{mode}")


def time_comparison(directory: Path) -> Iterator[TableRow]:
    """Yield the times of `bench compare` on two rows of five seeds. The first call caches their resamples."""
    gold_rows = [json.loads(line) for line in run_cli("data", "export", "tumemo").splitlines()]
    predictions_file = directory / "predictions.json"
    output_directory = directory / "runs"
    for name, seed in itertools.product("ab", range(5)):
        rng = random.Random(f"{name} {seed}")
        rows = [{"id": row["id"], "label": rng.choice([row, rng.choice(gold_rows)])["label"]} for row in gold_rows]
        predictions_file.write_text(json.dumps(rows))
        run_cli("score", predictions_file, "-t", "tumemo", "--name", name, "--seed", seed, "--out", output_directory)
    yield from time_cold_and_warm_cache("compare on TumEmo", output_directory, "compare", "a", "b", "--task", "tumemo")


def time_leaderboards(directory: Path) -> Iterator[TableRow]:
    """Yield the times of `bench leaderboard` on each of `RUN_COUNTS` copies of one run."""
    run_cli("run", "--model=majority", "--task=mvsa-s", "--seed=0", "--out", directory / "source")
    record = next(Store(directory / "source").iterate_records())
    source_directory = get_run_directory(record)
    for run_count in RUN_COUNTS:
        store = Store(directory / f"runs-{run_count}")
        for index in range(run_count):
            row, seed = divmod(index, 5)
            fields = {"task": f"task-{row % 8}", "model": f"model-{row}", "seed": seed, "identity": f"{index:012}"}
            copy = record.model_copy(update=fields | {"planned_seeds": [*range(5)]})
            run_directory, _ = store.resolve_run_directory(copy.task, copy.model, copy.seed, copy.identity)
            run_directory.copy_predictions(source_directory)
            run_directory.write_record(copy)
        yield from time_cold_and_warm_cache(f"a leaderboard of {run_count:,} runs", store.root, "leaderboard")


def time_image_inference(directory: Path) -> Iterator[TableRow]:
    """Yield the in-process times of a tiny MSAP on each of `IMAGE_COUNTS` images."""
    config = random_models.create_msap_grid(directory, tiny=True, sample_count=max(IMAGE_COUNTS))
    msap = ModelUnderTest(config, epochs=0)
    for image_count in IMAGE_COUNTS:
        start_s = time.perf_counter()
        with PeakMemory("cpu") as memory:
            msap.predict_examples(msap.test_examples[:image_count])
        elapsed_s = time.perf_counter() - start_s
        yield build_row(f"a tiny random MSAP on {image_count:,} images", None, elapsed_s, memory.peak_bytes)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["BENCH_DATA"] = str(load_config().directories.data)
        os.environ["BENCH_CACHE"] = str(Path(root, "cache"))
        rows: list[TableRow] = []
        for benchmark in (time_runs, time_comparison, time_leaderboards, time_image_inference):
            directory = Path(root, benchmark.__name__)
            directory.mkdir()
            rows += benchmark(directory)
        print(render_table(rows))


if __name__ == "__main__":
    main()
