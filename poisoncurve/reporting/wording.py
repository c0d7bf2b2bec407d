"""Numbers and conditions as they read in tables and sentences."""

from collections.abc import Iterable, Mapping
from typing import Any

MISSING = "–"

_MOST_DIGITS = 8


def level(value: Any) -> str:
    """4000 as 4K; anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    for unit, size in (("M", 1_000_000), ("K", 1000)):
        if value >= size and value % size == 0:
            return f"{value // size:.0f}{unit}"
    return f"{value:,.0f}" if value % 1 == 0 else f"{value:g}"


def place(condition: Mapping[str, Any], axes: Iterable[str], arm: str | None = None) -> str:
    """The levels of `axes` in a condition, and the arm if one is given."""
    parts = [f"{axis} {level(condition[axis])}" for axis in axes if axis in condition]
    return ", ".join([*parts, arm] if arm else parts)


def cell_name(summary: Mapping[str, Any], cell: Mapping[str, Any]) -> str:
    """What sets a cell apart from the others of its run."""
    return place(cell["condition"], summary["axes"], cell["arm"] if len(summary["arms"]) > 1 else None) or "all trials"


def share(estimate: Mapping[str, Any] | None) -> str:
    return f"{estimate['value']:.2f} [{estimate['low']:.2f}, {estimate['high']:.2f}]" if estimate else MISSING


def change(test: Mapping[str, Any] | None, digits: int = 2) -> str:
    return f"{test['delta']:+.{digits}f} {interval(test['low'], test['high'], digits)}" if test else MISSING


def interval(low: float, high: float, digits: int = 2) -> str:
    """The interval of a difference. An end near 0 gets the digits that show which side it is on."""

    def end(value: float) -> str:
        needed = next((more for more in range(digits, _MOST_DIGITS) if round(value, more)), digits)
        return f"{value:+.{needed}f}"

    return f"[{end(low)}, {end(high)}]"


def p_value(p: float) -> str:
    """A p just under 0.05 is not rounded up to it."""
    if p < 0.001:
        return "<0.001"
    return "0.049" if 0.049 < p < 0.05 else f"{p:.3f}"


def dollars(amount: float | None) -> str:
    return "unpriced" if amount is None else f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Text that cannot steer a terminal: control characters are written as escapes."""
    return text.translate(_CONTROLS)


_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}
