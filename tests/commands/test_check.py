"""`bench check`."""

from pathlib import Path

import pytest
from adapter_sources import MINIMAL_ADAPTER


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('self.label = "positive"', "1 / 0", "ZeroDivisionError: division by zero (mine.py, line 10)"),
        ("enumerate(samples)", "enumerate(samples[1:])", "predict yielded nothing for it"),
        ("sample.id,", "samples[0].id,", "twice"),
        ('"positive"', '"good"', "unknown label 'good'"),
        ("self.label)", "self.label, probabilities={'positive': 1})", "has probabilities for positive"),
        ("self.label)", "self.label, probabilities=dict(negative=1, neutral=1, positive=1))", "has the probabilities"),
        (
            "self.label)",
            "self.label, probabilities=dict(negative=1, neutral=0, positive=0))",
            "has the label 'positive'",
        ),
        ("self.label)", "self.label if index else 'neutral')", "different prediction in reverse order"),
        ("self.label)", "self.label if len(samples) > 1 else 'neutral')", "different prediction in a batch of one"),
        ("self.label)", "sample.image.name and self.label)", "with no image: AttributeError"),
        ("self.label)", "sample.text[0] and self.label)", "with no text: IndexError"),
        ("self.label)", "aspects=(Aspect('a', self.label),))", "not with `aspects`"),
        ('"positive"', '"neutral" if vars(random).setdefault(__name__, self) is self else "positive"', "second fit"),
        ("    def fit", "    def facts(self):\n        return {'a': object()}\n    def fit", "`facts` must hold"),
        ("    def fit", "    def save(self, directory): ...\n    def fit", "only one of `save` and `load`"),
        (
            "    def fit",
            "    def save(self, directory): ...\n    def load(self, *_):\n        self.label = 'neutral'\n    def fit",
            "after `load`",
        ),
    ],
)
def test_check_reports_contract_violation(run_cli, old, new, message):
    Path("mine.py").write_text(MINIMAL_ADAPTER.replace(old, new))
    rows = run_cli("check", "mine.py", "--format", "json", code=1).json
    assert any(message in (row["breach"] or "") for row in rows), rows
