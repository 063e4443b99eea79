"""Downloading a task: the official zip, then its mirror, then the hub's Parquet copy."""

import logging
import os
import tempfile
from pathlib import Path

import pooch
import requests
from filelock import FileLock
from tqdm import tqdm

from clue_ft.config.schema import Source, TaskConfig
from clue_ft.data.io.text import MAX_FILE_BYTES
from clue_ft.data.sources.hub_copy import HubCopyError, file_splits, hub_copy_name, write_official_layout
from clue_ft.utils.errors import MissingData
from clue_ft.utils.files import atomic, cannot_write, checksum
from clue_ft.utils.progress import progress_bar

OFFICIAL = "https://storage.googleapis.com/cluebenchmark/tasks"
MIRROR = "https://bj.bcebos.com/paddlenlp/datasets"
_OFFLINE_SWITCHES = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE")
_TIMEOUT = (10, 60)  # seconds to connect, and between two pieces of the answer

log = logging.getLogger(__name__)


class DownloadError(Exception):
    pass


def download_task(task: TaskConfig, folder: Path, needed: str, shown_folder: Path) -> None:
    """Put a zip that holds the file `needed` in `folder`, or leave nothing there and say what was tried."""
    archive = folder / f"{task.source.archive}.zip"
    if any(os.environ.get(name, "").lower() in ("1", "on", "true", "yes") for name in _OFFLINE_SWITCHES):
        failures = ["offline mode is on, so nothing was tried"]
    else:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from error
        # Processes that start together download once. Unlocked it would still be safe, since writes are atomic.
        with FileLock(Path(tempfile.gettempdir()) / f"clue_ft-{Path.home().name}-{archive.name}.lock"):
            failures = [] if archive.exists() else _try_sources(task, archive, needed)
    if failures:
        tried = "".join(f"\n  {failure}" for failure in failures)
        raise MissingData(
            f"There is no {task.name} data in {shown_folder}, and it could not be downloaded:{tried}\n"
            f"Get {OFFICIAL}/{archive.name} by other means and put it at {shown_folder / archive.name}."
        )


def _try_sources(task: TaskConfig, archive: Path, needed: str) -> list[str]:
    """Returns why each source failed, or nothing if one worked."""
    failures = []
    bases = os.environ.get("CLUE_DATA_URL", "").split() or [OFFICIAL, *([MIRROR] if task.source.mirror_md5 else [])]
    for base in bases:
        url = f"{base.rstrip('/')}/{archive.name}"
        try:
            with atomic(archive) as scratch:
                _fetch(url, scratch)
                _verify(scratch, task.source)
            return []
        except DownloadError as error:
            failures.append(f"{url}: {error}")
    try:
        _download_hub_copy(task, archive.with_name(hub_copy_name(task)), needed)
    except (DownloadError, HubCopyError) as error:
        return [*failures, f"the hub's clue/clue: {error}"]
    log.warning("Using the hub's copy of %s, since the zip could not be had (%s).", task.name, "; ".join(failures))
    return []


def _download_hub_copy(task: TaskConfig, target: Path, needed: str) -> None:
    splits = file_splits(task, needed)
    if target.exists():
        return
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    with tempfile.TemporaryDirectory() as temporary, atomic(target) as scratch:
        for split in splits:
            path = f"{task.source.hub_config}/{split}-00000-of-00001.parquet"
            _fetch(f"{endpoint}/datasets/clue/clue/resolve/main/{path}", Path(temporary) / split)
        write_official_layout(task, Path(temporary), scratch)


class _Progress:
    """What pooch reports to. It also ends a download that grows past the size limit."""

    def __init__(self, bar: tqdm) -> None:
        self._bar, self.total = bar, 0

    def update(self, size: int) -> None:
        if max(self.total, self._bar.n + size) > MAX_FILE_BYTES:
            raise DownloadError(f"the answer is over the limit of {MAX_FILE_BYTES:,} bytes")
        self._bar.total = self.total or None
        self._bar.update(size)

    def reset(self) -> None:
        """pooch counts whole chunks, and so counts again at the end."""
        self._bar.n = 0

    def close(self) -> None:
        self._bar.close()


def _fetch(url: str, target: Path) -> None:
    """Not `pooch.retrieve`, which takes one checksum and replaces a file that does not match it."""
    log.info("Downloading %s.", name := url.rpartition("/")[2])
    try:
        with progress_bar(name, unit="B", unit_scale=True) as bar:
            pooch.HTTPDownloader(_Progress(bar), chunk_size=2**16, timeout=_TIMEOUT)(url, target, None)
    except requests.HTTPError as error:
        raise DownloadError(f"HTTP {error.response.status_code} {error.response.reason}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise DownloadError("the download was cut short") from error
    except requests.RequestException as error:
        raise DownloadError(f"no answer ({type(error).__name__})") from error


def _verify(file: Path, source: Source) -> None:
    found = checksum(file)
    if found != source.sha256 and checksum(file, "md5") != source.mirror_md5:
        raise DownloadError(
            f"its checksum is {found[:12]}..., not {str(source.sha256)[:12]}.... If CLUE has replaced the zip and "
            "you trust the new one, save it yourself: a zip that you put in place is used as it is"
        )
