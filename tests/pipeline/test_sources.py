"""A command never gives an old result for a new question: not after an edit to a plug-in's files, nor to clue_ft."""

import importlib
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

from clue_ft.launch.processes import constants_to_hand_over
from clue_ft.pipeline.configure import configure
from clue_ft.plugins.loading import load_plugins
from clue_ft.results import sources
from clue_ft.results.folder import RunFolder
from clue_ft.training.trainer import Trainer
from tests.corpus import write
from tests.helpers import RELEASED, logged, prediction_files, run_of
from tests.test_release_0a67884 import RECIPE
from tests.training.test_recovery import on_call

QUICK = ["train.max_steps=1", "data.limit_test=0"]
IMPORTS = "import functools, importlib, json, pathlib, sys\nimport numpy, pandas, torch\n"
SCALED = "def loss(logits, targets{}): return {} * torch.nn.functional.cross_entropy(logits, targets)\n"

# Each way to reach a factor: what comes before the loss, the expression, the file, its text, and further arguments.
WAYS = {
    "sys.path": ("sys.path.append('lib')\nfrom far import K", "K", "lib/far.py", "K = {}"),
    "import_module": ("", "importlib.import_module('kind' + '_a').K", "kind_a.py", "K = {}"),
    "on import": ("K = json.load(open('k.json'))", "K", "k.json", "{}"),
    "beside the module": ("", "float(pathlib.Path(__file__).with_name('k.txt').read_text())", "k.txt", "{}"),
    "through a library": ("", "pandas.read_csv('t/k.csv').k[0].item()", "t/k.csv", "k\n{}"),
    "cached": ("@functools.cache\ndef k(): return numpy.loadtxt('k.dat').item()", "k()", "k.dat", "{}"),
    "by a helper's helper": ("", "importlib.import_module('outer').K", "deep.txt", "{}"),
    "a subclass that registers": (
        "from registry import ALL, Base\nclass Kind(Base):\n    K = 1.0",
        "ALL[0].K",
        "mine.py",
        None,
    ),
}


@pytest.fixture
def scaled(module):
    module("outer", "K = float(open('deep.txt').read())")
    module("registry", "ALL = []\nclass Base:\n    def __init_subclass__(cls): ALL.insert(0, cls)")
    return lambda before, factor, arguments="": module("mine", f"{IMPORTS}{before}\n{SCALED.format(arguments, factor)}")


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_gives_a_new_run_and_undoing_it_the_old_one(train, scaled, way):
    before, factor, name, text = WAYS[way]

    def run_with(value, *more):
        if text:
            write(Path(name), text.format(value))
        scaled(before.replace("1.0", str(value)), factor)
        return train("ocnli", *QUICK, "loss._target_=mine.loss", *more)

    value = round(random.Random(way).uniform(2, 9), 1)
    run_with(1.0, "seed=7")  # so that the run below finds everything imported and cached
    first = run_with(1.0)
    second = run_with(value)
    assert logged(second, "loss")[0] == pytest.approx(value * logged(first, "loss")[0], rel=1e-5)
    assert [run_with(each).path for each in (value, 1.0)] == [second.path, first.path]


def test_a_file_that_compiled_code_opens_counts_if_an_argument_names_it(train, scaled):
    import safetensors.torch
    import torch

    scaled("from safetensors.torch import load_file", "load_file(path)['k']", ", path")
    runs = []
    for value in (1.0, 3.0):
        safetensors.torch.save_file({"k": torch.tensor(value)}, "k.bin")
        runs.append(train("ocnli", *QUICK, "loss._target_=mine.loss", "loss.path=k.bin"))
    assert logged(runs[1], "loss")[0] == pytest.approx(3 * logged(runs[0], "loss")[0])


