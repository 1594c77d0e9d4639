"""Self-consistency (Wang et al., 2022, arXiv:2203.11171): several sampled answers, and their majority."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from bench.contracts import Aspect, Failure, Prediction, Sample
from bench.spans import get_position_key, locate, normalize_term

from .conversation import Request

type Results = Generator[Prediction | Failure]


def collect_votes(
    answer_requests: Callable[[Sequence[Request]], Results], requests: Sequence[Request], vote_count: int
) -> Results:
    """Yield the majority of `vote_count` results of `answer_requests` for each of `requests`.

    Each copy of a request has a distinct sample id, from which a back end seeds its sampling.
    """
    originals = {
        f"{request.sample.id} (vote {ordinal})": request for request in requests for ordinal in range(1, vote_count + 1)
    }
    positions = {vote_id: position for position, vote_id in enumerate(originals)}
    copies = [replace(r, sample=replace(r.sample, id=vote_id)) for vote_id, r in originals.items()]
    results_by_sample: defaultdict[str, list[Prediction | Failure]] = defaultdict(list)
    with closing(answer_requests(copies)) as results:
        for result in results:
            sample = originals[result.id].sample
            results_by_sample[sample.id].append(result)
            if len(results_by_sample[sample.id]) == vote_count:
                votes = sorted(results_by_sample.pop(sample.id), key=lambda vote: positions[vote.id])
                if failure := next((vote for vote in votes if isinstance(vote, Failure)), None):
                    yield Failure(sample.id, failure.reason)
                else:
                    yield combine_votes(sample, [vote for vote in votes if isinstance(vote, Prediction)])


def combine_votes(sample: Sample, votes: Sequence[Prediction]) -> Prediction:
    """Return the majority of the parseable `votes` for `sample`, with the tokens and cost of all of them.

    A tie between labels goes to the earlier vote. An aspect needs more than half of the parseable votes.
    The answer and reasoning are those of the first vote for the majority label.
    """
    valid_votes = [vote for vote in votes if not vote.unparseable] or votes[:1]
    label = Counter(vote.label for vote in valid_votes).most_common(1)[0][0]
    costs = [vote.cost for vote in votes if vote.cost is not None]
    return replace(
        next(vote for vote in valid_votes if vote.label == label),
        id=sample.id,
        aspects=_select_majority_aspects(sample.text, valid_votes),
        probabilities=None,
        input_tokens=_sum_counts(vote.input_tokens for vote in votes),
        output_tokens=_sum_counts(vote.output_tokens for vote in votes),
        reasoning_tokens=_sum_counts(vote.reasoning_tokens for vote in votes),
        cost=sum(costs) if costs else None,
        cached=any(vote.cached for vote in votes),
    )


def _select_majority_aspects(text: str, votes: Sequence[Prediction]) -> tuple[Aspect, ...]:
    """Return each span that more than half of `votes` have, with its most frequent label."""
    aspects_by_span: defaultdict[object, list[Aspect]] = defaultdict(list)
    for vote in votes:
        located = locate(text, vote.aspects)
        for span, aspect in {get_position_key(a) if a.end else normalize_term(a.term): a for a in located}.items():
            aspects_by_span[span].append(aspect)
    return tuple(
        replace(aspects[0], label=Counter(aspect.label for aspect in aspects).most_common(1)[0][0])
        for aspects in aspects_by_span.values()
        if 2 * len(aspects) > len(votes)
    )


def _sum_counts(counts: Iterable[int | None]) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None
