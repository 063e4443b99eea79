"""Commands remove and overwrite only what is theirs, in random trees of runs, links and a user's files."""

import json
import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import clue_ft
from clue_ft.results.folder import RunFolder, find_folders
from clue_ft.results.protection import check_output
from clue_ft.sweeps.weights import WeightKeeper
from tests.corpus import write
from tests.trees import BASE, make_run, snapshot

STUDIES = ("mine/a", "mine/b", "mine/a b 调参", "theirs/c")


@dataclass
class Member:
    """What the test knows of a run. `path` follows its moves."""

    path: Path
    state: str
    score: float
    recorded: bool
    needs: list = field(default_factory=list)
    added_to: str | None = None

    @property
    def folder(self):
        return RunFolder(self.path)


def spelled(path, draw):
    """One of the ways to type a path."""
    link = Path(f"link{draw.getrandbits(32)}{path.suffix}")
    link.symlink_to(path)
    return draw.choice([path, path.relative_to(Path.cwd()), Path("mine/..", path.relative_to(Path.cwd())), link])


def grow(draw):
    for study in STUDIES:
        Path(study).mkdir(parents=True)
    members = []
    for number in range(8):
        state = draw.choice(["finished"] * 4 + ["stopped", "diverged"]) if number else "finished"
        study = draw.choice(STUDIES)
        # A run that has recorded nothing can be found only near the runs that it needs, and only once it has a result.
        recorded = state != "finished" or draw.random() < 0.5
        member = Member(Path(study, f"run{number}").absolute(), state, draw.random() * 100, recorded)
        sources = [one for one in members if one.state == "finished"]
        sources = [one for one in sources if recorded or one.path.parents[1] == member.path.parents[1]]
        uses = {}
        if sources and draw.random() < 0.6:
            member.needs.append(source := draw.choice(sources))
            role = draw.choice(["start", "teacher", "tokenizer"])
            uses[role] = spelled(source.folder.model if role == "tokenizer" else source.path, draw)
        make_run(member.path, state=state, score=member.score, recorded=recorded, **uses)
        members.append(member)
    return members


def disturb(members, draw):
    """What happens to a study over a month."""
    for member in draw.sample(members, 3):
        far = Path(f"archive/2026/deep/{member.path.name}/down").absolute()
        is_free = member.recorded and all(other.recorded or member not in other.needs for other in members)
        place = far if is_free and draw.random() < 0.5 else member.path.parent
        place.mkdir(parents=True, exist_ok=True)
        member.path = member.path.rename(place / f"renamed{draw.getrandbits(32)}")
    for member in members:
        write(member.path / "notes.txt", "mine")
        parts = [part for part in (member.folder.model, member.folder.checkpoints) if part.is_dir()]
        if draw.random() < 0.15:
            member.added_to = (part := draw.choice(parts)).name
            write(part / draw.choice(["README.md", "serve.py", "exported/config.json", "best.safetensors"]), "mine")
    old = Path(draw.choice(STUDIES)).absolute()
    new = old.rename(old.with_name("moved"))
    for member in members:
        member.path = new / member.path.name if member.path.parent == old else member.path
    for link in Path().glob("link*"):
        if draw.random() < 0.5:
            link.unlink()
    for number, target in enumerate(["../theirs", "..", ".", "nowhere", "to4", draw.choice(members).path]):
        Path("mine", f"to{number}").symlink_to(target)
    for name in ("config.yaml", "metrics.jsonl", "model/model.safetensors", "checkpoints/last.pt"):
        write(Path("mine/another-program", name), "lr: 1")


def is_needed(member, members):
    return any(source is member for other in members for source in other.needs)


def assert_gone(before, parts):
    assert snapshot() == {path: content for path, content in before.items() if not parts.intersection(path.parents)}


@pytest.mark.parametrize("seed", range(12))
def test_clean_removes_all_that_is_free_and_nothing_else(cli, seed):
    draw = random.Random(seed)
    members = grow(draw)
    disturb(members, draw)
    keep, before = seed % 3, snapshot()
    mine = [member for member in members if member.path.is_relative_to(Path("mine").absolute())]
    finished = sorted((member for member in mine if member.state == "finished"), key=lambda member: -member.score)
    free = [one for one in (finished[keep:] if keep else mine) if not one.added_to and not is_needed(one, members)]
    assert cli("clean", "mine", "--keep", keep, "--yes").status == 0
    assert_gone(before, {member.path / part for member in free for part in ("model", "checkpoints")})


