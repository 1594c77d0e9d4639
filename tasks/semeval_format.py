"""Parses the XML of SemEval-2014 Task 4, SemEval-2015 Task 12, SemEval-2016 Task 5 and MAMS."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from bench.data.tabular import Row

from .annotated_posts import AnnotatedPost, LabelledSpan, create_rows, create_term_pattern
from .data_file import DETECTION_CHARACTERS, DataFile

TERM_ATTRIBUTES = {"aspectTerm": "term", "Opinion": "target"}
"""Maps each element that annotates an aspect to the attribute that holds its term."""
MAX_XML_DEPTH = 20
CONFLICT_LABEL = "conflict"


@dataclass
class _Sentence:
    line_number: int
    id: str
    text_chunks: list[str] = field(default_factory=list)
    annotations: list[tuple[int, str, dict[str, str]]] = field(default_factory=list)
    """The line number, term and attributes of each aspect element."""


class _SentenceCollector:
    """Collects <sentence> elements. It uses expat directly, because ElementTree reports no line numbers."""

    def __init__(self, file: DataFile) -> None:
        self._file = file
        self._sentences: list[_Sentence] = []
        self._open_tags: list[str] = []
        # Whitespace before the XML declaration is a syntax error.
        self._document = file.text.lstrip()
        self._line_offset = file.text.count("\n", 0, len(file.text) - len(self._document))
        self._parser = expat.ParserCreate()
        self._parser.StartDoctypeDeclHandler = self._reject_doctype
        self._parser.StartElementHandler = self._start_element
        self._parser.EndElementHandler = lambda _: self._open_tags.pop()
        self._parser.CharacterDataHandler = self._append_text

    def collect_sentences(self) -> list[_Sentence]:
        """Return the file's sentences. Malformed XML raises `BenchError`."""
        try:
            self._parser.Parse(self._document, True)
        except expat.ExpatError as error:
            raise self._file.create_error(
                error.lineno + self._line_offset, f"not valid XML: {expat.ErrorString(error.code)}"
            ) from None
        return self._sentences

    def _get_line_number(self) -> int:
        return self._parser.CurrentLineNumber + self._line_offset

    def _reject_doctype(self, *_: object) -> None:
        # Entities can be declared only in a DTD, so this precludes entity expansion and external entities.
        raise self._file.create_error(
            self._get_line_number(), "a DOCTYPE is not accepted, because it can declare entities. Remove it."
        )

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        line_number = self._get_line_number()
        if len(self._open_tags) >= MAX_XML_DEPTH:
            raise self._file.create_error(line_number, f"the XML is nested more than {MAX_XML_DEPTH} levels deep")
        if tag == "sentence":
            if tag in self._open_tags:
                raise self._file.create_error(line_number, "a <sentence> is nested in another <sentence>")
            self._sentences.append(_Sentence(line_number, attributes.get("id", "")))
        elif tag in TERM_ATTRIBUTES and "sentence" in self._open_tags:
            term = attributes.get(TERM_ATTRIBUTES[tag], "").strip()
            if tag == "aspectTerm" and not term:
                raise self._file.create_error(line_number, "an <aspectTerm> needs a `term` attribute")
            if tag == "aspectTerm" or term not in ("", "NULL"):  # other opinions have only a category
                self._sentences[-1].annotations.append((line_number, term, attributes))
        self._open_tags.append(tag)

    def _append_text(self, chunk: str) -> None:
        if "text" in self._open_tags and "sentence" in self._open_tags:
            self._sentences[-1].text_chunks.append(chunk)


def detect_semeval(file: DataFile) -> bool:
    """Return whether `file` is XML with a <sentences> or <Reviews> element, or has an XML prolog."""
    has_root = re.search(r"<(\?xml|!DOCTYPE|sentences|Reviews)\b", file.text[:DETECTION_CHARACTERS])
    return file.head[0].startswith("<") and bool(has_root)


def parse_semeval(file: DataFile) -> Iterator[Row]:
    """Return a row for each <sentence> of `file` that has a text or an aspect term."""
    sentences = _SentenceCollector(file).collect_sentences()
    if not any(sentence.annotations for sentence in sentences):
        raise file.create_error(
            1, "no <sentence> has an <aspectTerm>, or an <Opinion> with a `target`. Aspect categories are not read."
        )
    posts = (_convert_sentence(file, sentence) for sentence in sentences)
    return create_rows(file, (post for post in posts if post.text))


def _convert_sentence(file: DataFile, sentence: _Sentence) -> AnnotatedPost:
    raw_text = "".join(sentence.text_chunks)
    text = raw_text.strip()
    indent = len(raw_text) - len(raw_text.lstrip())
    drops_conflict = bool(file.label_map) and CONFLICT_LABEL not in map(str.casefold, file.label_map)
    spans = []
    for line_number, term, attributes in sentence.annotations:
        label = file.parse_polarity(line_number, attributes.get("polarity", "").strip())
        if not re.fullmatch(r"\d{1,9}", offset := attributes.get("from", "").strip()):
            raise file.create_error(line_number, f"`from` should be a character offset, not {offset[:80]!r}")
        # An editor that changes whitespace shifts the offsets, so the occurrence nearest to `from` is selected.
        occurrences = [match.span(1) for match in re.finditer(f"(?=({create_term_pattern(term)}))", text)]
        if not occurrences:
            raise file.create_error(line_number, f"the term {term[:80]!r} does not occur in the sentence's <text>")
        _, start, end = min((abs(span[0] + indent - int(offset)), *span) for span in occurrences)
        if not (drops_conflict and label == CONFLICT_LABEL):
            spans.append(LabelledSpan(start, end, label))
    return AnnotatedPost(sentence.line_number, text, spans, {"id": sentence.id})
