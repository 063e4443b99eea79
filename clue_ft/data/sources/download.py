"""Downloading a task: the official zip, then its mirror, then the hub's Parquet copy."""

import logging
import os
import tempfile
from pathlib import Path

from filelock import FileLock

from clue_ft.config.schema import Source, TaskConfig
from clue_ft.data.sources.hub_copy import HubCopyError, file_splits, hub_copy_name, write_official_layout
from clue_ft.data.sources.transfer import DownloadError, fetch
from clue_ft.utils.errors import MissingData
from clue_ft.utils.files import atomic, cannot_write, checksum, remove_leftovers

OFFICIAL = "https://storage.googleapis.com/cluebenchmark/tasks"
MIRROR = "https://bj.bcebos.com/paddlenlp/datasets"
_OFFLINE_SWITCHES = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE")

log = logging.getLogger(__name__)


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
            for target in (archive, folder / hub_copy_name(task)):
                remove_leftovers(target)
            failures = [] if archive.exists() else _try_sources(task, archive, needed)
    if failures:
        tried = "".join(f"\n  {failure}" for failure in failures)
        raise MissingData(
            f"There is no {task.name} data in {shown_folder}, and it could not be downloaded:{tried}\n"
            f"Get {OFFICIAL}/{archive.name} by other means and put it at {shown_folder / archive.name}. "
            "Or name a mirror: of the zips in CLUE_DATA_URL, or of the hub in HF_ENDPOINT."
        )


def _try_sources(task: TaskConfig, archive: Path, needed: str) -> list[str]:
    """Returns why each source failed, or nothing if one worked."""
    failures = []
    bases = os.environ.get("CLUE_DATA_URL", "").split() or [OFFICIAL, MIRROR]
    for base in bases:
        url = f"{base.rstrip('/')}/{archive.name}"
        try:
            with atomic(archive) as scratch:
                fetch(url, scratch)
                _verify(scratch, task.source)
            return []
        except DownloadError as error:
            failures.append(f"{url}: {error}")
    try:
        _download_hub_copy(task, archive.with_name(hub_copy_name(task)), needed)
    except (DownloadError, HubCopyError) as error:
        return [*failures, f"the hub's clue/clue: {error}"]
    log.info("Using the hub's copy of %s, since the zip could not be had (%s).", task.name, "; ".join(failures))
    return []


def _download_hub_copy(task: TaskConfig, target: Path, needed: str) -> None:
    splits = file_splits(task, needed)
    if target.exists():
        return
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    with tempfile.TemporaryDirectory() as temporary, atomic(target) as scratch:
        for split in splits:
            path = f"{task.source.hub_config}/{split}-00000-of-00001.parquet"
            fetch(f"{endpoint}/datasets/clue/clue/resolve/main/{path}", Path(temporary) / split)
        write_official_layout(task, Path(temporary), scratch)


def _verify(file: Path, source: Source) -> None:
    found = checksum(file)
    if found != source.sha256 and checksum(file, "md5") != source.mirror_md5:
        raise DownloadError(
            f"its checksum is {found[:12]}..., not {str(source.sha256)[:12]}.... If CLUE has replaced the zip and "
            "you trust the new one, save it yourself: a zip that you put in place is used as it is"
        )
