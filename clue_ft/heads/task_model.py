"""A head's model as a whole, and saving the weights that `transformers` does not know of."""

import logging
import shutil
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from clue_ft.backbones.checkpoint import HEAD_WEIGHTS
from clue_ft.heads.base import Head
from clue_ft.utils.errors import UserError, first_line, unexpected
from clue_ft.utils.files import atomic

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
        file, saved, identity = checkpoint / HEAD_WEIGHTS, {}, None
        if file.is_file():
            try:
                with safe_open(file, "pt") as handle:
                    saved = {name: handle.get_tensor(name) for name in handle.keys()}  # noqa: SIM118 (not a dict)
                    identity = (handle.metadata() or {}).get("head")
            except SafetensorError as error:
                raise UserError(f"Cannot load the weights in {file}: {first_line(error)}") from error
        shapes = [{name: tensor.shape for name, tensor in side.items()} for side in (saved, self._added_weights())]
        if shapes[0] == shapes[1] and (required or identity == self._identity):
            self.module.load_state_dict(saved, strict=False)
        elif required:
            raise UserError(f"{file} is missing, or does not fit the head. Has the head's code changed since training?")
        elif saved:
            log.info("Starting from the encoder in %s alone, since its head is not this run's.", checkpoint)

    def weights(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Those of the `transformers` model, and the others."""
        return self.backbone.model.state_dict(keep_vars=True), self._added_weights()

    def save(self, folder: Path, weights: tuple[dict[str, Tensor], dict[str, Tensor]] | None = None) -> None:
        """`weights` are whole copies of sharded ones."""
        with atomic(folder) as scratch:
            try:
                self.backbone.save(scratch, weights[0] if weights else None)
                if added := weights[1] if weights else self._added_weights():
                    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in added.items()}
                    save_file(copies, scratch / HEAD_WEIGHTS, {"head": self._identity})
                for file in scratch.glob("*.safetensors"):  # which safetensors makes readable to their owner alone
                    shutil.copymode(scratch / "config.json", file)
            except SafetensorError as error:
                raise OSError(first_line(error)) from error

    def _added_weights(self) -> dict[str, Tensor]:
        tensors = self.module.state_dict()
        return {name: tensors[name] for name in self._added}
