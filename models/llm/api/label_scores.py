"""Derives the log-likelihood of each label word from the top log-probabilities of generated tokens."""

import itertools
import math
import re
from bisect import bisect_right
from collections.abc import Sequence

from ..prompting.conversation import FINAL_ANSWER_MARKER
from ..prompting.reply import TokenLogprobs

_LEADING_MARKUP = " \t\n*_`\"'"
# A label that is not among the top tokens scores this far below the least likely of them.
MISSING_LABEL_MARGIN = 1.0


def find_label_index(tokens: Sequence[TokenLogprobs], word: str) -> int | None:
    """Return the index of the token at which the answer `word` starts after reasoning, or None if there is none."""
    text = "".join(token for token, _ in tokens)
    offsets = [match.start() for match in re.finditer(re.escape(word), text, re.IGNORECASE)]
    if not offsets:
        return None
    marker_offset = text.rfind(FINAL_ANSWER_MARKER)
    offset = next((offset for offset in offsets if 0 <= marker_offset < offset), offsets[-1])
    return bisect_right(list(itertools.accumulate(len(token) for token, _ in tokens)), offset)


def compute_label_scores(tokens: Sequence[TokenLogprobs], label_words: Sequence[str]) -> list[float] | None:
    """Return the log-likelihood of each of `label_words` at the start of `tokens`, or None if none is a candidate.

    A word is scored up to the token that distinguishes it from the others, in its most likely spelling. Words that
    share a prefix that was not generated share its probability equally.
    """
    words = [word.casefold() for word in label_words]
    # A complete word outranks a prefix, which may also start an unrelated word.
    best_by_word: dict[str, tuple[bool, float]] = {}
    prefix = ""
    prefix_logprob = 0.0
    min_logprob = 0.0
    for generated_token, candidates in tokens:
        generated_text = (prefix + generated_token).lstrip(_LEADING_MARKUP)
        is_undecided = not generated_text or len(_match_words(generated_text, words)) > 1
        for token, logprob in candidates.items():
            min_logprob = min(min_logprob, prefix_logprob + logprob)
            text = (prefix + token).lstrip(_LEADING_MARKUP)
            if not text or (is_undecided and token == generated_token):
                continue
            matches = _match_words(text, words)
            for word in matches:
                score = (len(text) >= len(word), prefix_logprob + logprob - math.log(len(matches)))
                best_by_word[word] = max(best_by_word.get(word, score), score)
        if not is_undecided:
            break
        if not generated_text:  # after leading markup, the next position's candidates replace these
            best_by_word.clear()
        prefix = generated_text
        prefix_logprob += candidates.get(generated_token, 0.0)
    if not best_by_word:
        return None
    missing_score = (False, min_logprob - math.log(len(words)) - MISSING_LABEL_MARGIN)
    return [best_by_word.get(word, missing_score)[1] for word in words]


def _match_words(text: str, words: Sequence[str]) -> list[str]:
    """Return the `words` that start with `text`, or else the longest one that `text` starts with as a whole word."""
    text = text.casefold()
    if continued_words := [word for word in words if word.startswith(text)]:
        return continued_words
    complete_words = [word for word in words if text.startswith(word) and not text[len(word)].isalnum()]
    return sorted(complete_words, key=len)[-1:]
