"""Converts a table row to a sample, for task files and for `bench predict`."""

import re
from pathlib import Path

from bench.contracts import FileSchema, ImageMode, Sample
from bench.data.tabular import Row

ASPECT_PLACEHOLDER = "$T$"
_PATTERN_FIELD = re.compile(r"\{([^{}/\\]+)\}")
_FORMULA_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#ERROR!"}


class SampleReader:
    def __init__(self, schema: FileSchema, image_mode: ImageMode) -> None:
        self.schema = schema
        self.image_mode = image_mode
        fields = _PATTERN_FIELD.findall(str(schema.images or ""))
        # If `schema.images` is a pattern such as photos/{id}.jpg, these are the columns in it.
        self._pattern_fields: list[str] = fields if fields and schema.images and not schema.images.is_dir() else []

    def get_column_name(self, column: str) -> str:
        """Return the file's name for the standard `column`."""
        return self.schema.columns.get(column, column)

    def list_image_columns(self) -> list[str]:
        """Return the file's columns that are required for images or captions."""
        if self.image_mode == "captions":
            return [self.get_column_name("caption" if self.schema.captions is None else "image")]
        return [*map(self.get_column_name, self._pattern_fields)] if self.image_mode == "pictures" else []

    def read_sample(self, row: Row, default_id: str) -> Sample:
        """Return the sample in `row`, without its aspect. It gets `default_id` if the row has no id."""
        text = row.get_text(self.get_column_name("text"))
        image_name = row.get_text(self.get_column_name("image"))
        if text in _FORMULA_ERRORS:
            raise row.create_error(
                f"the text is {text}: a spreadsheet evaluated it as a formula. Format the column as text."
            )
        image = self._resolve_image(row, image_name) if self.image_mode == "pictures" else None
        caption = self._get_caption(row, image_name) if self.image_mode == "captions" else None
        if not (text or image_name or image or caption):
            raise row.create_error(f"{self.get_column_name('text')!r} is empty, and the row names no image")
        return Sample(row.get_identifier(self.get_column_name("id")) or default_id, text, image, caption)

    def _get_caption(self, row: Row, image_name: str) -> str | None:
        if self.schema.captions is None:
            return row.get_text(self.get_column_name("caption"))
        return self.schema.captions.get(image_name, None if image_name else "")

    def _resolve_image(self, row: Row, image_name: str) -> Path | None:
        if not self._pattern_fields:
            return (self.schema.images or row.path.parent) / image_name.replace("\\", "/") if image_name else None
        values = {field: row.get_identifier(self.get_column_name(field)) for field in self._pattern_fields}
        if not all(values.values()):
            return None
        return Path(_PATTERN_FIELD.sub(lambda match: values[match[1]], str(self.schema.images)))
