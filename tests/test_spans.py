import pytest

from bench.contracts import Aspect, Sample
from bench.spans import get_character_span, get_position_key, get_span_text, locate, mark_aspect


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("tea Tea tea", ["Tea", "tea", "tea", "tea"], [(1, 2), (0, 1), (2, 3), (None, None)]),
        ("New York  loves new york", ["new york", "NEW YORK"], [(3, 5), (0, 2)]),
        ("teapot", ["pie", ""], [(None, None)] * 2),
        ("C is old, C# is not, nor is C++.", ["C++", "c#"], [(8, 9), (3, 4)]),
        ("The soup, I think", ["soup"], [(1, 2)]),
    ],
)
def test_locate_selects_the_first_unused_word_aligned_occurrence(text, terms, expected):
    assert [(a.start, a.end) for a in locate(text, [Aspect(term, "x") for term in terms])] == expected


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("The baker's smile", ["baker"], [(4, 9)]),
        ("汤很香汤很贵", ["汤", "汤", "汤"], [(0, 1), (3, 4), None]),
        ("party art/music", ["art", "art"], [(6, 9), None]),
        ("Die Akkulaufzeit", ["akku"], [(4, 8)]),
        ("(hot  tea), too", ["hot tea"], [(1, 9)]),
    ],
)
def test_locate_finds_the_characters_of_a_term(text, terms, expected):
    assert [get_character_span(text, a) for a in locate(text, [Aspect(term, "x") for term in terms])] == expected


@pytest.mark.parametrize("term", ["baker", "hot tea"])
def test_get_span_text_decodes_a_position_key(term):
    text = "baker's hot tea"
    (aspect,) = locate(text, [Aspect(term, "x")])
    assert get_span_text(text, *get_position_key(aspect)) == term


@pytest.mark.parametrize(
    ("text", "span", "expected"),
    [
        ("tea or tea", (0, 3), ("[[tea]] or tea", "[[tea]]")),
        ("Tea or tea's", (7, 10), ("Tea or [[tea]]'s", "[[tea]]")),
        ("tea is steaming", (0, 3), ("tea is steaming", "tea")),
        ("tea or tea", None, ("tea or tea", "tea")),
        ("tea or tea", (14, 17), ("tea or tea", "tea")),
    ],
)
def test_mark_aspect_marks_only_the_span_of_a_repeated_term(text, span, expected):
    marked = mark_aspect(Sample("1", text, aspect="tea", aspect_span=span))
    assert (marked.text, marked.aspect) == expected
