"""The linear probe on frozen encoders."""

from dataclasses import replace

import pytest
from helpers import fit_model


@pytest.mark.parametrize(
    ("inputs", "expected"), [("text", [True, False]), ("picture", [False, True]), ("both", [True] * 2)]
)
def test_predict_depends_only_on_selected_inputs(tiny_settings, inputs, expected):
    model, samples = fit_model("probe", tiny_settings("probe") | {"inputs": inputs})
    variants = [replace(samples[0], text="other words"), replace(samples[0], image=samples[-1].image)]
    (original,), *results = (model.predict([sample]) for sample in (samples[0], *variants))
    assert [prediction.probabilities != original.probabilities for (prediction,) in results] == expected


def test_facts_record_the_selected_c_value(tiny_settings):
    model, _ = fit_model("probe", tiny_settings("probe") | {"inputs": "text", "c_values": [7]})
    assert model.facts()["c"] == 7
