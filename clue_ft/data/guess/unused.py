"""The columns of a training file that have no role. One that looks like a part of the input stops the command."""

import logging
import re
from collections import Counter
from statistics import median

from clue_ft.config.schema import TaskConfig
from clue_ft.data.guess.columns import Fields, plain
from clue_ft.data.guess.content import Nature, nature_of, spread, width
from clue_ft.data.io.records import Node
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.values import group_by

log = logging.getLogger(__name__)

_READ_BESIDE = {"span": ("is_impossible", "answer_start")}  # columns that have no role of their own
# Names of what is said about an example, and is no part of it.
_ASIDE = re.compile(
    r"note|remark|memo|source|url|link|user|author|name|keyword|explanation|analysis|reason|date|time|file|label"
    r"|备注|说明|来源|链接|用户|作者|昵称|名|关键词|解析|解释|理由|原因|日期|时间|地址|标注"
)
_SHORT_TEXT = 4  # Chinese characters
_FILLERS = 3  # the commonest values of a column, such as 无 or 暂无, which may stand for no text
_FEW_TEXTS = 3
_MANY_CONFLICTS = 0.1  # of the rows


def unused_columns(task: TaskConfig, kind: str, fields: Fields) -> dict[str, str]:
    """Each column without a role, and what it holds."""
    used = {*(name for names in task.fields.values() for name in names), *_READ_BESIDE.get(kind, ())}
    used.update(fields.find("tokens") if kind == "tagging" else ())
    unused = {name: nature for name, nature in fields.natures.items() if name not in used}
    ignored = set(fields.named("ignore"))
    doubtful = {name: nature for name, nature in unused.items() if name not in ignored}
    if task.reader == "texts":
        _check_conflicts(task, fields, doubtful)
    _check_texts(task, fields, doubtful)
    if kind == "classification":
        _mention_other_labels(task, fields)
    return {name: f"it holds {nature.value}" for name, nature in unused.items()}


def _check_conflicts(task: TaskConfig, fields: Fields, unused: dict[str, Nature]) -> None:
    """Where one text has several labels, and another column tells those rows apart, the label depends on it."""
    candidates = [name for name, nature in unused.items() if nature in (Nature.TEXT, Nature.CLASS)]
    if not candidates:
        return
    texts = [*task.fields["text"], *task.fields.get("pair", [])]
    labels = task.fields.get("label") or task.fields["labels"]
    records = [record for record in fields.records if isinstance(record.value, dict) and record.get(*texts)]
    copies = group_by(records, lambda record: _cells(record, texts)).values()
    conflicts = [rows for rows in copies if len(rows) > 1 and len({_cells(row, labels) for row in rows}) > 1]
    if sum(map(len, conflicts)) < _MANY_CONFLICTS * len(records):
        return
    for name in candidates:
        settled = [rows for rows in conflicts if _decides(name, labels, rows)]
        is_the_label_again = unused[name] is Nature.CLASS and _decides(name, labels, records)
        if 2 * len(settled) > len(conflicts) and not is_the_label_again:
            raise settled[0][0].error(
                f"the same text has several labels, in rows that differ under {name!r}. {_cure(task, name)}"
            )


def _check_texts(task: TaskConfig, fields: Fields, unused: dict[str, Nature]) -> None:
    """A user who has named the text's column has chosen among the texts, and is only told of the others."""
    has_room = _free_role(task) is not None
    texts = [name for name in unused if not _ASIDE.search(plain(name))]
    is_chosen = any(fields.named(role) for role in ("text", "question"))
    source = fields.records[0].document
    fields.refuse_twins(task.fields, [name for name in fields.names if name not in unused])
    sentences = (name for name in texts if _holds_sentences(task, fields, name))
    if (has_room or task.reader == "texts") and not is_chosen and (name := next(sentences, None)):
        raise UserError(f"{source}: the texts under {name!r} would not be used. {_cure(task, name)}")
    halves = [name for name in unused if fields.could_be_pair(name)]
    if halves and has_room and task.reader == "texts":
        log.warning("%s: not used: %s. %s", source, some(map(repr, halves), 10), _cure(task, halves[0]))


def _holds_sentences(task: TaskConfig, fields: Fields, name: str) -> bool:
    """Whether it has texts that are not much shorter than those that are used, apart from blanks and fillers."""
    rows = [record.value for record in fields.records if isinstance(record.value, dict)]
    cells = [cell for row in rows if isinstance(cell := row.get(name), str) and cell.strip()]
    fillers = {cell for cell, count in Counter(cells).most_common(_FILLERS) if count > 2}
    rest = spread([cell for cell in cells if cell not in fillers])
    if fields.natures[name] is Nature.TEXT and 2 * len(cells) > len(rows):
        texts = rest or cells
    elif len(set(rest)) >= _FEW_TEXTS and nature_of(rest) is Nature.TEXT:
        texts = rest
    else:
        return False
    used = task.fields.get("text") or task.fields.get("question") or task.fields.get("context") or [name]
    usual = median(width("".join(str(row.get(own) or "") for own in used)) for row in spread(rows))
    return median(map(width, texts)) >= min(_SHORT_TEXT, 0.8 * usual) > 0


def _mention_other_labels(task: TaskConfig, fields: Fields) -> None:
    source = fields.records[0].document
    label = task.fields["label"][0]
    if others := fields.other_answers(label):
        cure = f"If it is {others[0]!r}, set data.columns.label={others[0]}."
        log.warning("%s: the label is taken to be %r. %s", source, label, cure)
    flags = [name for name, nature in fields.natures.items() if nature is Nature.FLAG]
    if len(flags) > 2 and label in flags:
        cure = f"If each is a label, set data.columns.labels=[{','.join(flags)}]."
        log.warning("%s: of its columns of 0 and 1, only %r is used. %s", source, label, cure)


def _free_role(task: TaskConfig) -> str | None:
    roles = {"texts": ("pair",), "choices": ("context", "question")}.get(task.reader, ())
    return next((role for role in roles if role not in task.fields), None)


def _cure(task: TaskConfig, name: str) -> str:
    ignore = f"data.columns.ignore=[{name}]"
    if role := _free_role(task):
        return f"If the model should see it, set data.columns.{role}={name}, and otherwise {ignore}."
    return f"The model sees two texts at most: join it to one of them, or set {ignore}."


def _cells(record: Node, names: list[str]) -> str:
    return str([record.value.get(name) for name in names])


def _decides(name: str, labels: list[str], rows: list[Node]) -> bool:
    """Whether rows that agree under `name` agree in their label."""
    pairs = {(_cells(row, [name]), _cells(row, labels)) for row in rows}
    return len(pairs) == len({value for value, _ in pairs})
