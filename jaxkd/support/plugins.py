"""Other people's methods and architectures: loading the installed ones, and noticing when their code changes."""

import ast
import functools
import importlib.metadata
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal

_OURS = Path(__file__).parents[1]


@functools.cache
def load_installed() -> None:
    """Imports each module of the entry-point group `jaxkd.plugins`, and calls what it names, if anything."""
    if _loading:  # a plug-in may itself load a config
        return
    for entry in importlib.metadata.entry_points(group="jaxkd.plugins"):
        _loading.append(entry)
        try:
            if callable(found := entry.load()):
                found()
        except Exception as error:  # it is someone else's code, and can fail in any way
            raise Refusal(f"The plug-in {entry.value} cannot be loaded ({error!r}). Mend or uninstall it.") from None
        finally:
            _loading.clear()


_loading: list[object] = []


def code_digest(made: Callable[..., Any]) -> str:
    """Of a function's or class's file, and of the files beside it that it imports.

    Comments, layout and `get_config` do not count, since they change no result or are compared as a config.
    """
    if isinstance(made, functools.partial):
        plain = {name: value for name, value in made.keywords.items() if not callable(value)}
        return key_of(code_digest(made.func), sorted(plain.items()))
    # A config file's module is gone once it has run, but its functions still know their file.
    members = [inspect.unwrap(each) for each in (vars(made).values() if inspect.isclass(made) else [made])]
    own = (each.__globals__ for each in members if inspect.isfunction(each) and each.__module__ == made.__module__)
    names = next(own, None) or vars(sys.modules.get(made.__module__, sys))
    file = Path(names.get("__file__") or "")
    if not file.is_file():  # typed into a notebook
        code = [each.__code__ for each in members if inspect.isfunction(each)]
        return key_of(
            [(each.co_code, each.co_names, [c for c in each.co_consts if not inspect.iscode(c)]) for each in code]
        )
    package = names.get("__package__") or ""
    files = _imported(file, names, file.parents[package.count(".")], set())
    return key_of(sorted(map(_without_comments, files)))


def _imported(file: Path, names: dict[str, Any], folder: Path, found: set[Path]) -> set[Path]:
    inside = folder in file.parents and "site-packages" not in file.parts[len(folder.parts) - 1 :]
    if file in found or _OURS in file.parents or file.suffix != ".py" or (found and not inside):
        return found
    found.add(file)
    for value in list(names.values()):
        if (module := inspect.getmodule(value)) and getattr(module, "__file__", None):
            _imported(Path(str(module.__file__)), vars(module), folder, found)
    return found


def _without_comments(file: Path) -> str:
    body = ast.parse(file.read_bytes()).body
    return "\n".join(ast.unparse(node) for node in body if getattr(node, "name", "") != "get_config")
