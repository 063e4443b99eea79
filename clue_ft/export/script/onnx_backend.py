import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def load_network(folder: Path, settings: dict[str, Any]) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)  # as torch does; 0 takes every core
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, batch)[0]
