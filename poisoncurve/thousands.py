"""Tells a list such as 5,100 from a number with thousands separators, such as 262,144 or 128.000."""

import re
from itertools import pairwise
from typing import Any

from poisoncurve.errors import InputError

_GROUPED = re.compile(r"(?<![\w.])[1-9]\d{0,2}(?:,\d{3})+(?![\w.])")
_FIRST_NUMBER = re.compile(r"(?<![\w.])(?:\d,\d{3}|\d{1,3}),\d{3}(?![\w.])")
_LEADING_ZERO = re.compile(r"\d,\s*0\d\d(?![\w.])")
_DOTTED = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.000\s*")
_WIDEST_STEP = 50
_FEWEST_TOKENS = 100


def refuse_thousands(key: str, text: str) -> None:
    """Refuses the value `text` if its commas may separate thousands. A comma with a space after it makes a list."""
    if not re.fullmatch(r"[\d\s,.kKmM\[\]]+", text):
        return
    if not (_LEADING_ZERO.search(text) or any(_looks_like_one_number(key, found, text) for found in _runs(text))):
        return
    shown = text.strip("[] ")[:60]
    number = _FIRST_NUMBER.search(shown)
    advice = f"For the number {number[0]} write {number[0].replace(',', '')}." if number else "Write 4,000 as 4000."
    if not _LEADING_ZERO.search(text):
        advice += f" For a list put a space after each comma: '{re.sub(r', *', ', ', shown)}'."
    raise InputError(f"{key}={shown} is ambiguous: a comma makes a list. {advice}")


def refuse_dotted(key: str, given: Any, read: Any) -> None:
    """Refuses a value that was `given` as text like 128.000, and `read` as the whole number 128. Both may be lists."""
    if isinstance(given, list | tuple) and isinstance(read, list | tuple):
        for text, number in zip(given, read, strict=False):
            refuse_dotted(key, text, number)
    elif isinstance(read, int) and isinstance(given, str) and _DOTTED.fullmatch(given):
        raise InputError(
            f"{key}={given.strip()} is ambiguous: the point may mark thousands. Write {read}000 or {read}."
        )


def _runs(text: str) -> list[list[int]]:
    """The groups of each stretch of the text that could be a single number."""
    return [[int(group) for group in found.split(",")] for found in _GROUPED.findall(text)]


def _looks_like_one_number(key: str, groups: list[int], text: str) -> bool:
    """A sweep goes one way by modest steps. The groups of a number seldom do, but a window's can: 163,840."""
    steps = list(pairwise(groups))
    if any((first * 1000 + second) % 1024 == 0 for first, second in steps):
        return True
    if key.endswith("tokens") and (min(groups) < _FEWEST_TOKENS or not all(map(_is_round, groups))):
        return True
    levels = [float(level) for level in re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])", text)]
    rises = levels == sorted(set(levels))
    falls = levels == sorted(set(levels), reverse=True) and len(levels) > 2
    if not (rises or falls):
        return True
    # Beside other levels, as in 0,1,100, even a wide step is a list's.
    return len(levels) == len(groups) and any(second > _WIDEST_STEP * first for first, second in steps)


def _is_round(number: int) -> bool:
    return number % 10 == 0 or number % 32 == 0
