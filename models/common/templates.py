"""The prompt template syntax: text with `{slot}` fields. Sample text fills slots and is never parsed."""

from collections.abc import Collection
from dataclasses import dataclass
from string import Formatter

from bench.errors import describe_unknown_name


@dataclass(frozen=True)
class Slot:
    name: str
    argument: str = ""
    """The text after the colon in `{name:argument}`."""


def parse_template(template: str, allowed_slots: Collection[str], question: str | None = None) -> list[str | Slot]:
    """Return the literal strings and slots of `template`, in order. Adjacent literals are merged.

    `{question:default}` is replaced by `question`, or by its default text if `question` is empty. Any other slot
    that is not in `allowed_slots` raises `ValueError`.
    """
    parts: list[str | Slot] = []

    def append_literal(text: str) -> None:
        if parts and isinstance(parts[-1], str):
            parts[-1] += text
        elif text:
            parts.append(text)

    for literal, name, argument, _ in Formatter().parse(template):
        append_literal(literal)
        if name == "question":
            append_literal(question or argument or "")
        elif name in allowed_slots:
            parts.append(Slot(str(name), argument or ""))
        elif name is not None:
            problem = describe_unknown_name("template slot", name, [*allowed_slots, "question"])
            raise ValueError(problem + " Write {{ and }} for literal braces.")
    return parts


def list_slot_names(parts: Collection[str | Slot]) -> list[str]:
    """Return the name of each slot in `parts`, in order and including repeats."""
    return [part.name for part in parts if isinstance(part, Slot)]
