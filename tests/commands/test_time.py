"""`bench time`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from helpers import read_json_lines, read_leaderboard, read_records, write_config
from servers import completion, serving

ADAPTER = """
import json
import time

from bench.contracts import Model, Needs, Prediction


class Slow(Model):
    def needs(self, brief):
        return Needs(device=False)

    def fit(self, train, dev, context):
        time.sleep(0.2)

    def predict(self, samples):
        with open("calls.jsonl", "a") as file:
            print(json.dumps([[s.id, str(s.image), s.image.stat().st_size] for s in samples]), file=file)
        allocation = b"x" * 200_000_000 if len(samples) > 50 else b""
        time.sleep(0.002 * len(samples))
        for sample in samples:
            yield Prediction(sample.id, "positive", input_tokens=7, output_tokens=2)
        del allocation


class Cached(Slow):
    def predict(self, samples):
        return [Prediction(sample.id, "positive", cached=True) for sample in samples]


class AdapterError(Exception):
    pass


class Broken(Slow):
    def predict(self, samples):
        raise AdapterError("boom")
"""


MODEL_NAME = "<slow> & \x01co"


@pytest.fixture(autouse=True)
def write_adapter(isolate_environment):
    Path("mine.py").write_text(ADAPTER)


@pytest.fixture(scope="module")
def timed_directory(tmp_path_factory):
    """A directory in which the slow adapter was run and then timed. timings.json has the command's output."""
    directory = tmp_path_factory.mktemp("timed")
    command = [sys.executable, "-m", "bench"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("BENCH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
        Path("mine.py").write_text(ADAPTER)
        write_config({MODEL_NAME: {"use": "mine.py:Slow"}})
        subprocess.run([*command, "run"], check=True)
        Path("calls.jsonl").unlink()
        output = subprocess.check_output([*command, "time", "--repeats", "2", "--singles", "5", "--format", "json"])
        Path("timings.json").write_bytes(output)
    return directory


@pytest.fixture
def timings(timed_directory, tmp_path):
    """The timings of the majority baseline and the slow adapter, with their files in the working directory."""
    shutil.copytree(timed_directory, tmp_path, dirs_exist_ok=True)
    return json.loads(Path("timings.json").read_text())


@pytest.fixture
def server():
    """A mock API server, with the settings of the configured model "openai" and the request bodies it received."""
    bodies = []

    def respond(request):
        bodies.append(json.dumps(request.body))
        return completion('{"label": "positive"}')

    with serving(respond) as url:
        settings = {"model": "m", "base_url": url, "shots": 0, "picture": "native", "max_image_size": 32}
        settings["prices"] = {"input": 1000, "output": 2000}
        write_config({"openai": settings})
        yield SimpleNamespace(url=url, settings=settings, bodies=bodies)


def index_times_by_model(rows):
    return {row["model"]: row["seconds_per_500"] for row in rows}


def read_leaderboard_times(run_cli):
    return index_times_by_model(run_cli("leaderboard", "--format", "json").json)


def test_time_sends_the_requested_workload(timings):
    warm_up, first_repeat, second_repeat, *singles = read_json_lines("calls.jsonl")
    assert all(sample_id.startswith("dev") for sample_id, _, _ in warm_up)
    assert first_repeat == second_repeat
    assert [len(batch) for batch in singles] == [1] * 5


def test_time_cycles_a_short_split_with_copied_images(timings):
    sample_ids, image_paths, image_sizes = zip(*read_json_lines("calls.jsonl")[1], strict=True)
    split_size = read_records(MODEL_NAME)[0]["samples"]
    assert len(set(sample_ids)) == len(set(image_paths)) == 500
    assert image_sizes[split_size:] == image_sizes[: 500 - split_size]


def test_time_measures_durations(timings):
    _, slow = timings
    assert min(slow["repeats_s"]) >= 1
    assert slow["fit_s"] >= 0.2
    assert 0.002 <= slow["latency_s"]["p50"] <= slow["latency_s"]["p95"]


def test_time_counts_tokens(timings):
    majority, slow = timings
    assert (slow["input_tokens"], slow["output_tokens"], majority["input_tokens"]) == (3500, 1000, None)


def test_time_measures_peak_memory(timings):
    majority, slow = timings
    assert slow["peak_memory_bytes"] > majority["peak_memory_bytes"] + 150e6


def test_time_updates_the_leaderboard(run_cli, timings):
    majority, slow = timings
    expected = {"majority": majority["seconds_per_500"], MODEL_NAME: slow["seconds_per_500"]}
    assert read_leaderboard_times(run_cli) == expected


def test_time_writes_a_valid_linked_plot(timings):
    (plot_file,) = Path("runs").glob("*/*.svg")
    assert f"({plot_file.relative_to('runs')})" in read_leaderboard()
    assert any(text.startswith("<slow> &  co") for text in ElementTree.parse(plot_file).getroot().itertext())


def test_leaderboard_check_detects_a_stale_plot(run_cli, timings):
    (plot_file,) = Path("runs").glob("*/*.svg")
    run_cli("leaderboard", "--check")
    plot_file.write_text("")
    run_cli("leaderboard", "--check", code=1)


def test_time_stores_a_full_workload(timings):
    assert len(list(Path().rglob("*.timing.json"))) == 2


def test_time_does_not_store_a_small_workload(run_cli):
    write_config({"slow": {"use": "mine.py:Slow"}})
    assert "Latency p95" in run_cli("time", "--samples", 3).out
    assert not list(Path().rglob("*.timing.json"))


def test_edited_adapter_invalidates_its_timing(run_cli, timings):
    Path("mine.py").write_text(ADAPTER + "\n# edited")
    run_cli("run")
    newest_record = max(read_records(MODEL_NAME), key=lambda record: record["requested"])
    assert read_leaderboard_times(run_cli)[MODEL_NAME] == newest_record["seconds_per_500"]


def test_time_continues_after_models_that_cannot_be_timed(run_cli):
    write_config({"cached": {"use": "mine.py:Cached"}, "broken": {"use": "mine.py:Broken"}})
    result = run_cli("time", "--samples", 3, "--format", "json", code=1)
    assert "used a cache" in result.err
    assert "AdapterError: boom" in result.err
    assert [row["model"] for row in result.json] == ["majority"]


def test_time_skips_a_server_that_is_not_named(run_cli, server):
    assert "Name it with --model" in run_cli("time").err
    assert not server.bodies


def test_time_sends_each_sample_to_a_server_once_despite_cached_replies(run_cli, server):
    run_cli("run")
    server.bodies.clear()
    timing = run_cli("time", "-m", "openai", "--singles", 3, "--format", "json").json[-1]
    assert len(set(server.bodies)) == len(server.bodies) == 3 * timing["samples"] + 3 > 20
    assert (timing["server"], timing["peak_memory_bytes"]) == (True, None)
    assert timing["cost"] == pytest.approx(500 * 0.12)


def test_time_checks_max_requests_before_sending(run_cli, server):
    write_config({"openai": server.settings | {"max_requests": 4}})
    assert "needs max_requests" in run_cli("time", "-m", "openai", code=2).err
    assert not server.bodies


def test_time_rejects_a_split_too_small_for_a_server(run_cli, server):
    assert "new samples in each" in run_cli("time", "-m", "openai", "--limit", 2, code=2).err


def test_time_distinguishes_rows_that_differ_only_in_transport(run_cli, server, monkeypatch):
    monkeypatch.setattr("bench.commands.time.MIN_STORED_SAMPLE_COUNT", 1)
    write_config({"openai": {"model": "m", "base_url": server.url, "sweep": {"concurrency": [1, 4]}}})
    assert [row["seconds_per_500"] is None for row in run_cli("run", "--format", "json").json[1:]] == [False, True]
    expected = index_times_by_model(run_cli("time", "-m", "openai", "--format", "json").json)
    assert read_leaderboard_times(run_cli) == expected


def test_time_includes_caption_generation(run_cli, tiny_settings, tiny_checkpoint):
    write_config(
        {"llama2": tiny_settings("llama2") | {"picture": "caption", "captioner": tiny_checkpoint("idefics3")}}, limit=2
    )
    run_cli("run")
    assert read_records("llama2")[0]["seconds_per_500"] is None
    timing = run_cli("time", "--samples", 2, "--repeats", 1, "--singles", 0, "--format", "json").json[-1]
    assert (timing["model"], timing["facts"]["path"]) == ("llama2", "shared prefix")
