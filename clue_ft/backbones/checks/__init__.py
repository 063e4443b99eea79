"""All that a checkpoint must pass before it is used, in the order of loading.

`files`: each file is there and is what its name says. `vocabulary`: the tokenizer gives the ids that the embeddings
were trained on. `weights`: the stored tensors fill the model that the config describes, and no layer is left over.

What can only be a fault is refused outright. What is merely unlikely to be meant is refused unless `model.as_is`.
"""

from clue_ft.utils.errors import UserError


def doubt(problem: str) -> UserError:
    return UserError(f"{problem} If the checkpoint is right as it is, set model.as_is=true.")
