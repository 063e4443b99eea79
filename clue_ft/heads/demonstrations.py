"""The demonstrations that a run predicts with. They are training text, so they lie beside model/ and not in it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clue_ft.backbones.decoder import RELEASED_DEMONSTRATIONS
from clue_ft.utils.files import write_json

FILE = "demonstrations.json"
COUNT = "clue_ft_shots"  # in a saved config.json

Demonstrations = Sequence[Sequence[str]]  # each a context and its answer


def save_demonstrations(run: Path, demonstrations: Demonstrations) -> None:
    if demonstrations:
        write_json(run / FILE, demonstrations)


def load_demonstrations(checkpoint: Path, config: Any) -> Demonstrations | None:
    """Those that the checkpoint was prompted with, or None if it had some and they are lost."""
    count = getattr(config, COUNT, 0)
    if not count:
        return getattr(config, RELEASED_DEMONSTRATIONS, [])
    try:
        saved = json.loads((checkpoint.parent / FILE).read_bytes())
    except (OSError, ValueError):
        return None
    return saved if isinstance(saved, list) and len(saved) == count else None
