"""The in-context adapter for checkpoints that run in this process."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

lazy from scipy.special import softmax

from bench.contracts import Brief, Context, Example, Failure, Needs, Prediction, Pretraining, Sample
from bench.errors import BenchError

from ..common.predictions import build_label_prediction
from ..corpus.settings import MISSING_CORPUS_MESSAGE, describe_corpus
from .base import InContextModel
from .local.pretraining import ProjectorTraining
from .local.settings import LocalSettings
from .prompting.calibration import (
    CALIBRATION_SAMPLE_COUNT,
    build_label_probes,
    compute_label_bias,
    compute_label_token_bias,
    select_calibration_examples,
)
from .prompting.conversation import FINAL_ANSWER_MARKER, Conversation, PromptBuilder, Request
from .prompting.parsing import AnswerParser
from .prompting.reasoning_tags import split_reasoning
from .prompting.reply import Reply, create_prediction
lazy from .local.chat_tokenizer import get_chat_tokenizer
lazy from .local.decoders import ClauseDecoder, ClauseGrammar, Decoder, FreeDecoder, TokenSampler
lazy from .local.language_model import LocalLanguageModel
lazy from .local.loading import require_bitsandbytes
lazy from .local.reasoning import ReasonedRequest, ReasoningGenerator, append_reasoning
lazy from .local.visual_prefix import VisualPrefix

# With reasoning, predictions are yielded per chunk of requests. The first chunk is small, so that a run can fail early.
FIRST_CHUNK_SIZE = 32
CHUNK_SIZE = 512


class LocalModel(InContextModel[LocalSettings]):
    """Runs a checkpoint in this process. It ranks the label words by likelihood, or generates an answer."""

    settings_type = LocalSettings
    version = 2
    supports_int8 = True

    def needs(self, brief: Brief) -> Needs:
        needs = super().needs(brief)
        uses_prefix = self.get_image_input(brief) == "prefix"
        encoder_checkpoints = (self.settings.vision_encoder,) if uses_prefix else ()
        sample_count = needs.train_sample_count
        if sample_count is not None and self._uses_calibration:
            sample_count += CALIBRATION_SAMPLE_COUNT
        return replace(
            needs,
            checkpoints=(self.settings.checkpoint, *encoder_checkpoints, *needs.checkpoints),
            device=True,
            pretrained=uses_prefix and self.get_pretraining() is not None,
            probabilities=self._ranks_labels(brief) and self.settings.vote_count == 1,
            train_sample_count=sample_count,
        )

    def get_pretraining(self) -> Pretraining | None:
        settings = self.settings
        if settings.picture == "prefix" and settings.projector == "trained" and not settings.pretraining:
            raise BenchError(f'{MISSING_CORPUS_MESSAGE} For the untrained control, set projector = "random".')
        return ProjectorTraining.from_settings(settings.pretraining) if settings.pretraining else None

    def notes(self, context: Context) -> Sequence[str]:
        mode = "Free generation" if self.settings.decoding == "free" else "Constrained generation"
        if self._ranks_labels(context.brief):
            mode = "Labels ranked by likelihood"
        notes = [mode + (", calibrated on training posts." if self._uses_calibration else "."), *super().notes(context)]
        if (temperature := self.settings.get_temperature()) and self._generates_tokens(context.brief):
            notes.append(f"Sampled at temperature {temperature:g}.")
        if self.get_image_input(context.brief) == "prefix":
            projector = "left random, as a control"
            if pretraining := self.settings.pretraining:
                projector = f"trained on the captions of {describe_corpus(pretraining.corpus)}"
            notes.append(f"Pictures enter as a visual prefix, whose projector is {projector}.")
        return notes

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        super().check(train, samples, context)
        require_bitsandbytes(self.settings.quantization)
        if self.settings.vote_count > 1 and not self._generates_tokens(context.brief):
            raise BenchError(
                f"`vote_count` is {self.settings.vote_count}, but ranking labels samples nothing, so all votes are"
                ' equal. Set reasoning = "chain-of-thought" or decoding = "free", or remove `vote_count`.'
            )
        checkpoint = self.settings.checkpoint
        chat_tokenizer = get_chat_tokenizer(self.settings)
        image_input = self.get_image_input(context.brief)
        if image_input == "native" and not chat_tokenizer.processor:
            raise BenchError(
                f'`picture` is "native", but {checkpoint} has no image input. Set `picture` to "caption" or "prefix".'
            )
        if image_input == "prefix" and chat_tokenizer.processor:
            raise BenchError(f'`picture` is "prefix", but {checkpoint} has a vision encoder. Set picture = "native".')
        builder = self.create_prompt_builder(context.brief)

        def count_tokens(conversation: Conversation) -> int:
            return chat_tokenizer.count_tokens(append_reasoning(builder, conversation, ""))

        if chat_tokenizer.context_length:
            self.check_context_length(train, samples, context, count_tokens, chat_tokenizer.context_length)

    def create_prompt_builder(self, brief: Brief) -> PromptBuilder:
        return PromptBuilder(
            self.settings, brief, get_chat_tokenizer(self.settings).layout, self.get_image_input(brief)
        )

    def truncate_text(self, text: str) -> str:
        return get_chat_tokenizer(self.settings).truncate_text(text, self.settings.max_length)

    def create_tuned_model(self, train: Sequence[Example], context: Context) -> Any:
        """Return a model that is fine-tuned on `train`, or None to use the checkpoint's weights."""

    def start_backend(self, train: Sequence[Example], context: Context) -> None:
        settings = self.settings
        brief = context.brief
        self.language_model = LocalLanguageModel(settings, context.runtime, self.create_tuned_model(train, context))
        if self.get_image_input(brief) == "prefix":
            self.language_model.set_visual_prefix(
                VisualPrefix(settings.vision_encoder, self.language_model.embedding_dim, context.pretrained_weights)
            )
        self.parser = AnswerParser(brief, settings.prompts, self.prompt_builder.stop_sequences, settings.answer_pattern)
        self.reasoning_generator = None
        if settings.reasoning != "off":
            self.reasoning_generator = ReasoningGenerator(
                self.language_model, self.prompt_builder, settings.get_temperature(), context.seed
            )
        self.answer_prefix = " " if settings.reasoning == "chain-of-thought" else self.prompt_builder.answer_prefix
        self.allows_no_aspect = any(not example.aspects for example in train)
        self.label_bias = [0.0] * len(brief.labels)
        self.label_token_bias: dict[int, float] = {}
        if self._uses_calibration and self._ranks_labels(brief):
            self._calibrate_ranking()
        elif self._uses_calibration:
            self._calibrate_extraction()

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction | Failure]:
        if not self.context.allow_cache:
            self.language_model.engine.clear_prefix()
        return super().predict(samples)

    def answer_requests(self, requests: Sequence[Request]) -> Iterator[Prediction]:
        if generator := self.reasoning_generator:
            later_chunks = itertools.batched(requests[FIRST_CHUNK_SIZE:], CHUNK_SIZE, strict=False)
            for chunk in (requests[:FIRST_CHUNK_SIZE], *later_chunks):
                yield from self._predict_after_reasoning(generator.generate_reasoning(chunk))
        else:
            yield from self._predict_answers(requests)
        self.run_facts |= self.language_model.get_facts()

    @property
    def _uses_calibration(self) -> bool:
        return self.settings.decoding == "constrained" and self.settings.calibrate is not False

    def _ranks_labels(self, brief: Brief) -> bool:
        return self.settings.decoding == "constrained" and brief.kind != "mabsa"

    def _generates_tokens(self, brief: Brief) -> bool:
        return self.settings.reasoning != "off" or not self._ranks_labels(brief)

    def _predict_answers(self, requests: Sequence[Request]) -> Iterator[Prediction]:
        if requests:
            ranks_labels = self._ranks_labels(self.context.brief)
            yield from self._predict_by_ranking(requests) if ranks_labels else self._predict_by_generation(requests)

    def _predict_after_reasoning(self, results: Sequence[ReasonedRequest]) -> Iterator[Prediction]:
        """Yield a prediction for each of `results`, in order. Reasoning that was cut off gets no answer."""
        answers = self._predict_answers([result.request for result in results if not result.is_cut_off])
        predictions = {prediction.id: prediction for prediction in answers}
        for result in results:
            sample_id = result.request.sample.id
            prediction = predictions.get(sample_id) or create_prediction(sample_id, None, Reply("", "length", 0, 0))
            yield replace(
                prediction,
                reasoning=result.reasoning,
                reasoning_tokens=result.token_count,
                input_tokens=result.prompt_length,
                output_tokens=result.token_count + (prediction.output_tokens or 0),
            )

    def _score_labels(self, requests: Sequence[Request]) -> Iterator[tuple[Request, list[float], int]]:
        """Yield each request with the log-likelihood of each label word, and the token count of its prompt."""
        label_words = self.context.brief.label_words.values()
        return self.language_model.rank_words(requests, [self.answer_prefix + word for word in label_words])

    def _predict_by_ranking(self, requests: Sequence[Request]) -> Iterator[Prediction]:
        for request, scores, input_token_count in self._score_labels(requests):
            biased_scores = [score + bias for score, bias in zip(scores, self.label_bias, strict=True)]
            labels = self.context.brief.label_words
            prediction = build_label_prediction(request.sample.id, labels, softmax(biased_scores).tolist())
            yield replace(prediction, input_tokens=input_token_count)

    def _predict_by_generation(self, requests: Sequence[Request]) -> Iterator[Prediction]:
        builder = self.prompt_builder
        max_new_tokens = self.get_max_new_tokens(self.context.brief)
        vocabulary = self.language_model.vocabulary
        answer_prefix = self.answer_prefix or self.language_model.chat_tokenizer.answer_prefix
        grammar = ClauseGrammar.from_prompt_builder(
            builder, answer_prefix, self.allows_no_aspect, self.label_token_bias
        )

        def create_decoder(request: Request) -> Decoder:
            decoder: Decoder
            if self.settings.decoding == "free":
                decoder = FreeDecoder(vocabulary, max_new_tokens, builder.stop_sequences)
            else:
                decoder = ClauseDecoder(vocabulary, max_new_tokens, grammar, request.sample.text)
            if temperature := self.settings.get_temperature():
                decoder.sampler = TokenSampler(temperature, f"answer:{self.context.seed}:{request.sample.id}")
            return decoder

        for request, decoder, input_token_count in self.language_model.generate_answers(requests, create_decoder):
            reply = Reply(decoder.text, decoder.finish_reason, input_token_count, len(decoder.tokens))
            if isinstance(decoder, ClauseDecoder):
                yield create_prediction(request.sample.id, decoder.parsed, reply)
            else:
                yield self._parse_reply(request.sample.id, reply)

    def _parse_reply(self, sample_id: str, reply: Reply) -> Prediction:
        text = reply.text
        if self.settings.answer_pattern and self.settings.reasoning == "chain-of-thought":
            text = f"{FINAL_ANSWER_MARKER} {text.lstrip()}"  # a pattern may refer to the marker, as with an API
        # `text` follows any requested reasoning, so the parser expects none.
        parsed = self.parser.parse_answer(text, is_cut_off=reply.finish_reason == "length", expects_reasoning=False)
        reasoning, answer = split_reasoning(reply.text)
        if reasoning:
            reply = replace(reply, text=answer, reasoning=reasoning)
        return create_prediction(sample_id, parsed, reply)

    def _select_calibration_examples(self, *, balanced: bool) -> list[Example]:
        fixed_count = 0 if self.retriever else self.shot_count
        return select_calibration_examples(self.demonstration_pool, fixed_count, self.context.seed, balanced=balanced)

    def _append_reasoning(self, requests: list[Request]) -> list[Request]:
        """Return the calibration `requests` with any reasoning appended, except those whose reasoning was cut off."""
        if not (self.reasoning_generator and requests):
            return requests
        results = self.reasoning_generator.generate_reasoning(requests)
        if all(result.is_cut_off for result in results):
            raise BenchError(
                f"the reasoning on all {len(results)} calibration samples was cut off at"
                f" {self.settings.get_reasoning_token_limit()} tokens. Raise `max_reasoning_tokens`."
            )
        return [result.request for result in results if not result.is_cut_off]

    def _calibrate_ranking(self) -> None:
        """Set `label_bias`, so that the mean label probabilities on training examples equal the gold frequencies."""
        labels = self.context.brief.labels
        examples = self._select_calibration_examples(balanced=True)
        requests = self._append_reasoning(self.build_requests([example.strip_gold() for example in examples]))
        sample_ids = {request.sample.id for request in requests}
        scores = [label_scores for _, label_scores, _ in self._score_labels(requests)]
        gold_labels = [example.label for example in examples if example.id in sample_ids]
        label_counts = [gold_labels.count(label) for label in labels]
        self.label_bias = compute_label_bias(scores, label_counts)
        self.run_facts["calibration_bias"] = dict(zip(labels, self.label_bias, strict=True))

    def _calibrate_extraction(self) -> None:
        """Set `label_token_bias`, so that gold aspects of training examples get each label at its gold frequency."""
        label_words = self.context.brief.label_words
        requests = self._append_reasoning(self.build_requests(self._select_calibration_examples(balanced=False)))
        probes = build_label_probes(requests, self.prompt_builder, self.context.seed)
        if not probes or len(label_words) < 2:
            return
        answer_prefixes = [
            self.answer_prefix + probe.answer_prefix.removeprefix(self.prompt_builder.answer_prefix) for probe in probes
        ]
        token_ids, logits = self.language_model.score_next_tokens(
            [probe.request for probe in probes], answer_prefixes, list(label_words.values())
        )
        if len(set(token_ids)) < len(label_words):  # a bias on a shared first token cannot separate two labels
            return
        label_counts = [sum(probe.gold_label == label for probe in probes) for label in label_words]
        biases = compute_label_token_bias(logits, label_counts)
        self.label_token_bias = dict(zip(token_ids, biases, strict=True))
        self.run_facts["calibration_bias"] = dict(zip(label_words, biases, strict=True))
