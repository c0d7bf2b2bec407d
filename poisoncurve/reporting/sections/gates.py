"""Gates against the whole context: CP Tables 14 and 15, Figures 13 and 14, and Eq. 38."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poisoncurve.evaluators.cells import cells_of, condition_key
from poisoncurve.evaluators.gating import against_raw, gated, interaction
from poisoncurve.evaluators.summary import SIZES
from poisoncurve.reporting import figures, wording
from poisoncurve.reporting.content import Block, Content, Plot, Section, Table
from poisoncurve.runner.folder import Run

Row = Mapping[str, Any]
Lines = Mapping[str, Mapping[str, Sequence[Row]]]
"""Rows along the size axis: by the levels of the other axes, then by gate."""

_MOST_LINES = 6
_RAW = {"color": "#000000", "label": "raw"}


def build(run: Run) -> Content | None:
    cells, axes = cells_of(run.rows), run.summary["axes"]
    raws = {condition_key(cell.condition): cell.trials for cell in cells if cell.arm == "raw"}
    rows: list[Row] = []
    for cell in (cell for cell in cells if gated(cell.trials)):
        raw = raws.get(condition_key(cell.condition), [])
        name = wording.place(cell.condition, axes, cell.arm)
        rows.append({"name": name, "cell": cell, "raw_trials": raw, **against_raw(cell.trials, raw)})
    if not rows:
        return None
    rows.sort(key=lambda row: run.summary["arms"].index(row["cell"].arm))
    exact = all(trial["correct"] == trial["scores"]["em"] for trial in run.rows if trial["correct"] is not None)
    metric = "EM" if exact else "accuracy"
    blocks: list[Block] = [_retrieval(rows)]
    blocks.append(_answers(rows, metric) if raws else "Add the arm raw to set the gates against it.")
    if raws and not exact and any("contains" in trial["scores"] for trial in run.rows):  # HotpotQA's judge
        official = [{**row, "raw": row["raw_em"], "gate": row["gate_em"], "delta": row["delta_em"]} for row in rows]
        blocks.append(_answers(official, "EM"))
    if raws and any(row["recall"] for row in rows):
        blocks.append(_use(rows))
    if axis := next((axis for axis in axes if axis in SIZES), None):
        lines: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in sorted(rows, key=lambda row: row["cell"].condition[axis]):
            lines[wording.place(row["cell"].condition, [a for a in axes if a != axis])][row["cell"].arm].append(row)
        blocks[:0] = _plots(lines, axis, metric)
        if raws and axis != "decoys":  # decoys take the place of filler, so N hardly moves
            blocks.append(_logistic(lines))
    return Content("Gates", blocks, _findings(rows))


def _findings(rows: Sequence[Row]) -> list[str]:
    known = [row for row in rows if row["recall"]]
    worst = {row["cell"].arm: row for row in sorted(known, key=lambda row: -row["recall"]["value"])}
    said = [f"{wording.share(row['recall'])} for {row['name']}" for arm, row in worst.items() if "+" not in arm]
    return [f"The lowest all-support recall of each gate: {'; '.join(said)}."] if said else []


def _point(estimate: Row | None) -> str:
    return f"{estimate['value']:.2f}" if estimate else wording.MISSING


def _p(test: Row | None) -> str:
    return wording.p_value(test["p"]) if test else wording.MISSING


def _retrieval(rows: Sequence[Row]) -> Table:
    lines = [
        [
            row["name"],
            f"{row['candidates']:,.0f}",
            f"{row['k']:,}",
            wording.share(row["recall"]),
            _point(row["recall"] and {"value": 1 - row["recall"]["value"]}),
            _break_even(row),
            f"{row['saved']:.1%}",
        ]
        for row in rows
    ]
    caption = (
        "N is the median number of passages before the gate. Recall is the share of trials in which it kept all the "
        "evidence, and eta the rest. The break-even eta is the miss rate at which the paired gain on hits and the "
        "paired loss on misses cancel; with no miss seen, a miss is taken to be wrong. It is a point estimate, and "
        'means little where the interval of delta use holds 0. At "none" the hits gain nothing. Tokens saved counts '
        "the input of every call."
    )
    return Table(["gate", "N", "K", "recall", "eta", "break-even eta", "tokens saved"], lines, caption)


def _break_even(row: Row) -> str:
    if "break_even" not in row:
        return wording.MISSING
    return "none" if row["break_even"] is None else f"{row['break_even']:.2f}"


def _answers(rows: Sequence[Row], metric: str) -> Table:
    lines = [
        [
            row["name"],
            *(_point(row[key]) for key in ("raw", "gate", "raw_f1", "gate_f1")),
            wording.change(test := row["delta"]),
            "[{:+.2f}, {:+.2f}]".format(*test["bootstrap"]) if test else wording.MISSING,
            _p(test),
        ]
        for row in rows
    ]
    header = ["gate", f"raw {metric}", f"gated {metric}", "raw F1", "gated F1", f"delta {metric}", "bootstrap", "p"]
    caption = (
        "Gated minus raw, on the same items (CP Eq. 36). p is from McNemar's exact test, by cluster under share, "
        "before any correction for the number of rows: the verdicts are under Paired contrasts."
    )
    return Table(header, lines, caption)


def _use(rows: Sequence[Row]) -> Table:
    lines = [
        [
            row["name"],
            f"{row['use']['n'] if row['use'] else 0:,}",
            *(wording.share(row[key]) for key in ("raw_hits", "gate_hits")),
            wording.change(row["use"]),
            _p(row["use"]),
        ]
        for row in rows
    ]
    caption = "Only the items whose evidence the gate kept, so that retrieval plays no part (CP Eq. 37)."
    return Table(["gate", "hits", "raw on hits", "gated on hits", "delta use", "p"], lines, caption)


def _logistic(lines: Lines) -> Table:
    table = []
    for place, gates in lines.items():
        for arm, rows in gates.items():
            fit = interaction(
                [trial for row in rows for trial in row["cell"].trials],
                [trial for row in rows for trial in row["raw_trials"]],
            )
            terms = [fit["log2 N"], fit["gate x log2 N"]] if fit else []
            shown = [f"{term['delta']:+.3f} [{term['low']:+.3f}, {term['high']:+.3f}]" for term in terms]
            shown = [*shown, _p(terms[-1])] if terms else ["not estimable", wording.MISSING, wording.MISSING]
            table.append([", ".join(filter(None, [place, arm])), *shown])
    caption = (
        "The logistic model correct ~ gated x log2 N (CP Eq. 38), in log-odds for each doubling of N, with errors "
        "clustered by item, or by block under share. A positive interaction means that length costs the gate less."
    )
    return Table(["gate", "raw slope", "gate x log2 N", "p"], table, caption)


def _plots(lines: Lines, axis: str, metric: str) -> list[Plot]:
    shown = dict(list(lines.items())[:_MOST_LINES])
    note = f" The first {_MOST_LINES} of {len(lines)} settings are drawn." if len(lines) > len(shown) else ""
    captions = {
        "gates": (
            ("gate", "recall", "gate_hits"),
            "On hits, each gate's dashed line is raw on the same items (CP Figure 13).",
        ),
        "gates-budget": (
            ("delta", "k"),
            "What each gate gains over raw, and how many passages it keeps (CP Figure 14).",
        ),
    }
    return [
        Plot(name, caption + note, partial(_draw, shown, keys, axis, metric), (9.5, 0.7 + 2.7 * len(shown)))
        for name, (keys, caption) in captions.items()
    ]


def _draw(lines: Lines, keys: Sequence[str], axis: str, metric: str, figure: Figure) -> None:
    grid = figure.subplots(len(lines), len(keys), squeeze=False)
    for (place, gates), panels in zip(lines.items(), grid, strict=True):
        for key, axes in zip(keys, panels, strict=True):
            _panel(axes, gates, key, axis, metric)
            axes.set_title(place)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)


def _panel(axes: Axes, gates: Mapping[str, Sequence[Row]], key: str, axis: str, metric: str) -> None:
    for number, (arm, rows) in enumerate(gates.items()):
        x, values = [row["cell"].condition[axis] for row in rows], [row[key] for row in rows]
        style: dict[str, Any] = {"color": figures.COLOURS[number % 6], "label": arm}
        if key == "gate" and not number and any(row["raw"] for row in rows):
            figures.banded(axes, x, [row["raw"] for row in rows], **_RAW)
        if key == "gate_hits":
            raw = [row["raw_hits"]["value"] if row["raw_hits"] else float("nan") for row in rows]
            axes.plot(x, raw, "--", color=style["color"], linewidth=1)
        if key == "k":
            axes.plot(x, values, marker="o", markersize=4, **style)
        else:
            figures.banded(axes, x, [v and {"value": v.get("delta"), **v} for v in values], **style)
    figures.size_axis(axes, sorted({row["cell"].condition[axis] for rows in gates.values() for row in rows}), axis)
    if key == "k":
        axes.set(ylabel="K", ylim=(0, None))
        axes.locator_params(axis="y", integer=True)
    elif key == "delta":
        axes.axhline(0, color="#999999", linewidth=0.8)
        axes.set_ylabel(f"delta {metric}, gated minus raw")
    else:
        figures.share_axis(axes, {"gate": metric, "recall": "all-support recall"}.get(key, f"{metric} on hits"))


SECTION = Section(42, build)
