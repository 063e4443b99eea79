"""One file over HTTP, from a server that may be busy and on a line that may be cut."""

import logging
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from clue_ft.data.io.text import MAX_FILE_BYTES
from clue_ft.utils.errors import first_line
from clue_ft.utils.progress import progress_bar

_TIMEOUT = (10, 60)  # seconds to connect, and between two pieces of the answer
# A blocked host is the usual case of no answer, and the next source should not wait long for it.
_RETRY = Retry(
    total=3,
    connect=1,
    backoff_factor=0.5,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    raise_on_status=False,
)
_FRUITLESS_TRIES = 3  # cuts in a row that bring no byte more
_PIECE = 2**14  # bytes; a cut loses the last piece

log = logging.getLogger(__name__)


class DownloadError(Exception):
    pass


def fetch(url: str, target: Path) -> None:
    name = url.rpartition("/")[2]
    log.info("Downloading %s.", name)
    with requests.Session() as session, target.open("wb") as file, progress_bar(name, unit="B", unit_scale=True) as bar:
        session.mount(url, HTTPAdapter(max_retries=_RETRY))
        furthest = fruitless = 0
        while not _fetch_rest(session, url, file, bar):
            fruitless = 0 if file.tell() > furthest else fruitless + 1
            furthest = max(furthest, file.tell())
            if fruitless == _FRUITLESS_TRIES:
                raise DownloadError("the download was cut short")


def _fetch_rest(session: requests.Session, url: str, file: BinaryIO, bar: tqdm) -> bool:
    """Append what `file` lacks. Returns whether the answer came whole."""
    with _request(session, url, start=file.tell()) as answer:
        if answer.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server sends it all again
            file.seek(0)
            file.truncate()
        size = file.tell() + int(answer.headers.get("Content-Length", 0))
        bar.reset(size or None)
        bar.update(file.tell())
        try:
            for piece in answer.iter_content(_PIECE):
                if max(size, file.tell() + len(piece)) > MAX_FILE_BYTES:
                    raise DownloadError(f"the answer is over the limit of {MAX_FILE_BYTES:,} bytes")
                bar.update(file.write(piece))
        except requests.RequestException:
            return False
    return True


def _request(session: requests.Session, url: str, start: int) -> requests.Response:
    headers = {"Accept-Encoding": "identity"}  # or a range would count the bytes of another encoding
    if start:
        headers["Range"] = f"bytes={start}-"
    try:
        answer = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT)
    except ValueError as error:  # of the address, or of a proxy's
        raise DownloadError(first_line(error)) from error
    except requests.RequestException as error:
        proxy = " through the proxy" if requests.utils.get_environ_proxies(url).keys() - {"no"} else ""
        raise DownloadError(f"no answer{proxy} ({type(error).__name__})") from error
    if not answer.ok:
        raise DownloadError(f"HTTP {answer.status_code} {answer.reason}")
    return answer
