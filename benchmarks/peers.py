"""Times in-context learning against its peers in one run, on the same weights, prompts, samples and threads.

    pip install ".[peers]"
    bench data fetch twitter15 twitter17 mvsa-s
    python benchmarks/peers.py extraction classification --llama-server llama.cpp/build/bin/llama-server

Build llama.cpp with -DGGML_NATIVE=ON. Times are in seconds per 500 samples.
The converted weights are kept in gguf/ in the cache directory.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import llm_peers
import torch
from measurement import SAMPLE_COUNT, Comparison, render_comparisons

from bench.config.loader import load_config
from bench.system.hardware import get_cpu_name


class Workload(NamedTuple):
    model: str
    """A model in peers.toml."""
    task: str
    """`--dataset` replaces {}."""
    overrides: dict[str, Any]


WORKLOADS = {
    "extraction": Workload("extract", "{}-mabsa", {}),
    "classification": Workload("classify", "{}", {}),
    "retrieval": Workload("extract", "{}-mabsa", {"selection": "retrieved"}),
    "images": Workload("smolvlm", "mvsa-s", {}),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--dataset", default="twitter15", choices=["twitter15", "twitter17"])
    parser.add_argument("--shots", type=int)
    parser.add_argument("--checkpoint", help="a SmolLM2 checkpoint; the default is the 135M model")
    parser.add_argument("--samples", type=int, default=SAMPLE_COUNT)
    parser.add_argument("--precision", nargs="+", default=["auto"], help="each is a row")
    parser.add_argument("--llama-server", type=Path, metavar="FILE", help="the server's executable")
    parser.add_argument(
        "--server-options",
        type=json.loads,
        default=llm_peers.SERVER_CHOICES,
        metavar="JSON",
        help='the values to compare on dev, such as {"slots": [8, 16], "weight_type": ["F16"]}',
    )
    parser.add_argument("--lm-eval", action="store_true", help="compare with lm-eval, in the first precision")
    arguments = parser.parse_args()
    if set(arguments.workloads) != {"images"} and not (arguments.llama_server or arguments.lm_eval):
        parser.error("name a peer with --llama-server or --lm-eval")
    return arguments


def compare_workload(name: str, arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Yield the comparisons of the workload `name` with each peer that `arguments` select."""
    workload = WORKLOADS[name]
    options = {"shots": arguments.shots, "checkpoint": arguments.checkpoint}
    overrides = workload.overrides | {key: value for key, value in options.items() if value is not None}
    grid = {"models": [workload.model], "tasks": [workload.task.format(arguments.dataset)], "limit": arguments.samples}
    config_file = Path(__file__).with_name("peers.toml")
    benchmarks = [
        llm_peers.LlmBenchmark(load_config(config_file, grid | {"precision": precision}), name, **overrides)
        for precision in arguments.precision
    ]
    if name == "images":
        yield llm_peers.compare_with_generate_loop(benchmarks[0])
        return
    if arguments.llama_server:
        server = llm_peers.ServerChoice(arguments.llama_server, arguments.server_options)
        yield from llm_peers.compare_with_llama_server(benchmarks, server)
    if arguments.lm_eval:
        yield llm_peers.compare_with_lm_eval(benchmarks[0])


def main() -> None:
    arguments = parse_arguments()
    comparisons = []
    for name in arguments.workloads:
        for comparison in compare_workload(name, arguments):
            print(comparison, flush=True)
            comparisons.append(comparison)
    print(f"\n{get_cpu_name()}, {torch.get_num_threads()} threads\n\n{render_comparisons(comparisons)}")


if __name__ == "__main__":
    main()
