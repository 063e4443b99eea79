"""Which column of a table, or field of a record, holds what: by the user's word, by its name, or by its content."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from clue_ft.config.schema import WRITE_A_READER, TaskConfig
from clue_ft.data.guess.content import ANSWERS, Nature, are_codes, nature_of, spread
from clue_ft.data.io.records import INVISIBLE, Node
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import group_by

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
_OPTION = re.compile(r"(?:option|choice|ending|选项)([a-z]|\d{1,2})|\(?([a-h])(?:选项|[.、)])?")
_COUNTERS = ("abcdefghijklmnopqrstuvwxyz", "甲乙丙丁戊己庚辛壬癸", "一二三四五六七八九十")
_COUNTED = re.compile(rf"(.*?)(\d+|[{''.join(_COUNTERS)}])(\W*|选项)")
_FEW_RECORDS = 20
_WHAT = {"label": "the answers", "pair": "the second texts", "options": "the options", "labels": "the labels"}


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    return re.sub(r"[\s_*:-]+", "", unicodedata.normalize("NFKC", INVISIBLE.sub("", name)).casefold())


_KNOWN = {name for groups in _NAMES.values() for group in groups for name in group.split()}


def is_obvious(name: str) -> bool:
    return plain(name) in _KNOWN or bool(_OPTION.fullmatch(plain(name)))


class Fields:
    """A file's fields. Those that the task names come first, and then those whose names are obvious."""

    def __init__(self, records: Sequence[Node], task: TaskConfig, can_be_set: bool, as_typed: bool = False) -> None:
        """`as_typed` says that the task's names were typed for this very file, so that a number counts its columns."""
        if records:
            records[0].fields()  # which refuses what is no record
        self.names = list(
            dict.fromkeys(name for record in records if isinstance(record.value, dict) for name in record.value)
        )
        self._as_typed = as_typed
        self._first, self._wanted, self._can_be_set = records[:1], task.fields, can_be_set
        self.records = records
        self._ignored = task.unused_columns
        self._is_own = not task.source.archive
        self._by_number = as_typed or not any(map(is_obvious, self.names))

    def find(self, role: str) -> list[str]:
        """The names to look under, or none."""
        return self.named(role) or self._obvious(role, role)

    def named(self, role: str) -> list[str]:
        return [found for name in self._wanted.get(role, []) for found in self._called(name)]

    def need(self, role: str) -> list[str]:
        return self.find(role) or (self._likely_label() if role == "label" else []) or self.lack(role)

    def flags(self) -> list[str]:
        """A column of 0 and 1 for each label, if that is how the answers are given."""
        if "labels" in self._wanted:
            return [
                name for own in self._wanted["labels"] for name in self._called(own) or self._no_column(own, "labels")
            ]
        found = [] if self.find("label") else self._holding(ANSWERS, "label")
        are_flags = all(self.natures[name] is Nature.FLAG and not name.isdecimal() for name in found)
        return found if len(found) > 1 and are_flags else []

    def has_pair(self) -> bool:
        return bool(self.find("pair")) or (
            not self._text_by_name([]) and len(self._holding([Nature.TEXT], "text")) == 2
        )

    def texts(self, is_pair: bool) -> tuple[list[str], list[str]]:
        """The names of the text and of its pair. Half of a pair never passes for a single text."""
        if moved := self._moved_texts(is_pair):
            return moved[:1], moved[1:]
        second = self.find("pair") if is_pair else []
        first = self._text_by_name(second)
        if self._is_own and not first and (is_pair or not self._obvious("pair", "pair")):
            are_all_texts = is_pair and len(self.names) == 2
            likely = [
                name
                for name in (self.names if are_all_texts else self._holding([Nature.TEXT], "text"))
                if name not in second
            ]
            if len(likely) == 1 + (is_pair and not second):
                first, second = likely[:1], second or likely[1:]
        second = second or (self.lack("pair") if is_pair else [])
        return first or self.lack("text"), second

    def _moved_texts(self, is_pair: bool) -> list[str]:
        """A file to predict need not have its texts where a training file without a header had them."""
        roles = ("text", "pair")[: 1 + is_pair]
        wanted = [self._wanted.get(role, [""])[0] for role in roles]
        if self._can_be_set or not all(map(str.isdecimal, wanted)) or not self._by_number:
            return []
        there = [self.natures[name] for role in roles for name in self.named(role)[:1]]
        texts = [name for name, nature in self.natures.items() if nature is Nature.TEXT]
        texts = self.names if len(self.names) == len(roles) else texts
        is_known = all(name not in wanted and "text" in self._ignored.get(name, "") for name in texts)
        return texts if there != [Nature.TEXT] * len(roles) and len(texts) == len(roles) and not is_known else []

    def refuse_second_text(self, known: Sequence[str]) -> None:
        """A file of pairs must not pass for single texts, whatever the task was trained on."""
        seconds = " ".join(_NAMES["pair"]).split()
        found = [name for name in self.names if plain(name) in seconds and name not in known]
        if self._is_own and found and self.natures[found[0]] is Nature.TEXT:
            raise UserError(
                f"{self._first[0].document} has second texts under {found[0]!r}, but the training file has single "
                "texts. Remove that column, or train on pairs."
            )

    def refuse_twins(self, roles: dict[str, list[str]], known: Sequence[str]) -> None:
        """Refuses a second column under a text's name, as two tables side by side have, unless it is `known`."""
        texts = {plain(name) for role in ("text", "pair", "context", "question") for name in roles.get(role, [])}
        twins = group_by(self.names, lambda name: plain(re.sub(r"(?<=\D)\.\d+$", "", name)))  # pandas adds .1
        for name in texts & twins.keys():
            first, *others = twins[name]
            if unread := [other for other in others if other not in known and not name.isdecimal()]:
                cure = f", or set data.columns.ignore=[{unread[0]}]" if self._as_typed else ", or rename one"
                raise UserError(
                    f"{self._first[0].document} has two columns named {first!r}, of which one would not be read. "
                    f"Put their rows below each other{cure}."
                )

    def refuse_verdicts(self) -> None:
        """Refuses Prodigy's exports, in which `answer` says whether the annotation beside it is right."""
        marks = {"label", "spans", "accept", "_view_id", "_input_hash", "_task_hash"}
        if "answer" not in self.names or marks.isdisjoint(self.names) or "answer" in self.named("label"):
            return
        verdicts = {str(record.value.get("answer")) for record in self.records if isinstance(record.value, dict)}
        if verdicts & {"reject", "ignore"} or (
            verdicts == {"accept"} and not self.named("label") and "label" not in self.names
        ):
            raise UserError(
                f"{self._first[0].document} is an export of Prodigy, whose 'answer' judges each annotation. "
                f"To learn that verdict, set data.columns.label=answer. For the annotations, {WRITE_A_READER}."
            )

    def other_answers(self, label: str) -> list[str]:
        """Columns of classes beside a label whose name, such as `category`, only suggests that it is the one."""
        is_suggested = "label" not in self._wanted and plain(label) in _NAMES["label"][1].split()
        return self._holding([Nature.CLASS, Nature.FLAG], "label") if is_suggested else []

    def could_be_pair(self, name: str) -> bool:
        halves = {"answer", "答案", "回答", *" ".join(_NAMES["text"] + _NAMES["context"]).split()}
        return plain(name) in halves or self.natures[name] is Nature.TEXT

    @cached_property
    def natures(self) -> dict[str, Nature]:
        """Of every column, also one that only a late record has."""
        rows = [record.value for record in self.records if isinstance(record.value, dict)]
        sample = spread(rows)
        columns = {name: [row[name] for row in sample if name in row] for name in self.names}
        return {name: nature_of(values or [row.get(name) for row in rows]) for name, values in columns.items()}

    def options(self) -> list[str]:
        """One field that holds a list, or a field for each option; none if there is neither."""
        named = self.named("options")
        if named and (self._as_typed or len(named) == 1):
            return named
        if not named and (listing := self._obvious("options", "options")):
            return listing
        free = [name for name in self._free("options") if name not in self._ignored]
        found = named or [name for name in free if _OPTION.fullmatch(plain(name))]
        if len(found) < 2:
            return []
        if not named:
            found.sort(key=lambda name: _count_of(name)[1])
        # The series may go on: past H, or further than in the training file.
        series = {_count_of(name): name for name in free}
        kinds = {_count_of(name)[0] for name in found}
        place = _count_of(found[-1])[1] + 1
        while place and (following := [series[kind, place] for kind in kinds if (kind, place) in series]):
            found += [name for name in sorted(following) if name not in found]
            place += 1
        beyond = [name for (kind, at), name in series.items() if kind in kinds and at > place and name not in found]
        # A letter that is far off, such as Q, names something else.
        return found + [name for name in beyond if _count_of(name)[1] == place + 1 or _OPTION.fullmatch(plain(name))]

    def check_named(self) -> None:
        """A name that the user gave must not give way to an obvious one."""
        for role, names in self._wanted.items():
            for name in names:
                if not self._called(name):
                    self._no_column(name, role)

    def _no_column(self, name: str, role: str) -> list[str]:
        raise self._error(f"has no column {name!r}", role)

    def _text_by_name(self, second: list[str]) -> list[str]:
        first = self.named("text")
        if not first and (second or not self._obvious("pair", "pair")):
            first = self._obvious("first", "text")
        return first or self._obvious("text", "text") or self._left_over(second)

    def _holding(self, natures: Sequence[Nature], role: str) -> list[str]:
        """Among the columns that nothing else claims, by the user's word or by its name."""
        free = (name for name in self._free(role) if not is_obvious(name) or _OPTION.fullmatch(plain(name)))
        return [name for name in free if self.natures[name] in natures]

    def _likely_label(self) -> list[str]:
        found = self._holding(ANSWERS, "label") if self._is_own and len(self.names) > 1 else []
        if len(found) > 1:
            raise self._error(f"could have the answers under {' or '.join(map(repr, found[:10]))}", "label")
        return found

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
        rest = [
            n for n in self._free("text") if plain(n) not in taken and n not in second and not n.rstrip("_").isdecimal()
        ]
        is_blank = self._as_typed and len(rest) == 1 and not self._holds_words(rest[0])
        return rest if len(rest) == 1 and not is_blank and (self._is_own or not self._can_be_set) else []

    def _holds_words(self, name: str) -> bool:
        """As opposed to dates, codes, numbers or a few values, which no name calls the text."""
        is_few = self.natures[name] in (Nature.CONSTANT, Nature.CLASS) and len(self.records) >= _FEW_RECORDS
        values = [record.value.get(name) for record in spread(self.records) if isinstance(record.value, dict)]
        return not is_few and self.natures[name] is not Nature.EMPTY and not are_codes(values)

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

    def lack(self, role: str) -> list[str]:
        usual = self._wanted.get(role) or [role]
        if not self._first or (not self._is_own and self._first[0].document.text):
            return usual  # a JSON record of a known task reports its own missing field, with its line
        raise self._error(f"has no obvious column for {_what(role)}", role)

    def _error(self, problem: str, role: str) -> UserError:
        usual = next((name for name in self._wanted.get(role, []) if not name.isdecimal()), role)
        cure = (
            f"Set data.columns.{role} to one of them. In a table without a header, number the columns from 1. "
            f"If no column fits, {WRITE_A_READER}."
            if self._can_be_set
            else f"Name the right one {'sentence2' if usual == 'pair' else usual!r}."
        )
        return UserError(f"{self._first[0].document} {problem}. Its columns are {_listed(self.names)}. {cure}")


def _count_of(name: str) -> tuple[str, int]:
    """The series that a column's name belongs to, and its place in it: `选项3` is 3 of `选项0`. -1 if it has none."""
    match = _COUNTED.fullmatch(plain(name))
    if match is None:
        return name, -1
    before, counter, after = match.groups()
    if counter.isdecimal():
        return f"{before}0{after}", int(counter[:9])
    letters = next(letters for letters in _COUNTERS if counter in letters)
    return f"{before}{letters[0]}{after}", letters.index(counter)


def _what(role: str) -> str:
    return _WHAT.get(role, f"the {role}s")


def _listed(names: Iterable[str]) -> str:
    return some((repr(name if len(name) < 40 else f"{name[:40]}...") for name in names), 40)
