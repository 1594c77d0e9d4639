import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench import cli

# Multithreading does not speed up tiny models, and causes contention on a loaded machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests that expect a time must pass on a loaded machine. Subprocesses inherit this.
os.environ["BENCH_IGNORE_CPU_LOAD"] = "1"


@dataclass
class CliResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, tmp_path_factory, monkeypatch):
    """Run each test in an empty directory, without the user's cache, data directory and API keys."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.startswith("OPENAI_") or name in ("BENCH_DATA", "BENCH_MIRROR")]:
        monkeypatch.delenv(name)


REAL_DATA_DIRECTORY = Path(os.environ["BENCH_DATA"]).resolve() if os.environ.get("BENCH_DATA") else None


@pytest.fixture
def real_data():
    return REAL_DATA_DIRECTORY or pytest.skip("BENCH_DATA is not set")


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    import tiny

    root = tmp_path_factory.mktemp("checkpoints")
    return lambda name: tiny.create_checkpoint(root, name)


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """A function that runs `bench` with `arguments` in this process, and asserts that its exit code is `code`."""

    def run_command(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        result = CliResult(exit_info.value.code or 0, *capsys.readouterr())
        logs = "".join(log.read_text() for log in Path().rglob("error.log"))
        assert result.code == code, result.err + logs
        assert "Traceback" not in result.err
        return result

    return run_command


@pytest.fixture
def tiny_settings(tiny_checkpoint):
    """A function that returns the settings that give the built-in `preset` tiny checkpoints and minimal training."""

    def build_settings(preset):
        text = {"checkpoint": tiny_checkpoint("bert"), "epochs": 1}
        with_image_tokens = text | {"backbone": tiny_checkpoint("test_resnet"), "image_tokens": 2}
        tagger = {"checkpoint": tiny_checkpoint("roberta"), "epochs": 1}
        with_pretraining = with_image_tokens | {"corpus": "demo", "pretraining": {"epochs": 1}}
        in_context = {"shots": 2, "max_new_tokens": 40}
        with_backbone = text | {"backbone": tiny_checkpoint("test_resnet")}
        with_scene_backbone = with_backbone | {"scene_backbone": tiny_checkpoint("test_resnet")}
        if preset == "aom":
            return with_backbone | {
                "checkpoint": tiny_checkpoint("bart"),
                "parser": tiny_checkpoint("parser"),
                "max_length": 40,
            }
        return {
            "majority": {},
            "hf-classifier": {"checkpoint": tiny_checkpoint("roberta-classifier")},
            "zero-shot-nli": {"checkpoint": tiny_checkpoint("bart-nli")},
            "zero-shot-image": {"checkpoint": tiny_checkpoint("siglip"), "prompts": ["a {word} picture"]},
            "probe": {"checkpoint": tiny_checkpoint("bert"), "backbone": tiny_checkpoint("vit")},
            "lora": {"checkpoint": tiny_checkpoint("qwen2"), "max_new_tokens": 40, "tuning": {"epochs": 1}},
            "dtca": tagger | {"backbone": tiny_checkpoint("vit")},
            "dqpsa": with_backbone,
            "tombert": with_backbone,
            "ef-catrbert": text | {"captioner": tiny_checkpoint("idefics3")},
            "lxmert": with_backbone,
            "mvan": with_scene_backbone,
            "mgnns": with_scene_backbone | {"image_size": 64},
            "pf": text,
            "pvlm": with_image_tokens,
            "up-mpf": with_pretraining,
            "msap": with_pretraining | {"tagger": tagger},
            "msap-plus": {
                "checkpoint": tiny_checkpoint("deberta"),
                "layers": 1,
                "backbone": tiny_checkpoint("siglip"),
                "image_size": 32,
            }
            | {"tagger": tagger},
            "lm-bff": text | {"retriever": tiny_checkpoint("distilbert"), "steps": 2, "draws": 2},
            "roberta": tagger,
            "llama2": in_context | {"checkpoint": tiny_checkpoint("llama")},
            "smollm2": in_context | {"checkpoint": tiny_checkpoint("qwen2")},
            "llava": in_context | {"checkpoint": tiny_checkpoint("llava")},
            "smolvlm": in_context | {"checkpoint": tiny_checkpoint("idefics3")},
            "qwen-vl": in_context | {"checkpoint": tiny_checkpoint("qwen_vl")},
        }[preset]

    return build_settings
