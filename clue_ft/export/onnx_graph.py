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

from clue_ft.data.examples import Example
from clue_ft.heads.base import Batch
from clue_ft.heads.task_model import TaskModel
from clue_ft.utils.errors import UserError, first_line

_LARGEST_FILE = 2e9  # of protobuf. Beyond it the weights go into a file of their own.
_AT_PADDING = -1e4  # in place of -inf, over which a softmax would be NaN


class _Logits(nn.Module):
    """From the tokenizer's outputs to the head's own `logits`, in a batch like those that its `collate` makes."""

    def __init__(self, model: TaskModel, example: Example, settings: dict[str, Any]) -> None:
        super().__init__()
        self.model = model.module
        self._head = model.head
        self._settings = settings
        self._collated = model.head.collate(model.head.encode([example])[:1])

    def forward(self, tensors: list[Tensor]) -> Tensor:
        batch = self._batch(dict(zip(self._settings["inputs"], tensors, strict=True)))
        logits = self._head.logits(self.model, batch)
        if self._head.per_token:
            logits = logits.masked_fill(~batch["token_mask"][..., None], _AT_PADDING)
        keys = self._settings["head"]
        return logits * keys["scale"] + keys["center"] if "scale" in keys else logits

    def _batch(self, given: dict[str, Tensor]) -> Batch:
        mask = given["attention_mask"].bool()
        rows = mask.shape[0]
        inputs = dict(self._collated["inputs"])
        for name in inputs.keys() & given.keys():
            inputs[name] = given[name][:, None] if inputs[name].ndim == 3 else given[name]
        targets = self._collated["targets"]
        shape = mask.shape if self._settings["kind"] == "tagging" else (rows, *targets.shape[1:])
        batch = {"inputs": inputs, "token_mask": mask, "targets": targets.new_zeros(shape)}
        if self._settings["kind"] == "choice":  # each row is a question with one option
            batch |= {"offered": mask.new_ones(rows, 1), "indices": torch.arange(rows)}
        return batch


def require_onnx() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("--format onnx needs ONNX Runtime and torch's exporter: pip install 'clue-ft[onnx]'.")


def write_onnx(folder: Path, model: TaskModel, example: Example, settings: dict[str, Any]) -> None:
    names = settings["inputs"]
    file = folder / "model.onnx"
    # With padding, so that no shortcut for its absence is taken.
    sample = model.head.tokenizer.hf_tokenizer(["我在这里有一个人", "是的", "好"], padding=True, return_tensors="pt")
    axes = {0: "batch", 1: "length"}
    is_large = 4 * sum(weight.numel() for weight in model.module.parameters()) > _LARGEST_FILE
    with _quietly(), tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            program = torch.onnx.export(
                _Logits(model, example, settings).eval(),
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
        if settings["int8"]:
            program.save(Path(scratch, file.name), external_data=is_large)
            _quantize(Path(scratch, file.name), file, is_large)
        else:
            program.save(file, external_data=is_large)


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
