"""A head's model as a whole, and saving the weights that `transformers` does not know of."""

import logging
import shutil
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from clue_ft.backbones.base import mark_pretrained
from clue_ft.backbones.checkpoint import HEAD_WEIGHTS
from clue_ft.heads.base import Head
from clue_ft.utils.errors import UserError, first_line, unexpected
from clue_ft.utils.files import atomic

# Where model.safetensors holds a layer as a stock pipeline needs it, this has the layer as it was trained.
TRAINED_LAYER = "trained_layer.safetensors"

log = logging.getLogger(__name__)


class TaskModel:
    """What `head.build` made. A checkpoint holds its `transformers` part, and any other weights in head.safetensors."""

    def __init__(self, head: Head, identity: str) -> None:
        """Two heads with the same `identity` give their weights the same meaning."""
        self.head, self.backbone, self._identity = head, head.backbone, identity
        self.module = head.build(head.backbone)
        if not isinstance(self.module, torch.nn.Module):
            raise unexpected("head.build", "a torch.nn.Module", self.module)
        loaded = set(map(id, self.backbone.loaded_tensors))
        tensors = self.module.state_dict(keep_vars=True)
        self._added = [name for name, tensor in tensors.items() if id(tensor) not in loaded]
        self.backbone.loaded_tensors = ()  # which would keep the whole weights alive beside their shards
        if len(self._added) == len(tensors):
            raise UserError("head.build: expected a model that contains what backbone.load() returns.")

    def load_added_weights(self, checkpoint: Path, required: bool) -> None:
        """A run's own weights are `required` to fit. As a starting point for another head, they are left out."""
        self._load_trained_layer(checkpoint / TRAINED_LAYER)
        file = checkpoint / HEAD_WEIGHTS
        saved, metadata = _read(file)
        identity = metadata.get("head")
        shapes = [{name: tensor.shape for name, tensor in side.items()} for side in (saved, self._added_weights())]
        if shapes[0] == shapes[1] and (required or identity == self._identity):
            self.module.load_state_dict(saved, strict=False)
            mark_pretrained(weight for name, weight in self.module.named_parameters() if name in saved)
        elif required:
            raise UserError(f"{file} is missing, or does not fit the head. Has the head's code changed since training?")
        elif saved:
            log.info("Starting from the encoder in %s alone, since its head is not this run's.", checkpoint)

    @torch.no_grad()
    def _load_trained_layer(self, file: Path) -> None:
        own = self.backbone.model.state_dict()
        for name, tensor in _read(file)[0].items():
            if name in own and own[name].shape == tensor.shape:
                own[name].copy_(tensor)

    def weights(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Those of the `transformers` model, and the others."""
        return self.backbone.model.state_dict(keep_vars=True), self._added_weights()

    def save(self, folder: Path, weights: tuple[dict[str, Tensor], dict[str, Tensor]] | None = None) -> None:
        """`weights` are whole copies of sharded ones."""
        stock, added = weights or (self.backbone.model.state_dict(), self._added_weights())
        changed = self.head._for_stock_pipeline(stock)
        with atomic(folder) as scratch:
            try:
                self.backbone.save(scratch, stock | changed)
                _write(scratch / TRAINED_LAYER, {name: stock[name] for name in changed})
                _write(scratch / HEAD_WEIGHTS, added, {"head": self._identity})
                for file in scratch.glob("*.safetensors"):  # which safetensors makes readable to their owner alone
                    shutil.copymode(scratch / "config.json", file)
            except SafetensorError as error:
                raise OSError(first_line(error)) from error

    def _added_weights(self) -> dict[str, Tensor]:
        tensors = self.module.state_dict()
        return {name: tensors[name] for name in self._added}


def _read(file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata, both empty if there is no such file."""
    if not file.is_file():
        return {}, {}
    try:
        with safe_open(file, "pt") as handle:
            tensors = {name: handle.get_tensor(name) for name in handle.keys()}  # noqa: SIM118 (not a dict)
            return tensors, handle.metadata() or {}
    except SafetensorError as error:
        raise UserError(f"Cannot load the weights in {file}: {first_line(error)}") from error


def _write(file: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    if tensors:
        copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        save_file(copies, file, metadata)
