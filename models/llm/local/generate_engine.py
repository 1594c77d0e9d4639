"""The reference engine: runs complete, left-padded prompts through transformers' `generate`, on any architecture."""

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from ...common.batching import OutOfMemoryRetry
from .chat_tokenizer import Tokens
from .decoders import Decoder
from .engine_results import MIN_PROMPTS_TO_KEEP_LIMITS, GenerationResult, RankingResult
from .input_encoder import InputEncoder
from .token_selection import select_next_tokens

DEFAULT_BATCH_SIZE = 8

TokenSelector = Callable[[list[int], Tensor], Iterable[Sequence[int]]]
"""Maps row indices and their [rows, vocabulary] logits to the token ids to append to each row, or none if it ends."""


class GenerateBatch(NamedTuple):
    inputs: dict[str, Any]
    """The keyword arguments of `generate`."""
    forced_tokens: list[list[int]]
    """For each row, the token ids after `inputs` that decoding steps must append before any token is selected."""
    prompt_lengths: list[int]


class PaddedBatcher:
    """Divides `prompts` into batches, and builds each batch from its complete, left-padded prompts."""

    def __init__(self, input_encoder: InputEncoder, prompts: Sequence[Tokens]) -> None:
        self.input_encoder = input_encoder
        self.prompts = prompts

    def group_indices(self, batch_size: int) -> Iterable[Sequence[int]]:
        """Return the prompt indices of each batch, longest first. Any part of a batch is also a valid batch."""
        order = sorted(range(len(self.prompts)), key=lambda index: -len(self.prompts[index]))
        return itertools.batched(order, batch_size, strict=False)

    def build_batch(self, indices: Sequence[int]) -> GenerateBatch:
        """Return the batch of the prompts at `indices`. It is valid for one call of `generate`."""
        inputs = self.input_encoder.build_padded_batch([self.prompts[index] for index in indices])
        return GenerateBatch(inputs, [[] for _ in indices], inputs["attention_mask"].sum(1).tolist())


