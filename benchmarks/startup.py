"""Times the commands that have a latency target, relative to the start-up of the Python interpreter.

    python benchmarks/startup.py [OPTIONS OF bench run]

The first `bench run` executes the grid in the current directory, unless its runs are already stored.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

REPEAT_COUNT = 7
BENCH_EXECUTABLE = str(Path(sys.executable).with_name("bench"))


def time_command(command: list[str]) -> float:
    """Return the median duration of `command` in seconds, after one warm-up call."""
    durations_s = []
    for _ in range(REPEAT_COUNT + 1):
        start_s = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        durations_s.append(time.perf_counter() - start_s)
    return statistics.median(durations_s[1:])


def main() -> None:
    interpreter_s = time_command([sys.executable, "-c", "pass"])
    print(f"{'python -c pass':24} {interpreter_s:6.2f} s")
    for name, arguments, target_s in (
        ("bench --help", ["--help"], 0.5),
        ("bench list", ["list"], 0.5),
        ("bench run, repeated", ["run", *sys.argv[1:]], 3),
    ):
        median_s = time_command([BENCH_EXECUTABLE, *arguments])
        ratios = f"{median_s / interpreter_s:5.1f}x Python's start-up  {median_s / target_s:.2f}x the target"
        print(f"{name:24} {median_s:6.2f} s  {ratios}")


if __name__ == "__main__":
    main()
