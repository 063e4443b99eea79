"""From a file's bytes to its text, in the encodings that Chinese text is saved in."""

import codecs
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path

from clue_ft.errors import UserError, first_line

File = Path | zipfile.Path

MAX_FILE_BYTES = 2**30
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)  # the last: encrypted

_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_LEGACY = ("gb18030", "cp950", "big5hkscs")
_SAMPLE_BYTES = 200_000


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


def read_text(file: File) -> str:
    return decode(read_bytes(file), str(file))


def decode(data: bytes, name: str) -> str:
    encoding = _marked_encoding(data)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        encoding = encoding or _guess_encoding(data[max(0, error.start - _SAMPLE_BYTES) :][: 2 * _SAMPLE_BYTES])
        if encoding is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{name}, line {line}: this is not UTF-8, and not clearly GB18030 or Big5. Save the file as UTF-8."
            ) from None
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(
            f"{name}, line {line}: the file is {encoding}, but this line is damaged or in another encoding. "
            "Mend the line and save the file as UTF-8."
        ) from None


def _marked_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # JSON starts with an ASCII character, half of which is a zero byte in UTF-16.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0))


def _guess_encoding(sample: bytes) -> str | None:
    """GB18030 decodes nearly any bytes, so success proves nothing. The right encoding gives everyday characters."""
    shares = {encoding: _everyday_share(sample.decode(encoding, "replace")) for encoding in ("utf-8", *_LEGACY)}
    best = max(shares, key=lambda encoding: shares[encoding])
    rival = min(shares["gb18030"], max(shares["cp950"], shares["big5hkscs"]))
    return best if shares[best] >= 0.7 and shares[best] - rival >= 0.1 else None


def _everyday_share(text: str) -> float:
    counts = Counter(re.sub(r"[\x00-\x7f]+", "", text))
    return sum(count for character, count in counts.items() if _is_everyday(character)) / max(1, counts.total())


def _is_everyday(character: str) -> bool:
    """Chinese punctuation, or a character of the first level of GB2312 or of Big5."""
    return (
        character in "，。、；：？！“”‘’（）《》「」…—"
        or b"\xb0\xa1" <= character.encode("gb2312", "ignore") <= b"\xd7\xf9"
        or b"\xa4\x40" <= character.encode("big5", "ignore") <= b"\xc6\x7e"
    )
