"""From a file's bytes to its text, in the encodings that Chinese text is saved in."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chardet

from clue_ft.config.schema import FIRST_RULES, LATEST_RULES
from clue_ft.utils.errors import UserError, first_line

File = Path | zipfile.Path

MAX_FILE_BYTES = 2**30
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)  # the last: encrypted
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5")


class Dialect(NamedTuple):
    """What the user has said about how a file is written. Whatever is None is guessed."""

    encoding: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    rules: int = LATEST_RULES

    @property
    def describes_a_table(self) -> bool:
        return any(value is not None for value in (self.header, self.delimiter, self.quotes, self.sheet))

    @property
    def is_lenient(self) -> bool:
        """Whether the first rules apply, by which a stored run may have read its files."""
        return self.rules == FIRST_RULES


GUESSED = Dialect()


def read_bytes(file: File) -> bytes:
    try:
        size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
        if size > MAX_FILE_BYTES:
            raise UserError(f"{file} holds {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}. Use a smaller file.")
        return file.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror or error}.") from error
    except ZIP_ERRORS as error:
        raise UserError(f"Cannot unpack {file}: {first_line(error)}. Get a fresh copy of the zip.") from error


def content_key(files: Sequence[File]) -> str | None:
    """Differs after any edit of these files. None if one cannot be read twice, as a pipe cannot."""
    if not all(file.is_file() for file in files):
        return None
    return repr([(str(file), hashlib.sha256(read_bytes(file)).digest()) for file in files])


def read_text(file: File, encoding: str | None = None) -> str:
    return decode(read_bytes(file), str(file), encoding)


def lines_of(text: str) -> list[str]:
    """`str.splitlines` would also break at U+2028 and others, which texts may hold."""
    return re.split(r"\r\n|\n|\r", text)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text, in the named encoding or else the detected one."""
    if encoding is None:
        found = chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
        encoding = (found["encoding"] or "utf-8").replace("Big5", "cp950")  # which is Big5 as Windows saves it
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"There is no text encoding {encoding!r}. Use a name such as gbk, big5 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(
            f"{name}, line {line}: this is not {encoding}. "
            "Mend the line, or name the file's encoding with data.encoding (--encoding for predict and score)."
        ) from None
