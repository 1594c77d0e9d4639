"""The fast engine: encodes the prompts' common prefix once, packs rows without padding, and batches continuously."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.contracts import Runtime
from bench.errors import BenchError

from ...common.batching import OUT_OF_MEMORY_MESSAGE, is_out_of_memory
from ...common.cpu_linear import count_linear_weights
from ...common.transfer import copy_to_device
from . import attention
from .attention_plan import ALIGNMENT, AttentionPlan, KVCache, RowChunk
from .chat_tokenizer import Tokens, count_common_tokens
from .decoders import Decoder
from .drafts import MAX_DRAFT_TOKENS, NgramDrafter, find_repeated_tokens
from .engine_results import MIN_PROMPTS_TO_KEEP_LIMITS, GenerationResult, RankingResult
from .input_encoder import InputEncoder
from .loading import get_free_bytes
from .output_rows import compute_final_states
from .prefix_store import PrefixStore
from .prompt_trees import build_prompt_trees
from .token_selection import OutputHead, select_next_tokens

# On a CPU, the KV cache is limited to half the size of the weights, or to this if it is larger. More slots gain little
# speed there, and exhausting the memory kills the process instead of raising an error.
MIN_CPU_CACHE_BYTES = 2 * 2**30

PromptQueue = deque[tuple[int, Tokens]]
"""Each prompt's index and its tokens after the shared prefix, longest first."""


@dataclass
class ActiveRow:
    """The state of a prompt whose answer is being generated in one slot of the KV cache."""

    prompt_index: int
    decoder: Decoder
    prompt_length: int
    position_shift: int
    prompt_tokens: list[int]
    """The token ids of the prompt after the shared prefix."""
    cached_length: int = 0
    pending_tokens: list[int] = field(default_factory=list)
    """The generated tokens that are not in the cache yet."""
    draft_tokens: list[int] = field(default_factory=list)
    """The unverified tokens that follow `pending_tokens`."""

    @property
    def input_tokens(self) -> list[int]:
        return self.pending_tokens + self.draft_tokens

    def accept_tokens(self, input_length: int, selected_tokens: Sequence[int]) -> None:
        """Accept `selected_tokens` up to the first that differs from the draft, after a step of `input_length`."""
        self.cached_length += input_length - len(self.draft_tokens)
        for token, draft_token in zip(selected_tokens, [*self.draft_tokens, None], strict=True):
            self.pending_tokens = self.decoder.accept_token(token)
            if self.decoder.finish_reason or token != draft_token:
                break
            self.cached_length += 1

    def update_draft(self, drafter: NgramDrafter, spare_token_count: int) -> None:
        """Set `draft_tokens`. Up to `spare_token_count` of them may be guessed from the row's own tokens."""
        if self.decoder.uses_drafts and not self.decoder.finish_reason:
            generated = self.decoder.tokens
            self.draft_tokens = drafter.propose_tokens(generated)
            if len(self.draft_tokens) < spare_token_count:
                tokens = [*self.prompt_tokens, *generated, *self.draft_tokens]
                self.draft_tokens += find_repeated_tokens(tokens, spare_token_count - len(self.draft_tokens))


