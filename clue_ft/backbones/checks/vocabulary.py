"""The tokenizer gives each token the id that its embedding was trained under.

Nothing in a checkpoint says which token a row belongs to. So this goes by the number of rows, by the ids that the
tokenizer's settings record, and by the traces that an editor leaves in a vocab.txt, where an id is a line's number.
"""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import tokenizers

from clue_ft.backbones.checks import doubt
from clue_ft.backbones.layout import VOCABULARY_FILES
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.utils.errors import UserError, some

_RESTORE = "Restore the model's own vocabulary file."
_ROUND_SIZES = (64, 100)  # embeddings are padded to a multiple of one: Qwen's to 151,936, ERNIE's to 18,000
_SMALL_PADDING = range(8, 128, 8)  # rows; Chinese BERT's 21,128 become 21,136 for a multiple of 16
_MOST_PADDING = 0.1  # of the rows
_MOST_PADDING_OF_FEW = 256  # rows
_CASED_SHARE = 0.05  # of the tokens. An uncased vocabulary may hold a few capitals all the same.
_LEAST_MERGED = 0.95  # of a BPE vocabulary's longer tokens. The rest may be placeholders.


def check_wordpiece(stock: Any, folder: Path) -> None:
    """`transformers` appends a special token that the vocabulary lacks, which hides that the later lines have moved."""
    listed = stock.backend_tokenizer.get_vocab(with_added_tokens=False)
    if stock.unk_token not in listed:
        raise UserError(f"The vocabulary in {folder} lacks {stock.unk_token}. {_RESTORE}")
    for token in (stock.cls_token, stock.sep_token):
        if token not in listed and token not in dict(_recorded_ids(folder)):
            raise UserError(f"The vocabulary in {folder} lacks {token}. {_RESTORE}")


def check_case_is_known(stock: Any, folder: Path) -> None:
    """Told nothing, BERT's tokenizer lower-cases, which would leave a cased model's capitalized tokens unused."""
    file = folder / "tokenizer_config.json"
    if file.is_file() and "do_lower_case" in json.loads(file.read_bytes()):
        return
    capitalized = sum(token[:1].isupper() for token in stock.get_vocab())
    if capitalized > _CASED_SHARE * len(stock):
        raise UserError(
            f"The vocabulary in {folder} has {capitalized:,} capitalized tokens, and no tokenizer_config.json says "
            "whether text is lower-cased. Set model.lower_case=false for a cased model, or else true."
        )


