"""The position curve and P(N) under lost-in-the-middle's own score: CP Figures 11 and 12, and Table 13."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import median_low
from typing import Any

from matplotlib.figure import Figure

from poisoncurve.evaluators.cells import Cell, Trial, cells_of, contrast, decide, estimate
from poisoncurve.evaluators.pairing import is_control
from poisoncurve.evaluators.summary import lines_along
from poisoncurve.reporting import figures, wording
from poisoncurve.reporting.content import Block, Content, Plot, Section, Table
from poisoncurve.runner.folder import Run

_PLACES, _SIZES = ("position", "index"), ("documents", "tokens")
_MAX_FINDINGS = 3

Lines = Mapping[str, Sequence[Cell]]


def _subspan(trial: Trial) -> float | None:
    return trial["scores"].get("subspan")


def build(run: Run) -> Content | None:
    if not any("subspan" in cell["scores"] for cell in run.summary["cells"]):
        return None
    cells = cells_of(run.rows)
    # A control's prompt is the same under every condition, so one cell stands for all.
    controls = {cell.arm: estimate(cell.trials, _subspan) for cell in reversed(cells) if is_control(cell.arm)}
    tested = [cell for cell in cells if not is_control(cell.arm)]
    blocks: list[Block] = []
    findings: list[str] = []
    for axes, name, title in ((_PLACES, "gold-position", "the gold's position"), (_SIZES, "gold-size", "size")):
        axis = next(axis for axis in axes if axis in cells[0].condition)
        if lines := _lines(run, tested, axis):
            table, sentences = _table(lines, axis, title)
            caption = f"The subspan score against {title}."
            blocks += [Plot(name, caption, partial(_draw, lines, axis, controls), (7.5, 3.4)), table]
            findings += sentences[:_MAX_FINDINGS]
    if controls:
        scores = " and ".join(f"{wording.share(score)} in the {arm} arm" for arm, score in controls.items())
        findings.append(f"The subspan score is {scores}.")
    return Content("Lost in the middle", blocks, findings) if blocks else None


def _lines(run: Run, cells: Sequence[Cell], axis: str) -> Lines:
    others = [other for other in dict.fromkeys([*_SIZES, *_PLACES, *run.summary["axes"]]) if other != axis]
    several = len({cell.arm for cell in cells}) > 1
    named: dict[str, list[Cell]] = defaultdict(list)
    for line in lines_along(cells, axis):
        name = wording.place(line[0].condition, others, line[0].arm if several else None)
        named[name] = sorted(line, key=lambda cell: cell.condition[axis])
    return named


def _table(lines: Lines, axis: str, title: str) -> tuple[Table, list[str]]:
    """Each level's paired drop from its line's first. All of a table's tests are one family."""
    drops = {name: [contrast(line[0].trials, c.trials, _subspan) for c in line[1:]] for name, line in lines.items()}
    decide([test for tests in drops.values() for test in tests if test])
    rows, sentences = [], []
    for name, line in lines.items():
        for cell, test in zip(line, [None, *drops[name]], strict=True):
            scores = wording.share(estimate(cell.trials, _subspan)), wording.share(estimate(cell.trials))
            p = wording.p_value(test["p_holm"]) if test else wording.MISSING
            rows.append(
                [name, wording.level(cell.condition[axis]), str(_index(cell)), *scores, wording.change(test), p]
            )
        if tested := [(test, cell) for test, cell in zip(drops[name], line[1:], strict=True) if test]:
            test, cell = max(tested, key=lambda pair: abs(pair[0]["delta"]))
            change = (
                f"differs most at {wording.level(cell.condition[axis])}: "
                f"a {'drop' if test['delta'] > 0 else 'rise'} of {abs(test['delta']):.2f}"
            )
            sentences.append(
                f"With {name}, the subspan score is {wording.share(estimate(line[0].trials, _subspan))} at {axis} "
                f"{wording.level(line[0].condition[axis])}, and {change if test['delta'] else 'the same elsewhere'} "
                f"({_certainty(test)})."
            )
    drop = "P(N)" if axis in _SIZES else "drop from the first"
    header = ["where", axis, "gold's index", "subspan", "accuracy", drop, "p (Holm)"]
    caption = (
        f"By {title}. Subspan is the authors' score; the drop is in that score, paired on the same questions. Each "
        "interval stands alone, and each p is corrected for the table."
    )
    return Table(header, rows, caption), sentences


def _certainty(test: Mapping[str, Any]) -> str:
    if test["verdict"] == "too few clusters":
        return "too few items to tell"
    if test["verdict"] == "not detected":
        return "no effect detected"
    p = f"Holm p {wording.p_value(test['p_holm'])}"
    return f"significant only before correction, {p}" if test["verdict"].endswith("before correction") else p


def _index(cell: Cell) -> int:
    return median_low(trial["facts"]["index"] for trial in cell.trials)


def _draw(lines: Lines, axis: str, controls: Mapping[str, Any], figure: Figure) -> None:
    axes = figure.subplots()
    for name, line in lines.items():
        scores = [estimate(cell.trials, _subspan) for cell in line]
        figures.banded(axes, [cell.condition[axis] for cell in line], scores, label=name)
    for arm, score in controls.items():
        if score:
            dashes = "--" if arm.startswith("oracle") else ":"
            axes.axhline(score["value"], color="#444444", linestyle=dashes, linewidth=1, label=arm)
    levels = sorted({cell.condition[axis] for line in lines.values() for cell in line})
    if axis in _SIZES:
        figures.size_axis(axes, levels, axis)
    else:
        axes.set(xticks=levels[:: -(-len(levels) // 12)], xlabel=f"{axis} of the gold")
    figures.share_axis(axes, "subspan score")
    figure.legend(loc="outside lower center", ncols=4)


SECTION = Section(6, build)
