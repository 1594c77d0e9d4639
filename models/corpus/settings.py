"""The `corpus` setting: the name of a registered corpus, or a table of directories."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ValidationInfo

from bench import registry
from bench.errors import BenchError, describe_unknown_name
from bench.settings import AnyPath, get_directories

CorpusDirectoryKey = Literal["classes", "styles", "captions", "photos"]

MISSING_CORPUS_MESSAGE = """this model requires pre-training, but `corpus` is not set. \
For a corpus that is small enough for a \
laptop, run `bench data fetch pretrain-small` and add to the model's table in bench.toml:
    corpus = "pretrain-small"
Or set `corpus` to a table of directories."""

# Hashed into run identities and stored in weights files.
CUSTOM_CORPUS_NAME = "the user's folders"

_DESCRIPTIONS = {
    "pretrain-small": "pretrain-small, a small stand-in corpus",
    "demo": "the demo's few drawings, a stand-in corpus",
}


def _validate_corpus(corpus: object) -> object:
    if isinstance(corpus, str) and corpus not in registry.get_presets("corpora"):
        problem = describe_unknown_name("corpus", corpus, registry.get_presets("corpora"))
        raise ValueError(f'{problem} A custom corpus is a table such as {{ classes = "imagenet/train" }}.')
    for key in corpus if isinstance(corpus, dict) else ():
        if key not in get_args(CorpusDirectoryKey):
            raise ValueError(describe_unknown_name("corpus key", key, get_args(CorpusDirectoryKey)))
    return corpus


CorpusChoice = Annotated[str | dict[CorpusDirectoryKey, AnyPath] | None, BeforeValidator(_validate_corpus)]


def resolve_corpus_settings(corpus: str | dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """Return the pre-training settings for `corpus`: its name, its directories and any training defaults.

    `info` provides the data directory of a registered corpus. An invalid `corpus` raises `ValueError`.
    """
    _validate_corpus(corpus)
    if isinstance(corpus, dict):
        return corpus | {"corpus": CUSTOM_CORPUS_NAME}
    adapter_class = registry.import_object(registry.get_presets("corpora")[corpus].adapter)
    try:
        adapter = adapter_class(adapter_class.settings_type(), get_directories(info).data)
        return {**adapter.get_pretraining_settings(), "corpus": corpus}
    except BenchError as error:
        raise ValueError(error) from None


def describe_corpus(name: str) -> str:
    """Return the description of the corpus `name` for a leaderboard note."""
    return _DESCRIPTIONS.get(name, name)
