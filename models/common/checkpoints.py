"""Loads Hugging Face checkpoints at their pinned revisions."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import transformers
from huggingface_hub.errors import GatedRepoError

from bench.errors import BenchError
from bench.system import hub

Tokenizer = transformers.PreTrainedTokenizerBase


def load_pretrained(loader: Any, checkpoint: str, **options: Any) -> Any:
    """Return `loader.from_pretrained(checkpoint, **options)` at the pinned revision, with warnings suppressed.

    A checkpoint that is gated, cannot be loaded or lacks weights of the model raises `BenchError`.
    """
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    loads_weights = loader.__name__.startswith("AutoModel")
    if loads_weights:
        options["output_loading_info"] = True
    try:
        result = loader.from_pretrained(checkpoint, revision=hub.get_revision(checkpoint), **options)
    except (OSError, ValueError, ImportError) as error:
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise BenchError(hub.GATED_MESSAGE.format(name=checkpoint)) from None
        cause = str(error).strip().splitlines()[0]
        raise BenchError(f"cannot load {checkpoint} with {loader.__name__}: {cause}") from None
    if not loads_weights:
        return result
    model, loading_info = result
    if missing_names := _list_missing_weights(model, loading_info):
        raise BenchError(
            f"{checkpoint} lacks {len(missing_names)} of the weights of {type(model).__name__}, such as"
            f" {missing_names[0]}, so they would be random. Use a checkpoint that was saved with these weights."
        )
    return model


def _list_missing_weights(model: Any, loading_info: Mapping[str, Any]) -> list[str]:
    """Return the names of the weights of `model` that `loading_info` reports as randomly initialised.

    A classification head and a pooler are exempt: masked-LM checkpoints have neither, and fine-tuning trains both.
    """
    names = {*loading_info["missing_keys"], *(name for name, *_ in loading_info["mismatched_keys"])}
    if type(model).__name__.endswith("Classification"):
        names = {name for name in names if name.startswith(f"{model.base_model_prefix}.")}
    return sorted(name for name in names if "pooler" not in name.split("."))


def load_tokenizer(checkpoint: str) -> Tokenizer:
    """Return the tokenizer of `checkpoint`. All callers share one instance for each revision."""
    instance: Tokenizer = _load_cached(transformers.AutoTokenizer, checkpoint, hub.hash_checkpoint(checkpoint))
    return instance


def load_model_config(checkpoint: str) -> Any:
    """Return the model config of `checkpoint`. All callers share one instance for each revision."""
    return _load_cached(transformers.AutoConfig, checkpoint, hub.hash_checkpoint(checkpoint))


@cache
def _load_cached(loader: Any, checkpoint: str, checkpoint_hash: str) -> Any:
    """Return `load_pretrained(loader, checkpoint)`. `checkpoint_hash` is only a part of the cache key."""
    return load_pretrained(loader, checkpoint)
