"""The answer types, by the names that `task.answer` takes."""

from clue_ft.answers.base import AnswerType
from clue_ft.answers.blank import BlankAnswer
from clue_ft.answers.mentions import MentionsAnswer
from clue_ft.answers.multi_label import LabelsAnswer
from clue_ft.answers.number import NumberAnswer
from clue_ft.answers.option import OptionAnswer
from clue_ft.answers.single_label import LabelAnswer
from clue_ft.answers.text import TextAnswer
from clue_ft.config.schema import TaskConfig
from clue_ft.utils.errors import unknown

ANSWER_TYPES: dict[str, type[AnswerType]] = {
    "label": LabelAnswer,
    "labels": LabelsAnswer,
    "option": OptionAnswer,
    "blank": BlankAnswer,
    "text": TextAnswer,
    "number": NumberAnswer,
    "mentions": MentionsAnswer,
}


def answer_type_of(task: TaskConfig) -> AnswerType:
    if task.answer not in ANSWER_TYPES:
        raise unknown("task.answer", task.answer, ANSWER_TYPES)
    return ANSWER_TYPES[task.answer](task)
