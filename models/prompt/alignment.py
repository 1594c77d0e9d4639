"""Alignment pre-training: a frozen masked language model predicts a word about the image from its image tokens."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import save_file

from bench.contracts import Runtime, Sample
from bench.system import hub
from bench.system.console import log_message
from bench.system.files import write_atomically

from ..common.batching import prefetch_results
from ..common.checkpoint_names import get_short_name
from ..common.precision import create_autocast
from ..common.templates import parse_template
from ..corpus import discovery
from ..corpus import index as corpus_index
from ..training.trainer import Trainer, TrainingSource
from ..vision.backbones import ImageView
from .base_settings import DIRECTORY_KEYS, AlignmentSettings
from .network import ImageTokens, PromptBatch, PromptNetwork
from .prompts import MaskedPromptBuilder
from .templates import OBJECTIVE_TEMPLATES, SLOTS
from .weights import AlignmentProvenance, read_provenance

ROTATION_DEGREES = {"keep": 0, "left": 90, "right": -90}
# The class objective's label words come from the corpus instead.
FIXED_LABEL_WORDS = {"style": discovery.STYLES, "caption": ("yes", "no"), "rotation": tuple(ROTATION_DEGREES)}
MAX_CAPTION_TOKENS = 64


@dataclass(frozen=True)
class AlignmentExample:
    objective: str
    view: ImageView
    label_word: str
    caption: str = ""


class AlignmentTrainer:
    """Trains the image tokens on the objectives of `settings`, and writes the best weights to `weights_file`.

    The corpus index and the state for resuming are stored in the directory of `weights_file`.
    """

    def __init__(self, settings: AlignmentSettings, weights_file: Path, runtime: Runtime) -> None:
        self.settings = settings
        self.weights_file = weights_file
        self.runtime = runtime
        self.trainer = Trainer(settings, runtime, settings.seed)
        self.prompt_builders: dict[str, MaskedPromptBuilder] = {
            objective: MaskedPromptBuilder(
                settings.checkpoint,
                parse_template(OBJECTIVE_TEMPLATES[objective], SLOTS),
                MAX_CAPTION_TOKENS,
                settings.lowercase,
            )
            for objective in settings.objectives
        }
        self.index = self._open_index(weights_file.with_name("index.sqlite"))
        self.label_token_ids: dict[str, dict[str, int]] = {}
        """For each objective, the token id of each label word."""
        for objective, builder in self.prompt_builders.items():
            words = FIXED_LABEL_WORDS.get(objective) or self.index.list_texts(objective)
            self.label_token_ids[objective] = builder.encode_label_words({word: word for word in words})
        torch.manual_seed(settings.seed)
        self.network = PromptNetwork(settings.checkpoint, dropout=settings.dropout)
        self.network.text.requires_grad_(False)
        self.vision = ImageTokens(settings.backbone, "grid", settings.image_tokens, self.network.width)
        self.vision.backbone.requires_grad_(settings.train_backbone)
        self.vision.backbone.feature_cache = None if settings.train_backbone else {}
        self.network.vision = self.vision
        self.latest_scores: dict[str, float] = {}

    def train_weights(self) -> dict[str, float]:
        """Train, and return each objective's dev accuracy with the best weights, and the undecodable image count."""
        source = TrainingSource(
            self.index.count_train_items(),
            self._iterate_epoch,
            lambda groups, _: self._build_batch([example for group in groups for example in group]),
            lambda groups: sum(map(len, groups)),
        )
        learning_rates = {"vision.backbone": self.settings.backbone_learning_rate}
        state_file = self.weights_file.with_name("state.pt")
        self.trainer.fit(self.network, source, self._evaluate_dev, learning_rates, state_file, self._save_weights)
        self.trainer.accelerator.wait_for_everyone()
        self.index.database.close()
        return read_provenance(self.weights_file).scores | {"broken_images": self.index.undecodable_count}

    def _open_index(self, index_file: Path) -> corpus_index.CorpusIndex:
        """Return the validated corpus index. It is built unless `index_file` exists."""
        settings = self.settings
        accelerator = self.trainer.accelerator
        directories: dict[str, Path] = {
            objective: getattr(settings, DIRECTORY_KEYS[objective]) for objective in settings.objectives
        }
        with accelerator.main_process_first():
            if not index_file.exists():
                images = {objective: self._find_images(objective, path) for objective, path in directories.items()}
                corpus_index.build_index(index_file, images, settings.dev_share, settings.seed)
        index = corpus_index.CorpusIndex(index_file)
        for objective, directory in directories.items():
            index.check_split_sizes(objective, directory)
        if accelerator.is_main_process:
            processes = f" on {accelerator.num_processes} processes" if accelerator.num_processes > 1 else ""
            log_message(
                f"  {index.count_train_items()} training items{processes};"
                f" {index.undecodable_count} undecodable images skipped"
            )
        return index

    def _find_images(self, objective: str, directory: Path) -> Iterator[discovery.CorpusImage]:
        """Return the images of `objective` in `directory`. A class whose name is not a single token is excluded."""
        if objective == "class":
            encode_word = cache(self.prompt_builders[objective].encode_word)
            images = (replace(image, text=image.text.lower()) for image in discovery.iterate_class_images(directory))
            return (image for image in images if encode_word(image.text))
        readers = {
            "style": discovery.iterate_style_images,
            "caption": discovery.iterate_captioned_images,
            "rotation": discovery.iterate_photos,
        }
        return readers[objective](directory)

    def _iterate_epoch(self, epoch: int) -> Iterator[list[AlignmentExample]]:
        epoch_seed = f"{self.settings.seed} {epoch}"
        return (self._build_examples(item, epoch_seed) for item in self.index.iterate_train_items(epoch_seed))

    def _build_examples(self, item: corpus_index.CorpusItem, epoch_seed: str | None) -> list[AlignmentExample]:
        """Return the examples of `item` for the training epoch with `epoch_seed`, or for dev if that is None."""

        def build_view(image: corpus_index.CorpusItem, rotation_degrees: int = 0) -> ImageView:
            # A frozen backbone gets the same crop in every epoch, so that its features are computed once.
            seed = epoch_seed if self.settings.train_backbone else self.settings.seed
            return ImageView(image.source, epoch_seed and f"{seed} {image.name}", rotation_degrees)

        if item.objective == "caption":  # training converges faster with the positive and the negative in one batch
            negative = self.index.sample_negative(item, epoch_seed or "dev")
            return [
                AlignmentExample("caption", build_view(item), "yes", item.text),
                AlignmentExample("caption", build_view(negative), "no", item.text),
            ]
        if item.objective == "rotation":
            words = list(ROTATION_DEGREES)
            if epoch_seed:  # training samples one rotation, and dev evaluates all of them
                words = [words[int(corpus_index.hash_to_unit_interval(epoch_seed, item.name) * len(words))]]
            return [AlignmentExample("rotation", build_view(item, ROTATION_DEGREES[word]), word) for word in words]
        return [AlignmentExample(item.objective, build_view(item), item.text)]

    def _build_batch(self, examples: Sequence[AlignmentExample]) -> PromptBatch:
        image_token_count = self.settings.image_tokens**2
        return self.network.build_batch(
            [
                self.prompt_builders[e.objective].build_prompt(Sample("", e.caption), image_token_count)
                for e in examples
            ],
            [example.view for example in examples],
            [self.label_token_ids[example.objective][example.label_word] for example in examples],
        )

    def _evaluate_dev(self) -> float:
        """Return the mean of the objectives' dev accuracies. Each prediction is one of its objective's label words."""
        objectives = list(self.label_token_ids)
        accelerator = self.trainer.accelerator
        shard = itertools.islice(
            self.index.iterate_dev_items(), accelerator.process_index, None, accelerator.num_processes
        )
        examples = (example for item in shard for example in self._build_examples(item, None))
        chunks = itertools.batched(examples, 2 * self.settings.batch_size, strict=False)
        counts = torch.zeros(len(objectives), 2)  # correct and total
        for chunk, batch in prefetch_results(lambda chunk: (chunk, self._build_batch(chunk)), chunks):
            with torch.no_grad(), create_autocast(self.runtime):
                logits = self.network.compute_logits(batch).cpu()
            for example, example_logits, target_id in zip(chunk, logits, batch.target_ids, strict=True):
                token_ids = list(self.label_token_ids[example.objective].values())
                predicted_id = token_ids[example_logits[token_ids].argmax()]
                counts[objectives.index(example.objective)] += torch.tensor([predicted_id == target_id, 1])
        global_counts = accelerator.reduce(counts.to(self.trainer.device)).tolist()
        self.latest_scores = {
            objective: 100 * correct / total
            for objective, (correct, total) in zip(objectives, global_counts, strict=True)
        }
        if accelerator.is_main_process:
            summary = ", ".join(f"{objective} {score:.1f}" for objective, score in self.latest_scores.items())
            log_message(f"  dev accuracy: {summary}")
        return sum(self.latest_scores.values()) / len(objectives)

    def _save_weights(self) -> None:
        if not self.trainer.accelerator.is_main_process:
            return
        settings = self.settings
        provenance = AlignmentProvenance(
            checkpoint=get_short_name(settings.checkpoint),
            backbone=get_short_name(settings.backbone),
            revisions={get_short_name(name): hub.hash_checkpoint(name) for name in settings.list_checkpoints()},
            corpus=settings.corpus,
            objectives=settings.objectives,
            image_tokens=settings.image_tokens,
            trained_backbone=settings.train_backbone,
            scores=self.latest_scores,
        )
        trainable = {name: p.detach().contiguous() for name, p in self.vision.named_parameters() if p.requires_grad}
        with write_atomically(self.weights_file) as temporary_file:
            save_file(trainable, temporary_file, provenance.dump_metadata())
