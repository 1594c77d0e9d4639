"""The types that tasks, models and the runner exchange. Importing this module does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

from bench.settings import Settings

Kind = Literal["coarse", "aspect", "mabsa"]
"""One label for a text; one label for a given aspect of it; or its aspects, each with a label."""

ImageMode = Literal["pictures", "captions", "none"]
Precision = Literal["float32", "bfloat16", "float16", "int8"]
TestImages = Literal["original", "shuffled", "blank"]
ClassPrior = Literal["estimated", "uniform"]
Family = Literal["prompt", "llm", "supervised", "baseline"]
"""The leaderboard's summary shows the best row of each family."""
ScoredSplit = Literal["test", "dev"]
CharacterSpan = tuple[int, int]
"""The start and the exclusive end of a slice of a text."""

KINDS: frozenset[Kind] = frozenset({"coarse", "aspect", "mabsa"})
REFUSAL_REASONS = ("refusal", "content_filter")
"""The values of `Prediction.finish_reason` for a sample that the model or its provider refused."""


@dataclass(frozen=True, slots=True)
class Aspect:
    term: str
    label: str
    start: int | None = None
    """The index of the first word in `text.split()`. If it is None, the scorer locates the term."""
    end: int | None = None
    """The index after the last word."""

    def to_values(self) -> tuple[Any, ...]:
        """Return the fields in order, as they are stored and hashed."""
        return astuple(self)

    @staticmethod
    def from_values(values: Sequence[Any]) -> Aspect:
        """Return the aspect whose `to_values` is `values`."""
        return SubwordAspect(*values) if len(values) > len(fields(Aspect)) else Aspect(*values)


@dataclass(frozen=True, slots=True)
class SubwordAspect(Aspect):
    """An aspect that starts or ends inside a word. It is scored by `text[char_start:char_end]`, not by its words."""

    char_start: int = 0
    char_end: int = 0


@dataclass(frozen=True, slots=True)
class Sample:
    """An input of `Model.predict`. It has no gold answer."""

    id: str
    text: str
    image: Path | None = None
    """None if the sample has no readable image. `bench.pictures.load` then returns a blank image."""
    caption: str | None = None
    """Replaces the image if the task has `images = "captions"`. A task sets None for a missing caption."""
    aspect: str | None = None
    aspect_span: CharacterSpan | None = field(default=None, kw_only=True)
    """The occurrence of `aspect` in `text`, if it is known. `bench.spans.mark_aspect` shows it to a model."""

    def strip_gold(self) -> Sample:
        """Return a copy without any gold answer."""
        return Sample(self.id, self.text, self.image, self.caption, self.aspect, aspect_span=self.aspect_span)


@dataclass(frozen=True, slots=True)
class Example(Sample):
    """A sample with its gold answer: `label`, or `aspects` for the mabsa kind."""

    label: str | None = None
    aspects: tuple[Aspect, ...] = ()
    part: str | None = None
    """The name of a subset of the test split that is also scored separately."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's answer for one sample. The field names are keys of details.jsonl."""

    id: str
    label: str | None = None
    aspects: tuple[Aspect, ...] = ()
    probabilities: Mapping[str, float] | None = None
    prompt: str | None = None
    answer: str | None = None
    """The model's raw output text."""
    finish_reason: str | None = None
    """It is "length" if the answer reached the token limit."""
    unparseable: bool = False
    post_cut: bool = False
    """The sample's text was truncated to the model's `max_length`."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    cached: bool = False
    """Part of the result came from a cache, so the run records no time."""
    reasoning: str | None = None
    """The model's reasoning before `answer`."""
    reasoning_tokens: int | None = None
    """The part of `output_tokens` that was reasoning."""
    aspect_probabilities: Sequence[Mapping[str, float]] = ()
    """In two-step extraction, the label probabilities of each of `aspects`. The class prior requires them."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A sample that got no answer. It is never scored: the run stays incomplete, and the next run retries it."""

    id: str
    reason: str


@dataclass(frozen=True)
class Brief:
    """The description of a task that a model receives. The field names are hashed into every run's identity."""

    kind: Kind
    labels: tuple[str, ...]
    label_words: Mapping[str, str]
    """The word that represents each label in a prompt."""
    question: str | None
    """None selects each model's default sentiment question."""
    majority_label: str
    images: ImageMode


@dataclass(frozen=True)
class TrainingData:
    name: str
    """Such as "few1" or "full". The leaderboard shows it."""
    train: tuple[Example, ...]
    dev: tuple[Example, ...]


