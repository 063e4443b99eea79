"""Layer-wise learning-rate decay: the further below the head a weight lies, the more slowly it moves."""

import re
from collections.abc import Iterable

_LAYER = re.compile(r"\.layers?\.(\d+)\.")


def rate_factors(names: Iterable[str], decay: float) -> dict[str, float]:
    """1 for the head, `decay` for the top layer, and one factor more for each layer below and for the embeddings."""
    layers = {name: int(match[1]) if (match := _LAYER.search(name)) else None for name in names}
    count = max((layer + 1 for layer in layers.values() if layer is not None), default=1)

    def depth(name: str, layer: int | None) -> int:
        if layer is not None:
            return count - layer
        return count + 1 if "embed" in name else int("albert_layers" in name)  # ALBERT's layers are all one

    return {name: decay ** depth(name, layer) for name, layer in layers.items()}
