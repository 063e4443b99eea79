"""Finding data on disk, and downloading it from a server of our own on loopback."""

import hashlib
import http.server
import io
import json
import random
import shutil
import socket
import threading
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.io import text
from clue_ft.data.sources import download, transfer
from clue_ft.data.sources.locate import find_file
from clue_ft.data.splits import load_split
from clue_ft.utils.errors import UserError
from tests.corpus import lines, write
from tests.helpers import read

ROWS = lines([{"sentence1": "甲", "sentence2": "乙", "label": "1"}])


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def load(folder, task="afqmc", split="dev", **settings):
    return load_split(
        load_task(task) if isinstance(task, str) else task, DataConfig(dir=str(folder), **settings), split
    )


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("afqmc_public.zip", zipped({"dev.json": ROWS})),
        ("afqmc_public.zip", zipped({"afqmc_public/dev.json": ROWS, "__MACOSX/afqmc_public/dev.json": "\0"})),
        ("afqmc_public.zip", zipped({"下载/inner.zip": zipped({"a/dev.json": ROWS}), "__MACOSX/._inner.zip": "\0"})),
        ("afqmc_public/dev.json", ROWS.encode()),
        ("afqmc/afqmc_public/dev.json", ROWS.encode()),
        ("dev.json", ROWS.encode()),
    ],
    ids=range(6),
)
def test_local_layouts(tmp_path, path, content):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_bytes(content)
    assert load(tmp_path).examples[0].pair == "乙"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"dev.json": ROWS})[:40], "Cannot open .* as a zip"),
        (zipped({"a/dev.json": ROWS, "b/dev.json": ROWS}), "holds dev.json twice"),
        (zipped({"train.json": ROWS}), "has no dev.json"),
        (zipped({"dev.json": " " * 20_000}), "over the limit of 10,000"),
    ],
    ids=range(4),
)
def test_bad_zips(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10_000)
    (tmp_path / "afqmc_public.zip").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load(tmp_path)


def test_the_data_folder_can_come_from_the_environment(data_dir, monkeypatch):
    monkeypatch.setenv("CLUE_DATA_DIR", str(data_dir))
    assert len(load_split(load_task("afqmc"), DataConfig(), "dev").examples) == 11


def test_an_old_zips_test_file_is_known_for_version_1_0(tmp_path, data_dir):
    task, old = load_task("wsc"), data_dir / "cluewsc2020_public" / "test1.0.json"
    task.test_set("1.0").fingerprint = read("wsc", old, labelled=False).fingerprint
    shutil.copy(old, write(tmp_path / "wsc" / "test.json", ""))
    assert load(tmp_path, task, "test", test_version="1.0").unofficial is None
    with pytest.raises(UserError, match=r"is the 1\.0 test set of wsc, not 1\.1"):
        load(tmp_path, task, "test")


def test_chid_is_official_by_its_zip_or_by_its_shape(tmp_path, data_dir):
    task = load_task("chid")
    content = zipped({"test1.1.json": (data_dir / "chid_public" / "test1.1.json").read_bytes()})
    (tmp_path / "chid_public.zip").write_bytes(content)
    assert "not the official" in load(tmp_path, task, "test").unofficial
    task.source.sha256 = hashlib.sha256(content).hexdigest()
    assert load(tmp_path, task, "test").unofficial is None
    assert load(data_dir, task, "test").unofficial
    task.test_set("1.1").groups = 3
    assert load(data_dir, task, "test").unofficial is None