@dataclass(frozen=True)
class Dataset:
    """A task's data for one seed."""

    brief: Brief
    training: TrainingData
    test: tuple[Example, ...]
    load_held_out_dev: Callable[[], Sequence[Example]] = tuple
    """Returns the dev examples that model selection does not use, which `--on dev` scores."""
    load_unlabelled: Callable[[], Sequence[Sample]] = tuple
    """Returns the whole training set without gold answers."""
    aspect_training: TrainingData | None = None
    """For mabsa: training data of the aspect kind, for models that label spans in a second step."""
    seed_dependent_splits: frozenset[str] = frozenset()
    """Which of "train", "dev" and "test" depend on the seed."""
    image_download_hint: str = ""
    """Tells the user how to get missing images."""
    load_training_pool: Callable[[], TrainingData] | None = None
    """Returns the data that few-shot splits are drawn from, if that is more than `training`."""
    folds: int | None = None
    """If set, the task runs once for each fold, with seeds 1 to `folds` instead of the grid's seeds."""
    source_hashes: Mapping[str, str] = field(default_factory=dict)
    """For a seed-dependent "train" or "test" split: a hash of the data that every seed's split is taken from."""
    positive_label: str | None = None
    """Adds this label's precision, recall and F1 to the scores."""
    unusable_reason: str = ""
    """If set, no model may run on this data. It can still be audited."""


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: Precision = "float32"

    @property
    def dtype_name(self) -> Precision:
        """The name of the torch dtype to compute in. With "int8", that applies to the layers that are not quantised."""
        return "float32" if self.precision == "int8" else self.precision

    def create_unquantized_copy(self) -> Runtime:
        """Return this runtime with `dtype_name` as its precision."""
        return Runtime(self.device, self.dtype_name)


@dataclass(frozen=True)
class Context:
    """Everything that a model receives apart from its train and dev splits."""

    brief: Brief
    seed: int
    runtime: Runtime = Runtime()
    unlabelled: Sequence[Sample] = ()
    aspect_training: TrainingData | None = None
    pretrained_weights: Path | None = None
    """The file that the step from `Model.get_pretraining` wrote."""
    output_directory: Path | None = None
    """For files that runs share, such as saved API answers."""
    grid_state: dict[object, Any] = field(default_factory=dict, compare=False)
    """In-memory state that all runs of one grid share, such as a spending limit."""
    row_state: dict[object, Any] = field(default_factory=dict, compare=False)
    """In-memory state that the seeds of one row share, such as a frozen backbone's features."""
    allow_cache: bool = True
    """False under `bench time`: `predict` must then use no feature or answer from an earlier call."""
    scratch: Path | None = None
    """A directory, not yet created, that survives an interruption and is deleted when the run finishes."""


@dataclass(frozen=True)
class Needs:
    """The inputs that a model uses on a task. The runner passes no others, and hashes these into the identity."""

    images: bool = True
    """Images, or the captions that replace them."""
    checkpoints: tuple[str, ...] = ()
    device: bool = True
    """False for a model that does not use torch."""
    selects_on_dev: bool = True
    """False for a model whose `fit` ignores dev, so that `--on dev` may score all of dev."""
    learns_dev: bool = False
    """`fit` trains on dev too, so a search cannot be evaluated on dev."""
    server: bool = False
    """Predictions come from a server, so no warm-up samples are sent."""
    pretrained: bool = False
    unlabelled: bool = False
    aspect_training: bool = False
    captions: bool = True
    """False for a model that cannot read a caption instead of an image. It then gets blank images."""
    probabilities: bool = True
    """False if predictions have no probabilities, so that no class prior can be applied."""
    train_sample_count: int | None = None
    """The number of training samples whose labels `fit` reads, if that is not all of them."""
    unlabelled_sample_count: int | None = None
    """The size of a fixed random subset of the unlabelled samples, if `fit` does not read all of them."""
    deterministic: bool = False
    """The predictions do not depend on the seed, so one seed is enough on a fixed split."""


class Pretraining(Settings, ABC):
    """A task-independent training step. It runs once for these settings, and its weights are cached.

    The subclass's name is part of the cache key.
    """

    version: ClassVar[int] = 1

    @abstractmethod
    def list_checkpoints(self) -> tuple[str, ...]:
        """Return the checkpoints that the step loads."""

    @abstractmethod
    def train_weights(self, weights_file: Path, runtime: Runtime) -> Mapping[str, float]:
        """Train on `runtime`, write `weights_file`, and return held-out scores.

        State for resuming may be stored in the directory of `weights_file`.
        """


