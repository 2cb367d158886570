"""The error that users can mend, and help in wording it."""

import difflib
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


class Refusal(Exception):
    """One line that names the file or key, the cause and the mend. Commands print it with no traceback."""


class Unfinished(Refusal):
    """Some inputs failed, and the rest are done. `problems` has a line for each."""

    def __init__(self, problems: list[str]) -> None:
        more = f" There are {len(problems) - 1} more problem(s)." if len(problems) > 1 else ""
        super().__init__(problems[0] + more)
        self.problems = problems


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def warn_of(problems: Sequence[str], most: int = 10) -> None:
    for problem in problems[:most]:
        log.warning(problem)
    if len(problems) > most:
        log.warning("There are %d more like these.", len(problems) - most)


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most resembles."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def choose(choices: Mapping[str, T], name: str, kind: str) -> T:
    if name not in choices:
        others = ", ".join(choices)
        raise Refusal(f"There is no {kind} {name!r}. Did you mean {nearest(name, choices)}? Known: {others}.")
    return choices[name]
