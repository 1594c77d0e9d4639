"""Fine-tunes the prompt network on a task, and predicts with it."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from bench.contracts import Context, Example, Prediction, Sample

from ..common.batching import (
    OutOfMemoryRetry,
    batch_by_token_count,
    get_max_batch_tokens,
    prefetch_results,
    run_inference,
)
from ..common.inference_copy import clear_parameter_counts, copy_structure, quantize_encoder
from ..common.packing import supports_packing
from ..common.predictions import build_label_prediction
from ..training.dev_scoring import create_dev_scorer
from ..training.trainer import create_shuffled_source, fit_on_task
from ..vision.backbones import ImageView, Pixels
from .demonstrations import DemonstrationSampler
from .design import PromptDesign
from .network import ImageTokens, PromptBatch, PromptNetwork, SoftTokens
from .prompts import MaskedPrompt, MaskedPromptBuilder
from .settings import PromptSettings


@dataclass(frozen=True)
class PromptQuery:
    """The inputs for predicting one sample."""

    id: str
    prompts: Sequence[MaskedPrompt]
    """One prompt for each draw of demonstrations, or a single prompt without demonstrations."""
    view: ImageView


@dataclass(frozen=True)
class SharedFeatureCache:
    """A frozen backbone's features, shared by all seeds of a row."""

    timed_seed: int
    """The first seed. It predicts without this cache, so that the row has a time that includes the backbone."""
    features: dict[ImageView, Tensor] = field(default_factory=dict)


