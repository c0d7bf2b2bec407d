"""Reads trials.jsonl a line at a time, so that its size is no limit and a damaged line costs one trial."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict

from poisoncurve.records import ANSWERED, UNANSWERED
from poisoncurve.sources.files import read_lines

Row = dict[str, Any]

_CORRECT = dict.fromkeys(UNANSWERED) | {outcome: outcome == "correct" for outcome in ANSWERED}
_LARGE_BYTES = 20_000_000
_REMEMBERED_VALUES = 100_000


@with_config(ConfigDict(strict=True))
class _Trial(TypedDict):
    """The fields that every release writes."""

    item: str | int
    haystack: str
    cluster: str | int
    condition: dict[str, str | float | bool | None]
    arm: str
    repeat: int
    instance: str
    prompt_hash: str | None
    question: str
    answers: list[str]
    reply: str
    stop: str
    detail: str
    outcome: str
    correct: bool | None
    chosen: str | None
    recalled: bool | Literal[0, 1] | None
    scores: dict[str, float | bool | None]
    tokens: float
    passages: float
    calls: int
    usage: dict[str, float]
    cost: float | None
    facts: dict[str, Any]
    details: dict[str, Any]


@cache
def _type_check() -> Callable[[Any], bool]:
    return TypeAdapter(_Trial).validator.isinstance_python


def each_trial(path: Path) -> Iterator[Row | None]:
    """The trial on each line that is not blank, or None where the line is damaged."""
    return map(_parsed, read_lines(path))


def read_trials(path: Path) -> tuple[list[Row], int]:
    """The trials that can be read, and the number of damaged lines."""
    compactor = _Compactor() if path.is_file() and path.stat().st_size > _LARGE_BYTES else None
    rows = []
    damaged = 0
    for row in each_trial(path):
        if row is None:
            damaged += 1
        else:
            rows.append(compactor.compact(row) if compactor else row)
    return rows, damaged


def _parsed(line: bytes) -> Row | None:
    try:
        row = from_json(line)
    except ValueError:
        return None
    if not _type_check()(row):
        return None
    agrees = row["outcome"] in _CORRECT and _CORRECT[row["outcome"]] is row["correct"]
    return row if agrees else None


class _Compactor:
    """Makes the rows of a large run share their keys and their equal values."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        # The `__dict__`s of one class's objects are plain dicts that keep a single copy of their keys between them.
        # CPython does so for up to 30 keys.
        self._holder = type("Row", (), {})

    def compact(self, row: Row) -> Row:
        if len(self._values) > _REMEMBERED_VALUES:
            self._values.clear()
        holder = self._holder()
        for key, value in row.items():
            if value is not None and not isinstance(value, bool):
                # Unlike equality, `repr` tells 1 from 1.0.
                value = self._values.setdefault(repr(value), value)
            setattr(holder, key, value)
        return vars(holder)
