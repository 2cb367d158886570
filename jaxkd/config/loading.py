"""Configs: found by name or file, overridden key by key, and checked."""

import ast
import copy
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from jaxkd.config import limits
from jaxkd.config.defaults import BEFORE_THEY_EXISTED, PER_PHASE, REGISTERED_SETTINGS, SOURCES, defaults
from jaxkd.support import plugins
from jaxkd.support.errors import Refusal, choose, nearest
from jaxkd.support.files import read_json
from jaxkd.support.trees import flatten

ConfigSource: TypeAlias = str | Path | ConfigDict
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", tuple: "numbers such as 0.5,0.75"}


def shipped() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "configs"  # in a wheel; a checkout has them beside the package
    return {
        path.stem: path for path in sorted((folder if folder.is_dir() else package.parent / "configs").glob("*.py"))
    }


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A checked config from a shipped name, a .py file, a run's config.json or a ConfigDict.

    `overrides` maps dotted keys, such as "train.steps", to values or to the text that a user typed.
    """
    plugins.load_installed()
    given = source.to_dict() if isinstance(source, ConfigDict) else _read(str(source))
    config = defaults()  # after the file has run, since it may register keys
    for key, value in (flatten(given, ".") | dict(overrides or {})).items():
        _set(config, key, value)
    if config.views.local_min > config.views.local_max:
        raise Refusal("views.local_min is above views.local_max. Swap them.")
    if config.data.stain_target and config.data.stain == "none":
        raise Refusal("data.stain_target is set, but data.stain is none. Set that to vahadane or macenko.")
    return config


def as_stored(config: ConfigDict) -> dict[str, Any]:
    """Without the settings of plug-ins that this run does not use, so that it opens where they are not installed."""
    stored = config.to_dict()
    for name in {name for own in REGISTERED_SETTINGS.values() for name in own}:
        if name not in REGISTERED_SETTINGS.get(config.method, {}):
            for section in (stored["loss"], *stored["phases"].values()):
                section.pop(name, None)
    return stored


def for_phase(config: ConfigDict, number: int, **implied: Any) -> ConfigDict:
    """The config as one phase sees it: with what its role implies, then with its own settings."""
    local = copy.deepcopy(config)
    for name, value in (implied | dict(config.phases.get(str(number), {}))).items():
        local[_section_of(name)][name] = value
    return local


def _section_of(name: str) -> str | None:
    return next((section for section in PER_PHASE if name in defaults()[section]), None)


def _read(source: str) -> dict[str, Any]:
    path = Path(source).expanduser()
    if not path.suffix:
        path = choose(shipped(), source, "shipped config")
    if not path.is_file():
        raise Refusal(f"There is no config file {path}. Give a file, or one of {', '.join(shipped())}.")
    if path.suffix == ".json":
        if not isinstance(content := read_json(path), dict):
            raise Refusal(f"{path} does not hold config keys. Give a run's config.json.")
        return BEFORE_THEY_EXISTED | flatten(content, ".")
    try:
        return runpy.run_path(str(path))["get_config"]().to_dict()
    except Exception as error:  # it is the user's code, and can fail in any way
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise Refusal(f"{path} must define get_config(), which returns a ConfigDict. {cause}") from None


def _set(config: ConfigDict, key: str, value: Any) -> None:
    known = flatten(defaults().to_dict(), ".")
    *sections, name = key.split(".")
    in_phase = len(sections) == 2 and sections[0] == "phases" and sections[1].isdecimal()
    like = f"{_section_of(name)}.{name}" if in_phase else key
    if like not in known:
        if in_phase:
            known = {f"phases.{sections[1]}.{each}": None for part in PER_PHASE for each in config[part]}
        same_name = [each for each in known if each.endswith(f".{name}")]
        raise Refusal(f"There is no config key {key}. Did you mean {nearest(key, same_name or known)}?")
    section = like.rpartition(".")[0]
    if key in SOURCES and isinstance(value, list | tuple):
        value = "\n".join(map(str, value))
    holder = config[section] if section else config
    value = _typed(key, value, holder.get_type(name), optional=known[like] is None)
    if not (section == "loss" and any(name in own for own in REGISTERED_SETTINGS.values())):
        limits.check(key, value, like)
    if in_phase:
        number = str(int(sections[1]))
        config.phases[number] = {**config.phases.get(number, {}), name: value}
    else:
        holder[name] = value


def _typed(key: str, value: Any, kind: type, optional: bool) -> Any:
    text = str(value).strip()
    if kind is str:
        return "" if value is None else str(value)
    if optional and text.lower() in ("none", ""):
        return None
    try:
        if kind is bool:
            return _BOOLEANS[text.lower()]
        if kind is tuple:
            items = ast.literal_eval(text or "()")
            return tuple(map(float, items if isinstance(items, tuple | list) else [items]))
        if kind(float(text)) == float(text):
            return kind(float(text))
    except (KeyError, ValueError, TypeError, SyntaxError, OverflowError):
        pass
    raise Refusal(f"{key} is {value!r}. Set it to {_KINDS[kind]}.")
