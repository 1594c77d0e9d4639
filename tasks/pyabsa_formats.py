"""Parses the four formats of PyABSA's datasets (github.com/yangheng95/ABSADatasets): APC, ATEPC, ASTE and ACOS."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, groupby

from bench.data.aspect_reader import parse_aspect_rows
from bench.data.sample_reader import ASPECT_PLACEHOLDER
from bench.data.tabular import Row, parse_rows

from .annotated_posts import (
    AnnotatedPost,
    LabelledSpan,
    convert_word_range,
    create_rows,
    create_term_pattern,
    merge_repeated_posts,
)
from .data_file import DETECTION_CHARACTERS, DataFile, NumberedLine

ATEPC_LINE = re.compile(r"(?:(?P<word>\S+)\s+)?(?P<tag>O|[BI]-ASP)\s+(?P<polarity>\S+)")
"""The word is absent if it was a whitespace character."""
ATEPC_PADDING = ("-100", "-999")
ASTE_SEPARATOR = "####"
IMPLICIT_ASPECT = "NULL"
ACOS_SEPARATOR = re.compile(r"(?:####|\t)(?=-?\d+,-?\d+ )")
ACOS_QUADRUPLE = re.compile(r"(-?\d{1,9}),(-?\d{1,9}) \S+ ([012]) -?\d+,-?\d+")
"""The aspect's word range with an exclusive end, its category, its polarity, and the opinion's word range."""
ACOS_POLARITIES = ("negative", "neutral", "positive")


def detect_apc(file: DataFile) -> bool:
    """Return whether the first line of `file` has $T$, and the next two do not."""
    has_placeholder = [ASPECT_PLACEHOLDER in line for line in file.head[:3]]
    return has_placeholder == [True, False, False] and not file.is_json


def parse_apc(file: DataFile) -> Iterator[Row]:
    """Return the rows of `file`, in which each sample is a text with $T$, its aspect and its label."""
    posts = (_parse_apc_sample(file, lines) for lines in batched(file.split_lines(), 3, strict=False))
    return create_rows(file, merge_repeated_posts(file, posts))


def _parse_apc_sample(file: DataFile, lines: Sequence[NumberedLine]) -> AnnotatedPost:
    line_number, template = lines[0]
    if len(lines) < 3 or any(ASPECT_PLACEHOLDER in line.text for line in lines[1:]):
        raise file.create_error(
            line_number, "a sample should be three lines: a text with $T$, its aspect and its label"
        )
    # Whitespace is normalised, because the copies of one text differ in the spaces around $T$.
    template, term = " ".join(template.split()), " ".join(lines[1].text.split())
    label = file.parse_polarity(*lines[2])
    # Some published samples have no $T$, and a few of those misspell the term.
    match = re.search(re.escape(ASPECT_PLACEHOLDER), template) or next(iter(_find_term(template, term)), None)
    if not match and file.kind == "aspect":
        return AnnotatedPost(line_number, template, [], unlocated_aspects=[{"term": term, "label": label}])
    if not match:
        raise file.create_error(line_number, f"the text has neither $T$ nor its aspect {term[:80]!r}")
    span = LabelledSpan(match.start(), match.start() + len(term), label)
    return AnnotatedPost(line_number, template.replace(ASPECT_PLACEHOLDER, term), [span])


def _find_term(text: str, term: str) -> list[re.Match[str]]:
    """Return the whole-word occurrences of `term` in `text` or, without any, all case-insensitive ones."""
    pattern = create_term_pattern(term)
    return [*re.finditer(rf"(?<!\w){pattern}(?!\w)", text)] or [*re.finditer(pattern, text, re.IGNORECASE)]


def detect_atepc(file: DataFile) -> bool:
    """Return whether `file` starts with a word, a tag and a polarity, and has a B-ASP tag."""
    return bool(ATEPC_LINE.fullmatch(file.head[0])) and "B-ASP" in file.text


def parse_atepc(file: DataFile) -> Iterator[Row]:
    """Return the rows of `file`, which has a line for each word and a blank line after each sentence."""
    # Consecutive lines have the same difference between line number and index.
    groups = groupby(enumerate(file.split_lines()), key=lambda item: item[1].line_number - item[0])
    sentences = [[line for _, line in group] for _, group in groups]
    if len(sentences) > 1 and all(len(lines) == 1 for lines in sentences):
        raise file.create_error(
            sentences[0][0].line_number + 1, "every word is followed by a blank line, which should end a sentence"
        )
    return create_rows(file, merge_repeated_posts(file, (_parse_atepc_sentence(file, lines) for lines in sentences)))


def _parse_atepc_sentence(file: DataFile, lines: Sequence[NumberedLine]) -> AnnotatedPost:
    words: list[str] = []
    word_ranges: list[tuple[int, int, str]] = []
    previous_tag = "O"
    for line_number, line in lines:
        if not (match := ATEPC_LINE.fullmatch(line)):
            raise file.create_error(line_number, "a line should be a word, a tag (O, B-ASP or I-ASP) and a polarity")
        if not match["word"]:
            continue
        # An aspect with the padding value is labelled in another copy of the sentence.
        if match["tag"] != "O" and match["polarity"] not in ATEPC_PADDING:
            label = file.parse_polarity(line_number, match["polarity"])
            start = len(words)
            if match["tag"] == "I-ASP" and previous_tag == "O":
                raise file.create_error(line_number, "the tag I-ASP does not continue an aspect")
            # Where aspects overlap, the labelled one may start at an I-ASP tag of the other.
            if match["tag"] == "I-ASP" and word_ranges and word_ranges[-1][1:] == (start, label):
                start = word_ranges.pop()[0]
            word_ranges.append((start, len(words) + 1, label))
        words.append(match["word"])
        previous_tag = match["tag"]
    spans = [convert_word_range(words, *word_range) for word_range in word_ranges]
    return AnnotatedPost(lines[0].line_number, " ".join(words), spans)


def detect_aste(file: DataFile) -> bool:
    """Return whether the first line of `file` has #### before a list."""
    return bool(re.search(rf"{ASTE_SEPARATOR}\s*\[", file.head[0])) and not file.is_json


