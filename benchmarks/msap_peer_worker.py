"""Tunes and times one peer on MSAP's ONNX graphs. msap_peers.py runs it, in an environment that needs no torch.

    python msap_peer_worker.py PEER DIRECTORY THREAD_COUNT REPEAT_COUNT

It reads image.onnx, text.onnx and inputs.npz from DIRECTORY, and writes PEER.json there.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

type Inputs = dict[str, np.ndarray]
type Session = Callable[[Inputs], np.ndarray]

BATCH_SIZES = {"image": (1, 2, 8), "text": (1, 4, 8, 16)}
TUNING_SAMPLE_COUNT = 16
PAD_TOKEN_ID = 0


def create_onnxruntime_session(file: Path, thread_count: int, stream_count: int, batch_size: int | None) -> Session:
    """Return a function that runs the graph in `file`. `stream_count` concurrent calls share `thread_count` threads."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = thread_count // stream_count
    if batch_size:
        options.add_free_dimension_override_by_name("batch", batch_size)
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def create_openvino_session(file: Path, thread_count: int, stream_count: int, batch_size: int | None) -> Session:
    """Return the equivalent of `create_onnxruntime_session`. A `batch_size` makes the input shape static."""
    sys.modules["openvino.tools.ovc"] = None  # the model converter is not needed, and importing it sends telemetry
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    if batch_size:
        shape = model.input().get_partial_shape()
        shape[0] = batch_size
        model.reshape(shape)
    properties = {
        "PERFORMANCE_HINT": "THROUGHPUT" if stream_count > 1 else "LATENCY",
        "NUM_STREAMS": str(stream_count),
        "INFERENCE_NUM_THREADS": thread_count,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    compiled_model = core.compile_model(model, "CPU", properties)
    thread_state = threading.local()

    def run_session(inputs: Inputs) -> np.ndarray:
        if not hasattr(thread_state, "request"):
            thread_state.request = compiled_model.create_infer_request()
        thread_state.request.start_async(inputs, share_inputs=True)
        thread_state.request.wait()
        return thread_state.request.get_output_tensor().data.copy()

    return run_session


SESSION_FACTORIES = {"onnxruntime": create_onnxruntime_session, "openvino": create_openvino_session}


@dataclass(frozen=True)
class GraphRunner:
    session: Session
    pool: ThreadPoolExecutor
    stream_count: int
    batch_size: int

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """Return the graph's output for all samples of `inputs`, which are sorted by decreasing prompt length."""
        sample_count = len(next(iter(inputs.values())))
        batches = (self._slice_batch(inputs, start) for start in range(0, sample_count, self.batch_size))
        return np.concatenate(list(self.pool.map(self.session, batches)))

    def _slice_batch(self, inputs: Inputs, start: int) -> Inputs:
        batch = {name: values[start : start + self.batch_size] for name, values in inputs.items()}
        if "token_ids" in batch:
            length = np.count_nonzero(batch["token_ids"][0] != PAD_TOKEN_ID)
            batch["token_ids"] = np.ascontiguousarray(batch["token_ids"][:, :length])
        return batch


def measure_duration_s(function: Callable[[], object]) -> float:
    """Return the wall time of one call of `function`."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def tune_runner(peer: str, directory: Path, graph: str, inputs: Inputs, thread_count: int) -> GraphRunner:
    """Return the fastest runner of `peer` for `graph`, with one or `thread_count` streams and any of its batch sizes.

    They are timed on the middle samples of `inputs`, which need as much padding as a typical batch.
    """
    start = (len(next(iter(inputs.values()))) - TUNING_SAMPLE_COUNT) // 2
    tuning_inputs = {name: values[start : start + TUNING_SAMPLE_COUNT] for name, values in inputs.items()}
    best_time_s, best_runner = float("inf"), None
    file = directory / f"{graph}.onnx"
    for stream_count in {1, thread_count}:
        session = None
        for batch_size in BATCH_SIZES[graph]:
            if session is None or graph == "image":  # an image graph is compiled for a static shape
                static_batch_size = batch_size if graph == "image" else None
                session = SESSION_FACTORIES[peer](file, thread_count, stream_count, static_batch_size)
            runner = GraphRunner(session, ThreadPoolExecutor(stream_count), stream_count, batch_size)
            # With several streams, every stream needs a batch.
            repeat_count = max(1, batch_size * stream_count // TUNING_SAMPLE_COUNT)
            trial = {name: values.repeat(repeat_count, 0) for name, values in tuning_inputs.items()}
            runner({name: values[: batch_size * stream_count] for name, values in trial.items()})  # warm-up
            time_s = measure_duration_s(lambda: runner(trial)) / repeat_count / TUNING_SAMPLE_COUNT  # noqa: B023
            print(f"  {peer}, {file.name}, {stream_count} streams, batch {batch_size}: {1000 * time_s:.1f} ms a sample")
            if time_s < best_time_s:
                best_time_s, best_runner = time_s, runner
    return best_runner


def main() -> None:
    peer, directory = sys.argv[1], Path(sys.argv[2])
    thread_count, repeat_count = map(int, sys.argv[3:])
    with np.load(directory / "inputs.npz") as file:
        image_inputs, token_ids = {"pixels": file["pixels"]}, file["token_ids"]
    image_runner = tune_runner(peer, directory, "image", image_inputs, thread_count)
    image_times_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        text_inputs = {"token_ids": token_ids, "image_tokens": image_runner(image_inputs)}
        image_times_s.append(time.perf_counter() - start_s)
    text_runner = tune_runner(peer, directory, "text", text_inputs, thread_count)
    text_times_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        probabilities = text_runner(text_inputs)
        text_times_s.append(time.perf_counter() - start_s)
    runners = {"images": image_runner, "text": text_runner}
    result = {
        "elapsed_s": min(image_times_s) + min(text_times_s),
        "probabilities": probabilities.tolist(),
        "configuration": "; ".join(
            f"{name}: batch {runner.batch_size}, streams {runner.stream_count}" for name, runner in runners.items()
        ),
    }
    (directory / f"{peer}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
