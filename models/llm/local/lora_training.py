"""Adds a PEFT adapter to a language model, and trains it on the tokens of the answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import peft
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from bench.contracts import Context, Runtime
from bench.errors import BenchError

from ...common.batching import batch_by_token_count, get_max_batch_tokens
from ...common.precision import create_autocast
from ...training.trainer import create_shuffled_source, fit_on_task
from ..lora_settings import LoraSettings
from ..prompting.conversation import Conversation
from .chat_tokenizer import Tokens, count_common_tokens, get_chat_tokenizer
from .input_encoder import InputEncoder
from .loading import load_model


class TokenizedExample(NamedTuple):
    tokens: Tokens
    """The prompt, the answer and the end token."""
    target_length: int
    """The number of final tokens that the loss covers."""


class Adapted(nn.Module):
    """A language model with a PEFT adapter. An interrupted run's training state is stored under this class name."""

    def __init__(self, settings: LoraSettings, runtime: Runtime) -> None:
        super().__init__()
        self.settings = settings
        self.chat_tokenizer = get_chat_tokenizer(settings)
        self.model = load_model(
            settings.checkpoint,
            runtime,
            vision=bool(self.chat_tokenizer.processor),
            quantization=settings.quantization,
            device_map=settings.device_map,
        )
        self.input_encoder = InputEncoder(self.model, self.chat_tokenizer)

    def load_adapter(self, adapter: str, revision: str | None) -> None:
        """Load `adapter`, which is a local directory, or a Hub name at `revision`."""
        checkpoint = self.settings.checkpoint
        try:
            if peft.PeftConfig.from_pretrained(adapter, revision=revision).is_prompt_learning:
                raise BenchError(
                    f"adapter {adapter} uses prompt learning, which is not supported."
                    " Set `adapter` to one that modifies weights, such as LoRA."
                )
            self.model = peft.PeftModel.from_pretrained(self.model, adapter, revision=revision)
        except (OSError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BenchError(f"cannot load adapter {adapter} into checkpoint {checkpoint}: {cause}") from None
        # If no weight name matches, PEFT only warns, and every B matrix keeps its initial value of zero.
        has_update = any(weight.any() for name, weight in self.model.named_parameters() if "lora_B" in name)
        if not has_update and self.model.peft_config["default"].peft_type == "LORA":
            raise BenchError(
                f"adapter {adapter} modifies no weight of {checkpoint}. Set `checkpoint` to the adapter's base model."
            )

    def train_adapter(
        self, train: Sequence[Conversation], dev: Sequence[Conversation], context: Context
    ) -> dict[str, Any]:
        """Train a new adapter on `train`, keep the epoch with the lowest loss on `dev`, and return the training facts.

        The last turn of each conversation is its answer.
        """
        tuning = self.settings.tuning
        decoder_modules = set(self.model.get_decoder().modules())
        linear_names = [
            name
            for name, module in self.model.named_modules()
            if module in decoder_modules and (isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D")
        ]
        config = peft.LoraConfig(
            r=tuning.rank, lora_alpha=tuning.alpha, lora_dropout=tuning.dropout, target_modules=linear_names
        )
        self.model = peft.get_peft_model(self.model, config)
        if context.runtime.device != "cpu":  # a 7B model's activations do not fit in GPU memory with its weights
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        dev_examples = self._tokenize_examples(dev)

        def compute_dev_score() -> float:
            for module in self.model.modules():
                # In evaluation mode on a CPU, bitsandbytes repacks weights into a format that has no backward pass.
                module.training = type(module).__module__.startswith("bitsandbytes")
            batches = list(
                batch_by_token_count(
                    dev_examples, lambda example: len(example.tokens), get_max_batch_tokens(context.runtime)
                )
            )
            with torch.no_grad(), create_autocast(context.runtime):
                total_loss = sum(float(self(batch)) * _count_target_tokens(batch) for batch in batches)
            return -100 * total_loss / _count_target_tokens(dev_examples)

        training_source = create_shuffled_source(
            self._tokenize_examples(train), context.seed, lambda batch, _: batch, _count_target_tokens
        )
        return fit_on_task(self, tuning, context, training_source, compute_dev_score)

    def forward(self, examples: Sequence[TokenizedExample]) -> Tensor:
        """Return the mean cross-entropy over the target tokens of `examples`."""
        inputs = self.input_encoder.build_padded_batch([example.tokens for example in examples])
        if not self.chat_tokenizer.processor:
            inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        device = inputs["input_ids"].device
        max_length = max(example.target_length for example in examples)
        target_lengths = torch.tensor([example.target_length for example in examples], device=device)
        # [rows, max_length]. Rows are left-padded, so the targets are the last tokens.
        loss_mask = torch.arange(max_length, 0, -1, device=device) <= target_lengths[:, None]
        lm_head = self.model.get_output_embeddings()
        with lm_head.register_forward_pre_hook(lambda _, states: states[0][:, -max_length - 1 : -1][loss_mask]):
            logits = self.model(**inputs, use_cache=False).logits
        return nn.functional.cross_entropy(logits.float(), inputs["input_ids"][:, -max_length:][loss_mask])

    def build_inference_model(self) -> Any:
        """Return the model for inference. The adapter is merged into the weights unless they are quantised."""
        for name, weight in self.model.named_parameters():
            if "lora_" in name:  # PEFT loads float32, so this makes a saved adapter merge to the same weights
                weight.data = weight.data.float()
        self.adapter_config = self.model.peft_config["default"]
        self.adapter_weights = peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)
        model = self.model.get_base_model() if self.settings.quantization else self.model.merge_and_unload()
        return model.eval().requires_grad_(False)

    def save_adapter(self, directory: Path) -> None:
        """Write the adapter to `directory` in PEFT's format, so that other programs can load it."""
        self.adapter_config.save_pretrained(directory)
        save_file(self.adapter_weights, directory / "adapter_model.safetensors")

    def _tokenize_examples(self, conversations: Sequence[Conversation]) -> list[TokenizedExample]:
        prompts = self.chat_tokenizer.encode_conversations([conversation[:-1] for conversation in conversations])
        sequences = self.chat_tokenizer.encode_conversations(conversations)
        end_id = self.chat_tokenizer.tokenizer.eos_token_id
        return [
            TokenizedExample([*sequence, end_id], len(sequence) + 1 - count_common_tokens([prompt, sequence]))
            for prompt, sequence in zip(prompts, sequences, strict=True)
        ]


def _count_target_tokens(examples: Sequence[TokenizedExample]) -> int:
    return sum(example.target_length for example in examples)
