from pathlib import Path

from bench.models.llm.jsonl_cache import JsonlCache, JsonlLog

PATH = Path("log.jsonl")


def test_log_returns_line_once_it_is_complete():
    log = JsonlLog(PATH)
    PATH.write_text('{"a": 1}\n{"b"')
    assert log.read_new_objects() == [{"a": 1}]
    PATH.write_text('{"a": 1}\n{"b": 2}')
    assert [log.read_new_objects(), log.read_new_objects()] == [[{"b": 2}], []]


def test_cache_loads_entry_appended_after_partial_line():
    PATH.write_text('{"a": 1}\n{"b"')
    cache = JsonlCache(PATH)
    JsonlCache(PATH).add_entry("c", 3)
    cache.load_new_entries()
    assert cache.entries == {"a": 1, "c": 3}
