import pytest

from bench.models.llm.local.settings import LocalSettings
from bench.models.llm.lora_settings import LoraSettings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"reasoning": "native", "layout": "completion"}, "requires the chat template"),
        ({"template_arguments": {"persona": "critic"}, "layout": "completion"}, "requires the chat template"),
        ({"template_arguments": {"enable_thinking": True}}, 'contradicts reasoning = "off"'),
        ({"vote_count": 3, "temperature": 0}, "all votes are equal"),
    ],
)
def test_settings_reject_ineffective_combination(values, message):
    with pytest.raises(ValueError, match=message):
        LocalSettings(checkpoint="owner/name", **values)


@pytest.mark.parametrize(
    ("values", "expected"), [({}, 0), ({"vote_count": 3}, 0.7), ({"vote_count": 3, "temperature": 0.2}, 0.2)]
)
def test_temperature_defaults_to_sampling_only_for_votes(values, expected):
    assert LocalSettings(checkpoint="owner/name", **values).get_temperature() == expected


def test_lora_requires_adapter_for_reasoning():
    assert LoraSettings(reasoning="chain-of-thought", adapter="owner/name").reasoning == "chain-of-thought"
    with pytest.raises(ValueError, match="tunes on answers without reasoning"):
        LoraSettings(reasoning="chain-of-thought")