def parse_aste(file: DataFile) -> Iterator[Row]:
    """Return the rows of `file`, in which each line is a text, ####, and (aspect, opinion, polarity) triplets."""
    return create_rows(file, (_parse_aste_line(file, *line) for line in file.split_lines()))


def _parse_aste_line(file: DataFile, line_number: int, line: str) -> AnnotatedPost:
    text, _, literal = line.rpartition(ASTE_SEPARATOR)
    words = text.split()
    format_error = file.create_error(line_number, "a line should be a text, then ####[([0, 1], [3], 'POS'), ...]")
    try:
        triplets = ast.literal_eval(literal.strip())
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        raise format_error from None
    if not (words and isinstance(triplets, list)):
        raise format_error
    spans = []
    for triplet in triplets:
        match triplet:
            case [[-1] | [-1, -1], _, _]:  # an implicit aspect
                continue
            # The indices are those of every word, or of the first and the last.
            case [[int(first), *_] as indices, [*_], str(polarity)] if isinstance(last := indices[-1], int):
                label = file.parse_polarity(line_number, polarity)
                spans.append(_convert_checked_range(file, line_number, words, range(first, last + 1), label))
            case _:
                raise format_error
    return AnnotatedPost(line_number, " ".join(words), spans)


def _convert_checked_range(
    file: DataFile, line_number: int, words: Sequence[str], indices: range, label: str
) -> LabelledSpan:
    if not 0 <= indices.start < indices.stop <= len(words):
        raise file.create_error(
            line_number,
            f"the indices {indices.start} to {indices.stop - 1} are not among the text's {len(words)} words",
        )
    return convert_word_range(words, indices.start, indices.stop, label)


def detect_acos_text(file: DataFile) -> bool:
    """Return whether the first line of `file` has a quadruple after #### or a tab."""
    return any(map(ACOS_QUADRUPLE.match, ACOS_SEPARATOR.split(file.head[0])[1:])) and not file.is_json


def parse_acos_text(file: DataFile) -> Iterator[Row]:
    """Return the rows of `file`, in which each line is a text and its quadruples."""
    return create_rows(file, (_parse_acos_line(file, *line) for line in file.split_lines()))


def _parse_acos_line(file: DataFile, line_number: int, line: str) -> AnnotatedPost:
    text, *fields = ACOS_SEPARATOR.split(line)
    matches = [match for field in fields if (match := ACOS_QUADRUPLE.fullmatch(field.strip()))]
    if not fields or len(matches) < len(fields) or ASTE_SEPARATOR in text:
        raise file.create_error(
            line_number, "a line should be a text, then quadruples such as ####0,1 FOOD#STYLE 2 3,4"
        )
    words = text.split()
    spans = [
        _convert_checked_range(file, line_number, words, range(int(start), int(end)), ACOS_POLARITIES[int(polarity)])
        for start, end, polarity in (match.groups() for match in matches)
        if (start, end) != ("-1", "-1")  # an implicit aspect
    ]
    return AnnotatedPost(line_number, " ".join(words), spans)


def detect_acos_json(file: DataFile) -> bool:
    """Return whether `file` is JSON whose `labels` lists have `aspect` and `polarity` keys, on a kind with aspects."""
    patterns = (r'"labels"\s*:\s*\[\s*\{', r'"aspect"\s*:', r'"polarity"\s*:')
    has_keys = all(re.search(pattern, file.text[:DETECTION_CHARACTERS]) for pattern in patterns)
    return file.kind != "coarse" and file.is_json and has_keys


def parse_acos_json(file: DataFile) -> Iterator[Row]:
    """Yield the rows of `file`, in which each object has `text`, and `labels` with an `aspect` and a `polarity`."""
    posts = (_parse_acos_row(file, row) for row in parse_rows(file.path, file.text, ["text", "labels"]))
    for row in create_rows(file, posts):
        # The task may set `columns = { aspects = "labels" }`.
        yield Row(row.path, row.line, {**row.cells, "labels": row.cells["aspects"]})


def _parse_acos_row(file: DataFile, row: Row) -> AnnotatedPost:
    """Return the post in `row`. ACOS has no positions, so a term's nth distinct label takes its nth occurrence."""
    text = row.get_text("text")
    pairs = dict.fromkeys(
        (item.get_text("aspect"), file.parse_polarity(row.line, item.get_text("polarity")))
        for item in parse_aspect_rows(row, "labels")
    )
    label_counts: Counter[str] = Counter()
    spans = []
    for term, label in pairs:
        if term == IMPLICIT_ASPECT:
            continue
        if not (term and (matches := _find_term(text, term))):
            raise row.create_error(f"the aspect {term[:80]!r} does not occur in the text")
        spans.append(LabelledSpan(*matches[min(label_counts[term], len(matches) - 1)].span(), label))
        label_counts[term] += 1
    return AnnotatedPost(row.line, text, spans, row.cells)
