"""Where in a config plug-ins are named. Nothing here imports them."""

from typing import Any

from clue_ft.config.schema import NAMED_PLUGINS, READER, SINGLE_PLUGINS, TARGET, Config
from clue_ft.utils.errors import UserError


def plugin_settings(config: Config) -> dict[str, dict[str, Any]]:
    """Each plug-in's `_target_` and arguments, by its key. One that is set to null is switched off."""
    sections = {key: getattr(config, key) for key in SINGLE_PLUGINS}
    for group in NAMED_PLUGINS:
        sections |= {f"{group}.{name}": section for name, section in getattr(config, group).items()}
    sections[READER] = config.task.reader_plugin.section
    sections["head.module"] = config.head.get("module")
    if config.head.get(TARGET):
        sections["head"] = {key: value for key, value in config.head.items() if key != "name"}
    return {key: section for key, section in sections.items() if _is_on(key, section)}


def arguments_of(section: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in section.items() if name != TARGET}


def drop_switched_off(config: Config) -> None:
    """`loss._target_=null`, as in a sweep's baseline arm, gives the same run as no `loss` at all."""
    on = plugin_settings(config)
    for key in SINGLE_PLUGINS:
        setattr(config, key, on.get(key, {}))
    for group in NAMED_PLUGINS:
        setattr(config, group, {name: own for name, own in getattr(config, group).items() if f"{group}.{name}" in on})
    if "head.module" not in on:
        config.head.pop("module", None)


def _is_on(key: str, section: Any) -> bool:
    if section in (None, {}):
        return False
    if key.endswith(TARGET):
        raise UserError(f"{key} lacks a name of your choice: write {key.replace('.', '.NAME.')}={section}.")
    if not isinstance(section, dict):
        raise UserError(f"{key} takes a class or a function by its import path: {key}.{TARGET}={section}.")
    if TARGET not in section:
        raise UserError(f"{key}.{next(iter(section))} is set, but not {key}.{TARGET}, so it would have no effect.")
    if not isinstance(section[TARGET], str | None):
        raise UserError(f"{key}.{TARGET}={section[TARGET]} is not an import path, such as my_ideas.focal_loss.")
    for name, value in section.items():
        if isinstance(value, dict) and TARGET in value and f"{key}.{name}" != "head.module":
            raise UserError(f"{key}.{name} has a {TARGET} of its own, which is not built. Build it inside {key}.")
    return section[TARGET] is not None
