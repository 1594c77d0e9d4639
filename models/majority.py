"""The majority baseline, which every model should exceed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bench.contracts import Aspect, Brief, Context, Example, Model, Needs, Prediction, Sample
from bench.settings import Settings


class Majority(Model[Settings]):
    """Predicts the most frequent label. In extraction, it tags each training term with its most frequent label."""

    def needs(self, brief: Brief) -> Needs:
        return Needs(images=False, device=False, selects_on_dev=False, probabilities=False)

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self.brief = context.brief
        label_counts: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for example in train:
            for aspect in example.aspects:
                label_counts[tuple(aspect.term.split())][aspect.label] += 1
        self.lexicon = {term: labels.most_common(1)[0][0] for term, labels in label_counts.items()}
        self.max_term_length = max(map(len, self.lexicon), default=0)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        for sample in samples:
            if self.brief.kind == "mabsa":
                yield Prediction(sample.id, aspects=tuple(self._find_aspects(tuple(sample.text.split()))))
            else:
                yield Prediction(sample.id, self.brief.majority_label)

    def _find_aspects(self, words: tuple[str, ...]) -> Iterator[Aspect]:
        """Yield the lexicon terms in `words` from left to right, preferring the longest match."""
        start = 0
        while start < len(words):
            ends = range(min(start + self.max_term_length, len(words)), start, -1)
            end = next((end for end in ends if words[start:end] in self.lexicon), None)
            if end:
                yield Aspect(" ".join(words[start:end]), self.lexicon[words[start:end]], start, end)
            start = end or start + 1
