"""Checks before a run that its longest prompt fits in the model's context window."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.contracts import Example, Sample
from bench.errors import BenchError

from .conversation import Conversation, PromptBuilder

# Besides the requested number of samples, this many of the next longest in bytes are tokenised.
EXTRA_CANDIDATE_COUNT = 256


@dataclass(frozen=True)
class ContextLengthChecker:
    """Measures the prompts of `builder` with `count_tokens`."""

    builder: PromptBuilder
    count_tokens: Callable[[Conversation], int]

    def find_longest_samples[T: Sample](
        self, samples: Sequence[T], count: int, prepare_sample: Callable[[T], T]
    ) -> list[T]:
        """Return the `count` of `samples` with the most tokens after `prepare_sample`, longest first."""
        # Tokenising a whole split is slow, so the byte length selects the candidates.
        candidates = sorted(samples, key=lambda sample: -len(ascii(sample)))[: count + EXTRA_CANDIDATE_COUNT]
        return sorted(map(prepare_sample, candidates), key=self._count_sample_tokens, reverse=True)[:count]

    def check_prompt(
        self, query: Sample, demonstrations: Sequence[Example], max_new_tokens: int, context_length: int
    ) -> None:
        """Raise `BenchError` if `demonstrations`, `query` and `max_new_tokens` exceed `context_length` tokens.

        The message gives the largest number of demonstrations that would fit.
        """

        def count_total_tokens(shot_count: int) -> int:
            conversation = self.builder.build_conversation(query, demonstrations[:shot_count])
            return self.count_tokens(conversation) + max_new_tokens

        token_count = count_total_tokens(len(demonstrations))
        if token_count <= context_length:
            return
        max_shot_count = bisect_right(range(len(demonstrations)), context_length, key=count_total_tokens) - 1
        if max_shot_count >= 0:
            remedy = f"{max_shot_count} would fit: set `shots = {max_shot_count}`, or lower"
        else:
            remedy = "The sample does not fit even without demonstrations: lower"
        raise BenchError(
            f"{len(demonstrations)} demonstrations, the longest sample and its answer need {token_count} tokens, but"
            f" the context window holds {context_length}. {remedy} `max_length`, `max_new_tokens` or `max_image_size`."
        )

    def _count_sample_tokens(self, sample: Sample) -> int:
        """Return the length of a prompt with only `sample`: as a demonstration if it is an `Example`, else as query."""
        if isinstance(sample, Example):
            return self.count_tokens(self.builder.build_conversation(Sample("", ""), [sample]))
        return self.count_tokens(self.builder.build_conversation(sample, []))
