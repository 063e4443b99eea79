"""jieba keeps one dictionary for the whole program, so a script's edit of it reaches a plug-in that segments text."""

import importlib
import sys
from collections.abc import Mapping

from clue_ft.plugins.module_globals import Global
from clue_ft.plugins.source_code import Source

EDITS = ("add_word", "del_word", "load_userdict", "set_dictionary", "suggest_freq")
DICTIONARY = [Global("jieba", name) for name in ("dt.FREQ", "dt.total", "dt.initialized", "finalseg.Force_Split_Words")]
_TAGS = Global("jieba.posseg", "dt.word_tag_tab")


def used_by(sources: Mapping[str, Source]) -> list[Global]:
    """The parts that these modules depend on. They are filled first, or they would differ once a text has been cut."""
    code = "\n".join(source.code for source in sources.values())
    if "jieba" not in code or "jieba" not in sys.modules:
        return []
    sys.modules["jieba"].initialize()
    if "posseg" not in code:
        return DICTIONARY
    importlib.import_module(_TAGS.module).dt.makesure_userdict_loaded()
    return [*DICTIONARY, _TAGS]
