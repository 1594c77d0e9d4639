"""Runs a fine-tuned sequence classification checkpoint on length-sorted batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
import transformers
from torch import Tensor

from bench.contracts import Runtime
from bench.errors import BenchError

from ..common import checkpoints
from ..common.batching import OutOfMemoryRetry, batch_by_token_count, get_max_batch_tokens, run_inference
from ..common.precision import cast_frozen_layers, keep_full_precision
from .text_inputs import TextInput


def load_checkpoint_labels(checkpoint: str) -> list[str]:
    """Return the labels of `checkpoint` in the order of its logits. Raise `BenchError` if it is not a classifier."""
    config = checkpoints.load_model_config(checkpoint)
    architectures = config.architectures or []
    # transformers would give any other checkpoint a random head.
    if not any(name.endswith("ForSequenceClassification") for name in architectures):
        raise BenchError(
            f"`checkpoint` {checkpoint} has no trained classification head: its `architectures` are {architectures}."
            " Use a checkpoint that was fine-tuned for text classification."
        )
    if config.problem_type == "regression" or config.num_labels < 2:
        raise BenchError(f"`checkpoint` {checkpoint} outputs a score, not two or more classes. Use a classifier.")
    return [str(config.id2label[index]) for index in range(config.num_labels)]


class SequenceClassifier:
    """The frozen `checkpoint`, on the device and in the precision of `runtime`."""

    def __init__(self, checkpoint: str, runtime: Runtime, retry: OutOfMemoryRetry) -> None:
        self.runtime = runtime
        self.retry = retry
        loader = transformers.AutoModelForSequenceClassification
        self.model = checkpoints.load_pretrained(loader, checkpoint, dtype=torch.float32)
        config = self.model.config.get_text_config()
        config.use_cache = False
        for module in self.model.modules():
            if getattr(module, "out_features", None) == self.model.config.num_labels:
                keep_full_precision(module)
        cast_frozen_layers(self.model.to(runtime.device).eval().requires_grad_(False), runtime)
        self.uses_segment_ids = "token_type_ids" in checkpoints.load_tokenizer(checkpoint).model_input_names
        pad_token_id = getattr(config, "pad_token_id", None)
        self.pad_token_id: int = pad_token_id or 0
        # A decoder finds its last token by `pad_token_id`, and XLNet's head reads the last position even if it is
        # padding. A budget of 0 gives each input its own batch.
        supports_padding = pad_token_id is not None and getattr(config, "summary_type", None) != "last"
        self.max_batch_tokens = get_max_batch_tokens(runtime) if supports_padding else 0

    def iterate_logits(self, groups: Sequence[Sequence[TextInput]]) -> Iterator[tuple[int, Tensor]]:
        """Yield the index of each of `groups` with its [inputs, classes] logits, as soon as it is complete."""
        keys = [(group_index, index) for group_index, group in enumerate(groups) for index in range(len(group))]
        pending: defaultdict[int, dict[int, Tensor]] = defaultdict(dict)
        for batch in batch_by_token_count(
            keys, lambda key: len(groups[key[0]][key[1]].token_ids), self.max_batch_tokens
        ):
            inputs = [groups[group_index][index] for group_index, index in batch]
            logits = run_inference(self._compute_logits, inputs, self.runtime, self.retry)
            for (group_index, index), row in zip(batch, logits, strict=True):
                pending[group_index][index] = row
                if len(pending[group_index]) == len(groups[group_index]):
                    rows = pending.pop(group_index)
                    yield group_index, torch.stack([rows[row_index] for row_index in sorted(rows)])

    def _compute_logits(self, inputs: Sequence[TextInput]) -> Sequence[Tensor]:
        """Return the [classes] logits of each of `inputs`, on the CPU."""
        length = max(len(text.token_ids) for text in inputs)

        def pad_rows(rows: Sequence[list[int]], padding: int) -> Tensor:
            return torch.tensor([row + [padding] * (length - len(row)) for row in rows], device=self.runtime.device)

        tensors = {
            "input_ids": pad_rows([text.token_ids for text in inputs], self.pad_token_id),
            "attention_mask": pad_rows([[1] * len(text.token_ids) for text in inputs], 0),
        }
        if self.uses_segment_ids:
            tensors["token_type_ids"] = pad_rows([text.segment_ids for text in inputs], 0)
        logits: Tensor = self.model(**tensors).logits
        return logits.cpu().double().unbind()
