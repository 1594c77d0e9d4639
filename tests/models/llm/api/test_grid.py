"""Voting, early stopping and reasoning, through the command line."""

from helpers import read_json_lines, read_leaderboard, read_records
from mock_api import PRICES
from servers import completion

TEXT_ONLY = {"picture": "none", "concurrency": 1}


def test_unparseable_replies_stop_every_seed_of_the_row(run_cli, server):
    server.get_response = lambda _: completion("Five stars.")
    server.write_config(run={"seeds": [1, 2]}, **TEXT_ONLY)
    assert "seed 2: not started, because seed 1 stopped early" in run_cli("run", code=1).err
    assert len(server.requests) == 15


def test_repeating_a_stopped_run_sends_no_request(run_cli, server):
    server.get_response = lambda _: completion("Five stars.")
    server.write_config(**TEXT_ONLY)
    for _ in range(2):
        run_cli("run", code=1)
    assert len(server.requests) == 15


def test_stop_early_false_scores_unparseable_replies(run_cli, server):
    server.get_response = lambda _: completion("Five stars.")
    server.write_config(run={"limit": 20}, stop_early=False, **TEXT_ONLY)
    run_cli("run")
    assert read_records("openai")[0]["counts"]["unparseable"] == 20


def test_votes_are_separate_requests_with_one_majority(run_cli, server):
    server.get_response = lambda request_count: completion("negative" if request_count == 1 else "positive")
    server.write_config(run={"limit": 1}, vote_count=3, **TEXT_ONLY)
    run_cli("run")
    assert (len(server.requests), read_records("openai")[0]["label_counts"]["positive"][1]) == (3, 1)


def test_show_prints_reasoning(run_cli, server):
    server.get_response = lambda _: completion("<think>It sounds negative at first.</think>positive")
    server.write_config(run={"limit": 1}, reasoning="native", **TEXT_ONLY)
    run_cli("run")
    sample_id = read_json_lines("runs/*/openai-*/predictions.jsonl")[0]["id"]
    assert "Reasoning:\n\n```\nIt sounds negative at first.\n```" in run_cli("show", "--id", sample_id).out


def test_cost_note_counts_reused_replies(run_cli, server):
    server.write_config(run={"seeds": [1, 2], "limit": 3}, shots=0, prices=PRICES, **TEXT_ONLY)
    run_cli("run")
    assert "Cost: 0.72. That counts 3 saved replies" in read_leaderboard()
