"""Exports a SmolLM2 model and its tokenizer for llama.cpp."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch

WEIGHT_TYPES = ("F16", "BF16", "Q8_0", "Q4_0")


def write_model(model: Any, tokenizer: Any, weight_type: str, path: Path) -> None:
    """Write `model` and `tokenizer` to `path` in GGUF format, with matrices in `weight_type`."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    hyperparameters = {
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
    }
    for key, value in hyperparameters.items():
        writer.add_uint32(f"llama.{key}", value)
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config.rms_norm_eps)
    writer.add_float32("llama.rope.freq_base", config.rope_parameters["rope_theta"])
    _add_tokenizer(writer, tokenizer)

    tensor_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    matrix_type = gguf.GGMLQuantizationType[weight_type]
    head_dim = config.hidden_size // config.num_attention_heads
    # Rotary embeddings pair row i with row i + head_dim / 2 in transformers, and adjacent rows in llama.cpp.
    row_order = torch.arange(head_dim).view(2, -1).T.flatten()
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.unflatten(0, (-1, head_dim))[:, row_order].flatten(0, 1)
        tensor_type = matrix_type if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        tensor_name = tensor_names.get_name(name.removesuffix(".weight")) + ".weight"
        writer.add_tensor(tensor_name, gguf.quantize(weight.float().numpy(), tensor_type), raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    """Add the vocabulary, which the server needs to return text and to find stop strings."""
    token_types = [gguf.TokenType.NORMAL] * len(tokenizer)
    for token_id in tokenizer.added_tokens_decoder:
        token_types[token_id] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    writer.add_token_types(token_types)
    writer.add_token_merges([*map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
