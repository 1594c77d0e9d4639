from bench.scoring.error_analysis import classify_span_errors


def test_classify_span_errors_distinguishes_each_category():
    gold = [(0, 1, "a"), (2, 4, "a"), (5, 6, "a"), (7, 8, "a")]
    predicted = [(0, 1, "b"), (2, 3, "a"), (3, 4, "a"), (7, 8, "a"), (None, None, "a")]
    expected = ["polarity", "boundary", "missed", "spurious", "spurious"]
    assert list(classify_span_errors(gold=gold, predicted=predicted)) == expected
