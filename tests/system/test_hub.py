import pytest

from bench import BenchError
from bench.system import hub


def test_unavailable_checkpoint_error_names_the_backbone_setting(monkeypatch):
    def raise_not_served(*_):
        raise OSError("404")

    monkeypatch.setattr("huggingface_hub.HfApi.resolve_revision", raise_not_served)
    with pytest.raises(BenchError, match=r"'timm/missing' is not a local directory.*`backbone`"):
        hub.pin_latest_revision("timm/missing")