def test_one_more_file_in_a_folder_that_is_read(train, scaled):
    scaled("", "sum(float(file.read_text()) for file in pathlib.Path('parts').glob('*.txt'))")
    write(Path("parts/a.txt"), "1")
    first = train("ocnli", *QUICK, "loss._target_=mine.loss")
    write(Path("parts/notes.md"), "2")
    assert train("ocnli", *QUICK, "loss._target_=mine.loss").path == first.path
    write(Path("parts/b.txt"), "2")
    assert train("ocnli", *QUICK, "loss._target_=mine.loss").path != first.path


def test_an_object_is_watched_too(finetune):
    def loss(logits, targets):
        return float(Path("k.txt").read_text()) * logits.square().mean()

    paths = []
    for value in "121":
        write(Path("k.txt"), value)
        paths.append(finetune("ocnli", loss=loss, train__max_steps=1).path)
    assert paths[0] == paths[2] != paths[1]


def test_what_a_plug_in_writes_and_what_its_neighbour_reads_do_not_count(train, module):
    module(
        "mine",
        """
        import clue_ft
        class Diary(clue_ft.Method):
            def __init__(self, file): self.file = file
            def after_step(self, state):
                with open(self.file, "a") as file: file.write("step")
                open(self.file).read()
        class Reader(clue_ft.Method):
            def setup(self, state): open("words.txt").read()
        """,
    )
    write(Path("words.txt"), "甲")
    write(Path("diary.txt"), "")
    train("ocnli", *QUICK, "methods.a._target_=mine.Reader")
    diary = ["methods.a._target_=mine.Diary", "methods.a.file=diary.txt"]
    first = train("ocnli", *QUICK, *diary)
    train("ocnli", *QUICK, *diary, "seed=1")
    write(Path("words.txt"), "乙")
    assert train("ocnli", *QUICK, *diary).path == first.path
    assert first.result()["sources"]["files"] is None


