"""Checkpoints of an unfinished run: its two newest states, and the best weights that they point to.

Each is one safetensors file with a checksum, so it is written atomically, runs no code and shows damage.
"""

import json
import logging
import re
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch

from clue_ft.results.folder import check_format
from clue_ft.results.migrations import LAYOUT, checkpoint_precision, upgrade_checkpoint
from clue_ft.training.distributed import Distributed
from clue_ft.training.state_dicts import Tensors, pack, unpack
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import atomic, remove

_OWN_FILE = re.compile(r"(step|best)-\d{9,}\.safetensors")

log = logging.getLogger(__name__)


@dataclass
class TrainerProgress:
    """The trainer's counters. Data order and dropout follow from the seed and `step`, so they need no state."""

    step: int = 0
    evaluated_step: int | None = None
    best_step: int | None = None
    best_score: float | None = None
    stale_evaluations: int = 0
    overflow_streak: int = 0
    skipped_updates: int = 0
    tokens: int = 0
    seconds: float = 0.0  # in updates
    elapsed: float = 0.0  # with evaluation and saving, as of the latest save
    precisions: list[tuple[int, str]] = field(default_factory=list)  # each with the step from which it was used
    emulated: bool = False  # whether the device lacks instructions for the last of them
    differs_by_process: bool = False  # whether the methods' state has
    scaler: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # of the latest evaluation
    # By task, the auxiliary tasks' dev metrics for the weights that will be kept.
    auxiliary: dict[str, dict[str, float]] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)  # the lines of metrics.jsonl


class Checkpoint(NamedTuple):
    progress: TrainerProgress
    weights: Tensors
    components: dict[str, Any]  # the state of the optimizer, the methods and the sampler


class Damaged(UserError):
    pass


class Checkpoints:
    def __init__(self, folder: Path, in_background: bool = False) -> None:
        """`in_background` writes a host copy in a thread. A GPU needs that copy anyway, and can train meanwhile."""
        self._folder = folder
        self._thread = ThreadPoolExecutor(max_workers=1) if in_background else None
        self._writing: Future[None] | None = None
        self._kept: dict[int, int | None] = {}  # the step of each state known to be whole -> its best step

    def save(self, checkpoint: Checkpoint) -> None:
        progress, tensors = checkpoint.progress, dict(checkpoint.weights)
        values = asdict(progress) | {"components": pack(checkpoint.components, tensors)}
        self._store("step", progress.step, progress.best_step, tensors, values)

    def save_best(self, step: int, weights: Tensors) -> None:
        self._store("best", step, step, weights, {})

    def wait(self) -> None:
        """Until the last save is on disk. Raises its error, if it had one."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _store(self, kind: str, step: int, best_step: int | None, tensors: Tensors, values: dict[str, Any]) -> None:
        self.wait()
        tensors, state = _unshared(tensors, copy=self._thread is not None), json.dumps(values)

        def write() -> None:
            _write(self._file(kind, step), tensors, state)
            if kind == "step":
                self._kept = dict(sorted((self._kept | {step: best_step}).items())[-2:])
            self._prune(best_step)

        if self._thread is None:
            write()
        else:
            self._writing = self._thread.submit(write)

    def best(self, step: int) -> Tensors:
        self.wait()
        return _read(self._file("best", step))[0]

    def newest(self) -> Checkpoint | None:
        """The newest state that is whole, with its best weights whole too."""
        for file in sorted(self._folder.glob("step-*.safetensors"), reverse=True):
            try:
                tensors, values = _read(file)
                if "components" in values:
                    components = unpack(values.pop("components"), tensors)
                else:
                    components = upgrade_checkpoint(values, tensors)
                progress = TrainerProgress(**values)
                if progress.best_step is not None:
                    self.best(progress.best_step)
            except Damaged as error:
                log.warning("%s Going back to an earlier state.", error)
                continue
            self._kept = {progress.step: progress.best_step}
            return Checkpoint(progress, tensors, components)
        return None

    def precision(self) -> tuple[str | None, bool]:
        """The precision of the newest state, if there is one, and whether it was emulated. Reads no tensor."""
        for file in sorted(self._folder.glob("step-*.safetensors"), reverse=True):
            with (
                suppress(safetensors.SafetensorError, OSError, LookupError, ValueError),
                safetensors.safe_open(file, "pt") as handle,
            ):
                return checkpoint_precision(json.loads((handle.metadata() or {})["state"]))
        return None, False

    def _prune(self, best_step: int | None) -> None:
        needed = {self._file("step", step) for step in self._kept}
        needed |= {self._file("best", step) for step in (best_step, *self._kept.values()) if step is not None}
        for file in set(self._folder.iterdir()) - needed:
            if _OWN_FILE.fullmatch(file.name):
                remove(file)

    def _file(self, kind: str, step: int) -> Path:
        return self._folder / f"{kind}-{step:09}.safetensors"


def _unshared(tensors: Tensors, copy: bool = False) -> Tensors:
    """safetensors refuses views, and tensors that share memory."""
    unshared, storages = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().to("cpu", copy=copy).contiguous()
        storage = tensor.untyped_storage().data_ptr()
        unshared[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return unshared


def _write(file: Path, tensors: Tensors, state: str) -> None:
    with atomic(file) as scratch:
        try:
            metadata = {"clue_ft_format": str(LAYOUT), "state": state, "crc32": _checksum(tensors, state)}
            safetensors.torch.save_file(tensors, scratch, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(first_line(error)) from error


def _read(file: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        # Not memory-mapped: the optimizer keeps these tensors, and Windows and NFS cannot delete a file that is in use.
        with safetensors.safe_open(file, "pt", backend="pread") as handle:
            metadata = handle.metadata() or {}
            tensors = {name: handle.get_tensor(name) for name in handle.keys()}  # noqa: SIM118 (not a dict)
        check_format(int(metadata["clue_ft_format"]), file, LAYOUT)
        if metadata["crc32"] != _checksum(tensors, metadata["state"]):
            raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise Damaged(f"{file} is damaged ({first_line(error)}).") from error
    return tensors, json.loads(metadata["state"])


def _checksum(tensors: Tensors, state: str) -> str:
    total = zlib.crc32(state.encode())
    for name in sorted(tensors):
        content = tensors[name].reshape(-1).view(torch.uint8)  # NumPy has no bf16
        total = zlib.crc32(content.numpy().data, zlib.crc32(name.encode(), total))
    return f"{total:08x}"


def gather_distinct(state: dict[str, Any], distributed: Distributed) -> list[dict[str, Any]]:
    """Each process's state, or just one if they are all the same."""
    if distributed.world_size == 1:
        return [state]
    tensors: Tensors = {}
    packed, tensors = pack(state, tensors), _unshared(tensors)
    if len(set(distributed.gather(_checksum(tensors, json.dumps(packed))))) == 1:
        return [state]
    return [unpack(*pair) for pair in distributed.gather((packed, tensors))]
