"""MSAP for every task kind. For the mabsa kind, a tagger extracts the aspects and MSAP classifies them."""

from pydantic import Field

from ..supervised.settings import TaggerSettings
from ..supervised.two_step import TwoStepExtraction
from .adapter import PromptClassifier
from .settings import PromptSettings


class TwoStepSettings(PromptSettings):
    tagger: TaggerSettings = Field(default_factory=TaggerSettings)


class TwoStep(TwoStepExtraction, PromptClassifier):
    """The adapter of the msap preset. Its module and class name are hashed into run identities."""

    settings_type = TwoStepSettings
