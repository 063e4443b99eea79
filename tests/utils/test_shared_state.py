"""A plug-in's settings that lie outside its globals: on the command line, in jieba, and in a function's cache."""

import importlib
import pickle
import sys
from pathlib import Path

import pytest

from clue_ft.plugins import constants
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.plugin import from_object, import_plugin
from tests.corpus import write

PARSER = "import argparse, sys\nparser = argparse.ArgumentParser()\nparser.add_argument('--k')"


@pytest.fixture
def given(module, monkeypatch):
    """The settings of a plug-in in a new program that has these words on its command line."""
    module("options", f"{PARSER}\ndef parsed(): return parser.parse_known_args()[0]\ndef main(): parser.parse_args()")

    def settings(*words):
        monkeypatch.setattr(sys, "argv", ["script.py", *words])
        sys.modules.pop("parsing", None)
        return import_plugin("loss", "parsing.loss", {}).ambient.settings()

    return settings


@pytest.mark.parametrize(
    "parsing",
    [
        "ARGS, rest = parser.parse_known_args()",
        "def options(): return parser.parse_known_args()[0]\nARGS = options()",
        "ARGS = float(sys.argv[2])",
        "import options\nARGS = options.parsed()",
    ],
)
def test_what_a_module_takes_from_the_command_line_counts(module, given, parsing):
    module("parsing", f"{PARSER}\n{parsing}\ndef loss(): return ARGS")
    assert given("--k", "4") == given("--k", "4", "output_dir=elsewhere") != given("--k", "5")


@pytest.mark.parametrize(
    "code",
    [
        "def loss(): return sys.argv[2]",
        "def loss(): return later()\ndef later(): return parser.parse_args().k",
        "from options import parsed as given\nclass loss:\n    def __call__(self): return given().k",
    ],
)
def test_the_command_line_counts_if_it_is_read_in_training(module, given, code):
    module("parsing", f"{PARSER}\n{code}")
    assert given("--k", "4") == given("--k", "4") != given("--k", "5")


def test_it_counts_for_an_object_too(monkeypatch):
    ambient = from_object("loss", lambda: sys.argv[1], {}).ambient
    before = ambient.settings()
    monkeypatch.setattr(sys, "argv", ["script.py", "5"])
    assert ambient.settings() != before


def test_a_helpers_own_command_is_no_setting(module, given):
    module("parsing", "import options\ndef loss(): return options")
    assert given("--k", "4") == {}


@pytest.mark.filterwarnings("ignore")  # jieba's, on import
@pytest.mark.parametrize(
    "edit",
    [
        "jieba.dt.add_word('花呗')",
        "jieba.dt.del_word('借')",
        "jieba.dt.suggest_freq('花呗', tune=True)",
        "with open('more.txt', 'rb') as file: jieba.dt.load_userdict(file)",
        "jieba.dt.set_dictionary('more.txt')",
    ],
)
def test_each_edit_of_jiebas_dictionary_counts(module, monkeypatch, edit):
    import jieba

    segmenter = jieba.Tokenizer(write(Path("words.txt"), "借 5\n"))
    segmenter.tmp_dir = Path.cwd()
    write(Path("more.txt"), "花呗 7\n")
    monkeypatch.setattr(jieba, "dt", segmenter)
    monkeypatch.setattr(jieba, "initialize", segmenter.initialize)
    monkeypatch.setattr(jieba.finalseg, "Force_Split_Words", set())
    module("cutter", "import jieba\ndef loss(): return jieba.lcut('花呗')")
    namespace = {"jieba": jieba, "settings": lambda: import_plugin("loss", "cutter.loss", {}).ambient.settings()}
    exec(f"before = settings()\n{edit}\nafter = settings()", namespace)
    assert namespace["before"] != namespace["after"]


CACHED = """
import functools
class Words(set):
    def __call__(self): ...
@functools.{}
def words(*arguments, **keywords): return Words()
def loss(): return words()
"""


@pytest.mark.parametrize("decorator", ["cache", "lru_cache(2)", "lru_cache(3, typed=True)"])
@pytest.mark.parametrize(
    ("call", "change"),
    [
        ("words()", "cached.{}.add(word)"),
        ("words('a')", "held = cached.{}\nheld |= {{word}}"),
        ("words(1, kind='b')", "set.add(cached.{}, word)"),
    ],
)
def test_a_changed_result_of_a_cached_function_counts_and_reaches_a_worker(
    module, monkeypatch, decorator, call, change
):
    monkeypatch.setattr(constants, "_RECEIVED", set())
    module("cached", CACHED.format(decorator))

    def after(statement, word=None):
        namespace = {"word": word, "import_plugin": called_by_script()(import_plugin)}
        exec(f"import cached\n{statement}\nplugin = import_plugin('loss', 'cached.loss', {{}})", namespace)
        return namespace["plugin"].ambient

    def adding(word):
        return after(f"cached.words(9)\n{change.format(call)}", word)

    import_plugin("loss", "cached.loss", {})
    assert adding("好").settings() == adding("好").settings() != adding("坏").settings()
    settings = adding("好").settings()
    [(place, sent)] = [(each.place, pickle.dumps(each.value)) for each in adding("好").constants if each.is_changed]
    cached = importlib.reload(sys.modules["cached"])
    constants.receive(place, pickle.loads(sent))
    assert eval(call, vars(cached)) == {"好", "坏"}
    assert after("").settings() == settings


def test_another_cached_function_in_its_place_counts_by_its_code(module):
    module("cached", CACHED.format("cache"))
    import_plugin("loss", "cached.loss", {})

    def settings(result):
        namespace = {"import_plugin": import_plugin}
        script = f"import cached, functools\ncached.words = functools.cache(lambda: {result})"
        exec(f"{script}\nplugin = import_plugin('loss', 'cached.loss', {{}})", namespace)
        return namespace["plugin"].ambient.settings()

    assert settings(1) == settings(1) != settings(2)