@pytest.fixture
def server(monkeypatch):
    """Paths to answers: a status, bytes, (bytes, claimed length, any status), or a function that gives one.

    Every source points here.
    """

    class Answers(dict):
        asked: list

    answers = Answers()
    answers.asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answers.asked.append(self.path)
            answer = answers.get(self.path, 404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            answer = answer(start) if callable(answer) else answer
            if isinstance(answer, int):
                return self.send_error(answer)
            body, length, status = (*answer, 200)[:3] if isinstance(answer, tuple) else (answer, len(answer), 200)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        answers.url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setattr(download, "OFFICIAL", f"{answers.url}/official")
        monkeypatch.setattr(download, "MIRROR", f"{answers.url}/mirror")
        monkeypatch.setenv("HF_ENDPOINT", f"{answers.url}/hub")
        monkeypatch.setattr(transfer._RETRY, "backoff_factor", 0)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("CLUE_DATA_URL", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield answers
        httpd.shutdown()


ZIP = zipped({"dev.json": ROWS})


@pytest.fixture
def afqmc():
    task = load_task("afqmc")
    task.source.sha256 = hashlib.sha256(ZIP).hexdigest()
    return task


def test_a_download_shows_progress_and_happens_once(server, afqmc, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    server["/official/afqmc_public.zip"] = ZIP
    assert load(tmp_path / "new", afqmc).examples == load(tmp_path / "new", afqmc).examples
    assert server.asked == ["/official/afqmc_public.zip"]
    assert "100%" in capsys.readouterr().err


def test_the_mirror_follows_a_refusal_and_has_its_own_checksum(server, afqmc, tmp_path):
    repacked = zipped({"afqmc_public/dev.json": ROWS})
    afqmc.source.mirror_md5 = hashlib.md5(repacked).hexdigest()
    server.update({"/official/afqmc_public.zip": 403, "/mirror/afqmc_public.zip": repacked})
    assert len(load(tmp_path, afqmc).examples) == 1
    assert server.asked == list(server)


def test_own_mirror_replaces_the_others(server, afqmc, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUE_DATA_URL", f"{server.url}/ours/")
    server["/ours/afqmc_public.zip"] = ZIP
    load(tmp_path, afqmc)
    assert server.asked == ["/ours/afqmc_public.zip"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(403, "HTTP 403"), ((ZIP[:50], len(ZIP)), "cut short"), (zipped({"dev.json": ROWS * 2}), "save it yourself")],
    ids=["refused", "cut", "changed"],
)
def test_a_failed_download_keeps_nothing_and_says_what_to_put_where(server, afqmc, tmp_path, answer, cause):
    server["/official/afqmc_public.zip"] = answer
    with pytest.raises(UserError, match=cause) as caught:
        load(tmp_path / "data", afqmc)
    assert f"put it at {tmp_path / 'data' / 'afqmc_public.zip'}" in str(caught.value)
    assert "CLUE_DATA_URL" in str(caught.value) and "HF_ENDPOINT" in str(caught.value)
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize("name", ["cmrc", "drcd", "chid", "c3"])
def test_the_mirror_serves_any_task_but_only_with_the_pinned_bytes(server, tmp_path, data_dir, name):
    task = load_task(name)
    content = zipped({file.name: file.read_bytes() for file in (data_dir / task.source.archive).iterdir()})
    server[f"/mirror/{task.source.archive}.zip"] = content
    with pytest.raises(UserError, match=r"/mirror/.*its checksum is"):
        load(tmp_path, task)
    task.source.sha256 = hashlib.sha256(content).hexdigest()
    assert load(tmp_path, task).examples == load(data_dir, task).examples


@pytest.mark.parametrize("seed", range(8))
def test_a_download_outlasts_cuts_and_a_busy_server(server, tmp_path, seed):
    draw, starts = random.Random(seed), []
    content, knows_ranges = draw.randbytes(400_000), seed % 4 > 0

    def answer(start):
        starts.append(start)
        if len(starts) % 3 == 1:
            return draw.choice([429, 500, 503])
        if not knows_ranges:
            return content[: 90_000 * len(starts)], len(content)
        return content[start : start + draw.randint(20_000, 90_000)], len(content) - start, 206 if start else 200

    server["/file"] = answer
    transfer.fetch(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == content
    assert starts == sorted(starts) and starts[-1] > 0


def test_a_download_past_the_limit_stops_at_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_FILE_BYTES", 50_000)
    server["/file"] = bytes(60_000)
    with pytest.raises(transfer.DownloadError, match="over the limit"):
        transfer.fetch(f"{server.url}/file", tmp_path / "file")
    assert not (tmp_path / "file").read_bytes()


def test_a_download_goes_through_a_socks_proxy(server, tmp_path, monkeypatch):
    def proxy():
        """It agrees to connect, and then answers in the server's place."""
        with listener.accept()[0] as client:
            for reply in (b"\5\0", b"\5\0\0\1" + bytes(6), b"HTTP/1.0 200 OK\r\n\r\nby proxy"):
                client.recv(4096)
                client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"socks5://127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=proxy, daemon=True).start()
        transfer.fetch(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == b"by proxy"


def test_offline_mode_asks_nobody(server, afqmc, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(UserError, match="offline mode"):
        load(tmp_path, afqmc)
    assert not server.asked


def serve_parquet(server, config, rows, names=None, test_rows=None):
    for split in ("train", "validation", "test"):
        table, buffer = pyarrow.Table.from_pylist(test_rows if test_rows and split == "test" else rows), io.BytesIO()
        features = {"label": {"names": names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
        pyarrow.parquet.write_table(table, buffer)
        server[f"/hub/datasets/clue/clue/resolve/main/{config}/{split}-00000-of-00001.parquet"] = buffer.getvalue()


def test_hub_labels_are_decoded_by_name(server, tmp_path):
    target = {"span1_text": "小王", "span1_index": 0, "span2_text": "他", "span2_index": 3}
    row = {"idx": 0, "text": "小王说他来", "target": target, "label": 0}
    serve_parquet(server, "cluewsc2020", [row], ["true", "false"], test_rows=[row | {"label": -1}])
    assert load(tmp_path, "wsc").examples[0].label == "true"
    assert len(load(tmp_path, "wsc", "test").examples) == 1
    with pytest.raises(UserError, match=r"has the 1\.1 test set only"):
        load(tmp_path, "wsc", "test", test_version="1.0")


def test_the_hub_cannot_give_chid(server, tmp_path):
    with pytest.raises(UserError, match="lacks this task, or the tags"):
        load(tmp_path, "chid")
    assert server.asked == ["/official/chid_public.zip", "/mirror/chid_public.zip"]


def as_hub_rows(task, examples):
    for row, e in enumerate(examples):
        if task == "csl":
            yield {
                "idx": row,
                "corpus_id": e.id + 50,
                "abst": e.pair,
                "keyword": e.text.split("；"),
                "label": int(e.label),
            }
        elif task == "cmrc":
            answers = {"text": list(e.answers), "answer_start": [e.span[0]]}
            yield {"id": e.id, "context": e.context, "question": e.question, "answers": answers}
        else:
            choice = {"choice": list(e.options), "answer": e.options[e.label]}
            yield {"id": row // 2, "context": e.passage.split("\n"), "question": e.question, **choice}


@pytest.mark.parametrize("task", ["csl", "cmrc", "c3"])
def test_the_hub_copy_gives_the_same_examples(server, tmp_path, data_dir, task):
    expected = load(data_dir, task).examples
    serve_parquet(server, load_task(task).source.hub_config, list(as_hub_rows(task, expected)), ["0", "1"])
    if task == "csl":
        expected = [example._replace(id=example.id + 50) for example in expected]
    assert load(tmp_path, task).examples == expected


@pytest.mark.parametrize(("name", "splits"), [("cmrc", ["train", "dev", "test"]), ("drcd", ["test"])])
def test_the_hubs_stripped_texts_are_official_and_other_changes_are_not(tmp_path, shared, name, splits):
    archive = load_task(name).source.archive
    for split in splits:
        content = json.loads(find_file(load_task(name), shared / "data", f"{split}.json").read_bytes())
        paragraphs = [paragraph for article in content["data"] for paragraph in article["paragraphs"]]
        questions = [question for paragraph in paragraphs for question in paragraph["qas"]]
        answers = [answer for question in questions for answer in question["answers"]]
        for holders, key in ((paragraphs, "context"), (questions, "question"), (answers, "text")):
            for holder in holders:
                holder[key] = str(holder[key]).strip()
        write(tmp_path / archive / f"{split}.json", json.dumps(content))
        assert load(tmp_path, name, split).unofficial is None
    questions[0]["question"] += "吗"
    write(tmp_path / archive / "test.json", json.dumps(content))
    assert "not the official" in load(tmp_path, name, "test").unofficial