class MaskedLMClassifier:
    """The network and prompt builder that `settings` define for the run in `context`.

    `train` is the pool of demonstrations, if `settings.demonstrations` is set.
    """

    def __init__(self, settings: PromptSettings, train: Sequence[Example], context: Context) -> None:
        self.settings = settings
        self.context = context
        self.out_of_memory_retry = OutOfMemoryRetry()
        self.design = design = PromptDesign(settings, context.brief)
        self.prompt_builder = MaskedPromptBuilder(
            settings.checkpoint, design.template_parts, settings.max_length, settings.lowercase
        )
        self.label_token_ids = self.prompt_builder.encode_label_words(design.label_words)
        """The token id of each label's word."""
        self.network = network = PromptNetwork(settings.checkpoint)
        network.text.requires_grad_(settings.train_text)
        network.loss_token_ids = list(self.label_token_ids.values()) if settings.loss == "labels" else None
        if self.prompt_builder.soft_token_count:
            network.soft = SoftTokens(self.prompt_builder.soft_token_count, network.width)
        self.inference_text_model: Any = None
        """A copy of the fitted `network.text` for inference. The first call of `predict` creates it."""
        self.shared_cache: SharedFeatureCache | None = None
        if design.has_vision:
            network.vision = ImageTokens(settings.backbone, settings.pooling, design.image_tokens, network.width)
            if weights_file := settings.pretrained or context.pretrained_weights:
                network.vision.load_state_dict(network.vision.state_dict() | load_file(weights_file))
            network.vision.backbone.requires_grad_(settings.train_backbone)
            network.vision.projector.requires_grad_(settings.train_projector)
            if context.allow_cache and not settings.train_backbone:
                key = SharedFeatureCache, settings.backbone, network.vision.backbone.shape, weights_file
                self.shared_cache = context.row_state.setdefault(key, SharedFeatureCache(context.seed))
        self.demonstration_sampler = None
        if settings.demonstrations:
            self.demonstration_sampler = DemonstrationSampler(
                self.prompt_builder, train, self.label_token_ids, settings.retriever, context.runtime.device
            )

    def fit(self, train: Sequence[Example], dev: Sequence[Example]) -> dict[str, Any]:
        """Train on `train`, keep the weights with the best accuracy on `dev`, and return facts for the run record."""
        self.inference_text_model = None
        network = self.network
        seed = self.context.seed
        sampler = self.demonstration_sampler
        prompts = [self.prompt_builder.build_prompt(example, self.design.image_token_count) for example in train]
        views = [
            ImageView(example.image, f"{seed} {example.id}" if self.settings.random_crop else None) for example in train
        ]
        candidates = sampler.find_candidates(train) if sampler else []
        dev_queries = self._build_queries(dev)

        def collate(indices: Sequence[int], epoch: int) -> PromptBatch:
            rng = random.Random(f"{seed} {epoch} {indices}")
            batch_prompts = [prompts[i] for i in indices]
            if sampler:
                batch_prompts = [sampler.append_demonstrations(prompts[i], candidates[i], rng) for i in indices]
            target_ids = [self.label_token_ids[str(train[i].label)] for i in indices]
            return network.build_batch(batch_prompts, [views[i] for i in indices], target_ids)

        shared_features = self.shared_cache.features if self.shared_cache else {}
        used_views = (*views, *(query.view for query in dev_queries))
        feature_cache = {view: shared_features[view] for view in used_views if view in shared_features}
        if network.vision and not self.settings.train_backbone:
            network.vision.backbone.feature_cache = feature_cache
        learning_rates = {"vision.projector": self.settings.projector_learning_rate}
        source = create_shuffled_source(range(len(train)), seed, collate, len)
        score_dev = create_dev_scorer(self.context.brief.kind, dev, lambda: self._predict_queries(dev_queries))
        facts = fit_on_task(network, self.settings, self.context, source, score_dev, learning_rates)
        # Training crops depend on the seed, so no other seed can reuse their features.
        shared_features |= {view: features for view, features in feature_cache.items() if not view.crop_seed}
        return facts | {"path": "packed" if supports_packing(network.text) else "padded"}

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        """Yield a prediction for each of `samples`, longest prompt first."""
        if self.inference_text_model is None:
            self.inference_text_model = self._create_inference_text_model()
        shared_cache = self.shared_cache
        reads_shared_cache = shared_cache is not None and self.context.seed != shared_cache.timed_seed
        feature_cache = shared_cache.features if shared_cache and reads_shared_cache else {}
        if self.network.vision:
            self.network.vision.backbone.feature_cache = feature_cache
        queries = {query.id: query for query in self._build_queries(samples)}
        for prediction in self._predict_queries(list(queries.values())):
            prompt_text = self.prompt_builder.format_prompt(queries[prediction.id].prompts[0])
            yield replace(prediction, prompt=prompt_text, cached=reads_shared_cache)
        if shared_cache and not reads_shared_cache:
            shared_cache.features.update(feature_cache)

    def _create_inference_text_model(self) -> Any:
        """Return a copy of `network.text` in the run's precision. BERT's and RoBERTa's heads keep only the labels."""
        model = copy_structure(self.network.text)
        quantize_encoder(model.base_model, self.context.runtime)
        clear_parameter_counts(model)
        if supports_packing(model):  # the heads of some other architectures add a bias after this layer
            decoder = model.get_output_embeddings()
            for name, parameter in list(decoder.named_parameters()):
                delattr(decoder, name)  # a buffer is not in the run's parameter count
                decoder.register_buffer(name, parameter.detach()[[*self.label_token_ids.values()]])
        return model

    def _build_queries(self, samples: Sequence[Sample]) -> list[PromptQuery]:
        sampler = self.demonstration_sampler
        candidates = sampler.find_candidates(samples) if sampler else []
        queries = []
        for index, sample in enumerate(samples):
            prompt = self.prompt_builder.build_prompt(sample, self.design.image_token_count)
            prompts = [prompt]
            if sampler:
                rng = random.Random(f"{self.context.seed} {sample.id}")
                prompts = [
                    sampler.append_demonstrations(prompt, candidates[index], rng) for _ in range(self.settings.draws)
                ]
            queries.append(PromptQuery(sample.id, prompts, ImageView(sample.image)))
        return queries

    def _predict_queries(self, queries: Sequence[PromptQuery]) -> Iterator[Prediction]:
        max_tokens = get_max_batch_tokens(self.context.runtime)
        batches = batch_by_token_count(
            queries, lambda query: sum(len(prompt.token_ids) for prompt in query.prompts), max_tokens
        )

        def decode_images(batch: list[PromptQuery]) -> tuple[list[PromptQuery], Pixels]:
            return batch, self.network.build_batch((), [query.view for query in batch]).pixels

        for batch, pixels in prefetch_results(decode_images, batches):
            predict_chunk = partial(self._predict_batch, pixels=pixels)
            yield from run_inference(predict_chunk, batch, self.context.runtime, self.out_of_memory_retry)

    def _predict_batch(self, queries: Sequence[PromptQuery], pixels: Pixels) -> list[Prediction]:
        """Return a prediction for each of `queries`, from the mean label logits of its prompts."""
        prompts = [prompt for query in queries for prompt in query.prompts]
        batch = PromptBatch(prompts, [query.view for query in queries], pixels)
        logits = self.network.compute_logits(batch, self.inference_text_model)
        if not (self.inference_text_model and supports_packing(self.inference_text_model)):
            logits = logits[:, list(self.label_token_ids.values())]  # [prompts, labels]
        distributions = logits.unflatten(0, (len(queries), -1)).mean(1).softmax(-1).tolist()
        return [
            replace(build_label_prediction(query.id, self.label_token_ids, row), post_cut=query.prompts[0].is_truncated)
            for query, row in zip(queries, distributions, strict=True)
        ]
