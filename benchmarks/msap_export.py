"""Exports MSAP to ONNX for the peers, as an image graph and a text graph, so that each has its own batch size."""

from pathlib import Path

import torch
from torch import Tensor, nn

from bench.models.prompt.classifier import MaskedLMClassifier
from bench.models.prompt.prompts import IMAGE_TOKEN_ID


class ImageGraph(nn.Module):
    """Maps uint8 pixels of [images, size, size, 3] to image tokens of [images, tokens, width]."""

    def __init__(self, classifier: MaskedLMClassifier) -> None:
        super().__init__()
        self.vision = classifier.network.vision

    def forward(self, pixels: Tensor) -> Tensor:
        backbone = self.vision.backbone
        features = backbone.model.forward_features((pixels.float().permute(0, 3, 1, 2) - backbone.mean) / backbone.std)
        return self.vision.projector(backbone._pool_features(features))


class TextGraph(nn.Module):
    """Maps padded prompts to label probabilities. BERT's head runs only at the mask token, for the label words."""

    def __init__(self, classifier: MaskedLMClassifier) -> None:
        super().__init__()
        text = classifier.network.text
        label_token_ids = list(classifier.label_token_ids.values())
        self.bert = text.bert
        self.transform = text.cls.predictions.transform
        self.label_weight = nn.Buffer(text.get_output_embeddings().weight[label_token_ids])
        self.label_bias = nn.Buffer(text.get_output_embeddings().bias[label_token_ids])
        self.pad_token_id = text.config.pad_token_id
        self.mask_token_id = classifier.prompt_builder.tokenizer.mask_token_id

    def forward(self, token_ids: Tensor, image_tokens: Tensor) -> Tensor:
        width = image_tokens.shape[-1]
        is_image = token_ids == IMAGE_TOKEN_ID
        image_indices = (is_image.long().cumsum(1) - 1).clamp(min=0)
        embeddings = torch.where(
            is_image[..., None],
            image_tokens.gather(1, image_indices[..., None].expand(-1, -1, width)),
            self.bert.embeddings.word_embeddings(token_ids.clamp(min=0)),
        )
        attention_bias = (token_ids == self.pad_token_id)[:, None, None].float() * -1e9
        states = self.bert.encoder(self.bert.embeddings(inputs_embeds=embeddings), attention_bias)[0]
        mask_states = (states * (token_ids == self.mask_token_id)[..., None]).sum(1)
        return nn.functional.linear(self.transform(mask_states), self.label_weight, self.label_bias).softmax(-1)


def export_graphs(classifier: MaskedLMClassifier, directory: Path) -> None:
    """Write image.onnx and text.onnx for `classifier`, which must have a BERT and a timm backbone, into `directory`."""
    size = classifier.network.vision.backbone.image_size
    batch = {0: "batch"}
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    token_ids = torch.ones(2, 16, dtype=torch.long)
    image_tokens = torch.zeros(2, classifier.design.image_token_count, classifier.network.width)
    for name, graph, inputs, dynamic_shapes in (
        ("image", ImageGraph(classifier), (pixels,), [batch]),
        ("text", TextGraph(classifier), (token_ids, image_tokens), [batch | {1: "length"}, batch]),
    ):
        torch.onnx.export(
            graph.eval(), inputs, directory / f"{name}.onnx", dynamic_shapes=dynamic_shapes, verbose=False
        )
