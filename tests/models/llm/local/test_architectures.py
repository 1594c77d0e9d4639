"""Each architecture's prefix path against plain `generate`, in float32."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from local_llm import MULTI_TOKEN_LABELS, SINGLE_TOKEN_LABELS
from PIL import Image
from tiny_architectures import SLIDING_WINDOW

from bench.models.llm.local import (
    attention,
    attention_plan,
    cached_prefix_engine,
    inference_model,
    input_encoder,
)
from bench.models.llm.local.cached_prefix_engine import CachedPrefixEngine
from bench.models.llm.local.chat_tokenizer import count_common_tokens
from bench.models.llm.local.decoders import FreeDecoder
from bench.models.llm.local.generate_engine import GenerateEngine
from bench.models.llm.local.loading import load_model
from bench.system.timer import Timer

VISION_ARCHITECTURES = ["qwen2_5_vl", "qwen3_vl", "gemma3"]
SLIDING_ARCHITECTURES = ["gemma3-text", "mistral-sliding", "ministral", "phi3", "qwen2-sliding"]
IMAGE_SIZES = [(150, 60), (64, 140), (130, 130)]


@pytest.fixture
def force_cached_prefix(monkeypatch):
    """Select the path that MPS and a model on several devices take."""
    monkeypatch.setattr(inference_model, "supports_shared_prefix", lambda _: False)


def vary_images(samples):
    """Return `samples` with noise images of several sizes. Two consecutive samples have the same size."""
    rng = np.random.default_rng(0)
    paths = [Path(f"image-{index}.png").absolute() for index in range(len(samples))]
    for index, path in enumerate(paths):
        size = IMAGE_SIZES[index // 2 % len(IMAGE_SIZES)]
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize(size).save(path)
    return [replace(sample, image=path) for sample, path in zip(samples, paths, strict=True)]


def encode_prompts(model, samples):
    conversations = [request.conversation for request in model.build_requests(samples)]
    return model.language_model.chat_tokenizer.encode_conversations(conversations)


def assert_matches_plain_generate(model, samples, long_answers=([40, 41, 42], [50, 51, 52], [50, 51, 53])):
    """Compare generation and both kinds of ranking with `GenerateEngine` on an unmodified copy of the checkpoint."""
    backend = model.language_model
    chat_tokenizer = backend.chat_tokenizer
    network = load_model(model.settings.checkpoint, model.context.runtime, vision=bool(chat_tokenizer.processor))
    assert network.dtype == torch.float32
    reference = GenerateEngine(input_encoder.InputEncoder(network, chat_tokenizer), batch_size=1)
    reference.input_encoder.visual_prefix = backend.input_encoder.visual_prefix
    prompts = encode_prompts(model, vary_images(samples))
    prompts.append([*prompts[0][:-2], 40, 41, 42, 43])  # a second branch of the first prompt's tree

    def run_engine(engine):
        generated = engine.generate_answers(prompts, lambda _: FreeDecoder(backend.vocabulary, 4, ()))
        tokens = {result.prompt_index: (result.decoder.tokens, result.prompt_length) for result in generated}
        answer_sets = [[40], [50], [60]], long_answers
        scores = [[result.scores for result in sorted(engine.rank_answers(prompts, a))] for a in answer_sets]
        return tokens, torch.tensor(scores).log_softmax(-1)

    (actual_tokens, actual_scores), (expected_tokens, expected_scores) = map(run_engine, (backend.engine, reference))
    torch.testing.assert_close(actual_scores, expected_scores, atol=5e-4, rtol=0)
    assert actual_tokens == expected_tokens


@pytest.mark.parametrize("architecture", VISION_ARCHITECTURES + SLIDING_ARCHITECTURES)
def test_shared_prefix_matches_plain_generate(fit_llm, architecture):
    model, samples = fit_llm(architecture, limit=3, batch_size=3)
    assert_matches_plain_generate(model, samples)
    assert model.language_model.get_facts()["path"] == "shared prefix"


def test_shared_prefix_matches_when_answers_exceed_sliding_window(fit_llm):
    model, samples = fit_llm("gemma3-text", limit=1, shots=0)
    long_answers = [[*range(40, 40 + SLIDING_WINDOW + 4), token] for token in (80, 81, 82)]
    assert_matches_plain_generate(model, samples, long_answers)


@pytest.mark.parametrize("architecture", ["qwen3_vl", "gemma3"])
def test_shared_prefix_matches_when_chunks_and_blocks_end_inside_images(fit_llm, monkeypatch, architecture):
    for module in (attention, attention_plan):
        monkeypatch.setattr(module, "CPU_BLOCK_SIZE", 16)
    model, samples = fit_llm(architecture, limit=2)
    model.language_model.engine.max_step_tokens = 11
    assert_matches_plain_generate(model, samples)


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", "qwen3_vl", "gemma3", "idefics3"])
def test_image_batch_matches_single_images(fit_llm, architecture):
    """An accelerator encodes images of different sizes in one batch."""
    model, samples = fit_llm(architecture, limit=3)
    encoder = model.language_model.input_encoder
    images = [Image.open(sample.image).copy() for sample in vary_images(samples)]
    with torch.no_grad():
        for image, actual in zip(images, encoder._embed_image_batch(images), strict=True):
            (expected,) = encoder._embed_image_batch([image])
            torch.testing.assert_close(actual.embeddings, expected.embeddings, atol=1e-3, rtol=1e-3)
            assert actual.images[0].start == expected.images[0].start


@pytest.mark.parametrize("architecture", ["qwen3_5", "gemma3", "llava", "gemma2", "lfm2", "mamba2"])
def test_cached_prefix_matches_plain_generate(fit_llm, force_cached_prefix, architecture):
    model, samples = fit_llm(architecture, limit=3, shots=1)
    assert_matches_plain_generate(model, samples)
    assert model.language_model.get_facts()["path"] == "cached prefix"


def test_cached_prefix_matches_plain_generate_with_visual_prefix(fit_llm, force_cached_prefix, tiny_checkpoint):
    settings = {"picture": "prefix", "projector": "random", "vision_encoder": tiny_checkpoint("vit")}
    model, samples = fit_llm("llama", limit=2, shots=1, demonstration_pictures=True, **settings)
    assert_matches_plain_generate(model, samples)
    assert model.language_model.get_facts()["path"] == "cached prefix"


def test_cached_prefix_appends_forced_tokens_of_constrained_decoding(fit_llm):
    reference, samples = fit_llm("gemma2", "demo-mabsa", limit=4, fast=False)
    model, _ = fit_llm("gemma2", "demo-mabsa", limit=4)
    assert {p.id: p for p in model.predict(samples)} == {p.id: p for p in reference.predict(samples)}
    assert (model.facts()["path"], reference.facts()["path"]) == ("cached prefix", "plain")


@pytest.mark.parametrize("fault", ["ignores the cache", "raises an error"])
def test_model_that_cannot_continue_cache_runs_plain(fit_llm, monkeypatch, fault):
    model, samples = fit_llm("gpt2", limit=2)
    encode_prefix = CachedPrefixEngine._encode_prefix

    def encode_invalid_prefix(engine, tokens):
        prefix = encode_prefix(engine, tokens)
        prefix.cache.layers[0].values.zero_()
        return prefix if fault == "ignores the cache" else replace(prefix, cache=None)

    monkeypatch.setattr(CachedPrefixEngine, "_encode_prefix", encode_invalid_prefix)
    assert_matches_plain_generate(model, samples)
    assert model.language_model.get_facts()["path"] == "plain"


def test_mamba_1_runs_plain_whatever_the_tolerance(fit_llm, monkeypatch):
    monkeypatch.setattr(cached_prefix_engine, "FLOAT32_TOLERANCE", float("inf"))
    model, _ = fit_llm("mamba")
    list(model.language_model.engine.rank_answers([[40, 41, 42, 43], [40, 41, 44, 45]], [[40], [50]]))
    assert model.language_model.get_facts()["path"] == "plain"


def test_long_rope_reuses_prefix_only_if_frequencies_are_equal(fit_llm):
    model, _ = fit_llm("phi3-longrope")
    engine = model.language_model.engine
    for prefix_length, suffix_length, expected_path in [(20, 5, "cached prefix"), (20, 20, "plain")]:
        prompts = [[*range(40, 40 + prefix_length), *[token] * suffix_length] for token in (70, 71)]
        list(engine.rank_answers(prompts, [[40], [50]]))
        assert engine.name == expected_path


class WorkCounter:
    """Counts the tokens that the decoder of `model` receives, and the images that its vision encoder returns."""

    def __init__(self, model, monkeypatch):
        self.token_count = self.image_count = 0
        network = model.language_model.input_encoder.model
        network.get_decoder().layers[0].register_forward_hook(self.count_tokens)
        self.get_image_features = network.base_model.get_image_features
        monkeypatch.setattr(network.base_model, "get_image_features", self.count_images)

    def count_tokens(self, _layer, _inputs, output):
        self.token_count += (output[0] if isinstance(output, tuple) else output).shape[:2].numel()

    def count_images(self, pixel_values, image_grid_thw=None, **options):
        grids = [] if image_grid_thw is None else [image_grid_thw]
        output = self.get_image_features(pixel_values, *grids, **options)
        self.image_count += len(output.pooler_output)
        return output

    def count_work(self, predictions):
        """Return the token count and the image count for consuming the iterator `predictions`."""
        self.token_count = self.image_count = 0
        list(predictions)
        return self.token_count, self.image_count


@pytest.mark.parametrize("architecture", [*VISION_ARCHITECTURES, "qwen3_5"])
def test_demonstrations_are_encoded_once_for_each_timed_pass(fit_llm, monkeypatch, architecture):
    model, samples = fit_llm(architecture, task_settings=SINGLE_TOKEN_LABELS, limit=3, batch_size=1)
    samples = vary_images(samples)
    prompts = encode_prompts(model, samples)
    prefix_length = len(model.language_model.input_encoder.expand_images(prompts[0][: count_common_tokens(prompts)]))
    suffix_length = sum(prediction.input_tokens - prefix_length for prediction in model.predict(samples))
    counter = WorkCounter(model, monkeypatch)
    assert counter.count_work(model.predict(samples)) == (suffix_length, 3)
    for _ in range(2):
        with Timer(None):
            assert counter.count_work(model.predict(samples)) == (prefix_length + suffix_length, 2 + 3)
            assert counter.count_work(model.predict(samples)) == (suffix_length, 3)


def test_prefix_is_encoded_in_each_call_without_allow_cache(fit_llm, monkeypatch):
    model, samples = fit_llm("llava", task_settings=MULTI_TOKEN_LABELS, limit=2)
    model.context = replace(model.context, allow_cache=False)
    counter = WorkCounter(model, monkeypatch)
    assert counter.count_work(model.predict(samples)) == counter.count_work(model.predict(samples))