class SharedPrefixEngine:
    name = "shared prefix"
    """Stored in records as the fact "path"."""

    def __init__(self, input_encoder: InputEncoder, batch_size: int | None, runtime: Runtime) -> None:
        model = input_encoder.model
        self.input_encoder = input_encoder
        self.device = model.device
        self.transformer = model.get_decoder()
        self.output_head = OutputHead(model.get_output_embeddings(), runtime)
        self.transformer.set_attn_implementation(attention.IMPLEMENTATION_NAME)
        self.sliding_window: int | None = getattr(self.transformer.config, "sliding_window", None)
        self.architecture = input_encoder.architecture
        self.architecture.optimize_vision_encoder()
        self.count_tokens = input_encoder.chat_tokenizer.count_expanded_tokens
        self.prefix_store = PrefixStore[KVCache | None]()
        self.max_slot_count = batch_size or (512 if self.device.type == "cuda" else 128)
        self.max_step_tokens = 8192 if self.device.type == "cuda" else 1024
        self.small_step_tokens = 512 if self.device.type == "cuda" else 64
        """A step of fewer tokens spends most of its time reading the weights, so longer drafts cost little."""
        self.last_slot_limit = self.max_slot_count
        """The value of `max_slot_count` at the end of the last call."""

    def generate_answers(
        self, prompts: Sequence[Tokens], create_decoder: Callable[[int], Decoder]
    ) -> Iterator[GenerationResult]:
        """Yield a result for each of `prompts`. `create_decoder` is called with a prompt's index, possibly again."""
        drafter = NgramDrafter([token for token in prompts[0] if isinstance(token, int)])
        return self._run_with_memory_retry(
            prompts,
            lambda cache, queue: self._decode_queue(cache, queue, create_decoder, drafter),
            answer_length=max(create_decoder(index).max_new_tokens for index in range(len(prompts))),
            is_ranking=False,
        )

    def rank_answers(self, prompts: Sequence[Tokens], answers: Sequence[Sequence[int]]) -> Iterator[RankingResult]:
        """Yield, for each of `prompts`, the log-likelihood (up to a constant) of each token sequence in `answers`."""
        rank_queue = self._rank_sequences if any(len(answer) > 1 for answer in answers) else self._rank_single_tokens
        return self._run_with_memory_retry(
            prompts,
            lambda cache, queue: rank_queue(cache, queue, answers),
            answer_length=sum(len(answer) - 1 for answer in answers),
            is_ranking=True,
        )

    def get_facts(self) -> dict[str, Any]:
        """Return the engine's name and batch size, for the run's record."""
        return {"path": self.name, "batch_size": self.last_slot_limit}

    def clear_prefix(self) -> None:
        """Discard the encoded prefix of earlier calls."""
        self.prefix_store.clear()

    def _run_with_memory_retry[R: (GenerationResult, RankingResult)](
        self,
        prompts: Sequence[Tokens],
        process_queue: Callable[[KVCache, PromptQueue], Iterator[R]],
        *,
        answer_length: int,
        is_ranking: bool,
    ) -> Iterator[R]:
        """Yield the results of `process_queue`. If memory runs out, retry the unfinished prompts with half the slots.

        The retry in `common.batching` does not apply: it splits the input, and buffers and repeats whole parts. Here
        the input stays one queue, each result is yielded at once, and the slots and tokens per step are halved.
        """
        prefix_length = min(count_common_tokens(prompts), min(map(len, prompts)) - 1)
        unfinished = {index: prompt[prefix_length:] for index, prompt in enumerate(prompts)}
        initial_limits = self.max_slot_count, self.max_step_tokens
        try:
            while unfinished:
                queue = deque(sorted(unfinished.items(), key=lambda item: -self.count_tokens(item[1])))
                longest, shortest = self.count_tokens(queue[0][1]), self.count_tokens(queue[-1][1])
                # Ranking keeps no state between steps, so it needs only the slots that one step fills.
                useful_slot_count = self.max_step_tokens // shortest + 1 if is_ranking else len(queue)
                slot_count = min(self.max_slot_count, len(queue), useful_slot_count)
                try:
                    prefix = self.prefix_store.get_or_encode(prompts[0][:prefix_length], self._encode_prefix)
                    slot_count = min(slot_count, self._count_slots_that_fit(longest + answer_length))
                    for result in process_queue(KVCache(slot_count, prefix), queue):
                        del unfinished[result.prompt_index]
                        yield result
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if slot_count == 1:
                        raise BenchError(OUT_OF_MEMORY_MESSAGE) from None
                    self.max_slot_count = slot_count // 2
                    self.max_step_tokens = max(self.max_step_tokens // 2, 64)
        finally:
            self.last_slot_limit = self.max_slot_count
            if len(prompts) < MIN_PROMPTS_TO_KEEP_LIMITS:
                self.max_slot_count, self.max_step_tokens = initial_limits

    @torch.inference_mode()
    def _encode_prefix(self, tokens: Tokens) -> KVCache | None:
        if not tokens:
            return None
        cache = KVCache(1)
        for part in self.input_encoder.embed_prompts([tokens])[0].split_chunks(min(self.max_step_tokens, 2048)):
            chunk = RowChunk(0, cache.length, len(part), images=part.images, position_shift=cache.position_shift)
            self._run_step(cache, [chunk], part.embeddings, [chunk.length - 1])
            cache.length += chunk.length
            cache.position_shift = chunk.final_position_shift
        cache.finalize_prefix()
        return cache

    @torch.inference_mode()
    def _decode_queue(
        self, cache: KVCache, queue: PromptQueue, create_decoder: Callable[[int], Decoder], drafter: NgramDrafter
    ) -> Iterator[GenerationResult]:
        rows: dict[int, ActiveRow] = {}  # by slot
        while queue or rows:
            free_slots = [slot for slot in range(cache.slot_count) if slot not in rows]
            # Prefill takes a separate step, so it is deferred until enough slots are free.
            if queue and len(free_slots) >= min(len(queue), cache.slot_count // 8 + 1):
                batch = self._pop_batch(queue, queue[0][1], len(free_slots))
                decoders = [create_decoder(index) for index, _ in batch]
                embedded_rows = self.input_encoder.embed_prompts(
                    [[*tokens, *decoder.start_answer()] for (_, tokens), decoder in zip(batch, decoders, strict=True)]
                )
                chunks = [
                    RowChunk(slot, 0, len(row), images=row.images)
                    for slot, row in zip(free_slots, embedded_rows, strict=False)
                ]
                for (index, tokens), decoder, chunk in zip(batch, decoders, chunks, strict=True):
                    prompt_length = cache.prefix_length + chunk.length - len(decoder.tokens)
                    token_ids = [token for token in tokens if isinstance(token, int)]
                    rows[chunk.slot] = ActiveRow(index, decoder, prompt_length, chunk.final_position_shift, token_ids)
                embeddings = torch.cat([row.embeddings for row in embedded_rows])
            else:
                for row in rows.values():
                    row.update_draft(drafter, min(self.small_step_tokens // len(rows) - 1, MAX_DRAFT_TOKENS))
                chunks = [
                    RowChunk(slot, row.cached_length, len(row.input_tokens), position_shift=row.position_shift)
                    for slot, row in rows.items()
                ]
                embeddings = self.input_encoder.embed_ids(
                    [token for row in rows.values() for token in row.input_tokens]
                )
            self._advance_rows(cache, rows, chunks, embeddings)
            for slot in [slot for slot, row in rows.items() if row.decoder.finish_reason]:
                row = rows.pop(slot)
                yield GenerationResult(row.prompt_index, row.decoder, row.prompt_length)

    def _advance_rows(
        self, cache: KVCache, rows: dict[int, ActiveRow], chunks: Sequence[RowChunk], embeddings: Tensor
    ) -> None:
        """Run a step on the `embeddings` of `chunks`, and select the next tokens of each unfinished row."""
        unfinished = []
        decoders: list[Decoder] = []
        positions: list[int] = []  # each row's last pending token, and its draft tokens
        for chunk, end in zip(chunks, itertools.accumulate(chunk.length for chunk in chunks), strict=True):
            row = rows[chunk.slot]
            if not row.decoder.finish_reason:
                token_count = 1 + len(row.draft_tokens)
                unfinished.append((row, chunk.length, token_count))
                decoders += [row.decoder] * token_count
                positions += range(end - token_count, end)
        if unfinished:
            states = self._run_step(cache, chunks, embeddings, positions)
            compute_logits = partial(self.output_head.compute_logits, states)
            selected_tokens = iter(select_next_tokens(decoders, compute_logits, self.device))
            for row, input_length, token_count in unfinished:
                row.accept_tokens(input_length, list(itertools.islice(selected_tokens, token_count)))

    @torch.inference_mode()
    def _rank_sequences(
        self, cache: KVCache, queue: PromptQueue, answers: Sequence[Sequence[int]]
    ) -> Iterator[RankingResult]:
        """Score all `answers` in one pass. Each answer, without its last token, follows the prompt as a branch."""
        branch_lengths = [len(answer) - 1 for answer in answers]
        branch_tokens = [token for answer in answers for token in answer[:-1]]
        # The states that predict each answer's tokens. 0 is the prompt's last token, and `branch_tokens` start at 1.
        state_indices = [
            [0, *range(start, end)]
            for start, end in itertools.pairwise(itertools.accumulate(branch_lengths, initial=1))
        ]
        while queue:
            batch = self._pop_batch(queue, queue[0][1], cache.slot_count)
            rows = self.input_encoder.embed_prompts([[*tokens, *branch_tokens] for _, tokens in batch])
            chunks = [RowChunk(slot, 0, len(row), branch_lengths, row.images) for slot, row in enumerate(rows)]
            ends = itertools.accumulate(chunk.length for chunk in chunks)
            positions = [position for end in ends for position in range(end - len(branch_tokens) - 1, end)]
            states = self._run_step(cache, chunks, torch.cat([row.embeddings for row in rows]), positions)
            # [rows, 1 + branch tokens, vocabulary]
            log_probs = self.output_head.compute_logits(states.unflatten(0, (len(rows), -1))).float().log_softmax(-1)
            answer_scores = [
                log_probs[:, indices, list(answer)].sum(1)
                for indices, answer in zip(state_indices, answers, strict=True)
            ]
            for (index, _), scores, chunk in zip(batch, torch.stack(answer_scores, 1).tolist(), chunks, strict=True):
                yield RankingResult(index, scores, cache.prefix_length + chunk.length - len(branch_tokens))

    @torch.inference_mode()
    def _rank_single_tokens(
        self, cache: KVCache, queue: PromptQueue, answers: Sequence[Sequence[int]]
    ) -> Iterator[RankingResult]:
        """Score one-token `answers`. Prompts with a common prefix, such as the aspects of one text, encode it once."""
        answer_ids = torch.tensor([answer[0] for answer in answers], device=self.device)
        trees = deque(sorted(build_prompt_trees(queue), key=lambda tree: -self.count_tokens(tree.tokens)))
        while trees:
            batch = self._pop_batch(trees, trees[0].tokens, cache.slot_count)
            rows = self.input_encoder.embed_prompts([tree.tokens for tree in batch])
            chunks: list[RowChunk] = []
            readouts = []  # each prompt's index, the position of its last token, and its length
            offset = 0
            for tree, row in zip(batch, rows, strict=True):
                branch_lengths = [len(branch) for branch in tree.branches.values()]
                trunk_length = len(row) - sum(branch_lengths)
                chunks.append(RowChunk(len(chunks), 0, len(row), branch_lengths, row.images))
                offset += trunk_length
                for index, length in zip(tree.branches, branch_lengths, strict=True):
                    offset += length
                    readouts.append((index, offset - 1, cache.prefix_length + trunk_length + length))
            # This step has a separate cache: `cache.slot_count` rows of the longest tree would take gigabytes more.
            embeddings = torch.cat([row.embeddings for row in rows])
            positions = [position for _, position, _ in readouts]
            states = self._run_step(KVCache(len(chunks), cache.prefix), chunks, embeddings, positions)
            logits = self.output_head.compute_logits(states.float(), answer_ids)  # few enough for float32
            for (index, _, prompt_length), scores in zip(readouts, logits.tolist(), strict=True):
                yield RankingResult(index, scores, prompt_length)

    def _pop_batch[T](self, queue: deque[T], first_tokens: Tokens, max_row_count: int) -> list[T]:
        """Pop the items for one step from `queue`, whose first and longest item has `first_tokens`."""
        row_count = min(len(queue), max_row_count, max(1, self.max_step_tokens // self.count_tokens(first_tokens)))
        return [queue.popleft() for _ in range(row_count)]

    def _run_step(
        self, cache: KVCache, chunks: Sequence[RowChunk], embeddings: Tensor, positions: Sequence[int]
    ) -> Tensor:
        """Return the final states at `positions` of the packed [tokens, hidden size] `embeddings` of `chunks`."""
        plan = AttentionPlan(cache, chunks, self.device, self.sliding_window)
        inputs = self.architecture.build_decoder_inputs(plan, embeddings)
        inputs |= {"use_cache": False, "attention_plan": plan}
        return compute_final_states(self.transformer, inputs, copy_to_device(torch.tensor(positions), self.device))

    def _count_slots_that_fit(self, row_length: int) -> int:
        """Return how many cache slots of `row_length` positions fit in the cache's memory budget, and at least 1."""
        config = self.transformer.config
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        values_per_position = 2 * config.num_hidden_layers * config.num_key_value_heads * head_dim
        slot_bytes = values_per_position * self.transformer.dtype.itemsize * (row_length + 2 * ALIGNMENT)
        budget_bytes = 0.6 * get_free_bytes(str(self.device))
        if self.device.type == "cpu":
            weight_bytes = count_linear_weights(self.transformer) * self.transformer.dtype.itemsize
            budget_bytes = min(budget_bytes, max(MIN_CPU_CACHE_BYTES, weight_bytes / 2))
        return max(1, int(budget_bytes / slot_bytes))
