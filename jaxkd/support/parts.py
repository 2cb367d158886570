"""Dividing a list of jobs between machines."""

from collections.abc import Sequence
from typing import TypeVar

from jaxkd.support.errors import Refusal

T = TypeVar("T")
Part = tuple[int, int]  # (2, 3) is the second of three, and (0, 1) is nothing
WHOLE = (1, 1)


def parse_part(text: str) -> Part:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal()):
        raise Refusal(f"--part is {text!r}. Give it as 1/3, 2/3 or 3/3.")
    return int(number), int(count)


def own_part(jobs: Sequence[T], part: Part) -> list[T]:
    if not 0 <= part[0] <= part[1] or not part[1]:
        raise Refusal(f"There is no part {part[0]} of {part[1]}. Give --part as 1/3, 2/3 or 3/3.")
    return [job for place, job in enumerate(jobs) if place * part[1] // len(jobs) == part[0] - 1]
