"""Reads summary.json, and stands in for the keys that are damaged."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from poisoncurve.errors import InputError
from poisoncurve.sources.files import read_text

FORMAT = 2
STATISTICS = ("axes", "arms", "cells", "contrasts", "curves")
"""The keys that follow from the trials."""

Level = str | float | bool | None
Condition = dict[str, Level]
Positive = Annotated[int, Field(gt=0)]
Date = Annotated[str, AfterValidator(datetime.fromisoformat)]


class _Estimate(TypedDict):
    value: float
    low: float
    high: float


class _Cell(TypedDict):
    condition: Condition
    arm: str
    trials: Positive
    answered: int
    coverage: float
    clusters: int
    haystacks: int
    accuracy: _Estimate | None
    range: Annotated[list[float], Field(min_length=2)]
    chance: float | None
    capture: _Estimate | None
    recall: _Estimate | None
    accuracy_given_recall: _Estimate | None
    scores: dict[str, _Estimate | None]
    outcomes: dict[str, int]
    tokens: float
    passages: float


class _Test(TypedDict):
    delta: float
    p: float
    p_holm: float
    clusters: int
    verdict: str


class _Contrast(_Test):
    axis: str
    condition: Condition
    arm: str
    baseline: Level
    low: float
    high: float
    n: int
    gained: float
    lost: float
    bootstrap: Annotated[list[float], Field(min_length=2)]


class _Length(TypedDict):
    value: float | None
    low: float
    high: float | None


class _Decay(TypedDict):
    a0: float
    a1: float
    q: float
    aic: float


class _Logistic(TypedDict):
    intercept: float
    slope: float
    aic: float


class _Flat(TypedDict):
    value: float
    aic: float


class _Band(TypedDict):
    n: list[float]
    value: list[float]
    low: list[float]
    high: list[float]


class _Paper(TypedDict):
    a0: float
    q: float
    r2: float | None


class _Fits(TypedDict):
    decay: _Decay
    logistic: _Logistic
    flat: _Flat
    band: _Band
    paper: _Paper


class _Curve(TypedDict):
    axis: str
    arm: str
    fixed: Condition
    n: Annotated[list[float], Field(min_length=1)]
    accuracy: Annotated[list[float], Field(min_length=1)]
    short_accuracy: float
    poisoning: list[float]
    trend: _Test | None
    effective_length: _Length | None
    fits: _Fits | Annotated[dict[str, Any], Field(max_length=0)]


class _Model(TypedDict):
    name: str
    endpoint: str | None
    window: int | None
    simulated: bool
    variant: dict[str, Any]
    options: dict[str, str]
    served: NotRequired[bool]
    retry_tokens: NotRequired[int | None]
    usual_retry_tokens: NotRequired[int]


class _Skipped(TypedDict):
    condition: Condition
    tokens: float


class _Sent(TypedDict):
    parameters: dict[str, Any]
    calls: int


class _DataFile(TypedDict):
    key: str
    name: str
    sha256: str


class _Span(TypedDict):
    replies: int
    undated: int
    first: Date | None
    last: Date | None


class _SpotCheck(TypedDict):
    verdict: str
    prompts: int


class _Bill(TypedDict):
    calls: int
    usage: dict[Literal["input", "cache_read", "cache_write", "output", "reasoning"], int]
    dollars: float
    doubtful: float
    complete: bool


@with_config(ConfigDict(strict=True))
class _Summary(TypedDict):
    """The keys that every release writes, and those that version 0.1 lacks."""

    format: Positive
    version: str
    study: str
    description: str
    model: _Model
    items: Positive
    share: Positive
    trials: int
    calls_now: int
    spent_now: float | None
    cost: float | None
    usage: dict[str, float]
    sent: list[_Sent]
    service: dict[str, Any] | None
    stopped: str | None
    skipped: list[_Skipped]
    axes: dict[str, list[Level]]
    arms: list[str]
    cells: list[_Cell]
    contrasts: list[_Contrast]
    curves: list[_Curve]
    caveats: NotRequired[list[str]]
    data: NotRequired[list[_DataFile]]
    bill_now: NotRequired[_Bill | None]
    served_models: NotRequired[dict[str, int]]
    providers: NotRequired[dict[str, int]]
    received: NotRequired[_Span | None]
    reused: NotRequired[_Span]
    stamps: NotRequired[list[float]]
    written: NotRequired[float]
    spot_check: NotRequired[_SpotCheck | None]
    redacted: NotRequired[bool]


@cache
def _validator() -> TypeAdapter[_Summary]:
    return TypeAdapter(_Summary)


def read_summary(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The keys that are sound, and the names of those that are missing or damaged."""
    summary = {}
    with suppress(ValueError, RecursionError):
        summary = json.loads(read_text(path))
    if not isinstance(summary, dict):
        summary = {}
    if isinstance(summary.get("format"), int) and summary["format"] > FORMAT:
        raise InputError(f"{path} was written by a later poisoncurve. Upgrade to open it.")
    damaged = []
    try:
        _validator().validate_python(summary)
    except ValidationError as error:
        damaged = list(dict.fromkeys(str(fault["loc"][0]) for fault in error.errors()))
    if set(STATISTICS).isdisjoint(damaged) and not _statistics_agree(summary):
        damaged += STATISTICS
    return {key: value for key, value in summary.items() if key not in damaged}, damaged


def _statistics_agree(summary: Mapping[str, Any]) -> bool:
    """Whether the axes, arms and curves are those of the cells, where a report looks them up."""
    cells = summary["cells"]
    if not cells:
        return not summary.get("trials")
    places = {(cell["arm"], frozenset(cell["condition"].items())) for cell in cells}
    on_curves = {
        (curve["arm"], frozenset((curve["fixed"] | {curve["axis"]: size}).items()))
        for curve in summary["curves"]
        for size in curve["n"]
    }
    levels_agree = all(
        set(levels) == {cell["condition"][axis] for cell in cells if axis in cell["condition"]}
        for axis, levels in summary["axes"].items()
    )
    return levels_agree and on_curves <= places and set(summary["arms"]) == {cell["arm"] for cell in cells}


def stand_ins(study: Mapping[str, Any], owner: Any, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Values for the keys besides the statistics, from study.yaml's keys, the store's `owner` note and the trials."""
    name, endpoint = owner or ("an unknown model", None)
    items = len({row["item"] for row in rows})
    clusters = len({row["cluster"] for row in rows})
    return {
        "format": FORMAT if "wording" in study else 1,
        "version": "unknown",
        "study": str(study.get("name", "an unknown study")),
        "description": str(study.get("description", "")),
        "model": {
            "name": name,
            "endpoint": endpoint,
            "window": None,
            "simulated": name.startswith("sim/"),
            "variant": {},
            "options": {},
        },
        "items": items,
        "share": -(-items // clusters),
        "trials": len(rows),
        "calls_now": 0,
        "spent_now": None,
        "cost": None,
        "usage": {},
        "sent": [],
        "service": None,
        "spot_check": None,
        "stopped": None,
        "skipped": [],
    }
