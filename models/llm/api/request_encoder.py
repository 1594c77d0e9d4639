"""Encodes requests as chat completions bodies, and derives the keys of their saved replies."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from bench.system.hashing import hash_values

from ..prompting.conversation import Conversation, PromptImage, PromptPart, Request
from .providers import RequestFields
from .request_fields import RequestPlan
from .settings import ApiSettings

IMAGE_CACHE_SIZE = 256
JPEG_QUALITY = 90
SEED_MODULUS = 2**31


@dataclass(frozen=True)
class EncodedRequest:
    conversation: Conversation
    body: RequestFields
    key: str
    """Identifies the reply. For a deterministic request, it depends on `body` alone."""
    released_key: str | None
    """The key under which version 1 of the adapter saved an equivalent reply."""


class RequestEncoder:
    """Builds request bodies. A body is hashed into the key of its saved reply, so any change invalidates those."""

    def __init__(self, settings: ApiSettings, plan: RequestPlan, seed: int) -> None:
        self.settings = settings
        self.plan = plan
        self.seed = seed
        # The images of the demonstrations recur in every request.
        self._get_data_url = lru_cache(IMAGE_CACHE_SIZE)(self._encode_data_url)

    def encode_request(self, request: Request) -> EncodedRequest:
        """Return the JSON body and the keys of `request`."""
        messages = [{"role": turn.role, "content": self._encode_content(turn.parts)} for turn in request.conversation]
        body = {**self.plan.fields, "messages": messages}
        draw = (self.seed, request.sample.id)
        is_deterministic = body.get("temperature") == 0
        if not is_deterministic and (seed_field := self.settings.get_provider().seed_field):
            body.setdefault(seed_field, int(hash_values(*draw), 16) % SEED_MODULUS)
        released_fields = self.plan.released_fields
        return EncodedRequest(
            request.conversation,
            body,
            key=hash_values(body) if is_deterministic else hash_values(body, "sampled", *draw),
            released_key=hash_values({**released_fields, "messages": messages}, *draw) if released_fields else None,
        )

    def _encode_content(self, parts: Sequence[PromptPart]) -> object:
        if len(parts) == 1 and isinstance(parts[0], str):
            return parts[0]
        return [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": self._get_data_url(part)}}
            for part in parts
        ]

    def _encode_data_url(self, image: PromptImage) -> str:
        buffer = io.BytesIO()
        image.load(self.settings.max_image_size).save(buffer, "JPEG", quality=JPEG_QUALITY)
        return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
