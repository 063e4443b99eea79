"""A run's row goes by its head's traits, and not by the head's name or author."""

import pytest

import clue_ft
from clue_ft.heads.likelihood import LikelihoodHead
from clue_ft.heads.prompt import PromptHead


class Likelihood(LikelihoodHead):
    pass


class Prompt(PromptHead):
    pass


class Classification(clue_ft.ClassificationHead):
    pass


@pytest.mark.parametrize("name", ["likelihood", "prompt"])
def test_an_untrained_subclass_gets_the_zero_shot_row_and_leaves_the_trained_one_alone(
    train, checkpoint, pretrained, name
):
    model = [f"model.path={checkpoint('qwen2') if name == 'likelihood' else pretrained}", f"head={name}"]
    model += ["head.words=[我,你,他]", "head.template={text}{mask}{pair}"] if name == "prompt" else []
    subclass = f"head._target_={__name__}.{name.capitalize()}"
    trained = train("ocnli", *model, "train.max_steps=1").result()
    untrained = train("ocnli", *model, subclass, "train.epochs=0").result()
    table = clue_ft.report().set_index(["model", "split"])
    assert "ocnli_configs" not in table  # no score is the best of two
    assert table.ocnli[trained["model"], "dev"] == trained["score"]
    assert table.ocnli[f"{trained['model']}, zero-shot", "dev"] == untrained["score"]


def test_an_empty_subclass_is_reported_as_the_built_in_head_is(train, cli):
    for seed in ("seed=1", "seed=2"):
        train("ocnli", seed, "output_dir=built-in")
        train("ocnli", seed, "output_dir=own", f"head._target_={__name__}.Classification")
    assert cli("report", "own").out == cli("report", "built-in").out
    idea = clue_ft.report("built-in", "own", baseline="default").iloc[1]
    assert (idea.ocnli_delta, idea.ocnli_p) == (0, 1)
