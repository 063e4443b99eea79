from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def load_network(folder: Path, settings: dict[str, Any]) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, batch)[0]
