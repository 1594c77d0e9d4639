"""The results that the inference engines yield, in the order in which prompts finish."""

from typing import NamedTuple

from .decoders import Decoder

# A batch size that was reduced after an out-of-memory error applies to later calls only if its call had this many
# prompts. A smaller call, such as a warm-up, would limit them to half of its own size.
MIN_PROMPTS_TO_KEEP_LIMITS = 32


class GenerationResult(NamedTuple):
    prompt_index: int
    decoder: Decoder
    """The finished decoder, which holds the generated tokens."""
    prompt_length: int


class RankingResult(NamedTuple):
    prompt_index: int
    scores: list[float]
    """The log-likelihood of each answer, up to an additive constant."""
    prompt_length: int