@pytest.mark.parametrize("seed", range(5))
def test_keep_weights_removes_the_beaten_that_are_free_and_nothing_else(seed):
    draw = random.Random(seed)
    members = grow(draw)
    disturb(members, draw)
    linked, *own = finished = [member for member in members if member.state == "finished"]
    Path("mine/shared-run").symlink_to(linked.path)
    before = snapshot()
    with WeightKeeper(Path(".sweep")) as keeper:
        for path in (Path("mine/shared-run"), *(member.path for member in own)):
            keeper.add(RunFolder(path), 1)
    best = max(finished, key=lambda member: member.score)
    free = [one for one in own if one is not best and not one.added_to and not is_needed(one, members)]
    assert_gone(before, {member.folder.model for member in free})


@pytest.mark.parametrize("seed", range(3))
def test_no_output_lands_on_a_run_a_model_or_data(cli, data_dir, seed):
    draw = random.Random(seed)
    members = grow(draw)
    shutil.copytree(data_dir / "ocnli_public", "data/ocnli_public")
    shutil.copytree(BASE, "base")
    run = members[0].path
    rows = write(Path("rows.csv"), "sentence1,sentence2\n我,他\n").absolute()
    of_runs = [path for path in snapshot() if any(member.path in path.parents for member in members)]
    targets = [*draw.sample(of_runs, 4), draw.choice(members).path / "model/new.csv"]
    targets += [Path(name).absolute() for name in ("base/vocab.txt", "data/ocnli_public/dev.json")]
    for target in targets:
        output = spelled(target, draw)
        table = Path(f"table{draw.getrandbits(32)}.csv")
        table.symlink_to(target)
        before = snapshot()
        for words in (
            ["predict", run, "--input", rows, "--output", output],
            ["predict", run, "--output", output],
            ["submit", run, "--unofficial", "--output", output],
            ["report", run, "--output", table],
            ["export", run, "--output", output],
        ):
            finished = cli(*words)
            assert finished.status == 1, words
            assert "The output would" in finished.err or "Name a new or empty folder" in finished.err
        with pytest.raises(clue_ft.UserError, match="The output would"):
            clue_ft.report(run, output=table)
        with pytest.raises(clue_ft.UserError, match="The output would"):
            clue_ft.submit(run, output=output, unofficial=True)
        assert snapshot() == before


def test_files_named_after_an_output_are_guarded_too(refusal):
    run = make_run("outputs/run")
    Path("best.manifest.json").symlink_to(run.result_file)
    before = snapshot()
    assert "would overwrite" in refusal("submit", run.path, "--unofficial", "--output", "best.zip")
    assert "would lie in" in refusal("report", run.path, "--figures", run.model)
    assert snapshot() == before


def test_an_output_may_lie_beside_a_runs_files_and_replace_itself(cli):
    run = make_run("outputs/run")
    Path("latest.md").symlink_to(run.path / "report.md")
    for score, output in enumerate((run.path / "report.md", run.path / "report.md", "latest.md"), 11):
        write(run.result_file, json.dumps(run.result() | {"score": score}))
        assert cli("report", run.path, "--output", output).status == 0
        assert f"{score}.00" in (run.path / "report.md").read_text(encoding="utf-8")


def test_all_that_real_runs_write_is_known_as_theirs(cli, train):
    teacher = train("stsb", "head.pooling=mean", "train.max_steps=1")
    student = train("stsb", f"train.teacher={teacher.path}", "output_dir=far/below/here", "train.max_steps=1")
    for run in (teacher, student):
        assert run.additions(run.model) == []
        for file in filter(Path.is_file, run.path.rglob("*")):
            with pytest.raises(clue_ft.UserError, match="a part of the run"):
                check_output(file, [])
    Path("far").rename("farther")
    assert "needs it" in cli("clean", "outputs", "--yes").out
    shutil.rmtree("farther")
    assert "Removed" in cli("clean", "outputs", "--yes").out


