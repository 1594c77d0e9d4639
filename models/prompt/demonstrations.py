"""LM-BFF's demonstrations: the query is followed by one labelled training example of each label."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.contracts import Example, Sample

from ..common.retrieval import SampleRetriever
from .prompts import MaskedPrompt, MaskedPromptBuilder


class DemonstrationSampler:
    """Samples demonstrations from `pool` that are similar to the query under the `retriever` checkpoint."""

    def __init__(
        self,
        prompt_builder: MaskedPromptBuilder,
        pool: Sequence[Example],
        label_token_ids: Mapping[str, int],
        retriever: str,
        device: str,
    ) -> None:
        self.prompt_builder = prompt_builder
        self.pool = pool
        self.label_token_ids = label_token_ids
        self.retriever = SampleRetriever(retriever, pool, device)

    def find_candidates(self, queries: Sequence[Sample]) -> list[list[list[Example]]]:
        """Return, for each of `queries` and each label, the more similar half of that label's examples.

        An example with the query's text and aspect is excluded.
        """
        candidates = []
        for query, ranking in zip(queries, self.retriever.find_neighbours(queries, len(self.pool)), strict=True):
            neighbours = (self.pool[index] for index in ranking)
            eligible = [e for e in neighbours if (e.text, e.aspect) != (query.text, query.aspect)]
            by_label = [[example for example in eligible if example.label == label] for label in self.label_token_ids]
            candidates.append([examples[: math.ceil(len(examples) / 2)] for examples in by_label])
        return candidates

    def append_demonstrations(
        self, prompt: MaskedPrompt, candidates: Sequence[Sequence[Example]], rng: random.Random
    ) -> MaskedPrompt:
        """Return `prompt` followed by one demonstration of each label, which `rng` samples from its `candidates`.

        Each demonstration is truncated to an equal fraction of the remaining context.
        """
        max_tokens = (self.prompt_builder.context_length - len(prompt.token_ids)) // len(self.label_token_ids)
        token_ids = list(prompt.token_ids)
        for label_token_id, examples in zip(self.label_token_ids.values(), candidates, strict=True):
            if examples:
                segment = self.prompt_builder.fill_template(rng.choice(examples), 0, label_token_id, max_tokens)
                token_ids += segment.token_ids[:max_tokens]
        return replace(prompt, token_ids=token_ids)
