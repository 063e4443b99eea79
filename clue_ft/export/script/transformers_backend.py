from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers


def load_network(folder: Path, settings: dict[str, Any]) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    network = getattr(transformers, settings["auto_class"]).from_pretrained(folder)
    if settings["auto_class"] == "AutoModelForCausalLM":
        return network

    @torch.inference_mode()
    def run(batch: dict[str, np.ndarray]) -> np.ndarray:
        # To the class for multiple choice, each row is a question with one option.
        rows = {name: ids[:, None] if settings["auto_class"].endswith("Choice") else ids for name, ids in batch.items()}
        output = network(**{name: torch.from_numpy(ids) for name, ids in rows.items()})
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], -1)
        return logits.numpy()

    return run
