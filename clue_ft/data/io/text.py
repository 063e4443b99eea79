"""From a file's bytes to its text, in the encodings that Chinese text is saved in."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from clue_ft.utils.errors import UserError, first_line

File = Path | zipfile.Path

MAX_FILE_BYTES = 2**30
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)  # the last: encrypted
_DETECTED = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp950"]


class Dialect(NamedTuple):
    """What the user has said about how a file is written. Whatever is None is guessed."""

    encoding: str | None = None
    header: bool | None = None
    delimiter: str | None = None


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


def read_text(file: File, encoding: str | None = None) -> str:
    return decode(read_bytes(file), str(file), encoding)


def lines_of(text: str) -> list[str]:
    """`str.splitlines` would also break at U+2028 and others, which texts may hold."""
    return re.split(r"\r\n|\n|\r", text)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Valid UTF-8 is UTF-8: detection would garble some short or unusual files. Its zero bytes give UTF-16 away."""
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
        if encoding or b"\0" not in data[:2]:
            return text
        line = 1
    except LookupError:
        raise UserError(f"There is no text encoding {encoding!r}. Use a name such as gbk, big5 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding or "utf-8", "replace").count("\n") + 1
    match = None if encoding else charset_normalizer.from_bytes(data, threshold=0.5, cp_isolation=_DETECTED).best()
    if match is None:
        tried = encoding or "UTF-8, and the file is not UTF-16, GB18030 or Big5 either"
        raise UserError(
            f"{name}, line {line}: this is not {tried}. "
            "Mend the line, or name the file's encoding with data.encoding (--encoding for predict and score)."
        )
    return str(match).removeprefix("\ufeff")
