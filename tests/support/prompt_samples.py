"""Task briefs, samples and settings for the tests of LLM prompts."""

from dataclasses import replace
from pathlib import Path

from bench.contracts import Aspect, Brief, Example, Sample
from bench.models import PRESETS
from bench.models.llm.settings import InContextSettings

LABELS = ("negative", "neutral", "positive")
MABSA_BRIEF = Brief("mabsa", LABELS, {label: label for label in LABELS}, None, "neutral", "pictures")
COARSE_BRIEF = replace(MABSA_BRIEF, kind="coarse")
SARCASM_BRIEF = Brief("coarse", ("0", "1"), {"0": "not sarcastic", "1": "sarcastic"}, "Is it sarcastic?", "0", "none")

DEMONSTRATION = Example(
    "d", "tea or pie", Path("d.jpg"), "a cup", None, "neutral", (Aspect("tea", "positive"), Aspect("pie", "negative"))
)
QUERY = Sample("q", "{text} {0}", Path("q.jpg"), "a {plate}")

LLM4SA_SETTINGS = InContextSettings(**PRESETS["llama2"].per_kind["mabsa"])
# The gold answer of DEMONSTRATION under LLM4SA_SETTINGS.
LLM4SA_ANSWER = "the opinion of [aspect]tea is [sentiment]positive. the opinion of [aspect]pie is [sentiment]negative."
