from clue_ft.utils import progress


def test_a_redirected_log_has_plain_lines(cli, tiny, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = cli("task=tnews", *tiny).err
    assert "train: 100%, 3 of 3" in log
    assert not set(log) & set("\r\x1b|")


def test_a_terminal_has_a_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with progress.progress_bar("train", total=2) as bar:
        bar.update(2)
    assert "\rtrain: 100%|" in capsys.readouterr().err
