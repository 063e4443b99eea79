"""A chat template and generation settings count for the heads that read them."""

import json
import shutil

import pytest

from clue_ft.backbones.generation import generation_fingerprint
from clue_ft.pipeline.head_choice import built_in_traits
from clue_ft.plugins.traits import HeadTraits
from tests.checkpoints import CHAT

HEADS = {
    "plain": ({"chat": False}, built_in_traits("likelihood")),
    "chat": ({"chat": True}, built_in_traits("likelihood")),
    "generate": ({"chat": False}, built_in_traits("generate")),
    "own": ({}, HeadTraits()),
}


def set_generation(folder, **changes):
    file = folder / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def add_template(folder, name):
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / f"{name}.jinja").write_text(f"{name}{CHAT}")


@pytest.mark.parametrize(
    ("edit", "affected"),
    [
        (lambda folder: (folder / "chat_template.jinja").write_text(f"be brief{CHAT}"), {"chat", "own"}),
        (lambda folder: (folder / "chat_template.jinja").unlink(), {"chat", "own"}),
        (lambda folder: (folder / "chat_template.jinja").write_text(CHAT, newline="\r\n"), set()),
        (lambda folder: add_template(folder, "default"), {"chat", "own"}),
        (lambda folder: add_template(folder, "tools"), {"own"}),
        (lambda folder: set_generation(folder, eos_token_id=[1, 7]), {"generate", "own"}),
        (lambda folder: set_generation(folder, suppress_tokens=[9]), {"generate", "own"}),
        (lambda folder: set_generation(folder, temperature=0.3, eos_token_id=[1]), set()),
        (lambda folder: (folder / "generation_config.json").unlink(), set()),
    ],
    ids=range(9),
)
def test_an_edit_counts_for_the_heads_that_it_can_affect(checkpoint, tmp_path, edit, affected):
    edit(folder := shutil.copytree(checkpoint("llama"), tmp_path / "edited"))
    before, after = (
        {name: generation_fingerprint(*head, f) for name, head in HEADS.items()} for f in (checkpoint("llama"), folder)
    )
    assert {name for name in HEADS if before[name] != after[name]} == affected
    assert (before["plain"], before["generate"]) == (None, None)


def test_a_runs_model_has_the_fingerprint_of_its_checkpoint(checkpoint, tmp_path, train):
    folder = shutil.copytree(checkpoint("llama"), tmp_path / "edited")
    set_generation(folder, eos_token_id=[1, 7], suppress_tokens=[9])
    run = train("cmrc", f"model.path={folder}", "head=generate", "head.max_new_tokens=3", "train.epochs=0")
    for head in HEADS.values():
        assert generation_fingerprint(*head, run.model) == generation_fingerprint(*head, folder)