def test_a_stopped_run_is_not_resumed_on_other_files(cli, tiny, scaled, monkeypatch):
    scaled("", "float(open('k.txt').read())")
    write(Path("k.txt"), "1")
    command = ["task=ocnli", *tiny, "loss._target_=mine.loss"]
    on_call(monkeypatch, Trainer, "update", 2, lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert cli(*command).status == 143
    write(Path("k.txt"), "2")
    assert "Resuming" not in cli(*command).err
    write(Path("k.txt"), "1")
    assert "Resuming after update 2" in cli(*command).err


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Edits a copy of the package, which stands for the code that runs."""
    monkeypatch.setattr(sources, "PACKAGE", Path(shutil.copytree(sources.PACKAGE, tmp_path / "clone")))

    def edit(name, old, new):
        file = sources.PACKAGE / name
        text = file.read_text(encoding="utf-8")
        assert old in text
        write(file, text.replace(old, new))
        sources.library_code.cache_clear()

    yield edit
    sources.library_code.cache_clear()


def test_an_edit_to_the_library_stops_the_command_until_a_key_settles_it(cli, refusal, tiny, clone):
    command = ["task=ocnli", *tiny, *QUICK]
    first = run_of(cli(*command))
    clone("methods/label_smoothing.py", "get none of it", "get nothing")
    clone("methods/label_smoothing.py", "loss, logits = inner(batch)", "loss, logits = inner(batch)  # a remark\n")
    clone("reports/latex.py", "import", "import  ")
    assert "finished already" in cli(*command).err

    clone("methods/label_smoothing.py", "(1 - self.share)", "(2 - self.share)")
    message = refusal(*command)
    assert all(word in message for word in ("methods/label_smoothing.py", "if_stale=retrain", "if_stale=keep"))
    assert run_of(cli(*command, "if_stale=keep")).path == first.path
    second = run_of(cli(*command, "if_stale=retrain"))
    assert second.path != first.path
    assert first.finished
    for again in (command, [*command, "if_stale=retrain"]):
        assert f"{second.path.name} is finished already" in cli(*again).err


def test_a_run_of_an_earlier_version_is_skipped(cli, tiny, clone):
    command = ["task=ocnli", *tiny, *QUICK]
    first = run_of(cli(*command))
    write(first.sources_file, json.dumps(json.loads(first.sources_file.read_text()) | {"version": "0.1.9"}))
    clone("training/schedule.py", "step + 1", "step + 2")
    assert "finished already" in cli(*command).err
    assert run_of(cli(*command, "if_stale=retrain")).path != first.path


def test_an_edited_chat_template_gives_a_new_run_also_beside_a_stored_one(cli, data_dir):
    shutil.copytree(RELEASED / "0a67884/decoder", "decoder")
    (stored,) = (RELEASED / "0a67884/finished").glob("ocnli-decoder*")
    shutil.copytree(stored, Path("outputs", stored.name))
    command = [*RECIPE, f"data.dir={data_dir}", "task=ocnli", "model.path=decoder", "head=likelihood", "head.chat=true"]
    template = Path("decoder/chat_template.jinja")
    original = template.read_text()
    names = []
    for opening in ("", "你", "我", ""):
        write(template, opening + original)
        names.append(run_of(cli(*command, "data.max_length=120")).path.name)
    assert names[0] == names[3] == stored.name
    assert len(set(names)) == 3


def test_a_variable_a_changed_global_and_a_new_file_each_give_a_new_run(train, scaled, monkeypatch):
    factor = "K * float(os.getenv('FACTOR', 1)) * (float(open('k.txt').read()) if os.path.exists('k.txt') else 1)"
    scaled("import os\nK = 1.0", f"({factor})")

    def first_loss():
        return logged(train("ocnli", *QUICK, "loss._target_=mine.loss"), "loss")[0]

    plain = first_loss()
    with monkeypatch.context() as patch:
        patch.setenv("FACTOR", "2")
        assert first_loss() == pytest.approx(2 * plain)
        patch.setattr("mine.K", 3.0)
        assert first_loss() == pytest.approx(6 * plain)
    assert first_loss() == plain
    assert len(list(Path("outputs").glob("ocnli*"))) == 3
    write(Path("k.txt"), "5")
    assert first_loss() == pytest.approx(5 * plain)


def test_a_changed_class_attribute_gives_a_new_run_and_an_untouched_one_never_does(train, scaled, monkeypatch):
    classes = """
import dataclasses, enum, typing
class Knobs:
    k: float = 1.0
    calls = 0
    seen = []
    class Inner:
        k = 1
    def note(self):
        self.k = Knobs.k
        type(self).calls += 1
        self.seen.append(1)
        return self.k * self.Inner.k
class Kind(enum.Enum):
    ONE = 1
class Pair(typing.NamedTuple):
    first: int = 1
@dataclasses.dataclass(slots=True)
class Slotted:
    size: int = 1
"""
    scaled(classes, "Knobs().note() * Kind.ONE.value * Pair().first * Slotted().size")

    def run():
        return train("ocnli", *QUICK, "loss._target_=mine.loss")

    plain = run()
    assert "mine." not in (plain.path / "sources.json").read_text(encoding="utf-8").replace("mine.py", "")
    for name, value in {"mine.Knobs.k": 3.0, "mine.Knobs.Inner.k": 5}.items():
        with monkeypatch.context() as patch:
            patch.setattr(name, value)
            assert logged(run(), "loss")[0] == pytest.approx(value * logged(plain, "loss")[0])
    assert run().path == plain.path


def test_weights_that_a_plug_in_loads_count(train, scaled, checkpoint):
    shutil.copytree(checkpoint("bert"), "aux")
    scaled("import transformers", "transformers.AutoModel.from_pretrained('aux').pooler.dense.weight.sum().item()")
    first = train("ocnli", *QUICK, "loss._target_=mine.loss")
    assert train("ocnli", *QUICK, "loss._target_=mine.loss").path == first.path
    shutil.copy(first.model / "model.safetensors", "aux")
    assert train("ocnli", *QUICK, "loss._target_=mine.loss").path != first.path


@pytest.mark.parametrize("limit", ["null", 2])
def test_predict_keeps_a_runs_predictions_of_a_test_file_that_has_changed(train, cli, refusal, limit):
    file = write(Path("new.txt"), "我们\n学习\n车站\n")
    run = train("tnews", f"data.test_file={file}", f"data.limit_test={limit}")
    assert cli("predict", run.path).status == 0
    before = prediction_files(run)
    write(file, "中国\n支持\n学习\n")
    assert "--input" in refusal("predict", run.path)
    assert prediction_files(run) == before


# Each input that no file's content shows: what comes before the loss, the expression, and how to make it 3.
AMBIENT = {
    "a variable": ("", "float(os.getenv('FACTOR', 1))", lambda patch: patch.setenv("FACTOR", "3")),
    "in lower case": ("", "float(os.getenv('k', 1))", lambda patch: patch.setenv("k", "3")),
    "no secret": ("", "float(os.getenv('TOKEN_RATE', 1))", lambda patch: patch.setenv("TOKEN_RATE", "3")),
    "a number": ("K = 1.0", "K", lambda patch: patch.setattr("mine.K", 3.0)),
    "a sum": ("HALF = 1 / 2\nK = 2 * HALF", "K", lambda patch: patch.setattr("mine.K", 3.0)),
    "a tuple": ("K = (1, 2)", "K[0]", lambda patch: patch.setattr("mine.K", (3, 2))),
    "a dict": ("K = {'k': 1}", "K.get('k')", lambda patch: patch.setitem(sys.modules["mine"].K, "k", 3)),
    "a tensor": ("K = torch.ones(2)", "K[0]", lambda patch: patch.setattr("mine.K", 3 * sys.modules["mine"].K)),
    "a function": ("def k(): return 1", "k()", lambda patch: patch.setattr("mine.k", lambda: 3)),
    "a helper's": ("import knobs", "knobs.K", lambda patch: patch.setattr("knobs.K", 3)),
    "an imported one": ("from knobs import K", "K", lambda patch: patch.setattr("mine.K", 3)),
    "a flag": ("", "(3 if os.path.exists('k.flag') else 1)", lambda patch: Path("k.flag").touch()),
}


@pytest.fixture
def stopped(cli, tiny, monkeypatch):
    """Stops a run with `mine.loss` after two updates, and returns its command."""

    def call():
        command = ["task=ocnli", *tiny, "data.limit_test=0", "loss._target_=mine.loss"]
        with monkeypatch.context() as patch:
            on_call(patch, Trainer, "update", 2, lambda: os.kill(os.getpid(), signal.SIGTERM))
            assert cli(*command).status == 143
        return command

    return call


@pytest.mark.parametrize("way", AMBIENT)
def test_a_stopped_run_is_not_resumed_under_another_setting(cli, refusal, scaled, module, stopped, monkeypatch, way):
    before, factor, change = AMBIENT[way]
    module("knobs", "K = 1")
    scaled(f"import os\n{before}", factor)
    command = stopped()
    with monkeypatch.context() as patch:
        change(patch)
        message = refusal(*command)
        assert "if_stale=retrain" in message
        assert "if_stale=keep" in message
        other = run_of(cli(*command, "if_stale=retrain"))
        assert run_of(cli(*command)).path == other.path
    Path("k.flag").unlink(missing_ok=True)
    resumed = cli(*command)
    assert "Resuming after update 2" in resumed.err
    assert logged(other, "loss")[0] == pytest.approx(3 * logged(run_of(resumed), "loss")[0])
    assert other.result()["sources"] != run_of(resumed).result()["sources"]


def test_a_key_resumes_a_run_without_the_switch_that_stopped_it(cli, refusal, scaled, stopped, monkeypatch):
    scaled("import os", "(1 + 0 * len(os.getenv('DEBUG', '')))")
    monkeypatch.setenv("DEBUG", "1")
    command = stopped()
    monkeypatch.delenv("DEBUG")
    assert "$DEBUG" in refusal(*command)
    assert "Resuming after update 2" in cli(*command, "if_stale=keep").err
    assert "finished already" in cli(*command).err


def test_a_run_that_saved_nothing_asks_nothing(cli, tiny, scaled, monkeypatch):
    scaled("import os", "float(os.environ['FACTOR'])")
    command = ["task=ocnli", *tiny, *QUICK, "loss._target_=mine.loss"]
    monkeypatch.setenv("FACTOR", "1")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cli(*command)
    monkeypatch.setenv("FACTOR", "2")
    assert cli(*command).status == 0


@pytest.mark.parametrize("is_new_process", [False, True])
def test_a_requeue_and_what_training_changes_do_not_stop_a_resume(
    cli, scaled, module, stopped, monkeypatch, is_new_process
):
    module("knobs", "CALLS = 0")
    places = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "HOSTNAME", "TORCHELASTIC_RUN_ID", "HF_TOKEN"]
    busy = f"""
import os, knobs
STEP, SEEN, COUNTS = 0, [], {{"calls": 0}}
def note():
    global STEP
    STEP += 1
    knobs.CALLS += 1
    COUNTS["calls"] += 1
    SEEN.append([{", ".join(f"os.getenv({name!r})" for name in places)}])
    if not os.path.exists("diary.txt"):
        open("diary.txt", "w").close()
    return 1
"""
    scaled(busy, "note()")
    command = stopped()
    for name in places:
        monkeypatch.setenv(name, "7")
    if is_new_process:
        del sys.modules["mine"], sys.modules["knobs"]
    assert "Resuming after update 2" in cli(*command).err
    del sys.modules["mine"], sys.modules["knobs"]
    assert "finished already" in cli(*command).err


@pytest.mark.parametrize("door", ["by name", pytest.param("as an object", marks=pytest.mark.slow)])
def test_other_processes_get_the_constants_that_the_caller_changed(finetune, scaled, module, monkeypatch, door):
    monkeypatch.setattr("clue_ft.plugins.source_code._IMPORTED", {})  # which remembers other tests' `mine`
    module("knobs", "K = 1\nLEFT = 1")
    before = "import knobs\nfrom knobs import LEFT\nK = 1.0\nTABLE = {'k': 1}\nclass Own:\n    k = 1"
    before += "\nW = torch.ones(1)\ndef last(): return 1\nBUILT = int('1')"
    before += "\nimport os\nRANK = int(os.getenv('RANK', 0))\ndef own(): return RANK == int(os.getenv('RANK', 0))"
    file = scaled(before, "K * TABLE['k'] * knobs.K * LEFT * Own.k * W[0] * last() * BUILT * own()")
    os.utime(file, (0, 0))  # as if written before this program began
    os.utime("knobs.py", (0, 0))
    sys.path.insert(0, str(Path.cwd()))
    mine = importlib.import_module("mine")
    mine.K, mine.TABLE["k"], mine.knobs.K, mine.knobs.LEFT, mine.Own.k = 2.0, 3, 5, 7, 11
    mine.W, mine.last = 2 * mine.W, lambda: 0.25
    setattr(mine, "built".upper(), 1.5)
    loss = {"_target_": "mine.loss"} if door == "by name" else mine.loss
    settings = {"loss": loss, "model__dropout": 0, "train__max_steps": 1, "data__limit_test": 0}
    two = RunFolder(finetune("ocnli", train__processes=2, **settings).path)
    one = RunFolder(finetune("ocnli", output_dir="alone", **settings).path)
    assert logged(one, "loss")[0] > 20
    assert logged(two, "loss") == pytest.approx(logged(one, "loss"), rel=1e-5)
    assert finetune("ocnli", **settings).path.name == two.path.name


def test_other_processes_get_no_constant_from_before_an_edit(scaled, tiny):
    scaled("K = 1.0", "K")
    config = configure("task=ocnli", *tiny, "loss._target_=mine.loss")
    load_plugins(config)
    scaled("K = 2.0", "K")
    assert constants_to_hand_over(config, {}) == {}
