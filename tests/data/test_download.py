import hashlib
import itertools
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from servers import serving

from bench.contracts import Download
from bench.data import download as downloader
from bench.data.download import download_files

CONTENT = bytes(range(256)) * 400
FILE = Download(Path("data/set/file"), "https://example.invalid/pinned/file", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def shorten_backoff(monkeypatch):
    monkeypatch.setattr(downloader, "INITIAL_DELAY_S", 0.001)


@pytest.fixture
def delays(monkeypatch):
    """The downloader's requested delays, in seconds. It does not wait for them."""
    requested = []
    monkeypatch.setattr(downloader, "INITIAL_DELAY_S", 1)
    monkeypatch.setattr(downloader._Downloader, "_sleep", lambda _, delay_s: requested.append(delay_s))
    return requested


def list_files(count):
    return [Download(Path(f"data/set/{index}"), f"{FILE.url}{index}", FILE.checksum) for index in range(count)]


@pytest.mark.parametrize("supports_ranges", [True, False])
@pytest.mark.parametrize("attempt_count", [1, 2])
def test_download_resumes_after_a_dropped_connection(monkeypatch, supports_ranges, attempt_count):
    """With one attempt the next command resumes it, and with two the same command does."""
    monkeypatch.setattr(downloader, "MAX_ATTEMPT_COUNT", attempt_count)
    requests = []

    def respond(request):
        requests.append((request.path, request.headers.get("Range")))
        if len(requests) == 1:
            return 200, CONTENT[:70000], {"Content-Length": len(CONTENT), "Connection": "close"}
        return (206, CONTENT[70000:]) if supports_ranges else (200, CONTENT)

    with serving(respond) as url:
        assert len(download_files([FILE], Path("data"), url)) == 2 - attempt_count
        assert FILE.path.exists() == (attempt_count == 2)
        assert download_files([FILE], Path("data"), url) == download_files([FILE], Path("data"), url) == []
    assert FILE.path.read_bytes() == CONTENT
    assert requests == [("/pinned/file", None), ("/pinned/file", "bytes=70000-")]


def test_download_retries_through_a_rate_limit(capsys):
    request_indices = itertools.count()
    with serving(lambda _: (429, b"") if 10 <= next(request_indices) < 60 else (200, CONTENT)) as url:
        assert download_files(list_files(30), Path("data"), url) == []
    assert all(download.path.read_bytes() == CONTENT for download in list_files(30))
    assert "HTTP 429" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("retry_after", "expected"),
    [(None, [1, 2, 4]), ("3", [3, 3, 4]), ("date", [600] * 3), ("soon", [1, 2, 4]), ("-5", [1, 2, 4])],
)
def test_download_honours_retry_after(delays, retry_after, expected):
    value = formatdate(time.time() + 600, usegmt=True) if retry_after == "date" else retry_after
    headers = {"Retry-After": value} if value else {}
    with serving(lambda _: (429, b"", headers) if len(delays) < 3 else (200, CONTENT)) as url:
        assert download_files([FILE], Path("data"), url) == []
    assert delays == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("status", [429, 503])
def test_download_stops_requesting_from_an_unavailable_server(delays, status):
    requested_paths = set()
    with serving(lambda request: requested_paths.add(request.path) or (status, b"")) as url:
        errors = download_files(list_files(100), Path("data"), url)
    assert len(errors) == 100
    assert str(status) in errors[0]
    assert len(requested_paths) <= 2 * downloader.CONNECTION_COUNT


def test_download_does_not_retry_a_missing_file(delays):
    with serving(lambda _: (404, b"")) as url:
        assert "404" in download_files([FILE], Path("data"), url)[0]
    assert delays == []


def test_download_discards_content_with_a_wrong_checksum():
    with serving(lambda _: (200, b"something else")) as url:
        assert "checksum" in download_files([FILE], Path("data"), url)[0]
    assert not list(FILE.path.parent.iterdir())


def test_download_does_not_overwrite_a_modified_file():
    FILE.path.parent.mkdir(parents=True)
    FILE.path.write_text("mine")
    with serving(lambda _: (200, CONTENT)) as url:
        assert "was not modified" in download_files([FILE], Path("data"), url)[0]
    assert FILE.path.read_text() == "mine"


def test_download_accepts_a_git_blob_id_as_checksum():
    blob = subprocess.run(["git", "hash-object", "--stdin"], input=CONTENT, capture_output=True, check=True).stdout
    with serving(lambda _: (200, CONTENT)) as url:
        assert download_files([Download(FILE.path, FILE.url, f"git:{blob.decode().strip()}")], Path("data"), url) == []
