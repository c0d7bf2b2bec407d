"""Paired differences between conditions and between arms."""

from collections.abc import Mapping
from typing import Any

from poisoncurve.evaluators.cells import verdict_of
from poisoncurve.evaluators.paired import Change, reconciled
from poisoncurve.evaluators.summary import SIZES
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Content, Section, Table
from poisoncurve.runner.folder import Run

HEADER = ("pairs", "difference", "verdict", "gained / lost", "p", "p (Holm)", "bootstrap")
CAPTION = (
    "Each difference is over the items answered on both sides. Its interval stands alone, and leaves out 0 just when "
    "the exact test (McNemar's, or its form that flips signs by cluster) gives p under 0.05. A verdict of higher or "
    "lower also survives Holm's correction, unless it says otherwise. The percentile bootstrap is shown only for "
    "comparison with papers: it is too narrow near the ceiling."
)


def contrasts_of(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A summary's contrasts, each with an interval and a verdict that agree. Those that 0.1 stored may not."""
    found = []
    for test in summary["contrasts"]:
        change = reconciled(Change(*(test[field] for field in Change._fields)))
        verdict = verdict_of(test, too_few_clusters=test["verdict"] == "too few clusters")
        found.append({**test, **change._asdict(), "verdict": verdict})
    return found


def build(run: Run) -> Content | None:
    summary = run.summary
    tests = contrasts_of(summary)
    if not tests:
        return None
    rows = [[wording.cell_name(summary, test), _baseline(test), *columns(test)] for test in tests]
    table = Table(["this", "minus", *HEADER], rows, CAPTION, prose=["this"])
    return Content("Paired contrasts", [table], findings(summary))


def findings(summary: Mapping[str, Any]) -> list[str]:
    """A sentence for each axis that has no curve."""
    axes = dict.fromkeys(test["axis"] for test in summary["contrasts"])
    return [_finding(summary, axis) for axis in axes if axis not in SIZES]


def columns(test: Mapping[str, Any]) -> list[str]:
    """A decided contrast under HEADER."""
    low, high = test["bootstrap"]
    counts, bootstrap = f"{test['gained']} / {test['lost']}", f"[{low:+.2f}, {high:+.2f}]"
    p, p_holm = wording.p_value(test["p"]), wording.p_value(test["p_holm"])
    return [f"{test['n']:,}", wording.change(test), test["verdict"], counts, p, p_holm, bootstrap]


def _baseline(test: Mapping[str, Any]) -> str:
    return test["baseline"] if test["axis"] == "arm" else f"{test['axis']} {wording.level(test['baseline'])}"


def _finding(summary: Mapping[str, Any], axis: str) -> str:
    tests = [test for test in contrasts_of(summary) if test["axis"] == axis]
    if all(test["verdict"] == "too few clusters" for test in tests):
        return f"There are too few clusters for any difference by {axis} to be significant. Raise items."
    if not (found := [test for test in tests if test["verdict"] in ("lower", "higher")]):
        alone = [test for test in tests if test["verdict"].endswith("before correction")]
        if alone:
            return (
                f"A difference by {axis} shows in {len(alone)} of {wording.count(len(tests), 'paired contrast')}, but "
                "only before Holm's correction. Raise items."
            )
        return f"No difference by {axis} is detected in {wording.count(len(tests), 'paired contrast')}."
    largest = max(found, key=lambda test: abs(test["delta"]))
    return (
        f"A difference by {axis} is detected in {len(found)} of {wording.count(len(tests), 'paired contrast')}. The "
        f"largest is {wording.change(largest)}, for {wording.cell_name(summary, largest)} against {_baseline(largest)}."
    )


SECTION = Section(40, build)
