"""Times 500 samples against a loopback server with 100 ms of latency, at the default concurrency and sequentially.

python benchmarks/api_concurrency.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

from servers import completion, serving

SAMPLE_COUNT = 500
LATENCY_S = 0.1
CONFIG = """
[run]
models = ["openai"]
tasks = ["posts"]
seeds = [1]

[tasks.posts]
kind = "coarse"
train = "train.csv"
test = "test.csv"

[models.openai]
model = "mock"
base_url = "{url}"
"""


def handle_request(_request: object) -> object:
    time.sleep(LATENCY_S)
    return completion('{"label": "positive"}')


def time_run(url: str, settings: str) -> float:
    """Return the seconds per 500 samples of a run against `url`. `settings` is TOML for the model's table."""
    with tempfile.TemporaryDirectory() as directory:
        for split in ("train", "test"):
            rows = (f"{split} post number {i},{'positive' if i % 2 else 'negative'}\n" for i in range(SAMPLE_COUNT))
            Path(directory, f"{split}.csv").write_text("text,label\n" + "".join(rows))
        Path(directory, "bench.toml").write_text(CONFIG.format(url=url) + settings)
        command = [sys.executable, "-m", "bench", "run", "--format", "json"]
        table = json.loads(subprocess.run(command, cwd=directory, check=True, capture_output=True).stdout)
    return next(row["seconds_per_500"] for row in table if row["model"] == "openai")


def main() -> None:
    with serving(handle_request) as url:
        default_s = time_run(url, "")
        sequential_s = time_run(url, "concurrency = 1")
    print(f"sequential {sequential_s:.1f} s, default {default_s:.1f} s: {sequential_s / default_s:.1f}x")


if __name__ == "__main__":
    main()
