from pathlib import Path
from types import SimpleNamespace

from adapter_sources import MINIMAL_ADAPTER
from helpers import read_records, write_config
from safetensors.torch import load_file
from torch import nn

from bench.contracts import Context
from bench.execution.parameters import count_parameters


def test_count_includes_frozen_and_quantised_layers_and_shared_tensors_once():
    network = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5), nn.Identity())
    network[1].weight = network[0].weight
    network[2].parameter_count = 100
    encoder = SimpleNamespace(layers={"first": [nn.Linear(2, 2).requires_grad_(False), network]})
    context = Context(None, 1, row_state={"other": nn.Linear(9, 9)})
    assert count_parameters(SimpleNamespace(network=network, encoder=encoder, context=context)) == 15 + 5 + 100 + 6


def test_adapter_can_state_its_count(run_cli):
    Path("mine.py").write_text(MINIMAL_ADAPTER + "    def facts(self):\n        return {'parameter_count': 7}\n")
    write_config(["mine"])
    run_cli("run")
    assert {record["model"]: record["parameter_count"] for record in read_records()} == {"majority": None, "mine": 7}


def test_local_llm_records_its_parameters_and_tokens(run_cli, tiny_settings):
    settings = tiny_settings("smollm2") | {
        "selection": "balanced",
        "class_prior": "uniform",
        "decoding": "free",
        "stop_early": False,
    }
    write_config({"smollm2": settings}, limit=2)
    run_cli("run")
    (record,) = read_records("smollm2")
    weights = load_file(Path(settings["checkpoint"], "model.safetensors"))
    assert record["parameter_count"] == sum(tensor.numel() for tensor in weights.values())
    assert record["counts"]["input_tokens"] > 0
