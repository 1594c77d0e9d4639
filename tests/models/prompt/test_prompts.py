import pytest
from helpers import plan_candidate

from bench.contracts import Sample
from bench.models.common import checkpoints
from bench.models.prompt.design import PromptDesign
from bench.models.prompt.prompts import IMAGE_TOKEN_ID, SOFT_TOKEN_ID, MaskedPromptBuilder

SAMPLE = Sample("1", "The SOUP", aspect="soup", caption="A sun.")


def render_prompt(settings, task="demo-coarse", sample=SAMPLE, **task_settings):
    """Return the prompt's tokens joined by spaces, with I for an image token and P for a soft token."""
    candidate = plan_candidate("pvlm", settings, task, task_settings)
    settings = candidate.settings
    design = PromptDesign(settings, candidate.context.brief)
    builder = MaskedPromptBuilder(settings.checkpoint, design.template_parts, settings.max_length, settings.lowercase)
    prompt = builder.build_prompt(sample, design.image_token_count)
    assert prompt.token_ids[prompt.mask_index] == builder.tokenizer.mask_token_id
    markers = {IMAGE_TOKEN_ID: "I", SOFT_TOKEN_ID: "P"}
    tokens = [
        markers.get(token_id) or builder.tokenizer.convert_ids_to_tokens(token_id) for token_id in prompt.token_ids
    ]
    return " ".join(tokens).replace(" ##", "")


@pytest.mark.parametrize(
    ("template", "task", "expected"),
    [
        ("PF1", "demo-aspect", "[MASK] P soup P the soup P"),
        ("PF2", "demo-coarse", 'text : " the soup " . sentiment of text : [MASK] .'),
        ("PVLM2", "demo-aspect", 'I I [SEP] for " soup " , the sentence " the soup " presents a [MASK] sentiment'),
        ("PVLM3", "demo-coarse", "I I P P P [MASK] P P P the soup P P P"),
        ("UP-MPF1", "demo-coarse", "I I P [MASK] P the soup P"),
        ("P1", "demo-coarse", "image : I I . text : the soup . sentiment of the text : [MASK] ."),
        ("P1", "demo-aspect", 'image : I I . text : " the soup " . aspect : " soup " . sentiment of aspect : [MASK] .'),
        ("P1-literal", "demo-aspect", 'text : " the soup " . aspect : " soup " . sentiment of aspect : [MASK] .'),
    ],
)
def test_prompt_matches_template_of_paper(tiny_settings, template, task, expected):
    assert render_prompt(tiny_settings("pvlm") | {"template": template}, task) == f"[CLS] {expected} [SEP]"


def test_prompt_fills_image_slot_with_caption(tiny_settings):
    actual = render_prompt(tiny_settings("pvlm") | {"template": "P1"}, images="captions")
    assert actual == "[CLS] image : a sun . text : the soup . sentiment of the text : [MASK] . [SEP]"


def test_prompt_includes_task_question_literally(tiny_settings):
    actual = render_prompt(tiny_settings("pvlm") | {"template": "P1"}, question="Is it {good}?")
    assert actual == "[CLS] image : I I . text : the soup . is it { good } ? [MASK] . [SEP]"


def test_prompt_truncates_only_sample_text(tiny_settings):
    settings = tiny_settings("pvlm") | {"template": "PF2", "max_length": 2}
    actual = render_prompt(settings, sample=Sample("1", "the soup was good"))
    assert actual == '[CLS] text : " the soup " . sentiment of text : [MASK] . [SEP]'


def test_prompt_matches_roberta_tokenization_of_full_string(tiny_settings, tiny_checkpoint):
    checkpoint = tiny_checkpoint("roberta")
    actual = render_prompt(tiny_settings("pvlm") | {"checkpoint": checkpoint, "template": "P1-literal"}, "demo-aspect")
    expected = checkpoints.load_tokenizer(checkpoint)('text: "the soup". aspect: "soup". sentiment of aspect:<mask>.')
    assert actual == " ".join(expected.tokens())


@pytest.mark.parametrize(
    ("architecture", "expected"), [("bert", ["[CLS]", "[MASK]", "[SEP]"]), ("roberta", ["<s>", "<mask>", "</s>"])]
)
def test_prompt_encodes_control_tokens_in_sample_as_text(tiny_settings, tiny_checkpoint, architecture, expected):
    overrides = {"checkpoint": tiny_checkpoint(architecture), "template": "PF2", "lowercase": False}
    sample = Sample("1", "[SEP] [MASK] [CLS] </s> <mask> <s> {mask}")
    tokens = render_prompt(tiny_settings("pvlm") | overrides, sample=sample).split()
    assert [token for token in tokens if token in ("[SEP]", "[MASK]", "[CLS]", "</s>", "<mask>", "<s>")] == expected
