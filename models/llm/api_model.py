"""The in-context adapter for OpenAI-compatible APIs."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

lazy from scipy.special import softmax

from bench.contracts import Brief, Context, Example, Failure, Needs, Prediction, Sample
from bench.errors import BenchError
from bench.system.console import log_message

from ..common.predictions import build_label_prediction
from .api.budget import check_spending_limit, reserve_timing_usage
from .api.control_tokens import EscapingPromptBuilder
from .api.settings import ApiSettings
from .api.usage import CHARACTERS_PER_TOKEN, compute_reply_cost, estimate_run_usage, estimate_token_count
from .base import InContextModel
from .prompting.calibration import (
    CALIBRATION_SAMPLE_COUNT,
    MIN_CALIBRATION_SAMPLE_COUNT,
    compute_label_bias,
    select_calibration_examples,
)
from .prompting.conversation import PromptBuilder, Request
from .prompting.parsing import AnswerParser
from .prompting.reply import create_prediction
lazy from .api.client import ApiClient, ApiResult
lazy from .api.reply_reader import ReplyReader

_SCHEMA_NOTES = {
    "enforced": "Structured output.",
    "ignored": "JSON answers, without a schema: the provider ignores it.",
    "unknown": "JSON answers, with a schema that the server may ignore.",
}


class ApiModel(InContextModel[ApiSettings]):
    """Sends each prompt to an OpenAI-compatible chat completions endpoint."""

    settings_type = ApiSettings
    version = 2

    def needs(self, brief: Brief) -> Needs:
        needs = super().needs(brief)
        sample_count = needs.train_sample_count
        if sample_count is not None and self._uses_calibration(brief):
            sample_count += CALIBRATION_SAMPLE_COUNT
        return replace(needs, server=True, probabilities=self._ranks_labels(brief), train_sample_count=sample_count)

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        mode = "Free generation."
        if self._ranks_labels(context.brief):
            calibration = ", calibrated on training posts" if self._uses_calibration(context.brief) else ""
            mode = f"Labels ranked by the server's log-probabilities{calibration}."
        elif settings.decoding == "constrained":
            mode = _SCHEMA_NOTES[settings.get_provider().schema_support]
        return [mode, *super().notes(context), f"Up to {settings.concurrency} requests at a time."]

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        super().check(train, samples, context)
        if self.settings.context_length:
            self.check_context_length(train, samples, context, estimate_token_count, self.settings.context_length)
        check_spending_limit(self.settings)
        if not context.allow_cache:
            reserve_timing_usage(self.settings, context, self.estimate_usage(train, samples, context))

    def estimate_usage(
        self, train: Sequence[Example], samples: Sequence[Sample], context: Context
    ) -> Mapping[str, float]:
        brief = context.brief
        builder = self.create_prompt_builder(brief)
        demonstrations = self.estimate_demonstrations(train, context)
        conversations = (
            builder.build_conversation(self.prepare_for_estimate(sample, brief), demonstrations)
            for sample in (*self._select_calibration_examples(train, context), *samples)
        )
        gold_answers = [builder.format_answer(example) for example in train]
        return estimate_run_usage(conversations, gold_answers, self.get_max_new_tokens(brief), self.settings)

    def get_max_new_tokens(self, brief: Brief) -> int:
        if self._ranks_labels(brief) and self.settings.reasoning == "off":
            return super().get_max_new_tokens(brief)
        # The default is higher than for local models: JSON is longer than a clause, and chat models write sentences.
        return self.settings.max_new_tokens or 256

    def create_prompt_builder(self, brief: Brief) -> PromptBuilder:
        settings = self.settings
        as_json = settings.decoding == "constrained" and not self._ranks_labels(brief)
        builder_type = EscapingPromptBuilder if settings.get_provider().parses_control_tokens else PromptBuilder
        return builder_type(settings, brief, settings.layout or "turns", self.get_image_input(brief), as_json=as_json)

    def truncate_text(self, text: str) -> str:
        return text[: CHARACTERS_PER_TOKEN * self.settings.max_length]

    def start_backend(self, train: Sequence[Example], context: Context) -> None:
        settings = self.settings
        brief = context.brief
        ranks_labels = self._ranks_labels(brief)
        parser = AnswerParser(brief, settings.prompts, self.prompt_builder.stop_sequences, settings.answer_pattern)
        self.client = ApiClient(settings, context, self.get_max_new_tokens(brief), ranks_labels=ranks_labels)
        self.reader = ReplyReader(brief, parser, settings.reasoning == "chain-of-thought", ranks_labels)
        self.label_bias = [0.0] * len(brief.labels)
        if examples := self._select_calibration_examples(train, context):
            self._calibrate_ranking(examples)

    def answer_requests(self, requests: Sequence[Request]) -> Iterator[Prediction | Failure]:
        with closing(self._send_requests(requests)) as results:
            for result in results:
                yield result if isinstance(result, Failure) else self._create_prediction(result)

    def _ranks_labels(self, brief: Brief) -> bool:
        return self.settings.uses_logprobs() and brief.kind != "mabsa"

    def _uses_calibration(self, brief: Brief) -> bool:
        return self._ranks_labels(brief) and self.settings.calibrate is not False

    def _send_requests(self, requests: Sequence[Request]) -> Generator[ApiResult | Failure]:
        """Yield the client's result for each of `requests`, and update `run_facts`."""
        facts = self.run_facts
        unanswered_count = 0
        with closing(self.client.send_requests(requests)) as results:
            for result in results:
                if not isinstance(result, Failure):
                    reply = result.reply
                    facts["served_models"] = sorted({*facts.get("served_models", ()), *filter(None, [reply.model])})
                    facts["cached_tokens"] = facts.get("cached_tokens", 0) + reply.cached_tokens
                    unanswered_count += reply.unanswered_count
                    if dropped_names := self.client.transport.negotiator.dropped_names:
                        facts["dropped_request_fields"] = sorted(dropped_names)
                yield result
        if unanswered_count:
            facts["unanswered_requests"] = facts.get("unanswered_requests", 0) + unanswered_count
            log_message(f"  {unanswered_count} requests timed out or got no reply. They are counted as billed.")

    def _create_prediction(self, result: ApiResult) -> Prediction:
        reading = self.reader.read_reply(result.reply)
        prediction = create_prediction(result.sample_id, reading.parsed, reading.reply)
        if reading.label_scores:
            scores = [score + bias for score, bias in zip(reading.label_scores, self.label_bias, strict=True)]
            ranked = build_label_prediction(result.sample_id, self.context.brief.label_words, softmax(scores).tolist())
            # A token limit after the ranked position does not affect the label, so the answer is not cut off.
            prediction = replace(
                prediction,
                label=ranked.label,
                probabilities=ranked.probabilities,
                unparseable=False,
                finish_reason="stop",
            )
        return replace(prediction, cost=compute_reply_cost(result.reply, self.settings.prices), cached=result.cached)

    def _select_calibration_examples(self, train: Sequence[Example], context: Context) -> list[Example]:
        if not self._uses_calibration(context.brief):
            return []
        fixed_count = 0 if self.uses_retrieval else self.settings.get_shot_count(context.brief.kind)
        pool = self.order_demonstrations(train, context)
        return select_calibration_examples(pool, fixed_count, context.seed, balanced=True)

    def _calibrate_ranking(self, examples: Sequence[Example]) -> None:
        """Set `label_bias`, so that the mean label probabilities on `examples` equal the gold frequencies."""
        scores_by_id: dict[str, list[float]] = {}
        requests = self.build_requests([example.strip_gold() for example in examples])
        with closing(self._send_requests(requests)) as results:
            for result_count, result in enumerate(results, 1):
                if isinstance(result, Failure):
                    raise BenchError(f"calibration sample {result.id} got no answer ({result.reason}). Run again.")
                if (cost := compute_reply_cost(result.reply, self.settings.prices)) is not None:
                    self.run_facts["calibration_cost"] = self.run_facts.get("calibration_cost", 0) + cost
                if scores := self.reader.read_reply(result.reply).label_scores:
                    scores_by_id[result.sample_id] = scores
                if not scores_by_id and result_count >= min(MIN_CALIBRATION_SAMPLE_COUNT, len(examples)):
                    raise BenchError(
                        f"none of {result_count} calibration replies has a label word among its top log-probabilities."
                        ' Set logprobs = false. If the model reasons, set reasoning = "native" or raise'
                        " `max_reasoning_tokens`."
                    )
        labels = self.context.brief.labels
        scored = [example for example in examples if example.id in scores_by_id]
        label_counts = [sum(example.label == label for example in scored) for label in labels]
        self.label_bias = compute_label_bias([scores_by_id[example.id] for example in scored], label_counts)
        self.run_facts["calibration_bias"] = dict(zip(labels, self.label_bias, strict=True))
