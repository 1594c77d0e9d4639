import pytest
import transformers

from bench import BenchError
from bench.models.common import checkpoints


def save_encoder(directory, layer_count=1):
    """Save a BERT without a pooler or any head into `directory`, and return its checkpoint name."""
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=4, num_hidden_layers=layer_count, num_attention_heads=1, intermediate_size=4
    )
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained(directory)
    return str(directory)


def test_load_pretrained_rejects_a_missing_masked_lm_head(tmp_path):
    with pytest.raises(BenchError, match=r"weights of BertForMaskedLM, such as cls\.predictions"):
        checkpoints.load_pretrained(transformers.AutoModelForMaskedLM, save_encoder(tmp_path))


def test_load_pretrained_rejects_a_missing_layer_of_a_classifier(tmp_path):
    with pytest.raises(BenchError, match=r"such as bert\.encoder\.layer\.1"):
        checkpoints.load_pretrained(
            transformers.AutoModelForTokenClassification, save_encoder(tmp_path), num_hidden_layers=2
        )


@pytest.mark.parametrize(
    ("loader_name", "expected"),
    [("AutoModel", "BertModel"), ("AutoModelForTokenClassification", "BertForTokenClassification")],
)
def test_load_pretrained_accepts_a_missing_pooler_or_classifier(tmp_path, loader_name, expected):
    model = checkpoints.load_pretrained(getattr(transformers, loader_name), save_encoder(tmp_path))
    assert type(model).__name__ == expected


def test_load_model_config_reloads_a_changed_checkpoint(tmp_path):
    configs = [checkpoints.load_model_config(save_encoder(tmp_path, layer_count)) for layer_count in (1, 2)]
    assert [config.num_hidden_layers for config in configs] == [1, 2]
