"""Writing files so that a kill or a full disk leaves the old content or the new, never a part."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clue_ft.utils.errors import UserError

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`. The file or folder made there replaces `path` if the block succeeds."""
    scratch = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in scratch.iterdir() if scratch.is_dir() else [scratch]:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if scratch.is_dir() and path.is_dir():
            # No rename replaces a folder. Moving it aside first means that it is never seen half deleted.
            remove(path.rename(scratch.with_suffix(f".old{PARTIAL}")))
        scratch.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            remove(scratch)


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place.")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, algorithm).hexdigest()


def digest(value: Any) -> str:
    """A short hash of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
