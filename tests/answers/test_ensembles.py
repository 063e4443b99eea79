import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from clue_ft.answers.scores import Scores
from tests.corpus import write
from tests.helpers import answer_type, members, variant

OPTIONS, SPANS = answer_type("option"), answer_type("text")

ENSEMBLE = ["--select", "ensemble", "--unofficial"]


def packed():
    (entry,) = json.loads(Path("submit.manifest.json").read_text(encoding="utf-8"))["files"].values()
    return entry


def folders():
    return sorted(Path(run["folder"]).name for run in packed()["runs"])


def scores(probabilities, candidates=None, **more):
    with np.errstate(divide="ignore"):
        logits = np.log(np.array(probabilities))
    return Scores(np.arange(len(logits)), logits, np.array(candidates or range(logits.shape[1])), **more)


def test_probabilities_are_averaged_so_that_no_run_can_veto():
    sure, others = scores([[1e-9, 1, 0]]), scores([[0.9, 0.1, 0]])
    sure.logits += 50
    mean = OPTIONS.ensemble([sure, others, others])
    assert np.exp(mean.logits[0]) == pytest.approx([0.6, 0.4, 0])
    assert OPTIONS.decode(mean) == [0]


def test_blanks_are_decoded_jointly_after_the_average():
    both = [scores([[0.9, 0.1], [0.6, 0.4]], groups=np.zeros(2)), scores([[0.6, 0.4], [0.7, 0.3]], groups=np.zeros(2))]
    assert [OPTIONS.decode(member) for member in both] == [[0, 1], [1, 0]]
    assert OPTIONS.decode(OPTIONS.ensemble(both)) == [0, 1]


def test_spans_are_matched_by_their_characters_and_not_by_their_rank():
    first = scores(
        [[0.6, 0.4], [0, 0]], [["北京", "北京大学"], ["", ""]], offsets=np.array([[[0, 2], [0, 4]], [[0, 0]] * 2])
    )
    second = scores(
        [[0.55, 0.45], [0, 0]], [["大学", "北京大学"], ["", ""]], offsets=np.array([[[2, 4], [0, 4]], [[0, 0]] * 2])
    )
    mean = SPANS.ensemble([first, second])
    assert SPANS.decode(mean) == ["北京大学", ""]
    assert SPANS.confidences(mean) == pytest.approx([0.425, 0])


def test_best_is_the_best_mean_and_not_the_luckiest_run(train, cli):
    run = train("tnews")
    for lr, own in {1e-5: [90, 50, 55], 2e-5: [69, 71, 70]}.items():
        for seed, score in enumerate(own):
            variant(run, f"study/{lr}-{seed}", lr, seed=seed, score=float(score))
    variant(run, "study/again", 1e-5, seed=0, score=90)  # as with another test set: not a fourth seed
    assert "tnews 71.00 70.00 1.00 3" in " ".join(cli("submit", "study", "--unofficial").out.split())
    assert folders() == ["2e-05-1"]
    assert (packed()["dev"], packed()["best_single_dev"]) == (71, 90)


def test_an_ensemble_is_the_mean_of_its_members_and_the_manifest_says_so(train, cli):
    runs = [train("ocnli", f"seed={seed}") for seed in (1, 2, 3)]
    out = cli("submit", "outputs", *ENSEMBLE).out
    saved = [np.load(run.scores_file("ocnli_50k")) for run in runs]
    expected = saved[0]["candidates"][sum(softmax(own["logits"], axis=1) for own in saved).argmax(axis=1)]
    (content,) = members().values()
    assert [json.loads(line) for line in content.splitlines()] == [
        {"id": n, "label": x} for n, x in enumerate(expected)
    ]
    assert folders() == sorted(run.path.name for run in runs)
    assert packed()["sha256"] == hashlib.sha256(content).hexdigest()
    best = max(run.result()["score"] for run in runs)
    assert f"ocnli {packed()['dev']:.2f} {best:.2f} 3" in " ".join(out.split())


@pytest.mark.parametrize(("task", "other"), [("cmrc", "xlm-r"), ("c3", "electra"), ("chid", "electra")])
def test_every_head_across_models_has_the_dev_score_of_the_official_metric(
    train, cli, checkpoint, data_dir, task, other
):
    # With dev as the test file, `score` can judge what is in the zip.
    dev = data_dir / {"cmrc": "cmrc2018_public/dev.json", "c3": "c3_public/d-dev.json"}.get(
        task, "chid_public/dev.json"
    )
    for family in ("bert", other):
        train(
            task, f"model.path={checkpoint(family)}", f"data.dev_file={dev}", f"data.test_file={dev}", "train.epochs=4"
        )
    assert cli("submit", "outputs", *ENSEMBLE).status == 0
    (content,) = members().values()
    official = json.loads(cli("score", task, write(Path("packed.json"), content.decode()), "--gold", dev).out)
    assert len(folders()) == 2
    assert 0 < packed()["dev"] == pytest.approx(official.get("em", official.get("accuracy")), abs=1e-3)


def test_other_data_and_weaker_configs_stay_out(train, cli):
    run = train("tnews")
    for name, (lr, seed, score) in {"a": (1, 1, 80), "b": (1, 2, 70), "weak": (2, 1, 20)}.items():
        variant(run, f"study/{name}", lr, seed=seed, score=score)
    for split in ("train", "dev", "test"):
        variant(train("tnews", f"data.limit_{split}=4"), f"study/{split}", 1, seed=3, score=60)
    out = cli("submit", "study", *ENSEMBLE).out
    assert folders() == ["a", "b"]
    assert "left out 3 on other data" in out
    cli("submit", "study", *ENSEMBLE, "--every-config")
    assert folders() == ["a", "b", "weak"]


def test_an_ensemble_without_its_data_or_with_damaged_scores(train, cli, refusal, data_dir, tmp_path):
    shutil.copytree(data_dir, "data")
    runs = [train("wsc", "data.dir=data", f"seed={seed}") for seed in (1, 2)]
    shutil.rmtree("data")
    assert "--data-dir" in cli("submit", "outputs", *ENSEMBLE).out
    assert packed()["dev"] is None
    cli("submit", "outputs", *ENSEMBLE, "--data-dir", data_dir)
    assert packed()["dev"] is not None
    file = runs[1].scores_file("cluewsc11")
    for content in (file.read_bytes()[:100], runs[1].scores_file("dev").read_bytes()):
        file.write_bytes(content)
        assert str(file.relative_to(tmp_path)) in refusal("submit", "outputs", *ENSEMBLE)


def test_doubts_about_the_choice_are_said(train, cli):
    run = train("cmrc")
    variant(run, "study/lucky", 1, score=78.0)
    for seed, score in enumerate([80, 75, 76]):
        variant(run, f"study/{seed}", 2, seed=seed, score=score)
    variant(train("cmrc", "task.metric=f1"), "study/f1", score=95.0)
    out = cli("submit", "study", "--unofficial").out
    assert folders() == ["lucky"]
    assert "has 77.00 over 3 seeds" in out
    assert "cmrc: train: not the official set" in out
    report = cli("report", "study").out
    assert report.count("95.00") == 1  # named as passed over, and in no row
    assert "f1 (95.00): scored by another metric" in report
    assert "task.metric=f1" in cli("report", "study", "--configs").out
