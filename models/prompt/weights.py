"""The metadata of a shareable safetensors file of alignment weights."""

import json
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from bench.errors import BenchError

FORMAT_VERSION = 1
METADATA_KEY = "msa-bench"


class AlignmentProvenance(BaseModel):
    """How the weights were trained. The field names are stored in the file."""

    format: int = FORMAT_VERSION
    checkpoint: str
    backbone: str
    revisions: dict[str, str]
    corpus: str
    objectives: tuple[str, ...]
    image_tokens: int
    trained_backbone: bool
    scores: dict[str, float]

    def dump_metadata(self) -> dict[str, str]:
        """Return the `metadata` argument of `safetensors.torch.save_file`."""
        return {METADATA_KEY: self.model_dump_json()}


def read_provenance(weights_file: Path) -> AlignmentProvenance:
    """Return the provenance in `weights_file`. An invalid file or a newer format raises `BenchError`."""
    try:
        with safe_open(weights_file, "numpy") as file:
            content = json.loads((file.metadata() or {})[METADATA_KEY])
        if content["format"] > FORMAT_VERSION:
            raise BenchError(
                f"{weights_file} has format {content['format']}, from a newer msa-bench. Upgrade msa-bench to read it."
            )
        return AlignmentProvenance.model_validate(content)
    except SafetensorError, OSError, KeyError, ValueError:
        raise BenchError(f"{weights_file} is not a complete weights file from `bench pretrain`") from None
