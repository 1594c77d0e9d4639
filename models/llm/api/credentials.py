"""Reads and redacts secrets. OPENAI_API_KEY is sent only to OpenAI's URL, unless `api_key_env` names it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from bench.errors import BenchError

from .credential_detection import MIN_SECRET_LENGTH
from .request_fields import merge_fields
from .settings import OPENAI_URL, ApiSettings


def is_openai_url(base_url: str) -> bool:
    """Return whether `base_url` is OpenAI's API."""
    return base_url.rstrip("/") == OPENAI_URL


def read_api_key(settings: ApiSettings) -> str | None:
    """Return the key from the environment variable that `settings` selects, or None if the server needs no key."""
    has_url_override = os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", OPENAI_URL)
    if has_url_override and "base_url" not in settings.model_fields_set:
        raise BenchError(
            "the environment variable OPENAI_BASE_URL is set, but it is ignored."
            " Set `base_url` instead, so that the run record names the server."
        )
    variable_name = settings.api_key_env or ("OPENAI_API_KEY" if is_openai_url(settings.base_url) else None)
    return _read_secret(variable_name) if variable_name else None


@dataclass(frozen=True, repr=False)
class Credentials:
    """The secrets of one run. They are added to a request only when it is sent."""

    api_key: str | None
    values_by_path: Mapping[str, str]
    """The values of `options_env`."""

    @classmethod
    def read_environment(cls, settings: ApiSettings) -> Self:
        """Return the values of the environment variables that `settings` names."""
        return cls(read_api_key(settings), {path: _read_secret(name) for path, name in settings.options_env.items()})

    def add_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of the request `body` with the secret fields."""
        result = dict(body)
        for path, value in self.values_by_path.items():
            fields: Any = value
            for name in reversed(path.split(".")):
                fields = {name: fields}
            result = merge_fields(result, fields)
        return result

    def redact_text(self, text: str) -> str:
        """Return `text` with each secret replaced by "[key]"."""
        for secret in (self.api_key or "", *self.values_by_path.values()):
            if len(secret) >= MIN_SECRET_LENGTH:
                text = text.replace(secret, "[key]")
        return text


def _read_secret(variable_name: str) -> str:
    api_key = os.environ.get(variable_name, "").strip()
    if not api_key:
        raise BenchError(f"the environment variable {variable_name} is not set. Set it to the API key.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise BenchError(
            f"the API key in {variable_name} contains a line break or another character that is not printable ASCII."
        )
    return api_key
