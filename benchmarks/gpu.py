"""Times the presets llama2, llava and msap on a GPU, through their adapters, from raw posts and image files.

    python benchmarks/gpu.py [llama2 llava msap] [--real DATA_DIRECTORY] [--profile DIRECTORY] [--tiny]

Without --real it needs no network, and the output names the stand-ins that it uses. Each row runs in its own process,
because a CUDA error makes a process unusable. The exit code is 1 if a row fails.
"""

import argparse
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

lazy import gpu_extraction
lazy import gpu_pretraining
lazy from gpu_measurement import BenchmarkOptions

lazy from bench.system.hardware import detect_hardware
lazy from bench.system.kernels import use_reproducible_kernels

ROW_NAMES = ["llama2", "llava", "msap"]
# Twitter-15's test posts have 1.54 aspects on average, and a clause has about 15 tokens.
MEAN_ANSWER_TOKENS = 26


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """Return the parsed arguments, and the command line's options without the row names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROW_NAMES)}; the default is all")
    parser.add_argument(
        "--real", type=Path, help="use the real checkpoints, and twitter15 and pretrain-small from here"
    )
    parser.add_argument("--profile", type=Path, help="write torch profiler and cProfile summaries into this directory")
    parser.add_argument("--tiny", action="store_true", help="use tiny models and few samples, which a CPU can run")
    parser.add_argument(
        "--answer-tokens", type=int, default=MEAN_ANSWER_TOKENS, help="the answer length without --real"
    )
    parser.add_argument("--timeout", type=float, help="stop a row's process after this many seconds")
    parser.add_argument("--in-process", action="store_true", help="run the rows in this process")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.rows) - set(ROW_NAMES):
        parser.error(f"unknown row {min(unknown_names)!r}. Choose from {', '.join(ROW_NAMES)}.")
    if arguments.tiny and arguments.real:
        parser.error("pass --tiny or --real, not both")
    options = [f"--answer-tokens={arguments.answer_tokens}", *(["--tiny"] if arguments.tiny else [])]
    options += [f"--{name}={path}" for name in ("real", "profile") if (path := getattr(arguments, name))]
    return arguments, options


def run_row(name: str, arguments: argparse.Namespace) -> bool:
    """Print the results of the row `name`, and return whether it succeeded."""
    hardware = detect_hardware("auto")
    if not (hardware.device.startswith("cuda") or arguments.tiny):
        sys.exit("No CUDA device was detected. Pass --tiny to run on the CPU.")
    print(f"\n## {name} on {hardware.name}, {hardware.precision}", flush=True)
    measure_row = gpu_pretraining.measure_pretraining if name == "msap" else gpu_extraction.measure_extraction
    with tempfile.TemporaryDirectory() as directory, use_reproducible_kernels(hardware.device):
        data_directory = arguments.real and arguments.real.resolve()
        options = BenchmarkOptions(
            name, Path(directory), data_directory, arguments.profile, arguments.tiny, arguments.answer_tokens
        )
        try:
            measure_row(options)
        except Exception:
            options.report_failure(name, traceback.format_exc())
    return not options.failed_parts


def run_row_in_subprocess(name: str, options: list[str], timeout_s: float | None) -> bool:
    """Run this script for the row `name` with `options`, and return whether it succeeded within `timeout_s`."""
    try:
        process = subprocess.run([sys.executable, __file__, name, "--in-process", *options], timeout=timeout_s)
    except subprocess.TimeoutExpired:
        print(f"{name}: FAILED, stopped after {timeout_s:g} s", flush=True)
        return False
    return process.returncode == 0


def main() -> None:
    arguments, options = parse_arguments()
    failed_names = [
        name
        for name in arguments.rows or ROW_NAMES
        if not (
            run_row(name, arguments)
            if arguments.in_process
            else run_row_in_subprocess(name, options, arguments.timeout)
        )
    ]
    if failed_names:
        sys.exit(f"Failed rows: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
