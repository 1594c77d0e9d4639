"""Pins each Hugging Face Hub checkpoint to one revision, so that a name means the same weights until `--refresh`."""

from collections.abc import Mapping
from pathlib import Path

lazy from huggingface_hub import HfApi
lazy from huggingface_hub.errors import GatedRepoError, RevisionResolutionError

from bench.errors import BenchError
from bench.system.files import get_cache_directory, write_text
from bench.system.hashing import hash_path, hash_values

GATED_MESSAGE = (
    "{name} is gated. Accept its licence at https://huggingface.co/{name} and run `hf auth login`,"
    " or change the setting that names it, such as `checkpoint` or `backbone`."
)

_requested_revisions: dict[str, str] = {}


def set_requested_revisions(revisions: Mapping[str, str]) -> None:
    """Make `revisions`, which maps Hub names to commits, override the pins in this process until the next call."""
    _requested_revisions.clear()
    _requested_revisions.update(revisions)


def is_local_checkpoint(checkpoint: str) -> bool:
    """Return whether `checkpoint` is a directory rather than a Hub name."""
    return Path(checkpoint).is_absolute()


def get_revision(checkpoint: str) -> str | None:
    """Return the requested or pinned commit of `checkpoint`, or None for a local directory. The first call pins it."""
    if is_local_checkpoint(checkpoint):
        return None
    if checkpoint in _requested_revisions:
        return _requested_revisions[checkpoint]
    pin_file = _get_pin_file(checkpoint)
    return pin_file.read_text(encoding="utf-8") if pin_file.exists() else pin_latest_revision(checkpoint)


def hash_checkpoint(checkpoint: str) -> str:
    """Return the pinned commit of a Hub `checkpoint`, or the content hash of a local one."""
    checkpoint_hash = get_revision(checkpoint) or hash_path(Path(checkpoint))
    return f"{checkpoint_hash} quick_gelu" if requires_quick_gelu(checkpoint) else checkpoint_hash


def pin_latest_revision(checkpoint: str) -> str | None:
    """Pin `checkpoint` to its latest commit and return that commit, or None for a local directory.

    A checkpoint with a requested revision keeps it.
    """
    if is_local_checkpoint(checkpoint) or checkpoint in _requested_revisions:
        return get_revision(checkpoint)
    try:
        commit = HfApi().resolve_revision(checkpoint).resolved
    except GatedRepoError:
        raise BenchError(GATED_MESSAGE.format(name=checkpoint)) from None
    except (OSError, ValueError, RevisionResolutionError) as error:
        raise BenchError(
            f"checkpoint {checkpoint!r} is not a local directory, and the Hugging Face Hub does not serve it"
            f" ({str(error).strip().splitlines()[0]}). Check the name, run `hf auth login` if it is"
            " gated or private, or change the setting that names it, such as `checkpoint` or `backbone`."
        ) from None
    write_text(_get_pin_file(checkpoint), commit)
    return commit


def _get_pin_file(checkpoint: str) -> Path:
    return get_cache_directory() / "revisions" / hash_values(checkpoint)[:24]


def requires_quick_gelu(checkpoint: str) -> bool:
    """Return whether `checkpoint` is timm's copy of an OpenAI CLIP ViT, whose config omits its QuickGELU."""
    return checkpoint.startswith("timm/vit_") and "_clip_" in checkpoint and checkpoint.endswith(".openai")
