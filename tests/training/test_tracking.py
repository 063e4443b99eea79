"""With the real wandb, offline, and the real TensorBoard."""

import json
import socket
import struct
import time
from pathlib import Path

import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

from clue_ft.results.folder import find_runs
from clue_ft.training import tracking
from tests.helpers import logged
from tests.training.test_recovery import terminate_at


@pytest.fixture(autouse=True)
def _own_wandb(tmp_path, monkeypatch):
    for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    with socket.socket() as silent:  # a port of our own, on which nobody listens
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        yield
        wandb.teardown()


def records(file):
    """wandb's log: a header of 7 bytes, then records behind 7 bytes each. These logs fit in one 32 KiB block."""
    data, at = file.read_bytes(), 7
    while at + 7 <= len(data):
        (size,) = struct.unpack_from("<H", data, at + 4)
        yield Record.FromString(data[at + 7 : at + 7 + size])
        at += 7 + size


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def sessions(run):
    """For each start of a run: how it introduced itself, what it logged, and its summary."""
    for file in sorted(run.path.glob("wandb/offline-run-*/*.wandb")):
        own = list(records(file))
        history = [values(record.history.item) for record in own if record.HasField("history")]
        summary = values(item for record in own for item in record.summary.update)
        yield next(record.run for record in own if record.HasField("run")), history, summary


def losses(history):
    return [entry["train/loss"] for entry in history if "train/loss" in entry]


def test_each_job_of_a_sweep_is_a_wandb_run_of_one_group(cli, tiny):
    assert cli("task=tnews", *tiny, "tracker=wandb", "seed=1,2", "train.precision=fp32,bf16").status == 0
    ids, groups = set(), set()
    for run in find_runs([Path("outputs")]):
        ((about, history, summary),) = sessions(run)
        config, result = values(about.config.update), run.result()
        assert (config["seed"], config["train.precision"]) == (result["seed"], result["precision"])
        assert losses(history) == pytest.approx(logged(run, "loss"))
        assert history[-1]["dev/accuracy"] == summary["final/score"] == result["score"]
        ids.add(about.run_id)
        groups.add(about.run_group)
    assert len(ids) == 4
    assert [group[:6] for group in groups] == ["sweep-"]


def test_wandb_without_a_login_goes_offline_and_continues_on_resume(cli, train, tiny, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setattr("wandb.sdk.lib.wbauth.prompt.prompt_and_save_api_key", lambda *_, **__: pytest.fail("asked"))
    with monkeypatch.context() as patch:
        terminate_at(patch, 2)
        messages = cli("task=tnews", *tiny, "tracker=wandb").err
    time.sleep(1)  # wandb names a folder by the second
    run = train("tnews", "tracker=wandb")
    (first, before, _), (second, after, _) = sessions(run)
    assert f"(nobody is logged in). Upload later with `wandb sync outputs/{run.path.name}/wandb`" in messages
    assert (second.run_id, second.resume) == (first.run_id, True)
    assert losses(before + after) == pytest.approx(logged(run, "loss"))


@pytest.mark.slow
def test_wandb_goes_offline_when_its_server_does_not_answer(train, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
    monkeypatch.setattr(tracking, "_WANDB_PATIENCE", 2)
    run = train("tnews", "tracker=wandb")
    ((_, history, _),) = sessions(run)
    assert losses(history) == pytest.approx(logged(run, "loss"))


def test_tensorboard_holds_the_whole_curve_once_after_a_resume(cli, train, tiny, monkeypatch):
    with monkeypatch.context() as patch:
        terminate_at(patch, 2)
        cli("task=tnews", *tiny, "tracker=tensorboard")
    run = train("tnews", "tracker=tensorboard")
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(logged(run, "loss"))
    assert events.Scalars("final/score")[0].value == pytest.approx(run.result()["score"])


@pytest.mark.parametrize("stage", ["__init__", "log", "conclude", "close"])
def test_a_trackers_failure_costs_one_warning(cli, tiny, monkeypatch, stage):
    monkeypatch.setattr(tracking._TensorBoard, stage, lambda *_, **__: 1 / 0)
    finished = cli("task=tnews", *tiny, "tracker=tensorboard")
    assert (finished.status, finished.err.count("Going on without tensorboard")) == (0, 1)
    assert find_runs([Path("outputs")])[0].result()["steps"] == 3
