import json
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from .onnx_backend import load_network

BATCH_TOKENS = 1024


class Row(NamedTuple):
    ids: list[int]
    segments: list[int]
    start: int  # of its last text


class Model:
    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        folder = Path(folder)
        self.settings: dict[str, Any] = json.loads((folder / "export.json").read_text(encoding="utf-8"))
        self.network = load_network(folder, self.settings)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True  # a literal [SEP] is text
        if self.settings["to_simplified"]:
            import opencc

            self._convert = opencc.OpenCC("t2s").convert

    def prepared(self, text: str) -> str:
        if not self.settings["to_simplified"]:
            return text
        whole = self._convert(text)
        return whole if len(whole) == len(text) else "".join(self._convert(one)[:1] or one for one in text)

    def encode(self, text: str) -> Any:
        return self.tokenizer.encode(self.prepared(text), add_special_tokens=False)

    def room(self, texts: int) -> int:
        """The tokens that one text, or two, may have in a row."""
        return self.settings["max_length"] - sum(map(len, self.settings["templates"][texts - 1]["specials"]))

    def row(self, *parts: list[int]) -> Row:
        template = self.settings["templates"][len(parts) - 1]
        ids = list(template["specials"][0])
        segments = list(template["special_segments"][0])
        for index, part in enumerate(parts):
            start = len(ids)
            ids += part + template["specials"][index + 1]
            segments += [template["segments"][index]] * len(part) + template["special_segments"][index + 1]
        return Row(ids, segments, start)

    def logits(self, rows: list[Row]) -> list[np.ndarray]:
        """Rows of one length run together, so nothing is spent on padding."""
        found: dict[int, np.ndarray] = {}
        by_length = sorted(range(len(rows)), key=lambda index: len(rows[index].ids))
        for length, group in groupby(by_length, lambda index: len(rows[index].ids)):
            alike = list(group)
            size = max(1, BATCH_TOKENS // length)
            for start in range(0, len(alike), size):
                chosen = alike[start : start + size]
                ids = np.array([rows[index].ids for index in chosen], np.int64)
                segments = np.array([rows[index].segments for index in chosen], np.int64)
                batch = {"input_ids": ids, "token_type_ids": segments, "attention_mask": np.ones_like(ids)}
                outputs = self.network({name: batch[name] for name in self.settings["inputs"]})
                found.update(zip(chosen, outputs.astype(float), strict=True))
        return [found[index] for index in range(len(rows))]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
