"""Random checkpoints with M-RoPE, sliding windows or recurrent layers, and processors of the real classes."""

from functools import cache

import torch
import transformers as hf
from tiny import CHAT_TEMPLATE, DECODER_CONFIG, ENCODER_CONFIG, create_bpe_tokenizer

QWEN_TOKENS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}
QWEN_TEMPLATE = CHAT_TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
GEMMA_TOKENS = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
GEMMA_TEMPLATE = CHAT_TEMPLATE.replace("IMAGE", "<start_of_image>")

# Shorter than the demonstrations and than a query, so that some windows exclude the whole prefix.
SLIDING_WINDOW = 24
SLIDING_LAYERS = {"sliding_window": SLIDING_WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA_TEXT_CONFIG = DECODER_CONFIG | SLIDING_LAYERS | {"head_dim": 16, "query_pre_attn_scalar": 12}
LINEAR_ATTENTION_CONFIG = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
MAMBA_CONFIG = {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.3}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
# The model type and the config of each text model.
TEXT_CONFIGS = {
    "gemma3-text": ("gemma3_text", GEMMA_TEXT_CONFIG),
    "mistral-sliding": ("mistral", DECODER_CONFIG | {"sliding_window": SLIDING_WINDOW}),
    "ministral": ("ministral", DECODER_CONFIG | SLIDING_LAYERS | {"head_dim": 8}),
    "phi3": ("phi3", DECODER_CONFIG | {"sliding_window": SLIDING_WINDOW}),
    "phi3-longrope": ("phi3", DECODER_CONFIG | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 32}),
    "qwen2-sliding": ("qwen2", DECODER_CONFIG | SLIDING_LAYERS | {"use_sliding_window": True}),
    "gemma2": ("gemma2", GEMMA_TEXT_CONFIG),
    "lfm2": ("lfm2", DECODER_CONFIG | {"layer_types": ["conv", "full_attention"]}),
    "mamba2": ("mamba2", MAMBA_CONFIG | {"num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 16}),
    "mamba": ("mamba", MAMBA_CONFIG),
}


def build_text_model(name):
    tokenizer = create_bpe_tokenizer("$A")
    tokenizer.chat_template = CHAT_TEMPLATE
    model_type, options = TEXT_CONFIGS[name]
    config = hf.AutoConfig.for_model(model_type, **describe_vocabulary(tokenizer), **options)
    return hf.AutoModelForCausalLM.from_config(config), tokenizer


def describe_vocabulary(tokenizer):
    """Return the config options that depend on `tokenizer`."""
    names = ("bos_token_id", "eos_token_id", "pad_token_id")
    return {"vocab_size": len(tokenizer), **{name: getattr(tokenizer, name) for name in names}}


def create_qwen_model(model_type, tokenizer, text_config, vision_config, max_pixels):
    """Return a Qwen vision model and its processor. The token count of an image depends on its size."""
    config = hf.AutoConfig.for_model(
        model_type,
        text_config=describe_vocabulary(tokenizer) | text_config,
        vision_config=vision_config | {"out_hidden_size": text_config["hidden_size"]},
        tie_word_embeddings=text_config.get("tie_word_embeddings", False),
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()},
    )
    image_processor = hf.Qwen2VLImageProcessor(
        size={"shortest_edge": 56 * 56, "longest_edge": max_pixels}, patch_size=config.vision_config.patch_size
    )
    if model_type == "qwen2_5_vl":
        processor_class, video_processor = hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor()
    else:
        processor_class, video_processor = hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor()
    processor = processor_class(image_processor, tokenizer, video_processor, chat_template=QWEN_TEMPLATE)
    return hf.AutoModelForImageTextToText.from_config(config), processor


def build_qwen_model(name):
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    text_config = DECODER_CONFIG | {"rope_parameters": rope}
    vision_config = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 4, "initializer_range": 0.2}
    if name == "qwen2_5_vl":
        vision_config |= {"window_size": 56, "fullatt_block_indexes": [1]}
    elif name == "qwen3_vl":
        text_config |= {"head_dim": 8, "num_hidden_layers": 3}
        vision_config |= {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]}
    else:
        text_config |= LINEAR_ATTENTION_CONFIG | {"head_dim": 32}  # RoPE covers a quarter of `head_dim`
        vision_config |= {"num_position_embeddings": 16}
    tokenizer = create_bpe_tokenizer("$A", QWEN_TOKENS.values())
    return create_qwen_model(name, tokenizer, text_config, vision_config, max_pixels=140 * 140)


def create_gemma3_model(tokenizer, text_config, vision_config, image_token_count):
    """Return a Gemma 3 vision model and its processor."""
    config = hf.Gemma3Config(
        text_config=describe_vocabulary(tokenizer) | text_config,
        vision_config=vision_config | {"vision_use_head": False},
        mm_tokens_per_image=image_token_count,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
    )
    model = hf.Gemma3ForConditionalGeneration(config)
    # transformers initialises the projection to zero, which would hide the image from the decoder.
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight, std=0.2)
    image_processor = hf.Gemma3ImageProcessor(size=dict.fromkeys(["height", "width"], vision_config["image_size"]))
    return model, hf.Gemma3Processor(image_processor, tokenizer, GEMMA_TEMPLATE, image_token_count)


def build_gemma3_model(_):
    """An image has 36 tokens, which exceeds the sliding window."""
    tokenizer = create_bpe_tokenizer("<s> $A", GEMMA_TOKENS.values(), extra_special_tokens=GEMMA_TOKENS)
    return create_gemma3_model(tokenizer, GEMMA_TEXT_CONFIG, ENCODER_CONFIG | {"image_size": 48, "patch_size": 8}, 36)


VISION_BUILDERS = {
    **dict.fromkeys(["qwen2_5_vl", "qwen3_vl", "qwen3_5"], build_qwen_model),
    "gemma3": build_gemma3_model,
}
BUILDERS = dict.fromkeys(TEXT_CONFIGS, build_text_model) | VISION_BUILDERS


@cache
def create_checkpoint(root, name):
    """Save the checkpoint `name` of BUILDERS under `root`, and return its path."""
    torch.manual_seed(0)
    for component in BUILDERS[name](name):
        component.save_pretrained(root / name)
    return str(root / name)
