import numpy as np
import pytest
import torch
import transformers

from clue_ft.config.overrides import as_overrides, is_sweep
from clue_ft.data.examples import TextExample
from clue_ft.pipeline.configure import configure
from tests.backbones.test_encoder import logits_and_gradients
from tests.helpers import TASKS, assemble, json_lines, logged

WORDS = ["的", "学习", "中国人"]


@pytest.fixture
def settings(tiny, pretrained):
    words = f"head.words=[{','.join(WORDS)}]"
    return [
        "task=ocnli",
        "head=prompt",
        *tiny,
        f"model.path={pretrained}",
        "head.template={text}？{mask}，{pair}",
        words,
    ]


@pytest.mark.parametrize("calibrate", [False, True])
def test_scores_are_the_stock_models_mean_log_probabilities(settings, pretrained, calibrate):
    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained)
    model = transformers.AutoModelForMaskedLM.from_pretrained(pretrained)

    def stock(word, text="", pair=""):
        inputs = tokenizer(f"{text}？{'[MASK]' * len(word)}，{pair}", return_tensors="pt")
        logs = model(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id].log_softmax(-1).detach()
        return np.mean([logs[at, tokenizer.vocab[one]] for at, one in enumerate(word)])

    pairs = [("我们在这里", "他来"), ("你", "我也可以来")]
    predictor, _ = assemble(*settings, f"head.calibrate={calibrate}")
    expected = [[stock(word, *pair) - calibrate * stock(word) for word in WORDS] for pair in pairs]
    assert predictor([TextExample(0, *pair) for pair in pairs], "dev").logits == pytest.approx(
        np.array(expected), abs=1e-4
    )


def test_unpadded_gradients_equal_the_stock_models_with_words_of_several_lengths(settings):
    found, expected = (logits_and_gradients(*settings, f"train.unpad={flag}") for flag in ("true", "false"))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_it_learns_and_keeps_its_calibration(train, cli, settings, data_dir):
    run = train("ocnli", *settings, "train.epochs=10", "train.lr=1e-2", "train.eval_every=99")
    assert sum(logged(run, "loss")[-3:]) < sum(logged(run, "loss")[:3]) / 2
    again = train("ocnli", *settings, f"model.path={run.path}", "train.epochs=0")
    assert np.load(again.scores_file("dev"))["logits"] == pytest.approx(
        np.load(run.scores_file("dev"))["logits"], abs=1e-4
    )
    expected = json_lines(run.path / "ocnli_50k_predict.json")
    assert cli("predict", run.path).status == 0
    assert json_lines(run.path / "ocnli_50k_predict.json") == expected


def test_a_long_text_is_cut_and_the_template_never(settings):
    head = assemble(*settings, "task=wsc", "head.template={text}这里{pronoun}{mask}{noun}", "head.words=[不,是]")[
        0
    ].head
    example = TextExample(0, "的" * 50 + "_小镇_[他]" + "的" * 50 + "{mask}[MASK]", keep=((50, 54), (54, 57)))
    shown = "".join(head.tokenizer.hf_tokenizer.convert_ids_to_tokens(head.encode([example])[0].rows[0].ids))
    assert shown.replace("的", "") == "[CLS]_小镇_[他]这里他[MASK]小镇[SEP]"
    assert head.encode([example])[0].tokens == 40


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("head.template='{text}{pair}'", "{text} and {mask} once each"),
        ("head.template='{text}{mask}'", "put {pair} in"),
        ("head.template='{text}{pair}{mask}{title}'", "no slot {title}"),
        ("head.words=[的,一]", "words for each label in this order"),
        ("head.words=[的,一,的]", "Two labels have the word '的'"),
        ("head.words=[的,一,龘]", "cannot spell the label word '龘'"),
        ("task=stsb", "cannot do stsb"),
        ("task=cluener", "cannot do cluener"),
        (
            "head=classification",
            "head.template is a key of another head. Set head=generate or head=likelihood or head=prompt.",
        ),
    ],
)
def test_refusals(refusal, settings, setting, message):
    assert message in refusal(*settings, setting)


@pytest.mark.parametrize("key", ["head.template", "per_task.fewclue/tnews.head.template"])
@pytest.mark.parametrize("template", ["{text}, so {mask}", "{mask},{text},", "{text}${mask}", "it's [{mask}]: {text}"])
def test_a_template_is_text(key, template):
    assert configure("task=fewclue/tnews", "head=prompt", f"{key}={template}").head["template"] == template
    assert is_sweep(as_overrides([f"{key}={{text}}{{mask}},{{mask}}{{text}}"]))


def test_lists_take_the_full_width_comma():
    assert configure("task=wsc", "head=prompt", "head.words=[不，是]").head["words"] == ["不", "是"]


def test_a_template_that_cloze_cannot_use_draws_a_warning(cli, settings):
    assert "head.template is not used" in cli(*settings, "task=fewclue/chid", "train.epochs=0").err


def test_every_classification_task_has_a_prompt():
    for name in set(TASKS) - {"cmrc", "drcd", "chid", "c3", "stsb", "cws", "pos", "cluener"}:
        config = configure(f"task={name}", "head=prompt")
        if name == "fewclue/chid":
            assert config.head == {"name": "cloze", "joint": True}
        else:
            assert len(set(config.head["words"])) == len(config.task.labels)
            assert ("{pair}" in config.head["template"]) == ("pair" in config.task.fields or name.endswith("csl"))
