"""Groups tokenised prompts that have a common prefix, so that the prefix is encoded once."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..prompting.conversation import PromptImage
from .chat_tokenizer import Tokens, count_common_tokens

# Prompts are grouped if this many leading tokens are equal.
MIN_COMMON_TOKENS = 8
# Attention within a tree is quadratic in its total length.
MAX_BRANCH_COUNT = 8


@dataclass(frozen=True)
class PromptTree:
    trunk: Tokens
    """The common prefix. It contains every image."""
    branches: dict[int, Tokens]
    """The remaining tokens of each prompt, by prompt index. No branch is empty unless it is the only one."""

    @property
    def tokens(self) -> Tokens:
        return [*self.trunk, *itertools.chain.from_iterable(self.branches.values())]


def build_prompt_trees(prompts: Iterable[tuple[int, Tokens]]) -> Iterator[PromptTree]:
    """Yield trees that together contain each `(index, tokens)` pair of `prompts` exactly once."""
    groups: defaultdict[tuple[int | PromptImage, ...], list[tuple[int, Tokens]]] = defaultdict(list)
    for index, tokens in prompts:
        last_image = max(
            (position for position, token in enumerate(tokens) if isinstance(token, PromptImage)), default=-1
        )
        key_length = last_image + 1 + MIN_COMMON_TOKENS
        if len(tokens) > key_length:
            groups[tuple(tokens[:key_length])].append((index, tokens))
        else:
            yield PromptTree(tokens, {index: []})
    for group in groups.values():
        for members in itertools.batched(group, MAX_BRANCH_COUNT, strict=False):
            token_lists = [tokens for _, tokens in members]
            trunk_length = min(count_common_tokens(token_lists), min(map(len, token_lists)) - 1)
            yield PromptTree(token_lists[0][:trunk_length], {index: tokens[trunk_length:] for index, tokens in members})