@pytest.mark.parametrize("recorded", [True, False])
def test_a_moved_ensemble_and_a_teacher_that_was_a_student_stay(cli, recorded):
    teachers = [make_run(f"study/big/{name}", recorded=recorded) for name in "ab"]
    make_run("study/mid/run", teacher="study/big", recorded=recorded)
    make_run("study/small/run", teacher="study/mid", recorded=recorded)
    make_run("study/other/run", recorded=recorded)
    shutil.copytree("study", "copy")
    shutil.rmtree("study")
    assert cli("clean", "copy/big", "copy/mid", "copy/other", "--yes").out.count("needs it") == len(teachers) + 1
    assert {path.parts[1] for path in Path("copy").glob("*/*/model")} == {"big", "mid", "small"}


@pytest.mark.parametrize("role", ["start", "teacher"])
def test_an_unfinished_run_without_a_record_keeps_what_it_may_need(cli, role):
    make_run("study/first/source")
    make_run("study/second/run", state="stopped", recorded=False, **{role: "study/first/source"})
    Path("study").rename("moved")
    assert "needs it" in cli("clean", "moved/first", "--yes").out


def test_clean_leaves_linked_weights_and_their_target_and_takes_leftovers(cli):
    owner, borrower, killed = (make_run(f"outputs/{name}") for name in ("owner", "borrower", "killed"))
    shutil.rmtree(borrower.model)
    borrower.model.symlink_to("../owner/model")
    killed.model.rename(leftover := killed.path / ".model.0123abcd.partial")
    write(owner.path / ".draft.partial", "mine")
    before = snapshot()
    assert cli("clean", "outputs", "--yes").status == 0
    assert_gone(before, {leftover.absolute()})


def test_a_link_is_cleaned_through_only_when_named_alone(cli):
    mine, theirs = make_run("mine/run"), make_run("theirs/run")
    Path("mine/baselines").symlink_to("../theirs")
    assert "a link leads out to it" in cli("clean", *Path("mine").iterdir(), "--yes").out
    assert (mine.model.exists(), theirs.model.exists()) == (False, True)
    assert cli("clean", "mine/baselines", "--yes").status == 0
    assert not theirs.model.exists()


def test_another_runs_data_is_no_place_for_an_output(refusal):
    mine, other = make_run("mine/outputs/run"), make_run("project/outputs/run", state="stopped")
    config = other.config_file.read_text(encoding="utf-8")
    write(other.config_file, config.replace("train_file: null", "train_file: labels.csv"))
    data = write(Path("project/labels.csv"), "text,label")
    assert "would overwrite data of run" in refusal("report", mine.path, "--output", data)


def test_clean_names_the_loss_of_a_diverged_runs_weights_and_spares_them_with_keep(cli):
    run = make_run("outputs/run", state="diverged")
    assert "may hold the best weights" in cli("clean", "outputs", "--keep", "1", "--yes").out
    assert run.model.is_dir()
    assert "loses its best weights" in cli("clean", "outputs", "--yes").out


def test_a_finishing_run_leaves_the_users_copy_of_a_checkpoint():
    run = make_run("outputs/run", state="stopped")
    write(run.checkpoints / "keep-this.safetensors", "mine")
    run.discard(run.checkpoints)
    assert os.listdir(run.checkpoints) == ["keep-this.safetensors"]  # noqa: PTH208


@pytest.mark.parametrize("seed", range(10))
def test_links_in_any_tangle_give_each_run_once(seed):
    draw = random.Random(seed)
    folders = [Path("project/outputs", *map(str, range(depth)), f"f{n}").absolute() for depth in range(4) for n in "ab"]
    for folder in (*folders, Path("project/unrelated"), Path("shared")):
        write(folder / "run/config.yaml", "")
        write(folder / "run/result.json", "{}")
    for number in range(40):
        (draw.choice(folders) / f"link{number}").symlink_to(draw.choice([*folders, Path("project").absolute()]))
    (draw.choice(folders) / "baselines").symlink_to(Path("shared").absolute())
    found = [folder.path.resolve().parent for folder in find_folders([Path("project/outputs")])]
    assert sorted(found) == sorted([*folders, Path("shared").absolute()])
