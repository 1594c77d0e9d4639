"""Tiny random checkpoints of the real architectures, built without the network."""

from functools import cache
from pathlib import Path

import timm
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import bench.tasks

CORPUS = [
    *(Path(bench.tasks.__path__[0]) / "demo" / "posts.tsv").read_text().lower().splitlines(),
    *[
        "the opinion of [aspect] is [sentiment] [SEP] [Text] [Question] [Answer] image text sentiment of picture class"
        " negative neutral positive bad no good yes real sketch painting keep left right sun storm house pattern"
        " snail pizza angry bored calm fear happy love sad style matches description rotation direction"
    ]
    * 50,
]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text if p.type == 'text' else 'IMAGE' }}{% endfor %}{% endif %}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
ENCODER_CONFIG = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
# Large random weights, so that outputs depend visibly on every input token.
DECODER_CONFIG = ENCODER_CONFIG | {"num_key_value_heads": 2, "max_position_embeddings": 2048, "initializer_range": 0.3}
BART_CONFIG = {"d_model": 32} | {
    f"{stack}_{key}": value
    for stack in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 64}.items()
}


def create_wordpiece_tokenizer():
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    words = sorted({word for line in CORPUS for word, _ in split(line.lower())})
    characters = [prefix + chr(code) for prefix in ("", "##") for code in range(33, 127)]
    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *characters])
    return hf.BertTokenizer(vocab={token: index for index, token in enumerate(vocabulary)})


def create_bpe_tokenizer(template, extra_tokens=(), **special_token_options):
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|start|>", *extra_tokens]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        CORPUS,
        trainers.BpeTrainer(
            vocab_size=700, special_tokens=special_tokens, initial_alphabet=alphabet, show_progress=False
        ),
    )
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>", **special_token_options
    )


def create_llama_tokenizer(extra_tokens=()):
    """Return a tokenizer like Llama 2's, which adds BOS, encodes spaces as ▁, and has a byte fallback."""
    characters = ["▁", *map(chr, range(33, 127))]
    merges = [
        ("▁", "t"),
        ("▁t", "h"),
        ("▁th", "e"),
        ("i", "n"),
        ("t", "i"),
        ("v", "e"),
        ("ti", "ve"),
        ("▁", "["),
        ("]", "n"),
    ]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *characters, *map("".join, merges)]
    tokenizer = hf.LlamaTokenizer(
        vocab={token: index for index, token in enumerate(tokens)}, merges=merges, add_bos_token=True
    )
    tokenizer.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": ["<|start|>", *extra_tokens]})
    return tokenizer


def build_masked_lm(architecture):
    if architecture == "roberta":
        tokenizer = create_bpe_tokenizer(
            "<s> $A </s>", cls_token="<s>", sep_token="</s>", mask_token="<mask>", unk_token="<unk>"
        )
        config = hf.RobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=514, **ENCODER_CONFIG)
    elif architecture == "deberta":
        tokenizer = create_wordpiece_tokenizer()
        relative_positions = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
        config = hf.DebertaV2Config(
            vocab_size=len(tokenizer),
            share_att_key=True,
            position_biased_input=False,
            norm_rel_ebd="layer_norm",
            **relative_positions,
            **ENCODER_CONFIG,
        )
    elif architecture == "distilbert":
        tokenizer = create_wordpiece_tokenizer()
        config = hf.DistilBertConfig(vocab_size=len(tokenizer), dim=32, n_layers=2, n_heads=4, hidden_dim=64)
    else:
        tokenizer = create_wordpiece_tokenizer()
        config = hf.BertConfig(vocab_size=len(tokenizer), **ENCODER_CONFIG)
    config.initializer_range = 0.1
    return hf.AutoModelForMaskedLM.from_config(config), tokenizer


