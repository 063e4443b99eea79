"""`data.unlabeled_file`, for distillation and for pretraining."""

from pathlib import Path

import pytest

from clue_ft.data.splits import load_split
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import RunFolder, find_runs
from tests.corpus import HANZI, write
from tests.helpers import finish, logged, weights
from tests.pipeline.test_joint import losses, reviews
from tests.training.test_distributed import assert_same_as_one_process
from tests.training.test_recovery import outcome, terminate_at


def texts(name="texts.txt", count=40, seed=5):
    lines = reviews("scratch.csv", count, seed).read_text(encoding="utf-8").splitlines()[1:]
    return write(Path(name), "".join(f"{line.split(',')[0]}\n" for line in lines))


@pytest.mark.parametrize("recipe", ["tnews", "stsb", "c3", "c3 head=onepass", "chid", "cmrc", "cluener", "multilabel"])
def test_a_student_learns_the_teachers_answers_from_unlabelled_text_alone(train, recipe):
    task, *words = recipe.split()
    if task == "multilabel":
        rows = [f"{HANZI[row % 3]}{HANZI[row + 5]},{('甲', '乙', '甲|乙')[row % 3]}\n" for row in range(30)]
        write(Path("tags.csv"), "text,labels\n" + "".join(rows))
        task, words = "custom", ["data.train_file=tags.csv", "data.dev_file=tags.csv"]
    teacher = train(task, *words, "train.epochs=8", "train.lr=1e-2", "output_dir=teacher")
    labelled = teacher.result()["data"]["dev"]["source"].split(" and ")[0]  # whose labels go unread
    taught = [f"train.teacher={teacher.path}", f"data.unlabeled_file={labelled}", "data.limit_train=0"]
    student = train(
        task, *words, *taught, "train.epochs=30", "train.lr=1e-2", "model.dropout=0", "train.batch_size=999"
    )
    found = losses(student, "unlabeled")
    assert len(found) == student.result()["unlabeled_updates"] == 30
    assert 0 <= found[-1] < found[0] / 1.5
    assert student.result()["unlabeled_in"]["dev"] >= student.result()["data"]["unlabeled"]["examples"]


@pytest.fixture
def self_training(train):
    own = [f"data.train_file={reviews()}", f"data.dev_file={reviews('dev.csv', seed=1)}"]
    for seed in (1, 2):
        train("custom", *own, f"seed={seed}")
    return [*own, "train.teacher=outputs"]


def test_labels_in_the_unlabelled_file_change_nothing(train, self_training):
    flipped = reviews("flipped.csv", seed=5).read_text(encoding="utf-8").translate(str.maketrans("好坏", "坏好"))
    files = [texts(), write(Path("flipped.csv"), flipped)]
    first, second = (train("custom", *self_training, f"data.unlabeled_file={f}", f"output_dir={f.stem}") for f in files)
    assert weights(first) == weights(second)
    assert logged(first, "drawn") == [{"custom": 5, "unlabeled": 5}]
    assert first.result()["unlabeled_in"] == {"dev": 0}
    assert not any("unlabelled" in warning for warning in first.result()["warnings"])
    other = train("custom", *self_training, f"data.unlabeled_file={texts('other.txt', seed=6)}", "output_dir=texts")
    assert other.path != first.path


@pytest.fixture
def words(self_training):
    Path("outputs").rename("teachers")
    return [*self_training, "train.teacher=teachers", f"data.unlabeled_file={texts()}", "train.fgm=0.1"]


def test_self_training_resumes_exactly(cli, tiny, train, words, monkeypatch):
    unbroken = train("custom", *words, "output_dir=unbroken")
    with monkeypatch.context() as patch:
        terminate_at(patch, 4)
        assert "Stopped" in cli("task=custom", *tiny, *words, "output_dir=broken").err
    assert outcome(train("custom", *words, "output_dir=broken")) == outcome(unbroken)


@pytest.mark.slow
def test_self_training_is_the_same_in_two_processes(cli, tiny, start, words):
    command = ["task=custom", *tiny, *words, "model.dropout=0"]
    finish(start("clue_ft", *command, "train.processes=2"))
    assert_same_as_one_process(cli, command, runs=1)


def test_scored_text_among_the_unlabelled_is_counted_and_marked_also_in_a_later_student(cli, train, self_training):
    dev = [line.split(",")[0] for line in Path("dev.csv").read_text(encoding="utf-8").splitlines()[1:]]
    write(Path("mixed.txt"), texts().read_text(encoding="utf-8") + "".join(f"{t[:2]} {t[2:]}\n" for t in dev[:7]))
    run = train("custom", *self_training, "data.unlabeled_file=mixed.txt", "data.test_file=dev.csv")
    assert run.result()["unlabeled_in"].items() >= {"dev": 7, "test": 7}.items()
    assert run.result()["dev_in_train"]["examples"] == 0
    report = cli("report", "outputs").out
    assert "with unlabelled text" in report
    assert "7 of its examples are in the unlabelled text" in report
    student = train("custom", *self_training, f"train.teacher={run.path}", "model.num_layers=1", "output_dir=small")
    assert student.result()["unlabeled_in"] == {"dev": 7}


def test_a_folder_of_students_can_teach_and_their_own_students_do_not_join_them(train, self_training):
    for seed in (1, 2):
        train("custom", *self_training, f"seed={seed}", "output_dir=students")
    taught = [
        train("custom", *self_training, "train.teacher=students", f"seed={s}", "output_dir=students") for s in (3, 4)
    ]
    assert len({run.result()["teacher_fingerprint"] for run in taught}) == 1


def test_pretraining_reads_the_unlabelled_text_too(finetune, pretrained):
    own = {"data.train_file": reviews(), "data.dev_file": reviews("dev.csv", seed=1), "train.tapt": 1}
    unlabelled = texts(count=96, seed=1).read_text(encoding="utf-8").split()  # which begin with those of dev
    run = RunFolder(finetune("custom", pretrained, unlabeled_data=unlabelled, **own).path)
    (stage,) = (other for other in find_runs([Path("outputs")]) if other.path.name != run.path.name)
    assert stage.result()["steps"] == 5  # 136 texts, 32 at a time
    assert (run.result()["steps"], run.result()["unlabeled_in"]) == (5, {"dev": 40})
    assert run.result()["dev_in_train"]["examples"] == 0


def test_empty_rows_change_nothing(train, self_training):
    spaced = write(Path("spaced.txt"), "\n" + texts().read_text(encoding="utf-8").replace("\n", "\n \n"))
    assert len({train("custom", *self_training, f"data.unlabeled_file={file}").path for file in (texts(), spaced)}) == 1


@pytest.mark.parametrize("task", ["ocnli", "cmrc"])
def test_pretraining_takes_plain_lines_for_any_task_and_counts_those_of_dev(train, tiny, pretrained, task):
    config = configure(f"task={task}", *tiny)
    dev = load_split(config.task, config.data, "dev").examples
    write(Path("lines.txt"), texts().read_text(encoding="utf-8") + dev[0].texts[1])
    run = train(task, f"model.path={pretrained}", "train.tapt=1", "data.unlabeled_file=lines.txt")
    assert run.result()["unlabeled_in"]["dev"] == sum(dev[0].texts[1] in example.texts for example in dev)


def test_an_unlabelled_file_that_nothing_would_read_is_refused(refusal, tiny):
    assert "train.teacher or train.tapt" in refusal("task=tnews", *tiny, f"data.unlabeled_file={texts()}")