class Model[S: Settings](ABC):
    """A model adapter. Use `lazy import` for heavy libraries, so that planning a grid stays fast."""

    settings_type: ClassVar[type[Settings]] = Settings
    kinds: ClassVar[frozenset[Kind]] = KINDS
    family: ClassVar[Family | None] = None
    version: ClassVar[int] = 1
    """Increment this when a code change can change predictions, so that earlier runs are not reused."""
    resumable: ClassVar[bool] = False
    """`fit` trains nothing, so an interrupted run keeps its predictions."""
    supports_int8: ClassVar[bool] = False
    """`Runtime.precision` may be "int8". In an int8 grid, any other model runs in float32, and its record says so."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    def needs(self, brief: Brief) -> Needs:
        """Return the inputs that the model uses on the task that `brief` describes."""
        return Needs()

    def notes(self, context: Context) -> Sequence[str]:
        """Return sentences that the leaderboard shows with the row of the run in `context`."""
        return ()

    def get_pretraining(self) -> Pretraining | None:
        """Return the step that must run before `fit`, if any."""
        return None

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:  # noqa: B027
        """Raise `BenchError` if the model cannot fit `train` or predict `samples`. No model is loaded yet."""

    def estimate_usage(
        self, train: Sequence[Example], samples: Sequence[Sample], context: Context
    ) -> Mapping[str, float]:
        """Return estimates for predicting `samples`, such as tokens and cost, which `--dry-run` prints."""
        return {}

    @abstractmethod
    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        """Load the model and train it on `train`. `dev` is for model selection."""

    @abstractmethod
    def predict(self, samples: Sequence[Sample]) -> Iterable[Prediction | Failure]:
        """Yield one result for each of `samples`, in any order."""

    def facts(self) -> Mapping[str, Any]:
        """Return JSON values for the run record, such as the selected epoch or the "parameter_count"."""
        return {}

    def save(self, directory: Path) -> None:
        """Write the fitted state into the empty `directory`. Without this method, the model is fitted again."""
        raise NotImplementedError

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        """Restore the state that `save` wrote into `directory`. It is called instead of `fit`."""
        raise NotImplementedError

    @classmethod
    def supports_saving(cls) -> bool:
        """Return whether the adapter implements both `save` and `load`."""
        return cls.save is not Model.save and cls.load is not Model.load


@dataclass(frozen=True)
class Download:
    path: Path
    url: str
    checksum: str
    """A SHA-256 hash, or "git:" followed by a git blob id."""


class Source[S: Settings]:
    """A task or corpus whose files `bench data fetch` can download."""

    settings_type: ClassVar[type[Settings]] = Settings

    def __init__(self, settings: S, data_directory: Path) -> None:
        self.settings = settings
        self.data_directory = data_directory

    def list_downloads(self) -> Sequence[Download]:
        """Return the files that a run with the default splits needs."""
        return ()

    def list_extra_downloads(self) -> Sequence[Download]:
        """Return the files that are needed only for few-shot draws from the whole training set."""
        return ()

    def get_download_hint(self) -> str:
        """Return instructions for the files that cannot be downloaded, if there are any."""
        return ""


class Task[S: Settings](Source[S], ABC):
    """A task adapter."""

    version: ClassVar[int] = 1
    training_fields: ClassVar[frozenset[str]] = frozenset()
    """The settings that select the training data. A table that sets them and `train_task` passes them to that task."""

    @abstractmethod
    def load(self, seed: int) -> Dataset:
        """Return the validated splits for `seed`. An invalid row raises `BenchError`, with its file and line."""

    def get_file_schema(self) -> FileSchema:
        """Return how `bench predict` reads a file of new samples for this task."""
        return FileSchema()


@dataclass(frozen=True)
class FileSchema:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Maps standard column names, such as "text", to the file's column names."""
    encoding: str | None = None
    images: Path | None = None
    """A directory, or a pattern such as photos/{id}.jpg. If it is None, image paths are relative to the file."""
    captions: Mapping[str, str] | None = None
    """Maps image names to captions. If it is None, captions are in a column."""


class Corpus[S: Settings](Source[S], ABC):
    """A named pre-training corpus."""

    @abstractmethod
    def get_pretraining_settings(self) -> Mapping[str, Any]:
        """Return the directory for each objective, and training settings that suit the corpus's size."""


@dataclass(frozen=True)
class PublishedResult:
    """A row of a paper's results table, as printed."""

    model: str
    """The name of the measured row that it is shown with."""
    printed_name: str
    table: str
    metrics: Mapping[str, float]
    deviations: Mapping[str, float] = field(default_factory=dict)
    seconds_per_500: float | None = None
    training: tuple[str, ...] = ()
    """The names of the training data that it is comparable with."""
    flags: tuple[str, ...] = ()
    ablation: bool = False
    """It is shown only if a measured row has its name."""
    cited: bool = False
    """It comes from the user's `cited` file."""
