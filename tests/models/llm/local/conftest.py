import pytest
from helpers import fit_model
from local_llm import ALL_VISION_ARCHITECTURES


@pytest.fixture
def fit_llm(tiny_checkpoint, tmp_path_factory):
    """Return a function that returns a fitted tiny local model and the task's test samples."""
    import tiny_architectures

    def create_checkpoint(architecture):
        if architecture in tiny_architectures.BUILDERS:
            return tiny_architectures.create_checkpoint(tmp_path_factory.getbasetemp() / "architectures", architecture)
        return tiny_checkpoint(architecture)

    def fit_architecture(
        architecture, task="demo-coarse", task_settings=None, limit=7, precision="float32", **overrides
    ):
        settings = {
            "use": "smolvlm",
            "checkpoint": create_checkpoint(architecture),
            "picture": "auto",
            "shots": 2,
            "max_new_tokens": 12,
            "calibrate": False,
            "class_prior": "uniform",
            "layout": "completion" if architecture == "llama" else "turns",
        }
        if architecture in (*ALL_VISION_ARCHITECTURES, *tiny_architectures.VISION_BUILDERS):
            settings |= {"picture": "native", "demonstration_pictures": True}
        return fit_model("llm", settings | overrides, task, task_settings, limit=limit, precision=precision)

    return fit_architecture


@pytest.fixture
def step_row_counts(monkeypatch):
    """Return a list that receives the row count of each forward pass of the shared-prefix engine."""
    from bench.models.llm.local.shared_prefix_engine import SharedPrefixEngine

    row_counts = []
    run_step = SharedPrefixEngine._run_step

    def record_step(engine, cache, chunks, *arguments):
        row_counts.append(len(chunks))
        return run_step(engine, cache, chunks, *arguments)

    monkeypatch.setattr(SharedPrefixEngine, "_run_step", record_step)
    return row_counts
