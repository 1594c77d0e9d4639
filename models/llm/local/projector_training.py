"""Trains the projector of the visual prefix on captions. LLM4SA does not state whether its projector was trained."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from bench import pictures
from bench.contracts import Runtime
from bench.system.files import write_atomically

from ...common import checkpoints
from ...common.precision import create_autocast
from ...common.tokenization import PlainTextTokenizer
from ...corpus import discovery
from ...corpus import index as corpus_index
from ...corpus.index import CorpusItem
from ...training.trainer import Trainer, TrainingSource
from ...vision.backbones import TarMember
from ..settings import MAX_CAPTION_TOKENS
from .loading import load_model
from .settings import ProjectorSettings
from .visual_prefix import IMAGE_DECODE_SIZE, VisualPrefix

WEIGHTS_FORMAT = 1
# The text around the image in the paper's prompt.
TEXT_BEFORE_IMAGE, TEXT_AFTER_IMAGE = "[Image]", ", [Text]"
MAX_CACHED_IMAGES = 100_000
IGNORE_INDEX = -100


class ProjectorCaptionLoss(nn.Module):
    """A frozen language model with a visual prefix. `prefix` is a key in the stored training state."""

    def __init__(self, settings: ProjectorSettings, runtime: Runtime) -> None:
        super().__init__()
        self.model = load_model(settings.checkpoint, runtime, vision=False, quantization=settings.quantization)
        self.prefix = VisualPrefix(settings.vision_encoder, self.model.get_input_embeddings().embedding_dim)
        tokenizer = checkpoints.load_tokenizer(settings.checkpoint)
        self.encode_text = PlainTextTokenizer(tokenizer)
        ids_before_image = tokenizer.encode(TEXT_BEFORE_IMAGE)
        self.image_position = len(ids_before_image)
        self.prompt_ids = [*ids_before_image, 0, *self.encode_text(TEXT_AFTER_IMAGE)]
        self.feature_cache: dict[discovery.ImageSource, Tensor] = {}

    def forward(self, items: Sequence[CorpusItem]) -> Tensor:
        """Return the mean loss over the caption tokens of `items`."""
        rows = [torch.tensor(self.prompt_ids + self.encode_text(item.text)[:MAX_CAPTION_TOKENS]) for item in items]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORE_INDEX).to(self.model.device)
        embeddings = self.model.get_input_embeddings()(ids.clamp(min=0))
        embeddings[:, self.image_position] = self.prefix.projector(self._get_features(items)).to(embeddings.dtype)
        ids[:, : len(self.prompt_ids)] = IGNORE_INDEX
        loss: Tensor = self.model.eval()(inputs_embeds=embeddings, labels=ids, use_cache=False).loss
        return loss

    def _get_features(self, items: Sequence[CorpusItem]) -> Tensor:
        sources = [item.source for item in items]
        uncached = list(dict.fromkeys(source for source in sources if source not in self.feature_cache))
        features: dict[discovery.ImageSource, Tensor] = {}
        if uncached:
            images = [
                pictures.load(source.open() if isinstance(source, TarMember) else source, IMAGE_DECODE_SIZE)
                for source in uncached
            ]
            features = dict(zip(uncached, self.prefix.extract_features(images).float().clone(), strict=True))
        if len(self.feature_cache) < MAX_CACHED_IMAGES:
            self.feature_cache |= features
        return torch.stack(
            [features[source] if source in features else self.feature_cache[source] for source in sources]
        )


def train_projector(settings: ProjectorSettings, weights_file: Path, runtime: Runtime) -> dict[str, float]:
    """Train the projector with `settings` on `runtime`, write `weights_file`, and return the held-out scores."""
    trainer = Trainer(settings, runtime, settings.seed)
    index_file = weights_file.with_name("index.sqlite")
    with trainer.accelerator.main_process_first():
        if not index_file.exists():
            items_by_objective = {"caption": discovery.iterate_captioned_images(settings.captions)}
            corpus_index.build_index(index_file, items_by_objective, settings.dev_share, settings.seed)
    index = corpus_index.CorpusIndex(index_file)
    index.check_split_sizes("caption", settings.captions)
    torch.manual_seed(settings.seed)
    network = ProjectorCaptionLoss(settings, Runtime(str(trainer.device), runtime.precision))

    def compute_dev_loss() -> float:
        items = index.iterate_dev_items()
        with torch.no_grad(), create_autocast(runtime):
            batches = iter(lambda: list(itertools.islice(items, settings.batch_size)), [])
            return float(torch.stack([network(batch) for batch in batches]).mean())

    network.to(trainer.device)
    untrained_loss = compute_dev_loss()
    source = TrainingSource(
        index.count_train_items(),
        lambda epoch: index.iterate_train_items(f"{settings.seed} {epoch}"),
        lambda items, _: items,
        lambda items: sum(min(len(network.encode_text(item.text)), MAX_CAPTION_TOKENS) for item in items),
    )
    facts = trainer.fit(network, source, lambda: -compute_dev_loss(), state_file=weights_file.with_name("state.pt"))
    index.database.close()
    if trainer.accelerator.is_main_process:
        metadata = {"msa-bench": json.dumps({"format": WEIGHTS_FORMAT})}
        with write_atomically(weights_file) as temporary_file:
            save_file(network.prefix.projector.state_dict(), temporary_file, metadata)
    return {
        "caption_loss": -max(facts["dev_scores"]),
        "untrained_loss": untrained_loss,
        "broken_images": index.undecodable_count,
    }
