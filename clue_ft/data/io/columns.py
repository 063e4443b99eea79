"""Which column of a table, or field of a record, holds what."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from clue_ft.config.schema import TaskConfig
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError, some

# Each role's obvious names, as `plain` writes them. A name of the first group wins over any of the second.
_NAMES = {
    "id": ("id 编号", "idx index qid 序号"),
    "text": (
        "text 文本",
        "sentence content review comment title query question "
        "句子 内容 评论 正文 标题 评论内容 文本内容 评价 评价内容 问题",
    ),
    "first": ("sentence1 texta text1 句子1 句子一 句子a 文本1 文本一 文本a", "premise question1 s1 q1 前提 问题1"),
    "pair": (
        "sentence2 textb text2 textpair 句子2 句子二 句子b 文本2 文本二 文本b",
        "hypothesis question2 s2 q2 假设 问题2",
    ),
    "label": (
        "label labels 标签",
        "class category target sentiment score similarity rating answer answers tags nertags entities "
        "类别 分类 类型 情感 情感倾向 分数 得分 评分 相似度 答案 正确答案 实体",
    ),
    "context": ("context passage 上下文 文章 段落", "article paragraph document text 材料 原文 正文 文本"),
    "question": ("question 问题", "query 题目 题干"),
    "options": ("options choices 选项", "choice candidates 候选 候选项"),
    "tokens": ("tokens", "words chars 词语"),
}
_OPTION = re.compile(r"(?:option|choice|ending|选项)([a-z]|\d{1,2})|([a-h])(?:选项)?")
_RECORDS_SEEN = 1000
_WHAT = {"label": "the answers", "pair": "the second texts", "options": "the options"}


def plain(name: str) -> str:
    return re.sub(r"[\s_*:-]+", "", unicodedata.normalize("NFKC", name).casefold())


_KNOWN = {name for groups in _NAMES.values() for group in groups for name in group.split()}


def is_obvious(name: str) -> bool:
    return plain(name) in _KNOWN or bool(_OPTION.fullmatch(plain(name)))


class Fields:
    """A file's fields. Those that the task names come first, and then those whose names are obvious."""

    def __init__(self, records: Sequence[Node], task: TaskConfig, can_be_set: bool, as_typed: bool = False) -> None:
        """`as_typed` says that the task's names were typed for this very file, so that a number counts its columns."""
        seen = records[:_RECORDS_SEEN]
        self.names = list(dict.fromkeys(name for record in seen for name in record.fields()))
        self._first, self._wanted, self._can_be_set = seen[:1], task.fields, can_be_set
        self._is_own = not task.source.archive
        self._by_number = as_typed or not any(map(is_obvious, self.names))

    def find(self, role: str) -> list[str]:
        """The names to look under, or none."""
        return self.named(role) or self._obvious(role, role)

    def named(self, role: str) -> list[str]:
        return [found for name in self._wanted.get(role, []) for found in self._called(name)]

    def need(self, role: str) -> list[str]:
        return self.find(role) or self._lack(role)

    def texts(self, is_pair: bool) -> tuple[list[str], list[str]]:
        """The names of the text and of its pair. Half of a pair never passes for a single text."""
        second = self.need("pair") if is_pair else []
        first = self.named("text")
        if not first and (is_pair or not self._obvious("pair", "pair")):
            first = self._obvious("first", "text")
        return first or self._obvious("text", "text") or self._left_over(second) or self._lack("text"), second

    def unused_texts(self, used: Iterable[str]) -> list[str]:
        """Columns that sound as if they could be the other half of a pair."""
        halves = {"answer", "答案", "回答", *" ".join(_NAMES["text"] + _NAMES["context"]).split()}
        return [name for name in self.names if plain(name) in halves and name not in used]

    def options(self) -> list[str]:
        """One field that holds a list, or a field for each option; none if there is neither."""
        lettered = {name: m[1] or m[2] for name in self._free("options") if (m := _OPTION.fullmatch(plain(name)))}
        in_order = sorted(lettered, key=lambda name: lettered[name].zfill(2))
        return self.named("options") or self._obvious("options", "options") or in_order * (len(in_order) > 1)

    def check_named(self) -> None:
        """A name that the user gave must not give way to an obvious one."""
        for role, names in self._wanted.items():
            for name in names:
                if not self._called(name):
                    raise self._error(f"has no column {name!r}", role)

    def _called(self, name: str) -> list[str]:
        if name in self.names:
            return [name]
        if name.isdecimal() and self._by_number:
            return self.names[int(name) - 1 : int(name)]
        return [other for other in self.names if plain(other) == plain(name)][:1]

    def _free(self, role: str) -> list[str]:
        others = {name for other in self._wanted if other != role for name in self.named(other)}
        return [name for name in self.names if name not in others]

    def _left_over(self, second: list[str]) -> list[str]:
        """Where all else is accounted for, whatever is left is the text."""
        taken = " ".join(_NAMES["label"] + _NAMES["id"]).split()
        if len(self.names) == 1 and not second and plain(self.names[0]) not in taken:
            return self.names
        rest = [n for n in self._free("text") if plain(n) not in taken and n not in second and not n.isdecimal()]
        return rest if len(rest) == 1 and (self._is_own or not self._can_be_set) else []

    def _obvious(self, kind: str, role: str) -> list[str]:
        if kind in self.names and not self._is_own:
            return [kind]
        for group in _NAMES[kind]:
            found = [name for name in self._free(role) if plain(name) in group.split()]
            if len(found) > 1 and role != "id":
                raise self._error(f"could have {_what(role)} under {' or '.join(map(repr, found))}", role)
            if found:
                return found[:1]
        return []

    def _lack(self, role: str) -> list[str]:
        usual = self._wanted.get(role) or [role]
        if not self._first or (not self._is_own and self._first[0].document.text):
            return usual  # a JSON record of a known task reports its own missing field, with its line
        raise self._error(f"has no obvious column for {_what(role)}", role)

    def _error(self, problem: str, role: str) -> UserError:
        usual = next((name for name in self._wanted.get(role, []) if not name.isdecimal()), role)
        cure = (
            f"Set data.columns.{role} to one of them. In a table without a header, number the columns from 1."
            if self._can_be_set
            else f"Name the right one {'sentence2' if usual == 'pair' else usual!r}."
        )
        return UserError(f"{self._first[0].document} {problem}. Its columns are {_listed(self.names)}. {cure}")


def _what(role: str) -> str:
    return _WHAT.get(role, f"the {role}s")


def _listed(names: Iterable[str]) -> str:
    return some((repr(name if len(name) < 40 else f"{name[:40]}...") for name in names), 40)
