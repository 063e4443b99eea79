"""The built-in methods, each switched on by a key of `train`, and the order in which all methods apply."""

from clue_ft.config.schema import UNLABELED, TrainConfig
from clue_ft.methods.base import Method
from clue_ft.methods.distillation import Distillation
from clue_ft.methods.ema import EMA
from clue_ft.methods.fgm import FGM
from clue_ft.methods.freeze import Freeze
from clue_ft.methods.head_rate import HeadRate
from clue_ft.methods.label_smoothing import LabelSmoothing
from clue_ft.methods.layer_decay import LayerDecay
from clue_ft.methods.lora import LoRA
from clue_ft.methods.rdrop import RDrop


def assemble_methods(settings: TrainConfig, users: dict[str, Method]) -> dict[str, Method]:
    """By config key. A later method wraps the earlier ones, so smoothing and R-Drop apply to a user's loss too."""
    methods: dict[str, Method | None] = {
        "train.lora": LoRA(settings.lora) if settings.lora else None,
        "train.freeze": None if settings.freeze is None else Freeze(settings.freeze),
        "train.head_lr": None if settings.head_lr is None else HeadRate(settings.head_lr),
        "train.layer_decay": None if settings.layer_decay == 1 else LayerDecay(settings.layer_decay),
        **users,
        "train.label_smoothing": LabelSmoothing(settings.label_smoothing) if settings.label_smoothing else None,
        "train.teacher": Distillation(settings.teacher_weight, settings.temperature) if settings.teacher else None,
        "train.rdrop": RDrop(settings.rdrop) if settings.rdrop else None,
        "train.fgm": FGM(settings.fgm) if settings.fgm else None,
        "train.ema": EMA(settings.ema) if settings.ema else None,
    }
    return {key: method for key, method in methods.items() if method is not None}


def methods_without_labels(settings: TrainConfig) -> dict[str, Method]:
    """For batches of unlabelled text: the teacher as the only target, and the regularizers that need no label."""
    kept = {key: getattr(settings, key) for key in ("teacher", "temperature", "rdrop", "fgm")}
    methods = assemble_methods(TrainConfig(teacher_weight=1, **kept), {})
    return {f"{UNLABELED}.{key}": method for key, method in methods.items()}
