import os
import tempfile

# Before any import reads them: no test may reach the network, or lean on the data or threads of this machine.
os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
if ON_GPU := os.environ.get("CLUE_FT_TEST_GPU") == "1":  # as `make test-gpu` sets it
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
else:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ.update(GLOO_SOCKET_IFNAME="lo" if os.path.exists("/sys/class/net/lo") else "lo0")  # noqa: PTH110
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2")  # hides bf16 instructions, so that `auto` is fp32 on any x86 machine
os.environ.pop("CLUE_DATA_DIR", None)
os.environ["HF_HOME"] = os.environ["XDG_STATE_HOME"] = (_HUB_HOME := tempfile.TemporaryDirectory()).name

import contextlib
import functools
import gc
import io
import pickle
import runpy
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import psutil
import pytest
from hydra.core.config_store import ConfigStore
from hypothesis import settings
from omegaconf import OmegaConf

import clue_ft
from clue_ft.cli import main
from clue_ft.config import catalog
from clue_ft.training import devices
from tests import corpus

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Hydra copies this singleton, with every config in it, each time that it composes one. It never changes the copy.
ConfigStore.__deepcopy__ = lambda self, memo: self
_load, _parsed = OmegaConf.load, {}


def _load_once(file):
    """Hydra also parses a dozen files each time. They are kept by their text, and unpickling is the quickest copy."""
    if not isinstance(file, io.TextIOBase):
        return _load(file)
    if (text := file.read()) not in _parsed:
        file.seek(0)
        _parsed[text] = pickle.dumps(_load(file))
    return pickle.loads(_parsed[text])


OmegaConf.load = staticmethod(_load_once)

collect_ignore = [] if ON_GPU else ["gpu"]

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_finish():
    """Hydra makes garbage by the million, and each full collection would walk all of torch and `transformers` again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_logfinish():
    """The same for what the tests have imported and cached since, which each job of a sweep would walk."""
    gc.collect()
    gc.freeze()


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _own_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return corpus.build(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from tests import checkpoints

    root = tmp_path_factory.mktemp("checkpoints")
    return functools.cache(lambda family: checkpoints.build(family, root / family))


@pytest.fixture(scope="session")
def pretrained(checkpoint, tmp_path_factory):
    from tests import checkpoints

    return checkpoints.pretrain(checkpoint("bert"), tmp_path_factory.mktemp("masked") / "pretrained")


@pytest.fixture(scope="session")
def tiny(data_dir, checkpoint):
    """The settings of a run of a second or less."""
    return [
        f"data.dir={data_dir}",
        f"model.path={checkpoint('bert')}",
        "data.max_length=40",
        "train.epochs=1",
        "train.batch_size=8",
        "train.lr=3e-3",
        "train.log_every=1",
    ]


@pytest.fixture
def cli(capsys):
    def call(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Finished(status, *capsys.readouterr())

    return call


@pytest.fixture
def train(cli, tiny):
    """Trains in this process, and returns the run's folder."""

    def call(task, *settings):
        from tests.helpers import run_of

        return run_of(cli(f"task={task}", *tiny, *settings))

    return call


@pytest.fixture
def finetune(checkpoint, data_dir):
    small = {
        "data.dir": data_dir,
        "data__max_length": 40,
        "train": {"epochs": 1, "batch_size": 8, "lr": 3e-3, "log_every": 1},
    }
    return lambda task, model=None, **more: clue_ft.finetune(task, model or checkpoint("bert"), **small | more)


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail, and returns its message."""

    def call(*words):
        finished = cli(*words)
        assert finished.status == 1, finished.out
        return finished.err.partition("error: ")[2]

    return call


@pytest.fixture
def start():
    """Starts `python -m ...`, and ends whatever is left of it afterwards."""
    started = []

    def call(*words, **environment):
        command = [sys.executable, "-m", *map(str, words)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | environment, **options))
        return started[-1]

    yield call
    for process in started:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.communicate()


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a user's module into the working directory, and forgets afterwards that it was imported."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda name, text: corpus.write(tmp_path / f"{name.replace('.', '/')}.py", textwrap.dedent(text))
    for name, imported in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(imported, "__dict__", {}).get("__spec__")):
            del sys.modules[name]


NVML = """
import os
from types import SimpleNamespace

class NVMLError(Exception): ...

def nvmlInit():
    if "RANK" in os.environ:  # a job's process, which has to train on the CPU after all
        raise NVMLError("Driver Not Loaded")

nvmlShutdown = lambda: None
nvmlDeviceGetCount, nvmlDeviceGetHandleByIndex = lambda: 3, int
nvmlDeviceGetUUID = ["GPU-aaa", "GPU-bbb", "GPU-ccc"].__getitem__

def nvmlDeviceGetMemoryInfo(card):
    if card == 2:
        raise NVMLError("Not Supported")
    return SimpleNamespace(used=[3, 41000][card], total=80000)
"""


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """A stand-in for NVIDIA's library, here and in new processes: three cards, of which the second is in use."""
    file = corpus.write(tmp_path / "nvidia/pynvml.py", NVML)
    monkeypatch.setattr(devices, "pynvml", SimpleNamespace(**runpy.run_path(str(file))))
    monkeypatch.setenv("PYTHONPATH", str(file.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.fixture
def gpu_path(monkeypatch):
    """The CPU takes the branches that a GPU would."""
    for name in ("attention", "dropout", "unpadded"):
        monkeypatch.setattr(f"clue_ft.backbones.{name}.is_eager_cpu", lambda tensor: False)


@pytest.fixture
def released_reference_scores(monkeypatch):
    """Reports show TNEWS's reference score alone: each full run since the releases adds one that they lacked."""
    scores = {kind: catalog.load_scores(kind) for kind in ("published", "reference")}
    scores["reference"] = [replace(row, scores={"tnews": row.scores["tnews"]}) for row in scores["reference"]]
    monkeypatch.setattr(catalog, "load_scores", scores.get)
