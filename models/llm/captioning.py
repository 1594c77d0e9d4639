"""Generates image captions with a vision-language model, and caches them by the image file's hash."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from bench.contracts import Runtime, Sample
from bench.errors import BenchError
from bench.system import console, hub
from bench.system.files import get_cache_directory
from bench.system.hashing import hash_files, hash_values

from .jsonl_cache import JsonlCache
from .local.chat_tokenizer import get_chat_tokenizer
from .local.decoders import FreeDecoder
from .local.language_model import LocalLanguageModel
from .local.settings import LocalSettings
from .prompting.conversation import PromptImage, Request, Turn
from .settings import MAX_CAPTION_TOKENS

# This text is hashed into the name of the cache file.
CAPTION_INSTRUCTION = "Describe this picture in one short sentence."


class Captioner:
    """Captions images with `checkpoint`. If `reuse` is set, captions are cached on disk between runs."""

    def __init__(self, checkpoint: str, max_image_size: int, runtime: Runtime, *, reuse: bool) -> None:
        self.settings = LocalSettings(checkpoint=checkpoint, max_image_size=max_image_size)
        self.runtime = runtime
        if not get_chat_tokenizer(self.settings).processor:
            raise BenchError(f"`captioner` is {checkpoint}, which has no image input. Use a vision-language model.")
        settings_hash = hash_values(
            hub.hash_checkpoint(checkpoint), CAPTION_INSTRUCTION, MAX_CAPTION_TOKENS, max_image_size, runtime.precision
        )
        self.cache = JsonlCache(get_cache_directory() / "captions" / f"{settings_hash[:24]}.jsonl") if reuse else None
        if not reuse:
            _ = self.language_model  # load it now, so that `bench time` does not measure the loading

    def __call__(self, paths: Sequence[Path | None]) -> dict[Path | None, str]:
        """Return the caption of each image in `paths`. None, a missing image, has the empty caption."""
        cache = self.cache or JsonlCache(None)
        image_paths = [path for path in paths if path]
        file_hashes = hash_files(image_paths) if self.cache else None
        cache_keys = {path: str(file_hashes[path] if file_hashes else path) for path in image_paths}
        uncached_paths = {key: path for path, key in sorted(cache_keys.items()) if key not in cache.entries}
        if uncached_paths:
            self._generate_captions(uncached_paths, cache)
        return {None: ""} | {path: cache.entries[key] for path, key in cache_keys.items()}

    @cached_property
    def language_model(self) -> LocalLanguageModel:
        """The captioning model. It is not loaded if every caption is cached."""
        return LocalLanguageModel(self.settings, self.runtime)

    def _generate_captions(self, paths_by_key: Mapping[str, Path], cache: JsonlCache) -> None:
        requests = [
            Request(Sample(key, ""), [Turn("user", (PromptImage(path), CAPTION_INSTRUCTION))])
            for key, path in paths_by_key.items()
        ]
        model = self.language_model
        results = model.generate_answers(requests, lambda _: FreeDecoder(model.vocabulary, MAX_CAPTION_TOKENS, ()))
        with console.show_progress("Captioning", len(requests)) as advance:
            for request, decoder, _ in results:
                cache.add_entry(request.sample.id, " ".join(decoder.text.split()))
                advance()
