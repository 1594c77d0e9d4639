"""A conventional MSAP implementation: float32, padded batches in file order, logits at every position, no cache."""

import copy
import itertools
import random
from collections.abc import Sequence

import timm
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from bench.contracts import Example
from bench.models.prompt.classifier import MaskedLMClassifier
from bench.models.prompt.prompts import IMAGE_TOKEN_ID, MaskedPrompt

BATCH_SIZE = 32


class PlainMsap(nn.Module):
    """Uses the checkpoints and prompts of `classifier`, and a copy of its projector."""

    def __init__(self, classifier: MaskedLMClassifier) -> None:
        super().__init__()
        self.classifier = classifier
        self.device = classifier.context.runtime.device
        self.settings = settings = classifier.settings
        self.text = transformers.AutoModelForMaskedLM.from_pretrained(settings.checkpoint)
        source = f"{'local-dir' if settings.backbone.startswith('/') else 'hf-hub'}:{settings.backbone}"
        self.backbone = timm.create_model(source, pretrained=True, num_classes=0).eval().requires_grad_(False)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.backbone))
        self.projector = copy.deepcopy(classifier.network.vision.projector).float().requires_grad_(True)
        self.to(self.device)

    def build_prompt(self, example: Example) -> MaskedPrompt:
        """Return the classifier's prompt for `example`."""
        return self.classifier.prompt_builder.build_prompt(example, self.classifier.design.image_token_count)

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """Return the [examples, vocabulary] logits at the mask tokens."""
        prompts = [self.build_prompt(example) for example in examples]
        sequences = [torch.tensor(prompt.token_ids) for prompt in prompts]
        token_ids = nn.utils.rnn.pad_sequence(sequences, batch_first=True).to(self.device)
        pixels = torch.stack([self.transform(Image.open(example.image).convert("RGB")) for example in examples])
        grid = nn.functional.adaptive_avg_pool2d(
            self.backbone.forward_features(pixels.to(self.device)), self.classifier.design.image_tokens
        )
        embeddings = self.text.get_input_embeddings()(token_ids.clamp(min=0))
        embeddings = embeddings.masked_scatter(
            (token_ids == IMAGE_TOKEN_ID)[..., None], self.projector(grid.flatten(2).transpose(1, 2))
        )
        logits: Tensor = self.text(inputs_embeds=embeddings, attention_mask=token_ids != 0).logits
        return logits[range(len(examples)), [prompt.mask_index for prompt in prompts]]

    @torch.no_grad()
    def predict_labels(self, examples: Sequence[Example]) -> list[str]:
        """Return the most likely label of each of `examples`."""
        self.text.eval()
        labels = list(self.classifier.label_token_ids)
        token_ids = list(self.classifier.label_token_ids.values())
        batches = itertools.batched(examples, BATCH_SIZE, strict=False)
        return [labels[index] for batch in batches for index in self(batch)[:, token_ids].argmax(1).tolist()]

    def fit(self, train: Sequence[Example], dev: Sequence[Example], epoch_count: int) -> None:
        """Train on `train` for `epoch_count` epochs, and keep the weights with the best accuracy on `dev`."""
        optimizer = torch.optim.AdamW([p for p in self.parameters() if p.requires_grad], self.settings.learning_rate)
        best_correct_count = -1
        best_state = self.state_dict()
        for epoch in range(epoch_count):
            self.text.train()
            for batch in itertools.batched(random.Random(epoch).sample(train, len(train)), BATCH_SIZE, strict=False):
                target_ids = [self.classifier.label_token_ids[str(example.label)] for example in batch]
                nn.functional.cross_entropy(self(batch), torch.tensor(target_ids, device=self.device)).backward()
                optimizer.step()
                optimizer.zero_grad()
            predicted = self.predict_labels(dev)
            correct_count = sum(label == example.label for label, example in zip(predicted, dev, strict=True))
            if correct_count >= best_correct_count:
                best_correct_count = correct_count
                best_state = copy.deepcopy(self.state_dict())
        self.load_state_dict(best_state)
