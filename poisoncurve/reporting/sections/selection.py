"""Context selection in the form of ED Tables 2 to 4, with paired tests, and whether its gain could be seen at all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from poisoncurve.evaluators.cells import Trial, align, contrast, decide, estimate
from poisoncurve.evaluators.pairing import is_control
from poisoncurve.evaluators.power import POWER, pairs_needed
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Block, Content, Section, Table
from poisoncurve.runner.folder import Run

PAPER_GAINS = {"the best rival": 0.006, "BM25": 0.035}
"""The mean relative gain of ED's method over the 26 columns of its Tables 2 to 4. It quotes only the first."""
TABLES = {"demonstrations": 2, "knowledge": 3, "memory": 4}
PAPER_ARMS = ("closed-book", "bm25", "dynamics")
PAPER = {
    ("demonstrations", "math"): (46.0, 46.8, 48.0),
    ("demonstrations", "gpqa"): (31.3, 42.4, 43.4),
    ("demonstrations", "finqa"): (48.6, 49.2, 51.1),
    ("knowledge", "champ"): (14.1, 22.2, 25.2),
    ("knowledge", "theoremqa"): (26.8, 37.6, 40.8),
    ("knowledge", "nq"): (38.5, 74.7, 76.8),
    ("memory", "math"): (46.0, 46.4, 47.4),
    ("memory", "champ"): (14.1, 14.4, 15.2),
    ("memory", "theoremqa"): (26.8, 27.0, 28.0),
    ("memory", "mmlu-redux"): (63.8, 64.1, 65.0),
    ("memory", "gpqa"): (31.3, 31.8, 32.8),
    ("memory", "nq"): (38.5, 38.9, 39.7),
    ("memory", "finqa"): (48.6, 49.0, 50.0),
}
"""The paper's accuracy in percent with Llama-3.1-8B, for PAPER_ARMS."""

_ALL = "all"

Columns = dict[str, dict[str, list[Trial]]]
"""The trials of one table, by column and arm."""
Tests = dict[tuple[str, str, str, str], dict[str, Any]]
"""By context, column, arm and rival."""


def build(run: Run) -> Content | None:
    if not run.rows or not {"dataset", "context"} <= (first := run.rows[0]["condition"]).keys():
        return None
    arms, tables = run.summary["arms"], _tables(run.rows, run.summary["axes"])
    pairs = _pairs(arms)
    tests: Tests = {
        (context, column, arm, rival): test
        for context, columns in tables.items()
        for column, trials in columns.items()
        for arm, rival in pairs
        if (test := contrast(trials[arm], trials[rival]))
    }
    decide(list(tests.values()))
    blocks: list[Block] = []
    for context, columns in tables.items():
        blocks.append(_accuracy(context, columns, arms))
        if pairs:
            blocks.append(_differences(context, columns, pairs, tests))
    findings = [_finding(context, columns, tests) for context, columns in tables.items()]
    findings += _detectable(tables, pairs, len({row["item"] for row in run.rows if row["condition"] == first}))
    return Content("Context selection", blocks, list(filter(None, findings)))


def _tables(rows: Sequence[Trial], axes: Mapping[str, Any]) -> dict[str, Columns]:
    """Trials are renamed so that they pair within a condition, and cluster by question across conditions."""
    tables: dict[str, Columns] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    others = [axis for axis in axes if axis not in ("dataset", "context")]
    for row in rows:
        context, dataset = row["condition"]["context"], row["condition"]["dataset"]
        column = ", ".join(filter(None, [dataset, wording.place(row["condition"], others)]))
        renamed = {**row, "item": f"{context} {column} {row['item']}", "cluster": f"{dataset} {row['cluster']}"}
        tables[context][column][row["arm"]].append(renamed)
    for columns in tables.values():
        if len(columns) > 1:
            columns[_ALL] = _pooled(list(columns.values()))
    return {context: tables[context] for context in TABLES if context in tables}


def _pooled(groups: Sequence[Mapping[str, list[Trial]]]) -> dict[str, list[Trial]]:
    pooled: dict[str, list[Trial]] = defaultdict(list)
    for group in groups:
        for arm, trials in group.items():
            pooled[arm] += trials
    return pooled


def _overall(columns: Columns) -> str:
    return list(columns)[-1]


def _selects(arm: str) -> bool:
    return arm != "raw" and not is_control(arm)


def _pairs(arms: Sequence[str]) -> list[tuple[str, str]]:
    """Each arm against no context; then the paper's method against each other selector, or else each against BM25."""
    selectors = [arm for arm in arms if _selects(arm)]
    rivals = [("dynamics", arm) if "dynamics" in arms else (arm, "bm25") for arm in selectors]
    pairs = [*((arm, "closed-book") for arm in arms), *rivals]
    return [(arm, rival) for arm, rival in pairs if arm != rival and rival in arms]


