"""A language model in this process. It uses the fastest engine that supports the model and its devices."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from bench.contracts import Runtime

from ..prompting.conversation import Request, Turn
from .cached_prefix_engine import CachedPrefixEngine
from .chat_template import extend_answer
from .chat_tokenizer import count_common_tokens, get_chat_tokenizer
from .decoders import Decoder, DecoderVocabulary
from .generate_engine import GenerateEngine
from .inference_model import get_inference_model, optimize_model, uses_shared_prefix
from .input_encoder import InputEncoder
from .settings import LocalSettings
from .shared_prefix_engine import SharedPrefixEngine
from .visual_prefix import VisualPrefix

# Requests with the same demonstrations are processed separately if there are at least this many.
MIN_GROUP_SIZE = 4


class GeneratedAnswer(NamedTuple):
    request: Request
    decoder: Decoder
    """The finished decoder, which holds the generated tokens."""
    prompt_length: int


class RankedWords(NamedTuple):
    request: Request
    scores: list[float]
    """The log-likelihood of each word, up to an additive constant."""
    prompt_length: int


class NextTokenScores(NamedTuple):
    token_ids: list[int]
    """The first token of each word."""
    scores: list[list[float]]
    """The [requests, words] logits of those tokens."""


class LocalLanguageModel:
    def __init__(self, settings: LocalSettings, runtime: Runtime, model: Any = None) -> None:
        """Load `settings.checkpoint` on `runtime`. If `model` is given, it replaces the checkpoint's weights."""
        self.chat_tokenizer = get_chat_tokenizer(settings)
        vision = bool(self.chat_tokenizer.processor)
        model = (
            optimize_model(model, settings, runtime) if model else get_inference_model(settings, runtime, vision=vision)
        )
        self.input_encoder = InputEncoder(model, self.chat_tokenizer)
        self.embedding_dim: int = self.input_encoder.token_embedding.embedding_dim
        self.engine = _create_engine(self.input_encoder, settings, runtime)
        self.vocabulary = DecoderVocabulary(
            self.chat_tokenizer.tokenizer,
            model.get_output_embeddings().out_features,
            _list_end_ids(model, self.chat_tokenizer.tokenizer),
        )

    def set_visual_prefix(self, visual_prefix: VisualPrefix) -> None:
        """Embed the images in prompts with `visual_prefix`."""
        self.input_encoder.visual_prefix = visual_prefix.to(self.input_encoder.model.device)

    def generate_answers(
        self, requests: Sequence[Request], create_decoder: Callable[[Request], Decoder]
    ) -> Iterator[GeneratedAnswer]:
        """Yield an answer for each of `requests`, in completion order.

        `create_decoder` returns a request's decoder.
        """
        for group in _group_by_demonstrations(requests):
            prompts = self.chat_tokenizer.encode_conversations([request.conversation for request in group])
            results = self.engine.generate_answers(prompts, lambda index: create_decoder(group[index]))  # noqa: B023
            for result in results:
                yield GeneratedAnswer(group[result.prompt_index], result.decoder, result.prompt_length)

    def rank_words(self, requests: Sequence[Request], words: Sequence[str]) -> Iterator[RankedWords]:
        """Yield the scores of `words` as answers to each of `requests`, in completion order."""
        probe = requests[0].conversation
        trim_count, answers = self.chat_tokenizer.encode_continuations(probe, words)
        if any(first is not second and first == second[: len(first)] for first in answers for second in answers):
            # Without a terminator, "good" would always be more likely than "good enough".
            trim_count, answers = self.chat_tokenizer.encode_continuations(probe, [f"{word}." for word in words])
        for group in _group_by_demonstrations(requests):
            prompts = self.chat_tokenizer.encode_conversations([request.conversation for request in group])
            for result in self.engine.rank_answers([prompt[: len(prompt) - trim_count] for prompt in prompts], answers):
                yield RankedWords(group[result.prompt_index], result.scores, result.prompt_length)

    def score_next_tokens(
        self, requests: Sequence[Request], answer_prefixes: Sequence[str], words: Sequence[str]
    ) -> NextTokenScores:
        """Return the logits of the first tokens of `words`, after each request and its entry in `answer_prefixes`."""

        def build_conversation(index: int, word: str) -> list[Turn]:
            return extend_answer(requests[index].conversation, f"{answer_prefixes[index]}{word}.")

        probes = self.chat_tokenizer.encode_conversations([build_conversation(0, word) for word in words])
        word_start = count_common_tokens(probes)
        token_ids = [token for probe in probes if isinstance(token := probe[word_start], int)]
        conversations = [build_conversation(index, words[0]) for index in range(len(requests))]
        sequences = self.chat_tokenizer.encode_conversations(conversations)
        prompts = [tokens[: word_start - len(probes[0])] for tokens in sequences]
        results = sorted(self.engine.rank_answers(prompts, [[token_id] for token_id in token_ids]))
        return NextTokenScores(token_ids, [result.scores for result in results])

    def get_facts(self) -> dict[str, Any]:
        """Return the engine's name and batch size, for the run's record."""
        return self.engine.get_facts()


def _create_engine(
    input_encoder: InputEncoder, settings: LocalSettings, runtime: Runtime
) -> SharedPrefixEngine | GenerateEngine:
    if not settings.fast:
        return GenerateEngine(input_encoder, settings.batch_size)
    if uses_shared_prefix(input_encoder.model, settings):
        return SharedPrefixEngine(input_encoder, settings.batch_size, runtime)
    return CachedPrefixEngine(input_encoder, settings.batch_size)


def _list_end_ids(model: Any, tokenizer: Any) -> tuple[int, ...]:
    """Return the distinct end-of-sequence ids of `tokenizer` and of the generation config of `model`."""
    configured = model.generation_config.eos_token_id
    end_ids = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
    return tuple(dict.fromkeys(end_id for end_id in end_ids if end_id is not None))


def _group_by_demonstrations(requests: Sequence[Request]) -> list[list[Request]]:
    """Separate the `requests` with the most common demonstrations from the rest, which would shorten their prefix."""
    most_common, count = Counter(request.demonstration_ids for request in requests).most_common(1)[0]
    if count == len(requests) or count < MIN_GROUP_SIZE:
        return [list(requests)]
    return [
        [request for request in requests if request.demonstration_ids == most_common],
        [request for request in requests if request.demonstration_ids != most_common],
    ]
