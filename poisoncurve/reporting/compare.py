"""Two runs on the same instances: paired differences, and their curves laid over each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from poisoncurve import plugins
from poisoncurve.evaluators.differences import differences
from poisoncurve.evaluators.noninferiority import decision_on
from poisoncurve.evaluators.pairing import PairedScores, Pairing, strict
from poisoncurve.records import FAILED
from poisoncurve.reporting import figures, sides, wording
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.content import Content, Plot, Section, Table
from poisoncurve.reporting.outputs import Output
from poisoncurve.reporting.redaction import portable
from poisoncurve.reporting.sections import contrasts
from poisoncurve.runner.folder import Run
from poisoncurve.runner.rescore import rescored

OUTPUT = Output("compare.html", "compare.json", frozenset({"format", "a", "b", "overall", "cells"}))
FORMAT = 1

_MAX_PANELS = 12
_MAX_ROWS_DRAWN = 48
_COLUMNS = ("where", "difference", "verdict", "A", "B", "pairs", "gained / lost", "p (Holm)", "p", "bootstrap")
_VERDICTS = {
    "higher": "the first is higher",
    "lower": "the first is lower",
    "higher before correction": "the first is higher, but only before Holm's correction",
    "lower before correction": "the first is lower, but only before Holm's correction",
    "not detected": "no difference is detected",
    "too few clusters": "there are too few clusters for any difference to be significant",
}

Comparison = Mapping[str, Any]


def compare(a: sides.RunOrFolder, b: sides.RunOrFolder, out: str | Path | None = None) -> dict[str, Any]:
    """`a` minus `b`, overall and by condition, as JSON data. Both are runs or their folders.

    With `out`, it also writes compare.html, compare.json and figures there.
    """
    runs = [portable(run) for run in rescored([sides.opened(a), sides.opened(b)])]
    first, second = runs
    pairing = sides.paired(first, second)
    labels = sides.names(runs)
    result = {"format": FORMAT, "a": labels[0], "b": labels[1], **differences(pairing)}
    result["notes"] = [*sides.notes(first, second, pairing, labels), *_on_unanswered(pairing, labels)]
    result["caveats"] = {"a": caveats(first), "b": caveats(second)}
    if out is not None:
        contents = [*_contents(result), *_from_sections(first, second)]
        simulated = "simulated" if any(run.summary["model"]["simulated"] for run in runs) else ""
        title = f"{first.summary['study']}: A minus B"
        OUTPUT.write(Path(out).expanduser(), result, title, legend(result), contents, simulated)
    return result


def _from_sections(a: Run, b: Run) -> list[Content]:
    """A module in `reporting.sections` adds to the page by defining `compared(a, b) -> Content | None`."""
    found = plugins.discover("poisoncurve.reporting.sections", "compared").values()
    # An outside package's entry point in that group is a Section, which is built from one run.
    contents = [hook(a, b) for hook in found if not isinstance(hook, Section)]
    return [content for content in contents if content]


def _on_unanswered(pairing: Pairing, labels: Sequence[str]) -> list[str]:
    """Leaving them out flatters a model that runs out of tokens on the hard items, so that is also scored as wrong."""
    missing = [Counter(t["outcome"] for t in side if t["correct"] is None) for side in (pairing.a, pairing.b)]
    found = [
        f"The pairs that {label} did not answer are left out: {', '.join(f'{n:,} {k}' for k, n in kinds.items())}."
        for label, kinds in zip(labels, missing, strict=True)
        if kinds
    ]
    if all(outcome in FAILED for kinds in missing for outcome in kinds):
        return found
    arms = list(dict.fromkeys(trial["arm"] for trial in pairing.a))
    scores = PairedScores.of([*map(strict, pairing.a)], [*map(strict, pairing.b)], pairing.a)
    for arm in arms:
        own = scores.at(np.array([trial["arm"] == arm for trial in pairing.a]))
        if own.scored.any():
            change = wording.change(decision_on(own).paired._asdict())
            where = f"in the {arm} arm" if len(arms) > 1 else "in all"
            found.append(f"If giving no answer counts as wrong, as in a check, A minus B is {change} {where}.")
    return found


def legend(result: Comparison) -> str:
    return f"A is {result['a']}. B is {result['b']}."


def stated(test: Mapping[str, Any]) -> str:
    counts = f"{test['gained']:,} gained and {test['lost']:,} lost of {test['n']:,}"
    return f"{wording.change(test)}, with {counts}: {_VERDICTS[test['verdict']]} (p {wording.p_value(test['p_holm'])})"


def findings(result: Comparison) -> list[str]:
    found = []
    for entry in result["overall"]:
        lead = f"In the {entry['arm']} arm" if len(result["arms"]) > 1 else "Overall"
        test = entry["test"]
        found.append(f"{lead} A minus B is {stated(test)}." if test else f"{lead} no pair was answered by both.")
    verdicts = [cell["test"]["verdict"] for cell in result["cells"] if cell["test"]]
    if result["axes"] and set(verdicts) - {"too few clusters"}:
        higher, lower = verdicts.count("higher"), verdicts.count("lower")
        found.append(f"After Holm's correction A is higher in {higher} and lower in {lower} of {len(verdicts)} cells.")
    warnings = [f"{side.upper()}: {caveat}" for side, own in result["caveats"].items() for caveat in own]
    return [*found, *result["notes"], *warnings]


def table(result: Comparison, brief: bool = False) -> Table:
    several = len(result["arms"]) > 1
    places = [(f"overall, {entry['arm']}" if several else "overall", entry) for entry in result["overall"]]
    places += [(wording.cell_name(result, cell), cell) for cell in result["cells"] if result["axes"]]
    blank = ["0", *[wording.MISSING] * (len(contrasts.HEADER) - 1)]
    header = ["where", "A", "B", *contrasts.HEADER]
    rows = [
        [
            name,
            wording.share(one["a"]),
            wording.share(one["b"]),
            *(contrasts.columns(one["test"]) if one["test"] else blank),
        ]
        for name, one in places
    ]
    kept = [header.index(name) for name in _COLUMNS[: -2 if brief else None]]
    return Table([header[n] for n in kept], [[row[n] for n in kept] for row in rows], contrasts.CAPTION)


def _contents(result: Comparison) -> list[Content]:
    axis, *others = list(result["axes"]) or ["arm"]
    several = len(result["arms"]) > 1 and axis != "arm"
    panels: dict[str, dict[Any, Any]] = defaultdict(dict)
    for cell in result["cells"]:
        title = wording.place(cell["condition"], others, cell["arm"] if several else None)
        panels[title][cell["condition"].get(axis, cell["arm"])] = cell
    shown = list(panels.items())[:_MAX_PANELS]
    size = (7.5, 4.0) if len(shown) == 1 else (9.0, 1.0 + 2.6 * -(-len(shown) // 3))
    caption = "Accuracy on the pairs that both answered. The bands can overlap where the paired difference is clear."
    if len(panels) > len(shown):
        caption += f" The first {len(shown)} of {len(panels)} panels."
    curves = Plot("curves", caption, partial(_draw_curves, result, axis, shown), size)
    cells = [cell for cell in result["cells"] if cell["test"]]
    caption = "A minus B. A filled point is significant after Holm's correction."
    if len(cells) > _MAX_ROWS_DRAWN:
        caption += f" The first {_MAX_ROWS_DRAWN} of {len(cells)} cells."
    cells = cells[:_MAX_ROWS_DRAWN]
    forest = Plot("differences", caption, partial(_draw_differences, result, cells), (7.5, 1.0 + 0.22 * len(cells)))
    return [
        Content("Accuracy", [curves] if cells else [], findings(result)),
        Content("Paired differences", [*([forest] if cells else []), table(result)]),
    ]


def _draw_curves(result: Comparison, axis: str, panels: Sequence[tuple[str, dict[Any, Any]]], figure: Figure) -> None:
    levels = result["axes"].get(axis, result["arms"])
    ordered = all(type(level) in (int, float) for level in levels)
    grid = figures.panels(figure, len(panels), sharey=True)
    for n, (axes, (title, cells)) in enumerate(zip(grid, panels, strict=True)):
        for side, shift in (("a", -0.1), ("b", 0.1)):
            x = levels if ordered else [at + shift for at in range(len(levels))]
            estimates = [cells.get(level, {}).get(side) for level in levels]
            (figures.banded if ordered else figures.whiskered)(
                axes, x, estimates, label=f"{side.upper()}: {result[side]}"
            )
        if ordered:
            figures.size_axis(axes, levels, axis)
        else:
            axes.set_xticks(range(len(levels)), [wording.level(level) for level in levels])
            axes.set(xlabel=axis, xlim=(-0.5, len(levels) - 0.5))
        axes.tick_params(axis="x", labelrotation=45 if len(panels) > 1 or (len(levels) > 6 and not ordered) else 0)
        figures.share_axis(axes, "" if n % 3 else "accuracy")
        axes.set_title(title)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center")


def _draw_differences(result: Comparison, cells: Sequence[Mapping[str, Any]], figure: Figure) -> None:
    axes, colour, rows = figure.subplots(), figures.COLOURS[0], range(len(cells))
    delta, low, high = ([cell["test"][key] for cell in cells] for key in ("delta", "low", "high"))
    faces = [colour if cell["test"]["verdict"] in ("higher", "lower") else "white" for cell in cells]
    axes.axvline(0, color="#999999", linewidth=1)
    axes.hlines(rows, low, high, color=colour)
    axes.scatter(delta, rows, c=faces, edgecolors=colour, zorder=3)
    axes.set_yticks(rows, [wording.cell_name(result, cell) for cell in cells])
    axes.set(xlabel="accuracy of A minus that of B", ylim=(len(cells) - 0.5, -0.5))