class GenerateEngine:
    name = "plain"
    """Stored in records as the fact "path"."""

    def __init__(self, input_encoder: InputEncoder, batch_size: int | None) -> None:
        self.input_encoder = input_encoder
        self.batch_size = batch_size or DEFAULT_BATCH_SIZE
        self.memory_retry = self._kept_memory_retry = OutOfMemoryRetry()

    def generate_answers(
        self, prompts: Sequence[Tokens], create_decoder: Callable[[int], Decoder]
    ) -> Iterator[GenerationResult]:
        """Yield a result for each of `prompts`. `create_decoder` is called with a prompt's index."""

        def generate_batch(batcher: PaddedBatcher, indices: Sequence[int]) -> Iterator[GenerationResult]:
            decoders = [create_decoder(index) for index in indices]
            batch = batcher.build_batch(indices)
            for tokens, decoder in zip(batch.forced_tokens, decoders, strict=True):
                tokens += decoder.start_answer()

            def select_tokens(rows: list[int], logits: Tensor) -> list[list[int]]:
                appended: dict[int, list[int]] = {}
                if unfinished := [index for index, row in enumerate(rows) if not decoders[row].finish_reason]:
                    tokens = select_next_tokens(
                        [decoders[rows[index]] for index in unfinished],
                        lambda ids: logits[unfinished][:, slice(None) if ids is None else ids],
                        logits.device,
                    )
                    for index, token in zip(unfinished, tokens, strict=True):
                        appended[rows[index]] = decoders[rows[index]].accept_token(token)
                return [[] if decoders[row].finish_reason else appended[row] for row in rows]

            self._run_generate(batch, select_tokens)
            return map(GenerationResult, indices, decoders, batch.prompt_lengths, strict=True)

        return self._process_batches(prompts, generate_batch)

    def rank_answers(self, prompts: Sequence[Tokens], answers: Sequence[Sequence[int]]) -> Iterator[RankingResult]:
        """Yield, for each of `prompts`, the log-likelihood of each token sequence in `answers`."""
        # Answers that differ only in their last token are scored in the same pass.
        prefixes = list(dict.fromkeys(tuple(answer[:-1]) for answer in answers))

        def rank_batch(batcher: PaddedBatcher, indices: Sequence[int]) -> Iterator[RankingResult]:
            scores = torch.zeros(len(indices), len(answers))
            for prefix in prefixes:
                batch = batcher.build_batch(indices)
                log_probs = self._force_tokens(batch, prefix)
                for column, answer in enumerate(answers):
                    if tuple(answer[:-1]) == prefix:
                        scores[:, column] = log_probs[:, range(len(answer)), list(answer)].sum(1)
            return map(RankingResult, indices, scores.tolist(), batch.prompt_lengths, strict=True)

        return self._process_batches(prompts, rank_batch)

    def get_facts(self) -> dict[str, Any]:
        """Return the engine's name and batch size, for the run's record."""
        return {"path": self.name, "batch_size": self.batch_size, **self.memory_retry.get_facts()}

    def clear_prefix(self) -> None:
        """Discard the encoded prefix of earlier calls. This engine has none."""

    def _create_batcher(self, prompts: Sequence[Tokens]) -> PaddedBatcher:
        return PaddedBatcher(self.input_encoder, prompts)

    def _process_batches[R](
        self, prompts: Sequence[Tokens], process_batch: Callable[[PaddedBatcher, Sequence[int]], Iterable[R]]
    ) -> Iterator[R]:
        keeps_limit = len(prompts) >= MIN_PROMPTS_TO_KEEP_LIMITS
        self.memory_retry = self._kept_memory_retry if keeps_limit else copy.copy(self._kept_memory_retry)
        batcher = self._create_batcher(prompts)
        for indices in batcher.group_indices(self.batch_size):
            yield from self.memory_retry(lambda part: process_batch(batcher, part), indices)

    def _force_tokens(self, batch: GenerateBatch, tokens: Sequence[int]) -> Tensor:
        """Append `tokens` to each row of `batch`. Return the [rows, 1 + tokens, vocabulary] log-probabilities."""
        log_probs: list[list[Tensor]] = [[] for _ in batch.prompt_lengths]

        def select_tokens(rows: list[int], logits: Tensor) -> Iterator[Sequence[int]]:
            for row, row_log_probs in zip(rows, logits.log_softmax(-1).cpu(), strict=True):
                step = len(log_probs[row])
                log_probs[row].append(row_log_probs)
                yield tokens[step : step + 1]

        self._run_generate(batch, select_tokens)
        return torch.stack([torch.stack(steps) for steps in log_probs])

    def _run_generate(self, batch: GenerateBatch, select_tokens: TokenSelector) -> None:
        """Generate from `batch` until `select_tokens` has ended every row."""
        pending_tokens = {row: deque(tokens) for row, tokens in enumerate(batch.forced_tokens)}  # by unfinished row

        def mask_logits(_ids: Tensor, logits: Tensor) -> Tensor:
            if rows := [row for row, queue in pending_tokens.items() if not queue]:
                for row, tokens in zip(rows, select_tokens(rows, logits[rows]), strict=True):
                    pending_tokens[row] += tokens
                    if not tokens:
                        del pending_tokens[row]
            next_ids = {row: queue.popleft() for row, queue in pending_tokens.items()}
            filler_id = next(iter(next_ids.values()), 0)
            token_ids = torch.tensor([next_ids.get(row, filler_id) for row in range(len(logits))], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, token_ids[:, None], 0)

        def should_stop(ids: Tensor, _scores: Tensor, **_: object) -> Tensor:
            return torch.full((len(ids),), not pending_tokens, device=ids.device)

        call_generate(
            self.input_encoder.model,
            batch.inputs
            | {
                "logits_processor": transformers.LogitsProcessorList([mask_logits]),
                "stopping_criteria": transformers.StoppingCriteriaList([should_stop]),
            },
        )


def call_generate(model: Any, arguments: dict[str, Any]) -> Any:
    """Return `model.generate(**arguments)`, without the checkpoint's sampling options, penalties and end tokens."""
    checkpoint_config = model.generation_config
    model.generation_config = transformers.GenerationConfig(do_sample=False, max_new_tokens=2**16, pad_token_id=0)
    try:
        return model.generate(**arguments)
    finally:
        model.generation_config = checkpoint_config  # the next run that shares `model` reads its end tokens
