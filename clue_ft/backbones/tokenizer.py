"""Mapping text to token ids, and joining them into a model's input rows."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from clue_ft.backbones.words import encode_words
from clue_ft.data.examples import Span
from clue_ft.utils.files import write_json

_COMMONEST_HANZI = "的一是不了人在有我他"


class TokenSequence(NamedTuple):
    """One sequence for the encoder, special tokens included."""

    ids: np.ndarray
    segments: np.ndarray
    # For a shared prefix with several continuations: 0 for each token of the prefix, then 1 for the first's, and so on.
    branches: np.ndarray | None = None


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[Span]


class Template:
    """The special tokens round one text or two, learnt by watching the tokenizer place them."""

    def __init__(self, probe: tokenizers.Encoding) -> None:
        self._specials: list[list[int]] = [[]]  # before each text, and after the last
        self._special_segments: list[list[int]] = [[]]
        self._text_segments: list[int] = []
        for token, segment, text in zip(probe.ids, probe.type_ids, probe.sequence_ids, strict=True):
            if text is None:
                self._specials[-1].append(token)
                self._special_segments[-1].append(segment)
            elif text == len(self._text_segments):
                self._text_segments.append(segment)
                self._specials.append([])
                self._special_segments.append([])
        self.size, self.opening = sum(map(len, self._specials)), self._specials[0]
        self.layout = {
            "specials": self._specials,
            "special_segments": self._special_segments,
            "segments": self._text_segments,
        }

    def fill(self, *parts: list[int]) -> TokenSequence:
        """Put the special tokens round the token ids of one text or two."""
        ids, segments = list(self._specials[0]), list(self._special_segments[0])
        for index, part in enumerate(parts):
            ids += part + self._specials[index + 1]
            segments += [self._text_segments[index]] * len(part) + self._special_segments[index + 1]
        return TokenSequence(np.array(ids, dtype=np.int32), np.array(segments, dtype=np.int8))

    def start_of_last(self, row: TokenSequence, length: int) -> int:
        """Where in `row` its last text, of `length` tokens, begins."""
        return len(row.ids) - len(self._specials[-1]) - length


class Tokenizer:
    """Heads cut and join token ids themselves, so this only maps text to ids and never truncates."""

    def __init__(self, hf_tokenizer: Any, to_simplified: bool = False, words: bool = False) -> None:
        self.hf_tokenizer, self.reads_words = hf_tokenizer, words
        self.new_tokens: dict[int, list[int]] = {}  # those of model.add_tokens, each with its old pieces
        self._to_simplified = to_simplified
        self._read_vocabulary()

    def refresh(self) -> None:
        """Take in tokens that were added to `hf_tokenizer`."""
        if self.hf_tokenizer.backend_tokenizer.get_vocab_size() != self._backend.get_vocab_size():
            self._read_vocabulary()

    def _read_vocabulary(self) -> None:
        hf_tokenizer = self.hf_tokenizer
        self._backend = tokenizers.Tokenizer.from_str(hf_tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal [SEP] is text
        self._control_ids = frozenset(hf_tokenizer.all_special_ids) - {hf_tokenizer.unk_token_id}
        self.single = Template(self._backend.encode("一"))
        self.pair = Template(self._backend.encode("一", "一"))
        self.pads_left = hf_tokenizer.padding_side == "left" and self.single.fill([-1]).ids[0] == -1
        self.pad_id: int = hf_tokenizer.pad_token_id or 0
        self.separator: list[int] = self._special(hf_tokenizer.sep_token_id, "\n")
        self.mask: list[int] = self._special(hf_tokenizer.mask_token_id, "_")

    def lookup(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """Each distinct text's ids. Passages and candidates repeat a lot."""
        distinct = list(dict.fromkeys(texts))
        if self.reads_words:
            return {text: tokens.ids for text, tokens in zip(distinct, self.tokens(distinct), strict=True)}
        encodings = self._backend.encode_batch_fast(self.converted(distinct), add_special_tokens=False)
        return {text: self._plain(encoding.ids) for text, encoding in zip(distinct, encodings, strict=True)}

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids, without special tokens."""
        known = self.lookup(texts)
        return [known[text] for text in texts]

    def tokens(self, texts: Sequence[str]) -> list[Tokens]:
        """Each text's token ids, with their character offsets."""
        distinct = list(dict.fromkeys(texts))
        backend, converted = self._backend, self.converted(distinct)
        pairs = (
            encode_words(backend, converted)
            if self.reads_words
            else ((e.ids, e.offsets) for e in backend.encode_batch(converted, add_special_tokens=False))
        )
        known = {text: Tokens(self._plain(ids), offsets) for text, (ids, offsets) in zip(distinct, pairs, strict=True)}
        return [known[text] for text in texts]

    def characters(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """Tokens for each character on its own: its entry in the vocabulary, or else whatever spells it."""
        distinct = list({character for text in texts for character in text})
        entries = map(self.id_of, self.converted(distinct))
        return {
            character: [entry] if entry is not None else ids or [self.hf_tokenizer.unk_token_id or 0]
            for character, entry, ids in zip(distinct, entries, self.ids(distinct), strict=True)
        }

    def unknown_share(self, texts: Sequence[str]) -> float:
        rows = self.lookup(texts).values()
        return sum(ids.count(self.hf_tokenizer.unk_token_id) for ids in rows) / max(1, sum(map(len, rows)))

    def known_hanzi(self) -> str:
        """Those of the commonest Chinese characters that the vocabulary can spell."""
        spellings = self.lookup(_COMMONEST_HANZI)
        return "".join(one for one, ids in spellings.items() if ids and self.hf_tokenizer.unk_token_id not in ids)

    def id_of(self, token: str) -> int | None:
        return self._backend.token_to_id(token)

    def save(self, folder: Path, keeps_masks: bool = False, **settings: Any) -> None:
        """`keeps_masks` is for a masked LM, whose users type [MASK]. To any other model that is plain text."""
        self.hf_tokenizer.save_pretrained(folder)
        if self.reads_words:  # the one stock class that segments; BERT's would read a whole clause as one word
            settings["tokenizer_class"] = "RoFormerTokenizer"
        if settings := settings | ({"split_special_tokens": False} if keeps_masks else {}):
            file = folder / "tokenizer_config.json"
            write_json(file, json.loads(file.read_text(encoding="utf-8")) | settings)

    def _special(self, token_id: int | None, fallback: str) -> list[int]:
        return self.ids([fallback])[0] if token_id is None else [token_id]

    def _plain(self, ids: list[int]) -> list[int]:
        """SentencePiece vocabularies hold <s> as an ordinary piece too, which text can match."""
        if self._control_ids.isdisjoint(ids):
            return ids
        return [(self.hf_tokenizer.unk_token_id or 0) if token in self._control_ids else token for token in ids]

    def converted(self, texts: list[str]) -> list[str]:
        """The texts as the vocabulary sees them, after `data.to_simplified`."""
        return [self.simplified(text) for text in texts] if self._to_simplified else texts

    def simplified(self, text: str) -> str:
        """Keeps every character in its place, so that offsets hold for the original text."""
        convert = self._opencc.convert
        converted = convert(text)
        return converted if len(converted) == len(text) else "".join(convert(one)[:1] or one for one in text)

    @cached_property
    def _opencc(self) -> Any:
        from opencc import OpenCC

        return OpenCC("t2s")
