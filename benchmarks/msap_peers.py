"""Races MSAP's float32 inference on MVSA-S against ONNX Runtime and OpenVINO, each in its fastest configuration.

    pip install onnx onnxscript
    python3.14 -m venv peers && peers/bin/pip install onnxruntime openvino
    bench data fetch mvsa-s
    python benchmarks/msap_peers.py --peer-python peers/bin/python [--samples 128] [--repeats 1]

Every side has the same weights and thread count, and the same code tokenises the texts and decodes the images. A peer's
time is the sum of that preprocessing and its inference. Exporting, compiling and tuning are not timed.
`--plain inference` and `--plain fit` compare with a conventional torch loop instead.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from measurement import (
    SAMPLE_COUNT,
    WARM_UP_SAMPLE_COUNT,
    Comparison,
    ModelUnderTest,
    TimedResult,
    format_agreement,
    measure_peak_flops,
    render_comparisons,
    scale_duration,
    time_call,
)
from msap_export import export_graphs
from msap_peer_worker import PAD_TOKEN_ID, TUNING_SAMPLE_COUNT
from plain_msap import PlainMsap
from torch.utils.flop_counter import FlopCounterMode

from bench.config.loader import load_config
from bench.config.schema import Config
from bench.contracts import Example
from bench.data.splits import subsample_examples
from bench.execution.scheduler import execute_steps
from bench.execution.steps import prepare_steps
from bench.models.common.precision import create_autocast, get_torch_dtype
from bench.models.prompt.classifier import MaskedLMClassifier
from bench.models.vision.backbones import ImageView
from bench.planning.planner import plan_runs
from bench.storage.store import Store
from bench.system.hardware import get_cpu_name

SEEDS = [5, 13, 22, 34, 42]
PEER_NAME = "the plain float32 loop"
RUNTIME_TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
PEER_CHECK_SOURCE = f"import importlib.util as u; raise SystemExit(not all(map(u.find_spec, {[*RUNTIME_TITLES]})))"


class PeerInputs(NamedTuple):
    """Samples in order of decreasing prompt length."""

    sample_ids: list[str]
    token_ids: np.ndarray
    """[samples, tokens], padded."""
    pixels: np.ndarray
    """[samples, size, size, 3]"""


def compare_runtimes(config: Config, peer_python: str, sample_count: int, repeat_count: int) -> Iterator[Comparison]:
    """Yield a comparison of the untrained model of `config` with each runtime, which `peer_python` must have.

    Each time is the shortest of `repeat_count` passes over `sample_count` test samples.
    """
    msap = ModelUnderTest(config.override_run(precision="float32"), epochs=0)
    classifier = msap.model.classifier
    classifier.shared_cache = None
    examples = msap.timed_examples = subsample_examples(msap.test_examples, sample_count)
    # Tuning warms each peer up on its batch shapes, so our side also gets full batches.
    msap.predict_examples(msap.training.dev[: 2 * TUNING_SAMPLE_COUNT])
    predictions, our_time_s = _select_fastest(msap.time_predictions, repeat_count)
    inputs, preprocessing_s = _select_fastest(
        lambda: time_call(partial(_prepare_peer_inputs, classifier, examples)), repeat_count
    )
    our_probabilities = np.array([[*predictions[sample_id].probabilities.values()] for sample_id in inputs.sample_ids])
    lower_bound_s = SAMPLE_COUNT * _estimate_lower_bound_s(msap)
    with tempfile.TemporaryDirectory() as directory:
        export_graphs(classifier, Path(directory))
        np.savez(Path(directory, "inputs.npz"), token_ids=inputs.token_ids, pixels=inputs.pixels)
        worker = Path(__file__).with_name("msap_peer_worker.py")
        for peer, title in RUNTIME_TITLES.items():
            arguments = peer, directory, str(torch.get_num_threads()), str(repeat_count)
            subprocess.run([peer_python, worker, *arguments], check=True)
            result = json.loads(Path(directory, f"{peer}.json").read_text())
            probabilities = np.array(result["probabilities"])
            agreement = format_agreement(our_probabilities.argmax(1).tolist(), probabilities.argmax(1).tolist())
            yield Comparison(
                "MSAP inference, float32",
                f"{title} ({result['configuration']})",
                scale_duration(our_time_s, len(examples)),
                scale_duration(preprocessing_s + result["elapsed_s"], len(examples)),
                f"{agreement}, probabilities within {np.abs(probabilities - our_probabilities).max():.0e}",
                lower_bound_s=lower_bound_s,
            )


def compare_inference(config: Config) -> Iterator[Comparison]:
    """Yield a comparison of the untrained model of `config` in float32, and one in the default precision."""
    for precision in ("float32", "auto"):
        msap = ModelUnderTest(config.override_run(precision=precision), epochs=0)
        runtime = msap.context.runtime
        examples = msap.timed_examples
        if precision == "float32":
            peer = PlainMsap(msap.model.classifier)
            peer.predict_labels(msap.training.dev[:WARM_UP_SAMPLE_COUNT])
            peer_labels, peer_time_s = time_call(partial(peer.predict_labels, examples), runtime.device)
        predictions, our_time_s = msap.time_predictions()
        yield Comparison(
            f"MSAP inference, {runtime.precision}",
            PEER_NAME,
            scale_duration(our_time_s, len(examples)),
            scale_duration(peer_time_s, len(examples)),
            format_agreement([predictions[example.id].label for example in examples], peer_labels),
            lower_bound_s=SAMPLE_COUNT * _estimate_lower_bound_s(msap) if runtime.device == "cpu" else None,
        )


def compare_fitting(config: Config) -> Iterator[Comparison]:
    """Yield the comparison of fitting and testing the model of `config` for all `SEEDS`.

    The plain loop shares no work between seeds, so one seed is timed and its time is multiplied.
    """
    msap = ModelUnderTest(config, epochs=0)
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory))
        steps = prepare_steps(plan_runs(config.override_run(seeds=SEEDS)), store)
        (_, errors), our_time_s = time_call(lambda: execute_steps(steps, store, keep_weights=False))
    assert not errors, errors
    epoch_count = steps[-1].run.candidates[0].settings.model_dump()["epochs"]

    def run_peer() -> None:
        peer = PlainMsap(msap.model.classifier)
        peer.fit(msap.training.train, msap.training.dev, epoch_count)
        peer.predict_labels(msap.test_examples)

    workload = f"MSAP fit and test, five seeds of {epoch_count} epochs"
    yield Comparison(workload, PEER_NAME, our_time_s, len(SEEDS) * time_call(run_peer).elapsed_s)


def _select_fastest[T](measure: Callable[[], TimedResult[T]], repeat_count: int) -> TimedResult[T]:
    return min((measure() for _ in range(repeat_count)), key=lambda result: result.elapsed_s)


def _prepare_peer_inputs(classifier: MaskedLMClassifier, examples: Sequence[Example]) -> PeerInputs:
    """Tokenise `examples` and decode their images, as `classifier` does."""
    prompts = {example.id: _build_token_ids(classifier, example) for example in examples}
    examples = sorted(examples, key=lambda example: len(prompts[example.id]), reverse=True)
    token_ids = np.full((len(examples), len(prompts[examples[0].id])), PAD_TOKEN_ID)
    for row, example in zip(token_ids, examples, strict=True):
        row[: len(prompts[example.id])] = prompts[example.id]
    backbone = classifier.network.vision.backbone
    backbone.feature_cache = None
    views = [ImageView(example.image) for example in examples]
    pixels = backbone.decode_images(views)
    return PeerInputs([example.id for example in examples], token_ids, np.stack([pixels[view] for view in views]))


def _build_token_ids(classifier: MaskedLMClassifier, example: Example) -> list[int]:
    return classifier.prompt_builder.build_prompt(example, classifier.design.image_token_count).token_ids


def _estimate_lower_bound_s(msap: ModelUnderTest) -> float:
    """Return the time of one sample's multiplications in both encoders, at this CPU's peak rate.

    It counts direct convolutions, and every token in every layer.
    """
    classifier = msap.model.classifier
    backbone = classifier.network.vision.backbone
    dtype = get_torch_dtype(msap.context.runtime)
    token_count = statistics.fmean(len(_build_token_ids(classifier, example)) for example in msap.timed_examples)
    with FlopCounterMode(display=False) as counter, create_autocast(msap.context.runtime):
        backbone.model.forward_features(torch.zeros(1, 3, backbone.image_size, backbone.image_size))
    parameter_count = sum(parameter.numel() for parameter in classifier.network.text.base_model.encoder.parameters())
    return float(counter.get_total_flops() + 2 * parameter_count * token_count) / measure_peak_flops(dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with onnxruntime and openvino")
    parser.add_argument("--samples", type=int, default=128, help=f"a multiple of {TUNING_SAMPLE_COUNT}, up to 400")
    parser.add_argument("--repeats", type=int, default=1, help="each side reports the shortest of this many passes")
    parser.add_argument("--plain", choices=["inference", "fit"], help="compare with the plain loop, on all samples")
    arguments = parser.parse_args()
    if arguments.samples not in range(TUNING_SAMPLE_COUNT, 401, TUNING_SAMPLE_COUNT) or arguments.repeats < 1:
        parser.error(f"--samples must be a multiple of {TUNING_SAMPLE_COUNT} up to 400, and --repeats at least 1")
    config = load_config(Path(__file__).with_name("peers.toml"), {"models": ["msap"], "tasks": ["mvsa-s"]})
    if arguments.plain:
        comparisons = list({"inference": compare_inference, "fit": compare_fitting}[arguments.plain](config))
    else:
        if subprocess.run([arguments.peer_python, "-c", PEER_CHECK_SOURCE], check=False).returncode:
            parser.error(f"--peer-python {arguments.peer_python} lacks onnxruntime or openvino")
        comparisons = list(compare_runtimes(config, arguments.peer_python, arguments.samples, arguments.repeats))
    print(f"\n{get_cpu_name()}, {torch.get_num_threads()} threads\n\n{render_comparisons(comparisons)}")


if __name__ == "__main__":
    main()
