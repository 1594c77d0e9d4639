"""The built-in model presets. A paper's preset has that paper's checkpoints and settings."""

from dataclasses import replace

from bench.registry import Preset

_PROMPT_ADAPTER = f"{__name__}.prompt.adapter:PromptClassifier"
_LOCAL_ADAPTER = f"{__name__}.llm.adapters:LocalModel"
_API_ADAPTER = f"{__name__}.llm.adapters:ApiModel"
_SUPERVISED_MODULE = f"{__name__}.supervised.adapter"
_ZERO_SHOT_MODULE = f"{__name__}.zero_shot.adapter"
_PATIENCE = {"tumemo": {"patience": 20}, "masad": {"patience": 30}}
_FEW_SHOT = {"tumemo": {"patience": 20}, "masad": {"patience": 30, "max_length": 64}}
# Chosen on dev. The paper gives no schedule, and searches from one to seven image tokens.
_MSAP_ON_ASPECTS = {
    "image_tokens": 1,
    "batch_size": 4,
    "epochs": 8,
    "schedule": "linear",
    "warmup": 0.3,
    "selection_start": 0.75,
}
_ESTIMATED_PRIOR = {"class_prior": "estimated"}
# LLM4SA's protocol. The paper covers extraction only, so its presets classify with our defaults.
_LLM4SA = {
    "shots": 10,
    "selection": "random",
    "decoding": "free",
    "separator": " [SEP] ",
    "instructions": {"mabsa": ""},
    "prompts": {
        "mabsa": "[Text]{text}, [Question]{question:Assess the opinions in the above user comments, identifying which"
        " aspects of the text express positive, negative or neutral sentiment.} [Answer]",
        "image": "[Image]{image}, ",
        "clause": "the opinion of [aspect]{aspect} is [sentiment]{label}.",
        "no_aspect": "no opinion.",
    },
}
_GPT_WRAPPER = (
    "Here is examples for MABSA: {demonstrations}. Based on the above examples,"
    " complete the following completion tasks: {query}"
)
_WITH_IMAGES = {"picture": "native", "shots": 6, "demonstration_pictures": True, **_ESTIMATED_PRIOR}

_PROMPT_PRESETS = {
    "msap": Preset(
        f"{__name__}.prompt.two_step:TwoStep",
        "BERT prompts with image tokens, aligned on image class, style and caption match",
        {"template": "P1", "objectives": ["class", "style", "caption"], "learning_rate": 5e-5},
        _FEW_SHOT,
        per_kind={"aspect": _MSAP_ON_ASPECTS, "mabsa": _MSAP_ON_ASPECTS},
        reference=True,
    ),
    "msap-plus": Preset(
        f"{_SUPERVISED_MODULE}:Plus",
        "ours, on MSAP's labels: frozen entailment and image encoders, and a class prior",
        # On the dev splits of these tasks, images lower its accuracy.
        per_task={pattern: {"inputs": "text"} for pattern in ("twitter1[57]", "twitter1[57]-mabsa")},
    ),
    "up-mpf": Preset(
        _PROMPT_ADAPTER,
        "BERT prompts with image tokens, aligned on image rotation",
        {"template": "UP-MPF2", "objectives": ["rotation"]},
        _FEW_SHOT,
    ),
    "pvlm": Preset(
        _PROMPT_ADAPTER,
        "BERT prompts with image tokens, without pre-training",
        {"template": "PVLM2", "pooling": "global", "image_tokens": 3, "random_crop": False, "decay": 0.98},
        _FEW_SHOT,
    ),
    "pf": Preset(_PROMPT_ADAPTER, "BERT prompts on the text alone", {"template": "PF2"}, _FEW_SHOT),
    "lm-bff": Preset(
        _PROMPT_ADAPTER,
        "BERT prompts on the text alone, with one similar demonstration of each label",
        {
            "template": "PF2",
            "demonstrations": True,
            "loss": "labels",
            "steps": 1000,
            "eval_steps": 100,
            "batch_size": 2,
            "learning_rate": 1e-5,
            "schedule": "linear",
        },
        {"masad": {"max_length": 64}},
    ),
}

