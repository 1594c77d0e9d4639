"""Downloads pinned files. A file gets its final name only after its checksum is verified."""

import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import tenacity
from filelock import FileLock

from bench.contracts import Download
from bench.system.console import log_message, show_progress
from bench.system.hashing import hash_file
from bench.system.http import parse_retry_after

CONNECTION_COUNT = 8
# The first delay between attempts at one file. It doubles with each attempt.
INITIAL_DELAY_S = 1.0
# A failed connection or a server error is given up after this many attempts at one file.
MAX_ATTEMPT_COUNT = 4
# GitHub blocks a rate-limited address for 30 minutes, so a 429 is retried for longer than that.
RATE_LIMIT_TIMEOUT_S = 3900.0
MAX_BACKOFF_S = 300.0


def download_files(downloads: Sequence[Download], data_directory: Path, mirror: str | None = None) -> list[str]:
    """Fetch the `downloads` that are not in `data_directory` yet, and return an error message for each failure.

    `mirror` replaces the scheme and host of each URL.
    """
    errors = [
        f"{d.path}: differs from the pinned file, and was not modified. Move it away to fetch it again."
        for d in downloads
        if d.path.exists() and not _matches_checksum(d.path, d.checksum)
    ]
    if not (missing := [download for download in downloads if not download.path.exists()]):
        return errors
    data_directory.mkdir(parents=True, exist_ok=True)
    cancelled = threading.Event()
    with (
        FileLock(data_directory / ".fetch.lock"),
        httpx2.Client(follow_redirects=True, timeout=60, headers={"Accept-Encoding": "identity"}) as client,
        show_progress("Downloading", len(missing)) as advance,
        ThreadPoolExecutor(CONNECTION_COUNT) as pool,
    ):
        downloader = _Downloader(client, mirror, cancelled)
        skipped = []
        try:
            for download, error in zip(missing, pool.map(downloader.download_file, missing), strict=True):
                advance()
                if error:
                    errors.append(error)
                elif not download.path.exists():
                    skipped.append(f"{download.path}: not requested, because the server is unavailable")
        finally:
            cancelled.set()  # after Ctrl-C, this wakes the threads that are backing off
    return errors + skipped


class _Downloader:
    """Retries transient failures. Once the server proves unavailable, it skips the remaining files."""

    def __init__(self, client: httpx2.Client, mirror: str | None, cancelled: threading.Event) -> None:
        self.client = client
        self.mirror = mirror
        self.cancelled = cancelled
        self.consecutive_failure_count = 0
        self.logged_rate_limit = False

    def download_file(self, download: Download) -> str | None:
        """Return an error message for `download`, or None if it succeeded or was skipped."""
        url = self.mirror.rstrip("/") + urlsplit(download.url).path if self.mirror else download.url
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            wait=_compute_delay_s,
            stop=_should_stop,
            sleep=self._sleep,
            before_sleep=self._log_rate_limit,
            reraise=True,
        )
        try:
            return retrying(self._attempt_download, url, download)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            self.consecutive_failure_count += _is_transient(error)
            if _is_rate_limit(error) or self.consecutive_failure_count >= CONNECTION_COUNT:
                self.cancelled.set()
            return f"{url}: {str(error).partition(' for url')[0] or type(error).__name__}"

    def _attempt_download(self, url: str, download: Download) -> str | None:
        if self.cancelled.is_set() or download.path.exists():
            return None
        error = _download_with_resume(self.client, url, download)
        self.consecutive_failure_count = 0
        return error

    def _sleep(self, delay_s: float) -> None:
        self.cancelled.wait(delay_s)

    def _log_rate_limit(self, state: tenacity.RetryCallState) -> None:
        if _is_rate_limit(_get_error(state)) and not self.logged_rate_limit:
            self.logged_rate_limit = True
            log_message("The server limits the request rate (HTTP 429). Waiting for it; Ctrl-C keeps what has arrived.")


def _get_error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _is_rate_limit(error: BaseException | None) -> bool:
    return isinstance(error, httpx2.HTTPStatusError) and error.response.status_code == HTTPStatus.TOO_MANY_REQUESTS


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return _is_rate_limit(error) or error.response.is_server_error
    return isinstance(error, httpx2.TimeoutException | httpx2.NetworkError | httpx2.RemoteProtocolError)


def _should_stop(state: tenacity.RetryCallState) -> bool:
    if state.idle_for + state.upcoming_sleep > RATE_LIMIT_TIMEOUT_S:
        return True
    return state.attempt_number >= MAX_ATTEMPT_COUNT and not _is_rate_limit(_get_error(state))


def _compute_delay_s(state: tenacity.RetryCallState) -> float:
    """Return the exponential backoff, or the response's Retry-After if that is longer."""
    backoff_s = tenacity.wait_exponential(INITIAL_DELAY_S, MAX_BACKOFF_S)(state)
    error = _get_error(state)
    retry_after_s = parse_retry_after(error.response.headers) if isinstance(error, httpx2.HTTPStatusError) else None
    return max(backoff_s, retry_after_s or 0)


def _download_with_resume(client: httpx2.Client, url: str, download: Download) -> str | None:
    partial_file = download.path.with_name(f".{download.path.name}.part")
    partial_file.parent.mkdir(parents=True, exist_ok=True)
    resume_offset = partial_file.stat().st_size if partial_file.exists() else 0
    with client.stream("GET", url, headers={"Range": f"bytes={resume_offset}-"} if resume_offset else {}) as response:
        if not (resume_offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            response.raise_for_status()
            with partial_file.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
                file.writelines(response.iter_bytes())
    if _matches_checksum(partial_file, download.checksum):
        partial_file.replace(download.path)
        return None
    partial_file.unlink()
    return (
        _download_with_resume(client, url, download)
        if resume_offset
        else f"{url}: its checksum differs from the pinned one"
    )


def _matches_checksum(path: Path, checksum: str) -> bool:
    if checksum.startswith("git:"):
        content = path.read_bytes()
        return checksum == "git:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return checksum == hash_file(path)
