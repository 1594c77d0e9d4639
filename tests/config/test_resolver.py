import pytest
from helpers import write_config

from bench.config.loader import load_config
from bench.config.resolver import resolve_models, resolve_tasks


@pytest.mark.parametrize(
    ("task_name", "patience", "max_length"), [("mvsa-s", 40, 99), ("masad", 30, 99), ("twitter17", 40, 20)]
)
def test_resolve_models_layers_overrides_on_the_preset(task_name, patience, max_length):
    write_config({"pf": {"max_length": 99, "per_task": {"twitter*": {"max_length": 20}}}})
    config = load_config()
    (model,) = resolve_models(config, "pf", resolve_tasks(config, task_name)[0])
    ((_, settings),) = model.candidates
    assert (settings.patience, settings.max_length) == (patience, max_length)
