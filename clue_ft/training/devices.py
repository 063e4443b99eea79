"""A machine's NVIDIA cards, as the driver lists them, and whether torch can use the device that it chose."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

import pynvml

from clue_ft.utils.errors import UserError, first_line

if TYPE_CHECKING:
    import torch


def check_device(device: "torch.device") -> str:
    """Return the device's name. Refuse to train on the CPU beside a GPU, or on a GPU that cannot run a kernel."""
    import torch

    cure = 'Install a build of torch that fits, from pytorch.org, or set CUDA_VISIBLE_DEVICES="" to train on the CPU.'
    if device.type == "mps":
        return "Apple's GPU"
    if device.type != "cuda":
        if visible_cards(cards := list_cards()) and cards:
            cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
            raise UserError(f"This machine has a GPU, but torch {torch.__version__} cannot use it: it {cause}. {cure}")
        return "the CPU"
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise UserError(f"torch {torch.__version__} cannot run on this GPU ({first_line(error)}). {cure}") from error
    return torch.cuda.get_device_name(device)


def visible_cards(cards: list[tuple[str, str, float]]) -> list[str]:
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA and NVML may number the cards differently, but agree on their UUIDs.
    names = [uuid for _, uuid, _ in cards] if setting is None else [name.strip() for name in setting.split(",")]
    return [name for name in names if name not in ("", "-1")]


def list_cards() -> list[tuple[str, str, float]]:
    """Each card's index, its UUID, and the share of its memory in use."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return []
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [(str(index), pynvml.nvmlDeviceGetUUID(card), _used_share(card)) for index, card in enumerate(handles)]
    finally:
        pynvml.nvmlShutdown()


def smallest_memory() -> int:
    """In bytes, among the cards that tell theirs. 0 if none does."""
    sizes = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                sizes.append(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index)).total)
        pynvml.nvmlShutdown()
    return min(sizes, default=0)


def _used_share(card: object) -> float:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(card)
    except pynvml.NVMLError:  # a card that shares the host's memory
        return 0
    return memory.used / memory.total
