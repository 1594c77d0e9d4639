"""Speculative decoding with n-gram drafts, so that one step can verify several tokens.

A draft token is accepted only if the model selects the same token, so drafts do not change answers.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

MAX_CONTEXT_TOKENS = 3
MAX_DRAFT_TOKENS = 6
# A rejected draft token wastes computation, so a context must be frequent and have a dominant successor.
MIN_CONTEXT_COUNT = 3
MIN_SUCCESSOR_FRACTION = 0.75


class NgramDrafter:
    def __init__(self, prompt: Sequence[int]) -> None:
        """Count the n-grams in the token ids of `prompt`."""
        successor_counts: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        for length in range(1, MAX_CONTEXT_TOKENS + 1):
            for end in range(length, len(prompt)):
                successor_counts[tuple(prompt[end - length : end])][prompt[end]] += 1
        self.successors: dict[tuple[int, ...], int | None] = {}
        """The dominant successor of each frequent context, or None if it has none."""
        for context, counts in successor_counts.items():
            if counts.total() >= MIN_CONTEXT_COUNT:
                ((token, count),) = counts.most_common(1)
                self.successors[context] = token if count >= MIN_SUCCESSOR_FRACTION * counts.total() else None

    def propose_tokens(self, generated: Sequence[int]) -> list[int]:
        """Return up to `MAX_DRAFT_TOKENS` token ids that are likely to follow `generated`."""
        recent = generated[-MAX_CONTEXT_TOKENS:]
        draft: list[int] = []
        while len(draft) < MAX_DRAFT_TOKENS:
            contexts = (tuple([*recent, *draft][-length:]) for length in range(MAX_CONTEXT_TOKENS, 0, -1))
            token = next((self.successors[context] for context in contexts if context in self.successors), None)
            if token is None:
                break
            draft.append(token)
        return draft


def find_repeated_tokens(tokens: Sequence[int], max_count: int) -> list[int]:
    """Return up to `max_count` tokens that followed the latest earlier occurrence of the end of `tokens`.

    An extracted term repeats its post, and a small model often repeats itself.
    """
    for length in range(MAX_CONTEXT_TOKENS, 0, -1):
        context = tokens[-length:]
        for end in range(len(tokens) - 1, length - 1, -1):
            if tokens[end - 1] == context[-1] and tokens[end - length : end] == context:
                return list(tokens[end : end + max_count])
    return []