def check_vocabulary(tokenizer: Tokenizer, folder: Path, embeddings: int, is_decoder: bool, as_is: bool) -> None:
    stock = tokenizer.hf_tokenizer
    if len(stock) < max(16, embeddings // 10) or not tokenizer.known_hanzi():
        raise UserError(
            f"The vocabulary in {folder} is nearly empty or holds no Chinese: it has {len(stock):,} tokens for "
            f"{embeddings:,} embeddings, so most text would be unknown. {_RESTORE}"
        )
    if stock.vocab_size > embeddings:
        raise _too_long(folder, stock.vocab_size, embeddings)
    if as_is:
        return
    backend = stock.backend_tokenizer
    is_wordpiece = isinstance(backend.model, tokenizers.models.WordPiece)
    listed = backend.get_vocab(with_added_tokens=False)
    lines = 1 + max(number for token, number in listed.items() if token)  # blank lines at the end shift nothing
    if lines > embeddings:
        raise _too_long(folder, lines, embeddings)
    _check_added_tokens(tokenizer, folder, embeddings, is_decoder)
    size = 1 + max(backend.get_vocab().values())
    problem = (
        _moved_token(tokenizer, folder)
        or (is_wordpiece and _unread_entries(tokenizer, folder))
        or _lost_merges(folder, listed)
        or (is_wordpiece and size != embeddings and _broken_line(folder))
        or _spare_rows(size, embeddings, is_wordpiece)
    )
    if problem:
        raise doubt(f"The vocabulary in {folder} does not seem to be this model's: {problem}. {_RESTORE}")


def _too_long(folder: Path, size: int, embeddings: int) -> UserError:
    return UserError(
        f"The vocabulary in {folder} has {size:,} tokens, but the model only {embeddings:,} embeddings. "
        f"It is another model's, or has gained lines. {_RESTORE}"
    )


def _check_added_tokens(tokenizer: Tokenizer, folder: Path, embeddings: int, is_decoder: bool) -> None:
    """A special token may lie beyond the embeddings if no input holds it, since no text is read as one."""
    stock = tokenizer.hf_tokenizer
    used = {*tokenizer.pair.fill([], []).ids.tolist(), stock.unk_token_id, stock.eos_token_id}
    used |= {*tokenizer.separator, *tokenizer.mask}
    if not is_decoder:  # which finds another token to pad with
        used.add(tokenizer.pad_id)
    beyond = [
        token.content
        for number, token in stock.added_tokens_decoder.items()
        if number >= embeddings and (number in used or not token.special)
    ]
    if beyond:
        raise UserError(
            f"The tokenizer in {folder} has added tokens that the model's {embeddings:,} embeddings do not reach: "
            f"{some(beyond)}. Save the model again after model.resize_token_embeddings(len(tokenizer)), "
            "or restore its own tokenizer."
        )


def _recorded_ids(folder: Path) -> Iterator[tuple[str, int]]:
    """The ids that the special and added tokens had when the tokenizer was saved."""
    if (file := folder / "added_tokens.json").is_file():
        yield from json.loads(file.read_bytes()).items()
    if (file := folder / "tokenizer_config.json").is_file():
        for number, token in json.loads(file.read_bytes()).get("added_tokens_decoder", {}).items():
            yield token["content"], int(number)
    if (file := folder / "tokenizer.json").is_file():
        for token in json.loads(file.read_bytes()).get("added_tokens", []):
            yield token["content"], token["id"]


def _moved_token(tokenizer: Tokenizer, folder: Path) -> str | None:
    for token, recorded in dict(_recorded_ids(folder)).items():
        found = tokenizer.id_of(token)
        if found not in (recorded, None):
            return f"it gives {token} the id {found:,}, and the tokenizer was saved with {recorded:,}"
    return None


def _unread_entries(tokenizer: Tokenizer, folder: Path) -> str | None:
    """People put their own words in the place of [unused1] and so on, in a vocab.txt that is then not read."""
    file = folder / "vocab.txt"
    if not (file.is_file() and (folder / "tokenizer.json").is_file()):
        return None
    known = {"", "##", *(token.strip() for token in tokenizer.hf_tokenizer.get_vocab())}
    entries = file.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    if unread := [entry for entry in entries if entry.strip() not in known]:
        return f"vocab.txt has {some(unread)}, which the tokenizer.json that is read in its place lacks"
    return None


def _lost_merges(folder: Path, listed: dict[str, int]) -> str | None:
    """BPE reaches each token of several characters by a merge. With fewer, it spells text in other tokens."""
    if [name for name in VOCABULARY_FILES if (folder / name).is_file()] != ["vocab.json"]:
        return None
    file = folder / "merges.txt"
    merges = file.read_bytes().count(b"\n") if file.is_file() else 0
    longer = sum(len(token) > 1 for token in listed)
    if merges >= _LEAST_MERGED * longer:
        return None
    return f"merges.txt is missing or cut short, with {merges:,} merges for {longer:,} tokens"


def _broken_line(folder: Path) -> str | None:
    """Chinese BERT's vocab.txt has the entries U+2028 and ##U+2028. Editors take that character for a line's end."""
    file = folder / "vocab.txt"
    if (folder / "tokenizer.json").is_file() or not file.is_file():
        return None
    lines = file.read_text(encoding="utf-8").rstrip("\n").split("\n")
    if "##\u2028" in lines and "\u2028" not in lines and "" not in lines:
        return "vocab.txt has lost the line that holds U+2028 and looks blank, so every later token has another's id"
    for number, pair in enumerate(pairwise(lines), 1):
        if pair in (("", ""), ("##", "")):
            return f"line {number:,} of vocab.txt has been split in two, so every later token has another's id"
    return None


def _spare_rows(size: int, embeddings: int, is_wordpiece: bool) -> str | None:
    """Other kinds of vocabulary write each id out, so a lost entry moves no other."""
    spare = embeddings - size
    counts = f"it has {size:,} tokens for {embeddings:,} embeddings"
    if spare > max(_MOST_PADDING * embeddings, _MOST_PADDING_OF_FEW):
        return f"{counts}, so it is cut short or another model's"
    is_padding = any(embeddings % step == 0 for step in _ROUND_SIZES) or spare in _SMALL_PADDING
    if is_wordpiece and spare > 0 and not is_padding:
        return f"{counts}. If vocab.txt has lost a line, every later token has another's id"
    return None
