import pytest
from helpers import read_leaderboard, read_records, write_config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"label_words": {"positive": "splendiferous"}},
            "'splendiferous' for the label 'positive' is not a single token",
        ),
        ({"label_words": {"positive": "bad", "negative": "Bad"}}, "two labels have the word"),
        ({"label_words": {"postive": "good"}}, "Did you mean 'positive'?"),
        ({"template": "{aspect} {mask}"}, "{aspect} on aspect tasks"),
        ({"max_length": 600}, "tokens left for a sample's text"),
    ],
)
def test_adapter_rejects_invalid_settings_before_any_run(run_cli, tiny_settings, settings, message):
    write_config({"pf": tiny_settings("pf") | settings})
    assert message in run_cli("run", code=2).err
    assert read_records() == []


def test_adapter_skips_pretraining_on_captions(run_cli, tiny_settings):
    write_config({"msap": tiny_settings("pf")}, {"demo-coarse": {"images": "captions"}}, limit=4)
    run_cli("run")
    assert "no backbone or pre-trained weights" in read_leaderboard()
    assert read_records("msap")[0]["pretraining"] == {}