def _accuracy(context: str, columns: Columns, arms: Sequence[str]) -> Table:
    rows = [[arm, *(_percent(estimate(trials[arm])) for trials in columns.values())] for arm in arms]
    printed = [PAPER.get((context, column.partition(",")[0])) for column in columns]
    for n, arm in enumerate(PAPER_ARMS if any(printed) else ()):
        rows.append([f"paper: {arm}", *(f"{one[n]:.1f}" if one else wording.MISSING for one in printed)])
    caption = f"Accuracy in percent with {context}, as in the paper's Table {TABLES[context]}."
    if any(printed):
        caption += " The paper's rows are for Llama-3.1-8B, with its own prompts, scorers and corpora."
    return Table([context, *columns], rows, caption)


def _differences(context: str, columns: Columns, pairs: Sequence[tuple[str, str]], tests: Tests) -> Table:
    def shown(test: dict[str, Any] | None) -> str:
        if test is None:
            return wording.MISSING
        return f"{_points(test)}, p {wording.p_value(test['p_holm'])}{' *' if _detected(test) else ''}"

    rows = [[f"{a} minus {b}", *(shown(tests.get((context, one, a, b))) for one in columns)] for a, b in pairs]
    caption = (
        f"Paired differences in points. Each interval stands alone; each p is exact, with Holm's correction over the "
        f"{wording.count(len(tests), 'comparison')} of all contexts; * marks those under 0.05. "
        "An interval without 0 and without * holds only before that correction."
    )
    return Table([context, *columns], rows, caption)


def _finding(context: str, columns: Columns, tests: Tests) -> str | None:
    own = {key[2:]: test for key, test in tests.items() if key[:2] == (context, _overall(columns))}
    gains = {arm: test for (arm, rival), test in own.items() if rival == "closed-book" and _selects(arm)}
    if not gains:
        return None
    best = max(gains, key=lambda arm: (_detected(gains[arm]), abs(gains[arm]["delta"])))
    if _detected(gains[best]):
        return f"With {context}, {best} changes accuracy most: {_points(gains[best])} points against closed-book."
    if all(test["verdict"] == "too few clusters" for test in gains.values()):
        return f"With {context}, there are too few questions for any difference from closed-book to be significant."
    alone = [arm for arm, test in gains.items() if test["verdict"].endswith("before correction")]
    if alone:
        return (
            f"With {context}, a difference from closed-book shows for {', '.join(alone)}, but only before correction."
        )
    return f"With {context}, no selector is detected to differ from closed-book."


def _detectable(tables: Mapping[str, Columns], pairs: Sequence[tuple[str, str]], asked: int) -> Iterator[str]:
    """Sets the paper's gains against one comparison fixed beforehand, pooled over the whole run."""
    contests = [pair for pair in pairs if pair[1] != "closed-book"]
    if not contests:
        return
    arm, rival = min(contests, key=lambda pair: (pair[1] != "bm25", pair[0] == "random"))
    trials = _pooled([columns[_overall(columns)] for columns in tables.values()])
    if not (test := contrast(trials[arm], trials[rival])):
        return
    yield f"Over the whole run, {arm} minus {rival} is {_points(test)} points (p {wording.p_value(test['p'])})."
    scores, clusters = align([trials[arm], trials[rival]])
    if not (accuracy := float(np.nanmean(scores[:, 1]))):
        yield f"The paper's relative gains are not detectable here: {rival} gets nothing right."
        return
    for name, gain in PAPER_GAINS.items():
        # In the study's own unit: each item gives as many pairs as it did here.
        items = -(-pairs_needed(scores[:, 0] - scores[:, 1], clusters, gain * accuracy) * asked // test["n"])
        yield (
            f"The paper's {gain:.1%} relative gain over {name}, {100 * gain * accuracy:.2f} points here, is "
            f"{'detectable' if asked >= items else 'not detectable'} with {wording.count(asked, 'item')}: "
            f"{POWER:.0%} power takes about {_rounded(items)}."
        )


def _detected(test: Mapping[str, Any]) -> bool:
    return test["verdict"] in ("higher", "lower")


def _rounded(count: int) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _percent(share: Mapping[str, Any] | None) -> str:
    return (
        "{:.1f} [{:.1f}, {:.1f}]".format(*(100 * share[k] for k in ("value", "low", "high")))
        if share
        else wording.MISSING
    )


def _points(test: Mapping[str, Any]) -> str:
    return wording.change({key: 100 * test[key] for key in ("delta", "low", "high")}, digits=1)


SECTION = Section(15, build)
