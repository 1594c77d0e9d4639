"""Every family of classifiers distinguishes the occurrences of a repeated aspect."""

from dataclasses import replace

import pytest
from helpers import fit_model

from bench.contracts import Aspect, Example, Prediction, Sample
from bench.models.llm.prompting.truncation import truncate_sample
from bench.models.supervised.text import mask_aspect
from bench.models.supervised.two_step import _build_aspect_samples
from bench.spans import locate


@pytest.mark.parametrize("preset", ["pf", "probe", "lxmert", "msap-plus", "smollm2"])
def test_predict_depends_on_the_aspect_span(tiny_settings, preset):
    model, samples = fit_model(preset, tiny_settings(preset), "demo-aspect")
    sample = replace(samples[0], text="tea is hot but tea is bad", aspect="tea")
    (first,), (second,) = (model.predict([replace(sample, aspect_span=span)]) for span in ((0, 3), (15, 18)))
    assert (first.prompt or first.probabilities) != (second.prompt or second.probabilities)


@pytest.mark.parametrize(
    ("text", "span", "expected"),
    [
        ("tea or tea", (7, 10), "tea or $T$"),
        ("tea or tea", None, "$T$ or tea"),
        ("my tea's hot", (3, 6), "my $T$'s hot"),
        ("steaming", None, "steaming"),
    ],
)
def test_mask_aspect_replaces_the_span(text, span, expected):
    assert mask_aspect(Sample("1", text, aspect="tea", aspect_span=span)) == expected


def test_truncate_sample_drops_a_subword_aspect_after_the_truncation_point():
    text = "茶香环境好"
    example = Example("1", text, aspects=locate(text, [Aspect("茶", "good"), Aspect("环境", "good")]))
    assert [aspect.term for aspect in truncate_sample(example, lambda value: value[:3]).aspects] == ["茶"]


@pytest.mark.parametrize(("with_spans", "expected"), [(True, (7, 10)), (False, None)])
def test_two_step_passes_the_extracted_span_if_enabled(with_spans, expected):
    tagged = [Prediction("1", aspects=(Aspect("tea", "good", 2, 3),))]
    (sample,) = _build_aspect_samples([Sample("1", "tea or tea")], tagged, with_spans)
    assert sample.aspect_span == expected
