"""A model as an ONNX graph for any batch size and length, in fp32 or with int8 weights."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from clue_ft.heads.task_model import TaskModel
from clue_ft.utils.errors import UserError, first_line

_LARGEST_FILE = 2e9  # of protobuf. Beyond it the weights go into a file of their own.


class _Logits(nn.Module):
    """From the tokenizer's outputs to one tensor: a score a row for a choice, and [B, L, 2] for a span."""

    def __init__(self, model: nn.Module, names: list[str], settings: dict[str, Any]) -> None:
        super().__init__()
        self.model, self._names, self._head = model, names, settings["head"]
        self._has_options = type(model).__name__.endswith("ForMultipleChoice")

    def forward(self, inputs: list[Tensor]) -> Tensor:
        rows = (ids[:, None] if self._has_options else ids for ids in inputs)
        output = self.model(**dict(zip(self._names, rows, strict=True)))
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], -1)
        return logits * self._head["scale"] + self._head["center"] if "scale" in self._head else logits


def require_onnx() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("--format onnx needs ONNX Runtime and torch's exporter: pip install 'clue-ft[onnx]'.")


def write_onnx(folder: Path, model: TaskModel, settings: dict[str, Any], int8: bool) -> None:
    names, file = settings["inputs"], folder / "model.onnx"
    # With padding, so that no shortcut for its absence is taken.
    sample = model.head.tokenizer.hf_tokenizer(["我在这里有一个人", "是的", "好"], padding=True, return_tensors="pt")
    axes = {0: "batch", 1: "length"}
    is_large = 4 * sum(weight.numel() for weight in model.module.parameters()) > _LARGEST_FILE
    with _quietly(), tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            program = torch.onnx.export(
                _Logits(model.module, names, settings).eval(),
                ([sample[name] for name in names],),
                input_names=names,
                output_names=["logits"],
                dynamic_shapes=([axes] * len(names),),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UserError(
                f"torch cannot turn this model into ONNX: {first_line(error.__cause__ or error)}"
            ) from error
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(whole := Path(scratch, file.name) if int8 else file, external_data=is_large)
        if int8:
            _quantize(whole, file, is_large)


def _quantize(source: Path, target: Path, is_large: bool) -> None:
    """Weights have 7 bits, with which the 16-bit sums of a processor without VNNI cannot overflow."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    graph = onnx.load(source)
    del graph.graph.value_info[:]  # the quantizer transposes some weights, and would then find these shapes wrong
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    quantize_dynamic(graph, target, ["MatMul", "Gather"], use_external_data_format=is_large, **options)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantizer give advice that does not concern a user, partly on the root logger."""
    root = logging.getLogger()
    handlers = list(root.handlers)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        root.handlers = handlers
