"""The LLM rows of gpu.py: ten-shot extraction with the presets llama2 and llava."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import random_models
import synthetic_posts
import torch
import transformers as hf
from gpu_measurement import BenchmarkOptions, describe_timer, measure_device_flops
from transformers.generation.continuous_batching.utils import WorkloadHints

from bench.contracts import Context, Example, Model, Prediction
from bench.data.splits import subsample_examples
from bench.execution.fitting import fit_model
from bench.execution.inference import predict_samples
from bench.execution.runner import WARM_UP_SAMPLE_COUNT
from bench.models.common import checkpoints
from bench.models.common.cpu_linear import count_linear_weights
from bench.models.common.precision import get_torch_dtype
from bench.models.llm.adapters import LocalModel
from bench.planning.run_spec import Candidate
from bench.system.memory import PeakMemory
from bench.system.timer import Timer

SAMPLE_COUNT = 500
PARITY_SAMPLE_COUNT = 16
TINY_SAMPLE_COUNT = 4
# Rounding changes the near ties of random weights, so their answers are compared in float32, on this many layers.
PARITY_LAYER_COUNT = 2
PEER_TIMEOUT_S = 30
REAL_PEER_TIMEOUT_S = 600
SEPARATOR = "[SEP]"


class ExtractionBenchmark:
    def __init__(self, options: BenchmarkOptions) -> None:
        self.options = options
        self.has_images = options.preset == "llava"
        self.sample_count = TINY_SAMPLE_COUNT if options.tiny else SAMPLE_COUNT
        self.settings: dict[str, Any] = {}
        self.tasks: dict[str, Any] = {"twitter15-mabsa": {}}
        if not options.data_directory:
            directory = options.scratch_directory
            tokenizer = synthetic_posts.train_tokenizer(tiny=options.tiny)
            random_models.save_llm_config(directory / "checkpoint", tokenizer, self.has_images, tiny=options.tiny)
            self.tasks = {"posts": synthetic_posts.write_task(directory, tokenizer, self.sample_count, self.has_images)}
            self.settings = {
                "checkpoint": str(directory / "checkpoint"),
                "max_new_tokens": options.answer_token_count,
                "stop_early": False,
            }
        self.candidate = options.plan_candidate(self.settings, self.tasks)
        self.runtime = self.candidate.context.runtime
        self.checkpoint: str = self.candidate.settings.checkpoint
        self.tokenizer = checkpoints.load_tokenizer(self.checkpoint)
        self.examples = subsample_examples(self.candidate.inputs.scored, self.sample_count)

    def describe_inputs(self) -> str:
        texts = [example.text for example in self.examples]
        token_count = sum(len(self.tokenizer.tokenize(text)) for text in texts)
        ratio = f"{token_count / sum(len(text.split()) for text in texts):.2f} tokens per word"
        if self.options.data_directory:
            return f"{self.checkpoint} on {len(texts)} Twitter-15 test posts, at {ratio}."
        return (
            f"Stand-ins: {'tiny ' if self.options.tiny else ''}random weights, a tokenizer trained here ({ratio}), and"
            f" {len(texts)} synthetic posts{' with JPEGs' if self.has_images else ''}. Every answer is cut at"
            f" {self.options.answer_token_count} tokens, so none is long, and draft tokens are rarely accepted."
        )

    def time_decoding(self, decoding: str) -> tuple[list[Prediction], float]:
        """Print and return the predictions with `decoding`, and the seconds of the faster of two passes."""
        candidate = self.options.plan_candidate(self.settings | {"decoding": decoding}, self.tasks)
        model = self._fit_model(candidate)
        self._predict_examples(model, candidate.inputs.training.dev[:WARM_UP_SAMPLE_COUNT])
        timers = [Timer(self.runtime.device) for _ in range(2)]
        with PeakMemory(self.runtime.device) as memory:
            for timer in timers:
                with timer:
                    predictions = self._predict_examples(model, self.examples)
        best = min(timers, key=lambda timer: timer.elapsed_s)
        floor_s = self._count_flops(predictions) / measure_device_flops(self.runtime)
        input_count, output_count = (
            sum(getattr(prediction, name) for prediction in predictions) / len(predictions)
            for name in ("input_tokens", "output_tokens")
        )
        print(
            f"{self.options.preset}, {decoding}: {timers[0].elapsed_s:.2f} s for {len(predictions)} posts, as"
            f" `bench run` times it, and {timers[1].elapsed_s:.2f} s when repeated. The faster is"
            f" {best.elapsed_s / floor_s:.1f}x the floor of {floor_s:.2f} s"
            f" (at {measure_device_flops(self.runtime) / 1e12:.0f} TFLOP/s). Tokens per post: {input_count:.0f} in,"
            f" {self._count_prefix_tokens(predictions)} of them shared, and {output_count:.1f} out."
            f" Peak memory {memory.peak_bytes / 1e9:.1f} GB, path {model.facts()['path']!r}.{describe_timer(best)}",
            flush=True,
        )
        self.options.write_profile(
            f"{self.options.preset}-{decoding}", lambda: self._predict_examples(model, self.examples)
        )
        return predictions, best.elapsed_s

    def compare_with_generate(self, decoding: str) -> None:
        """Print how many answers with `decoding` equal those of transformers' `generate`."""
        is_real = bool(self.options.data_directory)
        examples = self.examples[:PARITY_SAMPLE_COUNT]

        def generate_answers(fast: bool) -> list[str | None]:
            settings = self.settings | {"decoding": decoding, "fast": fast, "calibrate": False}
            candidate = self.options.plan_candidate(settings, self.tasks, "auto" if is_real else "float32")
            model = self._fit_model(candidate, PARITY_LAYER_COUNT)
            return [prediction.answer for prediction in self._predict_examples(model, examples)]

        match_count = _count_matches(generate_answers(True), generate_answers(False))
        conditions = "" if is_real else f", in float32 on {PARITY_LAYER_COUNT} layers"
        result = f"{match_count} of {len(examples)} answers equal those of `generate`{conditions}."
        print(f"{self.options.preset}, {decoding}: {result}", flush=True)
        if not is_real and match_count < len(examples):
            raise AssertionError(f"only {result}")

    def compare_with_generate_batch(self, predictions: Sequence[Prediction], our_time_s: float) -> None:
        """Print the time of transformers' continuous batching on the prompts of the free `predictions`.

        It calls the manager of `generate_batch` directly, so that its cache allocation and graph capture are not
        timed. The peer starts from token ids, and is told the length of each of our answers.
        """
        is_real = bool(self.options.data_directory)
        if is_real:
            options = {"dtype": get_torch_dtype(self.runtime), "device_map": self.runtime.device}
            model = checkpoints.load_pretrained(hf.AutoModelForCausalLM, self.checkpoint, **options).eval()
        else:
            model = random_models.create_llm(self.checkpoint, self.runtime)
        prompts = self.tokenizer([prediction.prompt for prediction in predictions])["input_ids"]
        lengths = [max(prediction.output_tokens or 0, 1) for prediction in predictions]
        timeout_s = REAL_PEER_TIMEOUT_S if is_real else PEER_TIMEOUT_S
        # Without a flash attention package, transformers downloads a kernel, which needs the network.
        has_flash = is_real or any(map(find_spec, ("flash_attn", "flash_attn_interface")))
        cpu_limits = {"num_blocks": 64, "max_batch_tokens": 1024} if self.runtime.device == "cpu" else {}
        outputs: dict[str, list[int]] = {}
        with model.continuous_batching_context_manager(
            hf.GenerationConfig(do_sample=False, max_new_tokens=max(lengths), eos_token_id=-1),
            timeout=5,
            continuous_batching_config=hf.ContinuousBatchingConfig(auto_switch_to_flash=has_flash, **cpu_limits),
            workload_hints=WorkloadHints(max(map(len, prompts)), max(lengths), len(prompts)),
        ) as manager:
            attention = model.config._attn_implementation
            manager.add_request(prompts[0][::-1], "warm-up", 2)
            manager.get_result(timeout=timeout_s)
            start_s = time.perf_counter()
            for index in sorted(range(len(prompts)), key=prompts.__getitem__, reverse=True):
                manager.add_request(prompts[index], str(index), lengths[index])
            while len(outputs) < len(prompts) and time.perf_counter() - start_s < timeout_s:
                result = manager.get_result(timeout=1)
                if (result and result.error) or not manager.is_running():
                    raise RuntimeError(f"continuous batching failed: {result and result.error}")
                if result and result.is_finished() and result.request_id != "warm-up":
                    outputs[result.request_id] = result.generated_tokens
            peer_time_s = time.perf_counter() - start_s
            for request_id in {str(index) for index in range(len(prompts))} - outputs.keys():
                manager.cancel_request(request_id)
            match_count = _count_matches(
                [(predictions[int(index)].answer or "").strip() for index in outputs],
                [
                    self.tokenizer.decode(token_ids, skip_special_tokens=True).partition(SEPARATOR)[0].strip()
                    for token_ids in outputs.values()
                ],
            )
            bound = "" if len(outputs) == len(prompts) else "more than "
            print(
                f"{self.options.preset}, generate_batch with {attention}: {bound}{peer_time_s:.2f} s, so the speed-up"
                f" is {bound}{peer_time_s / our_time_s:.1f}x. {match_count} of its {len(outputs)} finished answers"
                f" equal ours in {self.runtime.precision}.",
                flush=True,
            )

    def _fit_model(self, candidate: Candidate, layer_count: int | None = None) -> Model[Any]:
        """Fit `candidate`. Without real checkpoints, it gets random weights, of `layer_count` layers if that is set."""

        class RandomWeightsModel(LocalModel):
            def create_tuned_model(self, train: Sequence[Example], context: Context) -> Any:
                return random_models.create_llm(self.settings.checkpoint, context.runtime, layer_count)

        if not self.options.data_directory:
            candidate = replace(candidate, adapter_class=RandomWeightsModel)
        return fit_model([candidate]).model

    def _predict_examples(self, model: Model[Any], examples: Sequence[Example]) -> list[Prediction]:
        predictions = predict_samples(model, examples, self.candidate.context.brief)
        return [predictions[example.id] for example in examples]

    def _count_prefix_tokens(self, predictions: Sequence[Prediction]) -> int:
        """Return the length of the prefix of most prompts. A post that is also a demonstration has another one."""
        prompts = sorted(prediction.prompt or "" for prediction in predictions)
        quartile = len(prompts) // 4
        prefix = os.path.commonprefix([prompts[quartile], prompts[-quartile - 1]])  # noqa: RUF071
        return len(self.tokenizer.encode(prefix))

    def _count_flops(self, predictions: Sequence[Prediction]) -> float:
        """Return the FLOPs of the products with weights, with the prefix encoded once. Attention is not counted."""
        config = checkpoints.load_model_config(self.checkpoint)
        with torch.device("meta"):
            model = random_models.get_auto_class(config).from_config(config)
        prefix_count = self._count_prefix_tokens(predictions)
        output_count = sum(prediction.output_tokens or 0 for prediction in predictions)
        own_count = sum((prediction.input_tokens or 0) - prefix_count for prediction in predictions)
        product_count = count_linear_weights(model.get_decoder().layers) * (prefix_count + own_count + output_count)
        product_count += count_linear_weights(model.get_output_embeddings()) * output_count
        if self.has_images:
            patch_count = (config.vision_config.image_size // config.vision_config.patch_size) ** 2
            product_count += count_linear_weights(model.model.vision_tower) * patch_count * len(predictions)
        return 2 * product_count


def measure_extraction(options: BenchmarkOptions) -> None:
    """Print the times of `options.preset` with free and constrained decoding, and its agreement with the peers."""
    benchmark = ExtractionBenchmark(options)
    print(benchmark.describe_inputs(), flush=True)
    results = {}
    for decoding in ("free", "constrained"):
        with options.isolate_failure(f"{options.preset}, {decoding}"):
            results[decoding] = benchmark.time_decoding(decoding)
    for decoding in ("free", "constrained"):
        with options.isolate_failure(f"{options.preset}, {decoding} against generate"):
            benchmark.compare_with_generate(decoding)
    if "free" in results and not benchmark.has_images:  # `generate_batch` takes no images
        with options.isolate_failure(f"{options.preset}, generate_batch"):
            benchmark.compare_with_generate_batch(*results["free"])


def _count_matches(first: Sequence[object], second: Sequence[object]) -> int:
    return sum(left == right for left, right in zip(first, second, strict=True))
