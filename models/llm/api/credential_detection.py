"""Detects credentials in `options`, which is copied to run records and row names."""

import re
from collections.abc import Mapping

# Local servers accept placeholder keys such as "x". Searching for those would match ordinary text.
MIN_SECRET_LENGTH = 8

_CREDENTIAL_NAME = re.compile(
    r"(api|access|secret|private|subscription|license|virtual|auth)_?key|secret|passw(or)?d|passphrase|credential"
    r"|authorization|cookie|(^|_)(auth|bearer|jwt|signature)$|(?<!cache)(^|_)keys?$"
    r"|(?<!eos)(?<!bos)(?<!pad)(?<!stop)(^|_)token$"
)
_CREDENTIAL_VALUE = re.compile(
    r"\b(sk|pk|gsk|xai|hf|ghp|nvapi|pplx)[-_][\w-]{16,}|\bAIza[\w-]{30,}|\bAKIA[A-Z0-9]{16}|\beyJ[\w-]{10,}\.[\w-]{10,}"
    r"|^(Bearer|Basic) \S{8,}$|://[^/\s]+@|[?&][\w-]*(key|token|sig|secret)="
)


def find_credential(value: object, api_key: str = "", path: tuple[str, ...] = ()) -> str | None:
    """Return the dotted path of the first string in `value` that contains `api_key` or resembles a credential.

    Both the string and the names on its `path` are examined.
    """
    if isinstance(value, Mapping):
        children = [((*path, str(name)), child) for name, child in value.items()]
    elif isinstance(value, list | tuple):
        children = [(path, child) for child in value]
    elif isinstance(value, str):
        has_api_key = len(api_key) >= MIN_SECRET_LENGTH and api_key in value
        is_credential = has_api_key or _CREDENTIAL_VALUE.search(value) or any(map(_is_credential_name, path))
        return ".".join(path) if is_credential else None
    else:
        return None
    return next(filter(None, (find_credential(child, api_key, child_path) for child_path, child in children)), None)


def _is_credential_name(name: str) -> bool:
    snake_case_name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(_CREDENTIAL_NAME.search(snake_case_name))
