"""AoM's pointer decoder, which generates (first word, last word, label) triples."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .padding import gather_positions, pad_rows

END_INDEX = 0


class AspectTriple(NamedTuple):
    first_word: int
    last_word: int
    label_index: int


class PointerSource(NamedTuple):
    """The encoder's output."""

    memory: Tensor
    """[samples, tokens, width]"""
    memory_mask: Tensor
    word_states: Tensor
    """[samples, words, width]"""
    word_embeddings: Tensor
    word_mask: Tensor


class PointerDecoder(nn.Module):
    """The output vocabulary is the end symbol, then the labels, then the words of the sample."""

    def __init__(self, decoder: Any, start_token_id: int, special_token_ids: Sequence[Sequence[int]]) -> None:
        """Wrap the BART `decoder`. `special_token_ids` has the tokens of the end symbol and of each label."""
        super().__init__()
        self.decoder = decoder
        self.word_offset = len(special_token_ids)
        table = decoder.embed_tokens.weight.detach()
        width = decoder.config.d_model
        self.tokens = nn.Parameter(torch.stack([table[list(token_ids)].mean(0) for token_ids in special_token_ids]))
        # The decoder's prefix: <s> and two task markers.
        self.opening = nn.Parameter(torch.stack([table[start_token_id], table.mean(0), table.mean(0)]))
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.3), nn.ReLU(), nn.Linear(width, width))

    def compute_loss(self, source: PointerSource, triples: Sequence[Sequence[AspectTriple]]) -> Tensor:
        """Return the teacher-forced cross-entropy of the gold `triples` of each sample in `source`."""
        targets, target_mask = pad_rows([self._encode_triples(row) for row in triples], source.memory.device)
        embeddings, keys, vocabulary_mask = self._build_vocabulary(source)
        prefix = self.opening.expand(len(triples), -1, -1)
        inputs = torch.cat([prefix, gather_positions(embeddings, targets[:, :-1])], 1)
        output = self._run_decoder(inputs, source.memory, source.memory_mask, use_cache=False)
        logits = _compute_logits(output[0][:, -targets.shape[1] :], keys, vocabulary_mask)
        return nn.functional.cross_entropy(logits[target_mask], targets[target_mask])

    def search_beams(
        self, source: PointerSource, beam_count: int, *, allow_empty: bool = True
    ) -> list[list[AspectTriple]]:
        """Return the best triples for each sample in `source`, by a search with `beam_count` beams.

        The search is constrained to well-formed triples in text order. Without `allow_empty`, a sample that has words
        gets at least one triple. A sample leaves the batch when its best beam ends.
        """
        embeddings, keys, vocabulary_mask = self._build_vocabulary(source)
        memory = source.memory
        mask = source.memory_mask[:, None, None]
        device = vocabulary_mask.device
        active = torch.arange(len(memory), device=device)  # the indices of the unfinished samples
        symbols = torch.arange(vocabulary_mask.shape[1], device=device)
        is_end = symbols == END_INDEX
        beam_scores = torch.zeros(len(active), 1, device=device)  # [samples, beams]
        # [samples, beams, steps]. The initial values act as a triple that precedes the first word.
        sequences = torch.full((len(active), 1, 2), self.word_offset - 1, device=device)
        inputs = self.opening.expand(len(active), -1, -1)
        cache = None
        finished: dict[int, list[int]] = {}
        for step in itertools.count():
            with self._share_memory_across_beams(len(active)):
                output = self._run_decoder(inputs, memory, mask, use_cache=True, cache=cache)
            states = output[0][:, -1].unflatten(0, beam_scores.shape)
            log_probabilities = _compute_logits(states, keys[active], vocabulary_mask[active]).log_softmax(-1)
            last, second_last = sequences[..., -1:], sequences[..., -2:-1]
            # The valid symbols for a triple's first word, last word and label.
            valid = [is_end | (symbols > second_last), symbols >= last, ~is_end & (symbols < self.word_offset)]
            if step == 0 and not allow_empty:  # the end symbol is often more probable than any single triple
                valid[0] &= ~is_end | ~source.word_mask[:, None, :1]
            log_probabilities = log_probabilities.masked_fill(~valid[step % 3], -torch.inf)
            log_probabilities = torch.where(last == END_INDEX, torch.where(is_end, 0.0, -torch.inf), log_probabilities)
            parent_count = beam_scores.shape[1]
            candidate_scores = (beam_scores[..., None] + log_probabilities).flatten(1)
            beam_scores, candidates = candidate_scores.topk(min(beam_count, parent_count * len(symbols)))
            parents, next_symbols = candidates // len(symbols), candidates % len(symbols)
            sequences = torch.cat([gather_positions(sequences, parents), next_symbols[..., None]], -1)
            ended = next_symbols[:, 0] == END_INDEX  # scores only decrease, so no other beam can exceed an ended one
            finished |= dict(zip(active[ended].tolist(), sequences[ended, 0, 2:].tolist(), strict=True))
            if ended.all():
                break
            remaining = (~ended).nonzero()[:, 0]
            cache = output.cache
            cache.self_attention_cache.reorder_cache((parents[remaining] + parent_count * remaining[:, None]).flatten())
            if ended.any():
                cache.cross_attention_cache.reorder_cache(remaining)
                active, beam_scores, sequences, memory, mask = (
                    tensor[remaining] for tensor in (active, beam_scores, sequences, memory, mask)
                )
            inputs = gather_positions(embeddings[active], sequences[..., -1]).flatten(0, 1)[:, None]
        return [self._decode_triples(finished[index]) for index in range(len(finished))]

    def _encode_triples(self, triples: Sequence[AspectTriple]) -> list[int]:
        offset = self.word_offset
        encoded = ((offset + first, offset + last, 1 + label_index) for first, last, label_index in triples)
        return [*itertools.chain.from_iterable(encoded), END_INDEX]

    def _decode_triples(self, symbols: Sequence[int]) -> list[AspectTriple]:
        offset = self.word_offset
        encoded = itertools.batched(symbols[: symbols.index(END_INDEX)], 3, strict=True)
        return [AspectTriple(first - offset, last - offset, label - 1) for first, last, label in encoded]

    @contextmanager
    def _share_memory_across_beams(self, sample_count: int) -> Iterator[None]:
        """Fold the beams into the sequence dimension in cross-attention, so that they attend to one copy of memory."""
        shapes: list[torch.Size] = []

        def fold_beams(_module: object, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            shapes.append(arguments[0].shape)
            return arguments[0].reshape(sample_count, -1, shapes[-1][-1]), *arguments[1:]

        def unfold_beams(_module: object, _arguments: object, outputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return outputs[0].reshape(shapes.pop()), *outputs[1:]

        with ExitStack() as hooks:
            for layer in self.decoder.layers:
                hooks.enter_context(layer.encoder_attn.register_forward_pre_hook(fold_beams))
                hooks.enter_context(layer.encoder_attn.register_forward_hook(unfold_beams))
            yield

    def _build_vocabulary(self, source: PointerSource) -> tuple[Tensor, Tensor, Tensor]:
        """Return each symbol's input embedding and scoring key, [samples, symbols, width], and their padding mask."""
        special_embeddings = self.tokens.expand(len(source.memory), -1, -1)
        word_keys = (self.mlp(source.word_states) + source.word_embeddings) / 2
        mask = nn.functional.pad(source.word_mask, (self.word_offset, 0), value=True)
        embeddings = torch.cat([special_embeddings, source.word_embeddings], 1)
        return embeddings, torch.cat([special_embeddings, word_keys], 1), mask

    def _run_decoder(self, inputs: Tensor, memory: Tensor, mask: Tensor, *, use_cache: bool, cache: Any = None) -> Any:
        return self.decoder(
            inputs_embeds=inputs,
            encoder_hidden_states=memory,
            encoder_attention_mask=mask,
            use_cache=use_cache,
            cache=cache,
        )


def _compute_logits(states: Tensor, keys: Tensor, vocabulary_mask: Tensor) -> Tensor:
    with torch.autocast(states.device.type, enabled=False):
        return (states.float() @ keys.float().mT).masked_fill(~vocabulary_mask[:, None], -torch.inf)