def build_sequence_classifier(name):
    """Return the classifier for `name`: an architecture, followed by "-classifier" for sentiment or by "-nli"."""
    architecture, _, purpose = name.partition("-")
    options = ENCODER_CONFIG | {"initializer_range": 0.3}
    if architecture == "bert":
        tokenizer = create_wordpiece_tokenizer()
    elif architecture == "gpt2":  # it has no special tokens and no `pad_token_id`
        tokenizer = create_bpe_tokenizer("$A")
        options |= {"bos_token_id": 0, "eos_token_id": 2}
    else:
        tokenizer = create_bpe_tokenizer("$A")
        tokenizer.backend_tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        options |= {"max_position_embeddings": 130}
    if architecture == "bart":
        options = BART_CONFIG | {"init_std": 0.3, "max_position_embeddings": 128}
    labels = ["neutral", "ENTAILMENT", "contradiction"] if purpose == "nli" else ["Positive", "Negative", "Neutral"]
    label_options = {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    config = hf.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **label_options, **options)
    return hf.AutoModelForSequenceClassification.from_config(config), tokenizer


def build_causal_lm(architecture):
    if architecture.startswith("llama"):  # a base model, as Llama-2-7B is
        tokenizer = create_llama_tokenizer()
    else:
        tokenizer = create_bpe_tokenizer("$A")
        tokenizer.chat_template = CHAT_TEMPLATE
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 2048, "initializer_range": 0.3}
    options = {
        "gpt2": sizes,
        "mistral": DECODER_CONFIG | {"sliding_window": None},
        "qwen3": DECODER_CONFIG | {"head_dim": 16},
    }
    options["llama-wide"] = DECODER_CONFIG | {
        "hidden_size": 64,
        "intermediate_size": 128,
    }  # a whole block of 4-bit weights
    boundary_token_ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = hf.AutoConfig.for_model(
        architecture.removesuffix("-wide"),
        vocab_size=len(tokenizer),
        **boundary_token_ids,
        **options.get(architecture, DECODER_CONFIG),
    )
    return hf.AutoModelForCausalLM.from_config(config), tokenizer


def build_llava(_):
    tokenizer = create_llama_tokenizer(["<image>"])
    image_processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    processor = hf.LlavaProcessor(
        image_processor,
        tokenizer,
        16,
        "default",
        CHAT_TEMPLATE.replace("IMAGE", "<image>\\n"),
        num_additional_image_tokens=1,
    )
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=32, patch_size=16, **ENCODER_CONFIG),
        text_config=hf.LlamaConfig(vocab_size=len(tokenizer), **DECODER_CONFIG),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    return hf.LlavaForConditionalGeneration(config), processor


def build_idefics3(_):
    tokenizer = create_bpe_tokenizer(
        "$A", ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    )
    image_processor = hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = hf.Idefics3Processor(
        image_processor, tokenizer, image_seq_len=4, chat_template=CHAT_TEMPLATE.replace("IMAGE", "<image>")
    )
    config = hf.Idefics3Config(
        vision_config={"image_size": 32, "patch_size": 8, **ENCODER_CONFIG},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), "eos_token_id": 2, **DECODER_CONFIG},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=1,
    )
    return hf.Idefics3ForConditionalGeneration(config), processor


def build_qwen_vl(_):
    vision_tokens = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    tokenizer = create_bpe_tokenizer("$A", vision_tokens)
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 84 * 84}),
        tokenizer,
        hf.Qwen2VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 1, 1]}
    names = ["image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id"]
    config = hf.Qwen2_5_VLConfig(
        vision_config={"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 4, "out_hidden_size": 32},
        text_config={
            "vocab_size": len(tokenizer),
            "rope_parameters": rope,
            "bos_token_id": 0,
            "eos_token_id": 2,
            **DECODER_CONFIG,
        },
        **dict(zip(names, tokenizer.convert_tokens_to_ids(vision_tokens), strict=True)),
    )
    return hf.Qwen2_5_VLForConditionalGeneration(config), processor


def build_vit(_):
    config = hf.ViTConfig(image_size=32, patch_size=16, **ENCODER_CONFIG)
    return hf.ViTModel(config), hf.ViTImageProcessor(size={"height": 32, "width": 32})


def build_siglip(_):
    tokenizer = create_bpe_tokenizer("$A </s>")
    config = hf.SiglipConfig(
        text_config={"vocab_size": len(tokenizer), "max_position_embeddings": 16, **ENCODER_CONFIG},
        vision_config={"image_size": 64, "patch_size": 16, **ENCODER_CONFIG},
    )
    return hf.SiglipModel(config), tokenizer, hf.SiglipImageProcessor(size={"height": 64, "width": 64})


def build_clip(_):
    tokenizer = create_bpe_tokenizer("<s> $A </s>")
    config = hf.CLIPConfig(
        text_config={"vocab_size": len(tokenizer), "max_position_embeddings": 16, "eos_token_id": 2, **ENCODER_CONFIG},
        vision_config={"image_size": 64, "patch_size": 16, **ENCODER_CONFIG},
        projection_dim=24,
    )
    image_processor = hf.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 64, "width": 64})
    return hf.CLIPModel(config), tokenizer, image_processor


