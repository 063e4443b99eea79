"""The limit: how fast a model would run if it did nothing but matrix products, at the device's best rate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.contenders import Batches
from clue_ft.doctor.race import synchronized_clock
from clue_ft.training.distributed import Distributed


def matmul_rates(model: Any, distributed: Distributed) -> dict[str, float]:
    """FLOP/s of the model's widest product, at a size that fills the device, by each way that torch has."""
    rows, repeats = (2048, 2) if distributed.device.type == "cpu" else (16384, 50)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[distributed.precision]
    left = torch.randn(rows, model.hidden_size, device=distributed.device, dtype=dtype)
    weight = torch.randn(model.intermediate_size, model.hidden_size, device=distributed.device, dtype=dtype)
    products: dict[str, Callable[[], Any]] = {"torch's default": lambda: F.linear(left, weight)}
    if distributed.device.type == "cpu" and torch.backends.mkldnn.is_available():
        prepacked = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        products["oneDNN, prepacked"] = lambda: torch.ops.mkldnn._linear_pointwise(
            left, prepacked, None, "none", [], ""
        )

    def rate(product: Callable[[], Any]) -> float:
        product()
        started = synchronized_clock()
        for _ in range(repeats):
            product()
        return repeats * 2 * rows * weight.numel() / (synchronized_clock() - started)

    return {name: rate(product) for name, product in products.items()}


def flops(model: Any, batches: Batches, predict: bool) -> float:
    """Of every layer on every real token: six linear maps and attention's two products. Backward costs double."""
    lengths = np.array([len(row.ids) for batch in batches for feature in batch for row in feature.rows])
    per_token = 2 * model.hidden_size * (4 * model.hidden_size + 2 * model.intermediate_size + 2 * lengths)
    return float((lengths * per_token).sum()) * model.num_hidden_layers * (1 if predict else 3)
