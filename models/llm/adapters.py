"""The in-context adapters, at the import paths that presets refer to and run identities hash."""

lazy from .api_model import ApiModel
lazy from .local_model import LocalModel

__all__ = ["ApiModel", "LocalModel"]
