"""What kind of reply each trial got, and the failures themselves."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain, cycle, islice, zip_longest
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from poisoncurve.records import ANSWERED, UNANSWERED
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Block, Content, Plot, Section, Table
from poisoncurve.reporting.redaction import is_redacted
from poisoncurve.runner.folder import Run

_MAX_BARS = 48
_MAX_FAILURES = 100
_MAX_CHARACTERS = 400
# The answered outcomes take these colours in turn, and the unanswered ones greys from light to black.
_HUES = ("#009E73", "#D55E00", "#E69F00", "#CC79A7", "#56B4E9", "#0072B2", "#F0E442")
_GREYS = [to_hex((shade, shade, shade)) for shade in np.linspace(0.8, 0, len(UNANSWERED))]
_COLOURS = dict(zip(ANSWERED, cycle(_HUES))) | dict(zip(UNANSWERED, _GREYS, strict=True))


def build(run: Run) -> Content | None:
    summary, cells = run.summary, run.summary["cells"]
    if not cells:
        return None
    caption = "Outcomes by kind. Greys are unanswered trials."
    if len(cells) > _MAX_BARS:
        caption += f" The first {_MAX_BARS} of {len(cells)} cells."
    size = (7.5, 1.2 + 0.22 * min(len(cells), _MAX_BARS))
    blocks: list[Block] = [Plot("outcomes", caption, partial(_draw, summary), size)]
    misses = Counter(trial["outcome"] for trial in run.rows if trial["correct"] is False)
    findings = []
    if misses:
        if not is_redacted(run):
            blocks.append(_failures(run))
        kinds = ", ".join(f"{number:,} {outcome}" for outcome, number in misses.most_common())
        findings.append(f"The {wording.count(misses.total(), 'failure')}, by kind: {kinds}.")
    return Content("Outcomes and failures", blocks, findings)


def _failures(run: Run) -> Table:
    by_cell = defaultdict(list)
    for number, trial in enumerate(run.rows):
        if trial["correct"] is False:
            by_cell[tuple(trial["condition"].values()), trial["arm"]].append(number)
    in_turn = (number for number in chain.from_iterable(zip_longest(*by_cell.values())) if number is not None)
    rows = []
    follow_ups = []
    for number in islice(in_turn, _MAX_FAILURES):
        trial = run.rows[number]
        question, gold, reply = (
            _clipped(text) for text in (trial["question"], " | ".join(trial["answers"]), trial["reply"])
        )
        where = wording.cell_name(run.summary, trial)
        rows.append([str(number), where, question, gold, trial["outcome"], trial["chosen"] or "", reply])
        follow_ups.append(_clipped(trial.get("follow_up") or ""))
    header = ["trial", "where", "question", "gold", "outcome", "decoy chosen", "reply"]
    if any(follow_ups):
        header.append("asked for its final answer")
        rows = [[*row, follow_up] for row, follow_up in zip(rows, follow_ups, strict=True)]
    total = sum(map(len, by_cell.values()))
    caption = (
        f"{len(rows)} of {total:,}, taken from each cell in turn. `poisoncurve show DIR TRIAL` prints a trial's prompt."
    )
    long = [name for n, name in enumerate(header) if any(len(row[n]) > 24 for row in rows)]
    return Table(header, rows, caption, prose=long)


def _clipped(text: str) -> str:
    return wording.printable(text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "…")


def _draw(summary: Mapping[str, Any], figure: Figure) -> None:
    axes, cells = figure.subplots(), summary["cells"][:_MAX_BARS]
    left, legend = np.zeros(len(cells)), []
    for outcome, colour in _COLOURS.items():
        shares = np.array([cell["outcomes"].get(outcome, 0) / cell["trials"] for cell in cells])
        if shares.any():
            axes.barh(np.flatnonzero(shares), shares[shares > 0], left=left[shares > 0], color=colour)
            legend.append(Patch(color=colour, label=outcome))
            left += shares
    axes.set_yticks(range(len(cells)), [wording.cell_name(summary, cell) for cell in cells])
    axes.set(xlim=(0, 1), ylim=(len(cells) - 0.5, -0.5), xlabel="share of trials")
    figure.legend(handles=legend, loc="outside lower center", ncols=min(len(legend), 5))


SECTION = Section(80, build)