def build_bart(_):
    tokenizer = create_bpe_tokenizer("<s> $A </s>", cls_token="<s>", sep_token="</s>", unk_token="<unk>")
    return hf.BartModel(hf.BartConfig(vocab_size=len(tokenizer), init_std=0.1, **BART_CONFIG)), tokenizer


def build_lxmert(_):
    tokenizer = create_wordpiece_tokenizer()
    layers = {"l_layers": 1, "x_layers": 1, "r_layers": 1}
    sizes = {key: ENCODER_CONFIG[key] for key in ("hidden_size", "num_attention_heads", "intermediate_size")}
    config = hf.LxmertConfig(vocab_size=len(tokenizer), initializer_range=0.1, **sizes, **layers)
    return hf.LxmertModel(config), tokenizer


def save_parser(directory):
    """Save a spaCy pipeline trained on a toy grammar: long words are nouns, and a word's head is the previous word."""
    import spacy
    from spacy.tokens import Doc
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    pipeline = spacy.blank("en")
    examples = []
    component_config = {"model": {"tok2vec": {"width": 16, "depth": 1}}}
    pipeline.add_pipe("tagger", config=component_config)
    pipeline.add_pipe("parser", config=component_config | {"min_action_freq": 1})
    for words in (line.split("\t")[-1].split() for line in CORPUS[:40] if "\t" in line):
        tags = ["NN" if len(word) > 4 else "DT" for word in words]
        deps = ["ROOT", *["dep"] * (len(words) - 1)]
        gold = Doc(pipeline.vocab, words, tags=tags, heads=[0, *range(len(words) - 1)], deps=deps)
        examples.append(Example(Doc(pipeline.vocab, words), gold))
    pipeline.initialize(lambda: examples)
    for _ in range(8):
        pipeline.update(examples)
    pipeline.to_disk(directory)


BUILDERS = {
    **dict.fromkeys(["bert", "roberta", "deberta", "distilbert"], build_masked_lm),
    **dict.fromkeys(["llama", "llama-wide", "mistral", "qwen2", "qwen3", "gpt2"], build_causal_lm),
    **dict.fromkeys(
        ["bert-classifier", "roberta-classifier", "gpt2-classifier", "bert-nli", "bart-nli"], build_sequence_classifier
    ),
    "llava": build_llava,
    "idefics3": build_idefics3,
    "qwen_vl": build_qwen_vl,
    "vit": build_vit,
    "siglip": build_siglip,
    "clip": build_clip,
    "bart": build_bart,
    "lxmert": build_lxmert,
}


@cache
def create_checkpoint(root, name):
    """Save the checkpoint `name` under `root`, and return its path. `name` is in BUILDERS, "parser" or a timm model."""
    directory = root / name
    torch.manual_seed(0)
    if name in BUILDERS:
        for component in BUILDERS[name](name):
            component.save_pretrained(directory)
    elif name == "parser":
        save_parser(directory)
    else:
        options = {"pretrained_cfg_overlay": {"input_size": (3, 64, 64)}} if name == "test_resnet" else {}
        timm.models._hub.save_for_hf(timm.create_model(name, **options), directory, safe_serialization=True)
    return str(directory)
