"""A random BERT and random sentence pairs, of the sizes of BERT-base and OCNLI."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from clue_ft.config.schema import Config
from clue_ft.data.examples import TextExample
from clue_ft.heads.base import Feature
from clue_ft.methods.base import Method
from clue_ft.pipeline.build import load_predictor
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import RunFolder
from clue_ft.training.distributed import Distributed
from clue_ft.training.predictor import Predictor
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.trainer import Components, Trainer

SIZE: dict[str, Any] = {}  # BertConfig's defaults are BERT-base's
_CHARACTERS = [chr(code) for code in range(0x4E00, 0x9FA6)]


@dataclass
class StandIn:
    folder: Path

    def __post_init__(self) -> None:
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_CHARACTERS]
        torch.manual_seed(0)
        model = transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **SIZE))
        model.save_pretrained(self.checkpoint)
        (self.checkpoint / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
        random, labels = np.random.RandomState(0), self.config().task.labels

        def text(mean_length: float) -> str:
            length = 2 + int(random.gamma(6, (mean_length - 2) / 6))
            return "".join(_CHARACTERS[index] for index in random.randint(3000, size=length))

        self.examples = [TextExample(row, text(24), text(11), label=labels[row % 3]) for row in range(2048)]

    @property
    def checkpoint(self) -> Path:
        return self.folder / "random-bert"

    def config(self, *settings: str) -> Config:
        return configure("task=ocnli", *settings, settings=[{"model": {"path": str(self.checkpoint)}}])

    def predictor(self, config: Config) -> Predictor:
        return load_predictor(config, self.checkpoint, self.examples[0], Distributed(config.train.precision))

    def trainer(self, config: Config, name: str, methods: dict[str, Method] | None = None) -> Trainer:
        predictor, folder = self.predictor(config), RunFolder(self.folder / name)
        folder.path.mkdir(exist_ok=True)
        sampler = BatchSampler(predictor.head, self.examples, config.train.batch_size, config.seed)
        return Trainer(config, predictor, sampler, Components(methods or {}), folder)

    def stock_model(self, config: Config) -> Any:
        """With nothing of clue_ft's."""
        options: dict[str, Any] = {"num_labels": len(config.task.labels)}
        if config.model.num_layers:
            options["num_hidden_layers"] = config.model.num_layers
        return transformers.AutoModelForSequenceClassification.from_pretrained(self.checkpoint, **options)


def padded(features: Sequence[Feature], tokenizer: Any) -> dict[str, torch.Tensor]:
    rows = [{"input_ids": f.rows[0].ids.tolist(), "token_type_ids": f.rows[0].segments.tolist()} for f in features]
    return {**tokenizer.pad(rows, return_tensors="pt"), "labels": torch.tensor([f.target for f in features])}