_LLM_PRESETS = {
    "llama2": Preset(
        _LOCAL_ADAPTER,
        "Llama-2-7B on text. Extraction follows LLM4SA: ten demonstrations and free answers",
        {"checkpoint": "meta-llama/Llama-2-7b-hf", "layout": "completion", "picture": "none"},
        per_kind={"mabsa": _LLM4SA},
    ),
    "llava": Preset(
        _LOCAL_ADAPTER,
        "LLaVA-1.5-7B with text demonstrations and the query's image. Extraction follows LLM4SA",
        {"checkpoint": "llava-hf/llava-1.5-7b-hf", "layout": "completion", "picture": "native"},
        per_kind={"mabsa": _LLM4SA | {"layout": "message"}},
    ),
    "gpt-3.5": Preset(
        _API_ADAPTER,
        "an API model with free answers. Extraction follows LLM4SA, with five demonstrations. Needs `model`",
        {"layout": "message", "decoding": "free", "picture": "none"},
        per_kind={"mabsa": _LLM4SA | {"shots": 5, "wrapper": _GPT_WRAPPER}},
    ),
    "openai": Preset(_API_ADAPTER, "any OpenAI-compatible server, with structured output. Needs `model`"),
    "smollm2": Preset(
        _LOCAL_ADAPTER,
        "SmolLM2-135M in context, with constrained answers",
        {"checkpoint": "HuggingFaceTB/SmolLM2-135M-Instruct", **_ESTIMATED_PRIOR},
    ),
    "smollm2-1.7b": Preset(
        _LOCAL_ADAPTER,
        "SmolLM2-1.7B in context, with constrained answers",
        {"checkpoint": "HuggingFaceTB/SmolLM2-1.7B-Instruct", **_ESTIMATED_PRIOR},
    ),
    "smolvlm": Preset(
        _LOCAL_ADAPTER,
        "SmolVLM-256M in context, with images and constrained answers",
        {"checkpoint": "HuggingFaceTB/SmolVLM-256M-Instruct", "layout": "completion", **_WITH_IMAGES},
    ),
    "smolvlm-500m": Preset(
        _LOCAL_ADAPTER,
        "SmolVLM-500M in context, with images and constrained answers",
        {"checkpoint": "HuggingFaceTB/SmolVLM-500M-Instruct", "layout": "completion", **_WITH_IMAGES},
    ),
    "qwen-vl": Preset(
        _LOCAL_ADAPTER,
        "Qwen2.5-VL-7B in context, with images and constrained answers",
        {"checkpoint": "Qwen/Qwen2.5-VL-7B-Instruct", **_WITH_IMAGES},
    ),
}

_SUPERVISED_PRESETS = {
    "probe": Preset(
        f"{_SUPERVISED_MODULE}:Probe", "logistic regression on frozen text and image encoders", _ESTIMATED_PRIOR
    ),
    "lora": Preset(f"{__name__}.llm.lora:Lora", "a local LLM or vision model, tuned with LoRA", _ESTIMATED_PRIOR),
    "roberta": Preset(f"{_SUPERVISED_MODULE}:Tagger", "a RoBERTa tagger for aspects and their polarities"),
    "dtca": Preset(f"{_SUPERVISED_MODULE}:Dtca", "RoBERTa and ViT with cross-attention, a CRF and optimal transport"),
    "aom": Preset(
        f"{_SUPERVISED_MODULE}:Aom", "a BART pointer decoder with aspect-aware attention and a dependency graph"
    ),
    "dqpsa": Preset(f"{_SUPERVISED_MODULE}:Dqpsa", "the prompt as a Q-Former's query, with pairwise span scores"),
    "tombert": Preset(
        f"{_SUPERVISED_MODULE}:TomBert", "aspect-to-image attention under a multimodal BERT layer", {}, _PATIENCE
    ),
    "ef-catrbert": Preset(f"{_SUPERVISED_MODULE}:EfCatrBert", "BERT with the image's caption as a second sentence"),
    "lxmert": Preset(f"{_SUPERVISED_MODULE}:Lxmert", "LXMERT over region or grid features", {}, _PATIENCE),
    "mvan": Preset(f"{_SUPERVISED_MODULE}:Mvan", "MVAN-style object and scene views with memory hops", {}, _PATIENCE),
    "mgnns": Preset(f"{_SUPERVISED_MODULE}:Mgnns", "text, object and scene graphs with label attention"),
}

_ZERO_SHOT_PRESETS = {
    "hf-classifier": Preset(
        f"{_ZERO_SHOT_MODULE}:HfClassifier", "any text-classification checkpoint as published, with a label map"
    ),
    "zero-shot-nli": Preset(f"{_ZERO_SHOT_MODULE}:ZeroShotNli", "an entailment model with a hypothesis for each label"),
    "zero-shot-image": Preset(f"{_ZERO_SHOT_MODULE}:ZeroShotImage", "SigLIP or CLIP on the image alone, with prompts"),
}

PRESETS = {
    "majority": Preset(
        f"{__name__}.majority:Majority", "the most frequent training label", baseline=True, family="baseline"
    ),
    **{name: replace(preset, family="baseline") for name, preset in _ZERO_SHOT_PRESETS.items()},
    **{name: replace(preset, family="prompt") for name, preset in _PROMPT_PRESETS.items()},
    **{name: replace(preset, family="llm") for name, preset in _LLM_PRESETS.items()},
    **{name: replace(preset, family="supervised") for name, preset in _SUPERVISED_PRESETS.items()},
}
