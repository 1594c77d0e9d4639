"""In-context learning as in LLM4SA (arXiv:2411.15408): the base class of the local and API adapters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from bench.contracts import Brief, Context, Example, Failure, Model, Needs, Prediction, Sample
from bench.errors import BenchError

from .early_stop import UnparseableRepliesError, check_first_replies
from .prompting.context_length import ContextLengthChecker
from .prompting.conversation import Conversation, ImageInput, PromptBuilder, Request, format_transcript
from .prompting.demonstrations import select_demonstrations, shuffle_examples
from .prompting.truncation import truncate_sample
from .prompting.voting import Results, collect_votes
from .settings import MAX_CAPTION_TOKENS, InContextSettings
lazy from ..common.retrieval import SampleRetriever
lazy from .captioning import Captioner

# Prompts are built for this many samples at a time, which bounds memory use.
PREDICTION_CHUNK_SIZE = 2048
# Additional neighbours to retrieve, since those that duplicate the query are skipped.
EXTRA_NEIGHBOUR_COUNT = 32


class InContextModel[S: InContextSettings](Model[S]):
    """Selects demonstrations and builds prompts. A subclass supplies the back end that answers them."""

    resumable = True

    @abstractmethod
    def create_prompt_builder(self, brief: Brief) -> PromptBuilder:
        """Return the prompt builder for the task that `brief` describes."""

    @abstractmethod
    def truncate_text(self, text: str) -> str:
        """Return the first `max_length` tokens of `text`."""

    @abstractmethod
    def start_backend(self, train: Sequence[Example], context: Context) -> None:
        """Load the model or create the API client. `fit` calls this last, so `self.build_requests` is usable."""

    @abstractmethod
    def answer_requests(self, requests: Sequence[Request]) -> Iterator[Prediction | Failure]:
        """Yield one result for each of `requests`, in any order."""

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        checkpoints = [settings.retriever] if self.uses_retrieval else []
        checkpoints += [settings.captioner] if self.generates_captions(brief) else []
        return Needs(
            images=self.get_image_input(brief) != "none",
            checkpoints=tuple(checkpoints),
            device=bool(checkpoints),
            selects_on_dev=False,
            train_sample_count=None if self.uses_retrieval else settings.get_shot_count(brief.kind),
        )

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        shot_count = settings.get_shot_count(context.brief.kind)
        quantity = f"Up to {shot_count}" if settings.shots is None else shot_count
        selection = settings.get_selection(context.brief.kind)
        notes = [f"{quantity} {selection} demonstrations." if shot_count else "No demonstrations."]
        if settings.reasoning != "off":
            reasoning = "Native reasoning" if settings.reasoning == "native" else "Chain-of-thought reasoning"
            notes.append(f"{reasoning} of up to {settings.get_reasoning_token_limit()} tokens.")
        if settings.vote_count > 1:
            notes.append(f"The majority of {settings.vote_count} sampled answers.")
        if self.generates_captions(context.brief):
            notes.append(f"Pictures enter as captions by {settings.captioner.rpartition('/')[2]}.")
        elif self.get_image_input(context.brief) in ("native", "prefix") and shot_count:
            notes.append(
                "Demonstrations have " + ("their pictures." if settings.demonstration_pictures else "no pictures.")
            )
        return notes

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        if (self.settings.shots or 0) > len(train):
            raise BenchError(
                f"`shots` is {self.settings.shots}, but the training split has only {len(train)} samples."
                " Lower `shots`."
            )

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        if message := context.row_state.get(UnparseableRepliesError):
            raise BenchError(message)
        settings = self.settings
        self.context = context
        self.prompt_builder = self.create_prompt_builder(context.brief)
        self.demonstration_pool = self.order_demonstrations(train, context)
        self.shot_count = settings.get_shot_count(context.brief.kind)
        self.run_facts: dict[str, Any] = {}
        self.retriever = None
        if self.uses_retrieval:
            self.retriever = SampleRetriever(settings.retriever, self.demonstration_pool, context.runtime.device)
        self.captioner = None
        if self.generates_captions(context.brief):
            self.captioner = Captioner(
                settings.captioner, settings.max_image_size, context.runtime, reuse=context.allow_cache
            )
        self.start_backend(train, context)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction | Failure]:
        results = self._predict_chunks(samples)
        if self.settings.stop_early:
            results = check_first_replies(results, [sample.id for sample in samples], self.settings)
        try:
            yield from results
        except UnparseableRepliesError as error:
            self.context.row_state[UnparseableRepliesError] = f"not started, because seed {self.context.seed} {error}"
            raise

    def facts(self) -> Mapping[str, Any]:
        if self.retriever:
            return dict(self.run_facts)
        return {
            "demonstrations": [example.id for example in self.demonstration_pool[: self.shot_count]]
        } | self.run_facts

    @property
    def uses_retrieval(self) -> bool:
        """Whether demonstrations are retrieved for each query, instead of being fixed for the run."""
        return self.settings.selection == "retrieved" and self.settings.shots != 0

    def get_image_input(self, brief: Brief) -> ImageInput:
        """Return how images enter the prompt on the task that `brief` describes."""
        configured_input = self.settings.picture
        if brief.images == "captions" and configured_input != "none":
            return "caption"
        return "none" if configured_input == "auto" else configured_input

    def generates_captions(self, brief: Brief) -> bool:
        """Return whether prompts need captions that the task in `brief` does not supply."""
        return self.get_image_input(brief) == "caption" and brief.images != "captions"

    def get_max_new_tokens(self, brief: Brief) -> int:
        """Return the token limit of an answer on the task that `brief` describes."""
        return self.settings.max_new_tokens or (128 if brief.kind == "mabsa" else 16)

    def order_demonstrations(self, train: Sequence[Example], context: Context) -> list[Example]:
        """Return `train` in the order in which it supplies demonstrations for `context.seed`."""
        balanced = self.settings.get_selection(context.brief.kind) == "balanced"
        return shuffle_examples(train, context.seed, balanced=balanced)

    def build_requests(self, samples: Sequence[Sample]) -> list[Request]:
        """Return the request for each of `samples`, with its demonstrations. The model must be fitted."""
        selections = self._select_demonstrations(samples)
        examples_by_id = {example.id: example for selection in selections for example in selection}
        prepared_by_id = {example.id: example for example in self._prepare_samples(list(examples_by_id.values()))}
        return [
            Request(
                query,
                self.prompt_builder.build_conversation(query, [prepared_by_id[example.id] for example in selection]),
                tuple(example.id for example in selection),
            )
            for query, selection in zip(self._prepare_samples(samples), selections, strict=True)
        ]

    def prepare_for_estimate[T: Sample](self, sample: T, brief: Brief) -> T:
        """Return `sample` truncated as in a prompt, without loading a captioner.

        If the task in `brief` needs a generated caption, the result has a placeholder of the maximum length.
        """
        if self.generates_captions(brief):
            sample = replace(sample, caption=" a" * MAX_CAPTION_TOKENS)
        return truncate_sample(sample, self.truncate_text)

    def estimate_demonstrations(self, train: Sequence[Example], context: Context) -> list[Example]:
        """Return the fixed demonstrations from `train` for `context.seed`, after `prepare_for_estimate`."""
        examples = self.order_demonstrations(train, context)[: self.settings.get_shot_count(context.brief.kind)]
        return [self.prepare_for_estimate(example, context.brief) for example in examples]

    def check_context_length(
        self,
        train: Sequence[Example],
        samples: Sequence[Sample],
        context: Context,
        count_tokens: Callable[[Conversation], int],
        context_length: int,
    ) -> None:
        """Raise `BenchError` if the longest of `samples`, demonstrations and an answer exceed `context_length`."""
        if not samples:
            return
        brief = context.brief
        checker = ContextLengthChecker(self.create_prompt_builder(brief), count_tokens)
        (query,) = checker.find_longest_samples(samples, 1, lambda sample: self.prepare_for_estimate(sample, brief))
        if self.uses_retrieval:
            demonstrations = checker.find_longest_samples(
                train,
                self.settings.get_shot_count(brief.kind),
                lambda example: self.prepare_for_estimate(example, brief),
            )
        else:
            demonstrations = self.estimate_demonstrations(train, context)
        output_token_limit = self.get_max_new_tokens(brief) + self.settings.get_reasoning_token_limit()
        checker.check_prompt(query, demonstrations, output_token_limit, context_length)

    def _predict_chunks(self, samples: Sequence[Sample]) -> Results:
        uses_caption_cache = bool(self.captioner and self.captioner.cache)
        for start in range(0, len(samples), PREDICTION_CHUNK_SIZE):
            chunk = samples[start : start + PREDICTION_CHUNK_SIZE]
            requests = {request.sample.id: request for request in self.build_requests(chunk)}
            truncated_ids = {sample.id for sample in chunk if requests[sample.id].sample.text != sample.text}
            with closing(self._answer_with_votes(list(requests.values()))) as results:
                for result in results:
                    if isinstance(result, Prediction):
                        result = replace(
                            result,
                            prompt=format_transcript(requests[result.id].conversation),
                            post_cut=result.id in truncated_ids,
                            cached=result.cached or uses_caption_cache,
                        )
                    yield result

    def _answer_with_votes(self, requests: Sequence[Request]) -> Results:
        def answer_requests(batch: Sequence[Request]) -> Results:
            yield from self.answer_requests(batch)

        vote_count = self.settings.vote_count
        return collect_votes(answer_requests, requests, vote_count) if vote_count > 1 else answer_requests(requests)

    def _select_demonstrations(self, queries: Sequence[Sample]) -> list[list[Example]]:
        if not self.retriever:
            return [select_demonstrations(self.demonstration_pool, query, self.shot_count) for query in queries]
        rankings = self.retriever.find_neighbours(queries, self.shot_count + EXTRA_NEIGHBOUR_COUNT)
        # Each selection is reversed, so that the most similar example is adjacent to the query.
        return [
            select_demonstrations([self.demonstration_pool[index] for index in ranking], query, self.shot_count)[::-1]
            for ranking, query in zip(rankings, queries, strict=True)
        ]

    def _prepare_samples[T: Sample](self, samples: Sequence[T]) -> list[T]:
        """Return `samples` as they appear in a prompt: with any generated captions, and truncated."""
        captions = self.captioner([sample.image for sample in samples]) if self.captioner else {}
        return [
            truncate_sample(replace(sample, caption=captions.get(sample.image, sample.caption)), self.truncate_text)
            for sample in samples
        ]
