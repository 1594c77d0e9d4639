"""Tokenizes user text literally: "[SEP]" or "</s>" in a sample never becomes a control token."""

import re

from .checkpoints import Tokenizer


class PlainTextTokenizer:
    """Wraps `tokenizer` so that its output has no control tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        # Some chat models add markers such as <think> without flagging them as special.
        marker_ids = {
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"<.+>|\[.+\]", token.content)
        }
        self.control_ids = {*tokenizer.all_special_ids, *marker_ids} - {tokenizer.unk_token_id}
        if tokenizer.unk_token_id in (tokenizer.bos_token_id, tokenizer.eos_token_id):
            self.control_ids.add(tokenizer.unk_token_id)

    def __call__(self, text: str) -> list[int]:
        """Return the token ids of `text`, without BOS, EOS or any other control token."""
        token_ids = self._encode_text(text.encode(errors="replace").decode())  # tokenizers reject lone surrogates
        if self.control_ids.isdisjoint(token_ids):
            return token_ids
        # A unigram vocabulary also has control tokens as ordinary entries, which `split_special_tokens` misses.
        literal_ids: list[int] = []
        for token_id in token_ids:
            literal_ids += self._encode_characters(token_id) if token_id in self.control_ids else [token_id]
        return literal_ids

    def _encode_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))

    def _encode_characters(self, control_id: int) -> list[int]:
        """Return the token ids of the text of `control_id`, encoded one character at a time."""
        characters = self.tokenizer.decode([control_id])
        return [token_id for character in characters for token_id in self._encode_text(character)]
