"""The error that users can mend, and help in wording it."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class Refusal(Exception):
    """One line that names the file or key, the cause and the mend. Commands print it with no traceback."""


class Unfinished(Refusal):
    """Some inputs failed, and the rest are done. `problems` has a line for each."""

    def __init__(self, problems: list[str]) -> None:
        more = f" There are {len(problems) - 1} more problem(s), listed above." if len(problems) > 1 else ""
        super().__init__(problems[0] + more)
        self.problems = problems


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most resembles."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def choose(choices: Mapping[str, T], name: str, kind: str) -> T:
    if name not in choices:
        others = ", ".join(choices)
        raise Refusal(f"There is no {kind} {name!r}. Did you mean {nearest(name, choices)}? Known: {others}.")
    return choices[name]
