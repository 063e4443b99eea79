"""The peer in benchmarks/whole.py: sentence pairs with transformers.Trainer and dynamic padding, and no clue_ft."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


def main(checkpoint: str, folder: Path, precision: str) -> None:
    splits = {name: json.loads((folder / f"{name}.json").read_bytes()) for name in ("train", "dev", "test")}
    labels = sorted({row["label"] for row in splits["train"]})
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)

    def encode(name: str) -> Any:
        return [
            {
                **tokenizer(*row["texts"], truncation=True, max_length=128),
                "label": labels.index(row["label"] or labels[0]),
            }
            for row in splits[name]
        ]

    arguments = transformers.TrainingArguments(
        output_dir=str(folder / "trainer"),
        num_train_epochs=1,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=32,
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        use_cpu=not torch.cuda.is_available(),
        report_to=[],
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint, num_labels=len(labels))
    trainer = transformers.Trainer(model, arguments, train_dataset=encode("train"), processing_class=tokenizer)
    trainer.train()  # which ends by saving a checkpoint
    trainer.evaluate(encode("dev"))
    trainer.predict(encode("test"))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
