import time
from email.utils import formatdate

import httpx2
import pytest

from bench.system.http import parse_retry_after


@pytest.mark.parametrize(("value", "expected_s"), [("0", 0), ("120", 120), ("1.5", 1.5)])
def test_parse_retry_after_reads_seconds(value, expected_s):
    assert parse_retry_after(httpx2.Headers({"Retry-After": value})) == expected_s


@pytest.mark.parametrize(("offset_s", "expected_s"), [(600, pytest.approx(600, abs=10)), (-600, 0)])
def test_parse_retry_after_reads_a_date(offset_s, expected_s):
    date = formatdate(time.time() + offset_s, usegmt=True)
    assert parse_retry_after(httpx2.Headers({"Retry-After": date})) == expected_s


@pytest.mark.parametrize("value", ["", "soon", "-5", "1.2.3", "inf", "nan", "Fri, 32 Jan 2100 00:00:00 GMT"])
def test_parse_retry_after_ignores_an_invalid_value(value):
    assert parse_retry_after(httpx2.Headers({"Retry-After": value})) is None


@pytest.mark.parametrize("date_format", ["%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"])
def test_parse_retry_after_reads_an_obsolete_date_format(date_format):
    date = time.strftime(date_format, time.gmtime(time.time() + 600))
    assert parse_retry_after(httpx2.Headers({"Retry-After": date})) == pytest.approx(600, abs=10)


@pytest.mark.parametrize("name", ["retry-after-ms", "x-ms-retry-after-ms"])
def test_parse_retry_after_prefers_milliseconds(name):
    assert parse_retry_after(httpx2.Headers({name: "1500", "Retry-After": "2"})) == 1.5


def test_parse_retry_after_returns_none_without_the_header():
    assert parse_retry_after(httpx2.Headers()) is None
