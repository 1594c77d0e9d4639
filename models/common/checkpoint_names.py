"""Checkpoint names in settings and in leaderboard notes."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from bench.settings import Checkpoint
from bench.system import hub


def _qualify_backbone_name(backbone: str) -> str:
    return backbone if "/" in backbone or hub.is_local_checkpoint(backbone) else f"timm/{backbone}"


BackboneName = Annotated[Checkpoint, AfterValidator(_qualify_backbone_name)]
"""A vision checkpoint. A Hub name without a namespace gets the prefix "timm/"."""


def get_short_name(checkpoint: str) -> str:
    """Return `checkpoint` without its namespace or parent directories, so that a local copy matches the Hub's."""
    return Path(checkpoint).name if hub.is_local_checkpoint(checkpoint) else checkpoint.rpartition("/")[2]


def describe_substitution(checkpoint: str, original: str, original_prefix: str) -> list[str]:
    """Return a note that `checkpoint` replaces the paper's `original`.

    The list is empty if the short name of `checkpoint` starts with `original_prefix`.
    """
    name = get_short_name(checkpoint)
    return [] if name.startswith(original_prefix) else [f"{name} stands in for {original}."]
