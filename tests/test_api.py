"""The `Bench` class gives the same results as the commands."""

from pathlib import Path

import pandas as pd
import pytest
from adapter_sources import MINIMAL_ADAPTER
from helpers import read_records, write_config, write_samples

from bench import Bench, BenchError, RunsFailed


@pytest.fixture
def api(run_cli):
    """A `Bench` for the starter adapter "words" on the binary task "reviews"."""
    run_cli("new", "words")
    write_config(["words"], {"reviews": write_samples("reviews.csv") | {"positive_label": "yes"}}, seeds=[1, 2])
    return Bench()


def score_oracle(api):
    """Score the gold labels as the external row "oracle", and return its scores."""
    return api.score(api.data("reviews")[["id", "label"]], name="oracle")


def test_plan_lists_every_run(api):
    assert list(api.plan().action) == ["run"] * 4


def test_run_returns_the_recorded_metrics(api):
    row = api.run().set_index("model").loc["words"]
    expected = read_records("words")[0]["metrics"]
    assert row.accuracy_low < row.accuracy == pytest.approx(expected["accuracy"])
    assert row.precision == pytest.approx(expected["precision"])


def test_run_rejects_an_unknown_model(api):
    with pytest.raises(BenchError, match="unknown model 'wrods'"):
        Bench(models="wrods").run()


def test_run_raises_when_an_edited_adapter_fails(api):
    api.run()
    Path("words.py").write_text(MINIMAL_ADAPTER)
    with pytest.raises(RunsFailed, match="unknown label 'positive'"):
        api.run()


def test_score_adds_an_external_row(api):
    api.run()
    assert score_oracle(api)["f1"] == 100
    assert list(api.leaderboard().source) == ["external", "measured", "measured"]


def test_compare_matches_the_command(api, run_cli):
    api.run()
    score_oracle(api)
    expected = run_cli("compare", "oracle", "majority", "--format", "json").json[0]["p"]
    assert api.compare("oracle", "majority").set_index("metric").p["accuracy"] == expected


def test_report_matches_the_command(api, run_cli):
    api.run()
    score_oracle(api)
    expected = run_cli("leaderboard", "--format", "latex", "--baseline", "majority").out
    assert api.report("latex", baseline="majority") == expected


def test_show_covers_the_test_split(api):
    api.run()
    frames = api.show()
    assert frames["confusion"].to_numpy().sum() == len(frames["samples"]) == len(api.data("reviews"))


def test_predict_accepts_texts(api):
    assert list(api.predict(["we love it", "we hate it"]).label) == ["yes", "no"]


def test_predict_accepts_a_frame(api):
    assert list(api.predict(pd.DataFrame({"id": [7], "text": ["we love it"], "image": [None]})).id) == ["7"]


def test_predict_rejects_a_bare_dict(api):
    with pytest.raises(BenchError, match="one row or several columns"):
        api.predict({"text": "we love it"})


def test_check_passes_the_starter_adapter(api):
    assert api.check("words").breach.isna().all()


def test_check_data_counts_every_sample(api):
    assert api.check_data("reviews").samples.sum() == 60


def test_time_covers_every_model(api):
    assert set(api.time(samples=5, repeats=1, singles=1).model) == {"majority", "words"}
