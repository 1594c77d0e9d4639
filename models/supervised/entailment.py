"""Encodes a sample as the premise of a fixed hypothesis, with the lower layers of an entailment model."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.contracts import Brief, Sample
from bench.spans import mark_aspect

from .padding import compute_masked_mean
from .settings import PlusSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedText

CLEANING_RULES = {
    r"^RT @ ?\w+ ?: ": "",
    r"https?://\S+": "",
    # The Twitter datasets have spaces around every punctuation character.
    r"([#@]) ": r"\1",
    r" ' (s|t|m|re|ve|ll|d)\b": r"'\1",
    r" ([.,!?:;%)])": r"\1",
}


def clean_text(text: str) -> str:
    """Return `text` detokenised, without URLs or a retweet prefix."""
    for pattern, replacement in CLEANING_RULES.items():
        text = re.sub(pattern, replacement, text)
    return text.strip()


class EntailmentEncoder(nn.Module):
    def __init__(self, settings: PlusSettings, brief: Brief) -> None:
        super().__init__()
        self.hypothesis_parts = settings.parse_hypothesis(brief)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        special_token_count = self.tokenizer.hf_tokenizer.num_special_tokens_to_add(pair=True)
        self.extra_separator_count = max(special_token_count - 3, 0)  # 1 for RoBERTa
        self.tokenizer.max_length -= self.extra_separator_count
        self.encoder = TextEncoder(settings.checkpoint, num_hidden_layers=settings.layers)
        self.pooling = settings.pooling
        self.width = len(self.pooling) * self.encoder.width

    def tokenize_sample(self, sample: Sample) -> TokenizedText:
        """Return the tokens of the pair of the text of `sample` and the hypothesis."""
        sample = mark_aspect(sample)
        aspect = clean_text(sample.aspect or "")
        hypothesis = "".join(part if isinstance(part, str) else aspect for part in self.hypothesis_parts)
        pair = self.tokenizer.tokenize_sentences(clean_text(sample.text), hypothesis)
        separator_index = pair.token_ids.index(self.tokenizer.sep_token_id)
        extra_separators = [self.tokenizer.sep_token_id] * self.extra_separator_count
        token_ids = [*pair.token_ids[:separator_index], *extra_separators, *pair.token_ids[separator_index:]]
        return TokenizedText(token_ids, pair.truncated)

    def forward(self, texts: Sequence[TokenizedText]) -> Tensor:
        """Return [texts, width]: a hidden state or a mean of them for each item of `pooling`."""
        states, mask = self.encoder.encode_texts(texts)
        states = states.float()
        lengths = mask.sum(1)
        separator_indices = [text.token_ids.index(self.tokenizer.sep_token_id) for text in texts]
        starts = torch.tensor(separator_indices, device=mask.device) + 1 + self.extra_separator_count
        positions = torch.arange(mask.shape[1], device=mask.device)
        hypothesis_mask = (positions >= starts[:, None]) & (positions < lengths[:, None] - 1)
        pooled = {
            "last": states[torch.arange(len(texts)), lengths - 3],  # the token before the hypothesis's full stop
            "mean": compute_masked_mean(states, mask),
            "hypothesis": compute_masked_mean(states, hypothesis_mask),
        }
        return torch.cat([pooled[name] for name in self.pooling], 1)
