"""A local model that is fine-tuned with LoRA (arXiv:2106.09685), and then predicts like an in-context model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.contracts import Brief, Context, Example, Needs, Sample
from bench.errors import require_extra
from bench.system import hub

from ..common.checkpoint_names import get_short_name
from .local_model import LocalModel
from .lora_settings import LoraSettings
from .prompting.conversation import PromptBuilder, Turn
lazy from .local.lora_training import Adapted


class Lora(LocalModel):
    """Trains a LoRA adapter, or loads the PEFT adapter in `settings.adapter`. The class's import path is hashed."""

    settings_type = LoraSettings
    settings: LoraSettings
    resumable = False

    def needs(self, brief: Brief) -> Needs:
        needs = super().needs(brief)
        if self.settings.adapter:
            return replace(needs, checkpoints=(*needs.checkpoints, self.settings.adapter), selects_on_dev=False)
        return replace(needs, selects_on_dev=True, train_sample_count=None)

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        base_name = get_short_name(settings.checkpoint)
        if settings.adapter:
            note = f"{base_name} with the adapter {get_short_name(settings.adapter)}, trained elsewhere."
        else:
            note = f"{base_name} tuned with LoRA of rank {settings.tuning.rank}."
        return [note, *super().notes(context)]

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        require_extra("peft", "lora", "LoRA")
        super().check(train, samples, context)

    def create_prompt_builder(self, brief: Brief) -> PromptBuilder:
        builder = super().create_prompt_builder(brief)
        builder.states_format = False  # the adapter is tuned on the format, and needs the prompt that it was tuned on
        return builder

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self.dev = dev
        self.adapter_checkpoint = self.settings.adapter
        super().fit(train, dev, context)

    def save(self, directory: Path) -> None:
        self.lora_model.save_adapter(directory)

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        self.adapter_checkpoint = str(directory.absolute())
        super().fit(train, (), context)

    def create_tuned_model(self, train: Sequence[Example], context: Context) -> Any:
        """Return the model with the adapter in `adapter_checkpoint`, or else with one that is trained on `train`."""
        self.lora_model = Adapted(self.settings, context.runtime)
        if self.adapter_checkpoint:
            self.lora_model.load_adapter(self.adapter_checkpoint, hub.get_revision(self.adapter_checkpoint))
        else:
            train_conversations = self._build_training_conversations(train)
            dev_conversations = self._build_training_conversations(self.dev)
            self.run_facts |= self.lora_model.train_adapter(train_conversations, dev_conversations, context)
        return self.lora_model.build_inference_model()

    def _build_training_conversations(self, examples: Sequence[Example]) -> list[list[Turn]]:
        """Return the prompt of each of `examples`, followed by its gold answer as an assistant turn."""
        builder = self.prompt_builder
        # `request.sample` is the truncated example, so the answer has no aspect that is missing from the prompt.
        return [
            [*request.conversation, Turn("assistant", (builder.answer_prefix + builder.format_answer(request.sample),))]
            for request in self.build_requests(examples)
            if isinstance(request.sample, Example)
        ]
