"""Compares in-context learning with llama-server, lm-eval and transformers' `generate`, on identical prompts."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from llama_server import ServerOptions, search_options, start_server
from measurement import (
    SAMPLE_COUNT,
    Comparison,
    ModelUnderTest,
    TimedResult,
    format_agreement,
    measure_peak_flops,
    scale_duration,
    time_call,
)
lazy import gguf_file

from bench.config.schema import Config
from bench.contracts import Example, Prediction, Runtime
from bench.data.splits import subsample_examples
from bench.models.common.cpu_linear import count_linear_weights
from bench.models.llm.adapters import LocalModel
from bench.models.llm.local.chat_tokenizer import count_common_tokens
from bench.models.llm.local.loading import load_model
from bench.models.llm.prompting.conversation import Request, format_transcript, list_images
from bench.models.llm.prompting.parsing import ParsedAnswer
from bench.scoring.metrics import get_primary_metric, score_predictions
from bench.spans import locate
from bench.system.files import get_cache_directory
from bench.system.hub import hash_checkpoint

SLOW_SAMPLE_COUNT = 32
LM_EVAL_BATCH_SIZES = (1, 4, 8)
BATCH_TUNING_SAMPLE_COUNT = 8
SERVER_TUNING_SAMPLE_COUNT = 32
SERVER_CHOICES = {
    "flash_attention": (False, True),
    "unified_cache": (False, True),
    "slots": (8, 4, 16),
    "draft_tokens": (0, 4),
    "weight_type": ("Q8_0", "F16", "BF16"),
}
# Added to the logits of the label words' tokens, so that the server selects the most likely of them.
LABEL_BIAS = 100


@dataclass(frozen=True)
class ServerChoice:
    executable: Path
    choices: Mapping[str, Sequence[Any]]
    """The values of the fields of `ServerOptions` to compare on dev."""


class LlmBenchmark(ModelUnderTest):
    """A local language model with its timed predictions, which each peer is compared with."""

    model: LocalModel

    def __init__(self, config: Config, workload: str, **overrides: Any) -> None:
        super().__init__(config, **overrides)
        self.workload = f"{self.model.settings.shots}-shot {workload}, {self.context.runtime.precision}"
        self.chat_tokenizer = self.model.language_model.chat_tokenizer
        self.stop_sequences = self.model.prompt_builder.stop_sequences
        self.max_new_tokens = self.model.get_max_new_tokens(self.context.brief)
        self.generates_text = self.model.settings.decoding == "free"

    @cached_property
    def timed_predictions(self) -> TimedResult[dict[str, Prediction]]:
        return self.time_predictions()

    def build_requests(self, examples: Sequence[Example]) -> list[Request]:
        """Return the model's request for each of `examples`."""
        return list(self.model.build_requests([example.strip_gold() for example in examples]))

    def encode_prompts(self, examples: Sequence[Example]) -> list[Any]:
        """Return the tokens of the prompt of each of `examples`."""
        return self.chat_tokenizer.encode_conversations([r.conversation for r in self.build_requests(examples)])

    def load_plain_model(self, runtime: Runtime | None = None) -> Any:
        """Return a new copy of the checkpoint on `runtime` or the run's, with transformers' unmodified layers."""
        vision = bool(self.chat_tokenizer.processor)
        return load_model(self.model.settings.checkpoint, runtime or self.context.runtime, vision=vision)

    def build_comparison(self, peer: str, examples: Sequence[Example], result: TimedResult[list[str]]) -> Comparison:
        """Return the comparison with `peer`, whose `result` has an answer for each of `examples`."""

        def format_mean_length(answers: Sequence[str]) -> str:
            return f"{statistics.fmean(len(self.chat_tokenizer.tokenizer.tokenize(text)) for text in answers):.1f}"

        predictions, elapsed_s = self.timed_predictions
        ours = [predictions[example.id] for example in examples]
        our_answers = [((p.answer if self.generates_text else p.label) or "").strip() for p in ours]
        peer_answers = [text.strip() for text in result.value]
        return Comparison(
            self.workload,
            peer,
            scale_duration(elapsed_s, len(self.timed_examples)),
            scale_duration(result.elapsed_s, len(examples)),
            format_agreement(our_answers, peer_answers),
            " / ".join(map(format_mean_length, (our_answers, peer_answers))) if self.generates_text else "",
            SAMPLE_COUNT * self._estimate_lower_bound_s(),
            " / ".join(f"{self._score_answers(examples, answers):.1f}" for answers in (our_answers, peer_answers)),
        )

    def _score_answers(self, examples: Sequence[Example], answers: Sequence[str]) -> float:
        """Return the task's primary metric of `answers`, which are generated texts or labels."""
        predicted = {}
        for example, answer in zip(examples, answers, strict=True):
            parsed = self.model.parser.parse_answer(answer) if self.generates_text else ParsedAnswer(label=answer)
            parsed = parsed or ParsedAnswer()
            predicted[example.id] = Prediction(example.id, parsed.label, locate(example.text, parsed.aspects))
        kind = self.context.brief.kind
        return score_predictions(kind, gold=examples, predicted=predicted)[get_primary_metric(kind)]

    def _estimate_lower_bound_s(self) -> float:
        """Return the time of one sample's multiplications at this CPU's peak rates, excluding the common prefix."""
        model = self.model.language_model.input_encoder.model
        predictions = self.timed_predictions.value.values()
        conversations = [request.conversation for request in self.build_requests(self.timed_examples[:8])]
        prompts = self.chat_tokenizer.encode_conversations(conversations)
        image_count = len(list_images(conversations[0]))
        prefix_length = count_common_tokens(prompts)
        if image_count:  # every image except the query's expands inside the prefix
            expansion_length = self.chat_tokenizer.count_tokens(conversations[0]) - len(prompts[0])
            prefix_length += expansion_length * (image_count - 1) // image_count
        output_length = statistics.fmean(p.output_tokens or 0 for p in predictions)
        context_length = statistics.fmean(p.input_tokens or 0 for p in predictions) + output_length
        text_config = model.config.get_text_config()
        layers_s = self._estimate_layers_s(model.get_decoder().layers, text_config, context_length)
        head_s = 2 * model.get_output_embeddings().weight.numel() / self._measure_linear_flops()
        total_s = layers_s * (context_length - prefix_length) + head_s * output_length
        if image_count:
            vision_config = model.config.vision_config
            patch_count = (vision_config.image_size // vision_config.patch_size) ** 2
            vision_layers = model.model.vision_model.encoder.layers
            total_s += patch_count * self._estimate_layers_s(vision_layers, vision_config, patch_count)
        return float(total_s)

    def _estimate_layers_s(self, layers: torch.nn.ModuleList, config: Any, context_length: float) -> float:
        """Return the least time of `layers` on one token, which attends to `context_length` tokens."""
        linear_flops = 2 * count_linear_weights(layers)
        attention_flops = 4 * len(layers) * config.hidden_size * context_length
        attention_rate = measure_peak_flops(getattr(torch, self.context.runtime.dtype_name))
        return float(linear_flops / self._measure_linear_flops() + attention_flops / attention_rate)

    def _measure_linear_flops(self) -> float:
        return measure_peak_flops(getattr(torch, self.context.runtime.precision))


def compare_with_llama_server(benchmarks: Sequence[LlmBenchmark], server: ServerChoice) -> Iterator[Comparison]:
    """Yield a comparison with llama-server for each of `benchmarks`, which differ only in precision."""
    benchmark = benchmarks[0]
    checkpoint = benchmark.model.settings.checkpoint
    tokenizer = benchmark.chat_tokenizer.tokenizer
    fields: dict[str, Any] = {"n_predict": benchmark.max_new_tokens, "stop": benchmark.stop_sequences}
    labels_by_token = {}
    if not benchmark.generates_text:
        for label, word in benchmark.context.brief.label_words.items():
            (token,) = tokenizer.encode(benchmark.model.answer_prefix + word, add_special_tokens=False)
            labels_by_token[token] = label
        fields = {"n_predict": 1, "return_tokens": True, "logit_bias": [[t, LABEL_BIAS] for t in labels_by_token]}

    def time_server(options: ServerOptions, examples: Sequence[Example]) -> TimedResult[list[str]]:
        model_file = get_cache_directory() / "gguf" / f"{hash_checkpoint(checkpoint)}-{options.weight_type}.gguf"
        if not model_file.exists():
            model = benchmark.load_plain_model(Runtime("cpu", "bfloat16"))  # the checkpoint's own dtype
            model_file.parent.mkdir(parents=True, exist_ok=True)
            gguf_file.write_model(model, tokenizer, options.weight_type, model_file)
        prompts = benchmark.encode_prompts(examples)
        prefix = prompts[0][: count_common_tokens(prompts)]
        suffix_length = max(map(len, prompts)) - len(prefix) + fields["n_predict"] + options.draft_tokens + 1
        # The peer's time excludes the demonstrations, while ours includes them.
        with start_server(server.executable, model_file, options, prefix, suffix_length) as peer:
            replies, elapsed_s = time_call(lambda: peer.complete_prompts(prompts, fields))
        if min(reply["timings"]["cache_n"] for reply in replies) < len(prefix):
            raise RuntimeError(f"llama-server with {options} encoded the demonstrations again")
        answers = [labels_by_token[r["tokens"][0]] if labels_by_token else r["content"] for r in replies]
        return TimedResult(answers, elapsed_s)

    tuning_examples = subsample_examples(benchmark.training.dev, SERVER_TUNING_SAMPLE_COUNT)
    options = search_options(
        {name: values for name, values in server.choices.items() if name != "draft_tokens" or not labels_by_token},
        lambda options: scale_duration(time_server(options, tuning_examples).elapsed_s, len(tuning_examples)),
    )
    result = time_server(options, benchmark.timed_examples)
    for benchmark in benchmarks:
        yield benchmark.build_comparison(f"llama-server: {options}", benchmark.timed_examples, result)


def compare_with_lm_eval(benchmark: LlmBenchmark) -> Comparison:
    """Return the comparison with lm-eval at its fastest batch size."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    labels, words = zip(*benchmark.context.brief.label_words.items(), strict=True)
    options = {"until": list(benchmark.stop_sequences), "max_gen_toks": benchmark.max_new_tokens, "do_sample": False}

    def predict_answers(peer: Any, prompts: Sequence[str]) -> list[str]:
        if benchmark.generates_text:
            instances = [Instance("generate_until", {}, (prompt, options), 0) for prompt in prompts]
            return list(peer.generate_until(instances, disable_tqdm=True))
        instances = [Instance("loglikelihood", {}, (prompt, word), 0) for prompt in prompts for word in words]
        scores = torch.tensor([score for score, _ in peer.loglikelihood(instances, disable_tqdm=True)])
        return [labels[index] for index in scores.view(-1, len(words)).argmax(1)]

    model = benchmark.load_plain_model()
    examples = subsample_examples(benchmark.timed_examples, SLOW_SAMPLE_COUNT)
    prompts = [format_transcript(request.conversation) for request in benchmark.build_requests(examples)]
    checkpoint = benchmark.model.settings.checkpoint
    peers = {size: HFLM(model, tokenizer=checkpoint, batch_size=size) for size in LM_EVAL_BATCH_SIZES}
    predict_answers(peers[1], prompts[:1])
    tuning_prompts = prompts[:BATCH_TUNING_SAMPLE_COUNT]
    batch_size = min(peers, key=lambda size: time_call(lambda: predict_answers(peers[size], tuning_prompts)).elapsed_s)
    result = time_call(lambda: predict_answers(peers[batch_size], prompts))
    return benchmark.build_comparison(f"lm-eval, batch {batch_size}", examples, result)


def compare_with_generate_loop(benchmark: LlmBenchmark) -> Comparison:
    """Return the comparison of a vision model with a loop over transformers' `generate`."""
    model = benchmark.load_plain_model()
    chat_tokenizer = benchmark.chat_tokenizer
    examples = subsample_examples(benchmark.timed_examples, SLOW_SAMPLE_COUNT // 2)

    def generate_answer(request: Request) -> str:
        messages = chat_tokenizer.template.build_messages(request.conversation)
        text = chat_tokenizer.processor.apply_chat_template(messages, add_generation_prompt=True)
        images = [image.load(chat_tokenizer.max_image_size) for image in list_images(request.conversation)]
        inputs = chat_tokenizer.processor(text=[text], images=[images], return_tensors="pt").to(model.dtype)
        (token_ids,) = model.generate(**inputs, max_new_tokens=benchmark.max_new_tokens, do_sample=False)
        return str(chat_tokenizer.tokenizer.decode(token_ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True))

    requests = benchmark.build_requests(examples)
    generate_answer(requests[0])
    result = time_call(lambda: [generate_answer(request) for request in requests])
    return benchmark.build_comparison("the generate loop", examples, result)
