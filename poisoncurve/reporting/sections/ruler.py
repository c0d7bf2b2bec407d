"""RULER's table of scores, its mean over the tasks and its effective length, beside our accuracy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from poisoncurve.evaluators.cells import Trial, correct, estimate, filled
from poisoncurve.evaluators.ruler import THRESHOLD, effective_length, ruler_score, task_means
from poisoncurve.reporting import figures, wording
from poisoncurve.reporting.content import Block, Content, Plot, Section, Table
from poisoncurve.runner.folder import Run
from poisoncurve.sources.ruler import TASKS

Means = dict[int, Any]


def build(run: Run) -> Content | None:
    if not any("ruler" in cell["scores"] and "task" in cell["condition"] for cell in run.summary["cells"]):
        return None
    others = [axis for axis in run.summary["axes"] if axis not in ("tokens", "task")]
    groups: dict[str, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in run.rows:
        name = wording.place(trial["condition"], others, trial["arm"] if len(run.summary["arms"]) > 1 else None)
        groups[name][trial["condition"]["tokens"]].append(trial)
    blocks: list[Block] = []
    findings, curves = [], {}
    for name, unsorted in groups.items():
        lengths = dict(sorted(unsorted.items()))
        theirs, ours = task_means(lengths, ruler_score), task_means(lengths, correct)
        blocks.append(_table(name, lengths, theirs, ours))
        findings.append(_finding(name, lengths, theirs))
        curves[name] = theirs, ours
    if any(trial.get("recalled") is not None for trial in run.rows):  # RULER's own files label no evidence
        findings.append("These prompts are ours, so their RULER scores are not comparable with published ones.")
    caption = "Means over the tasks. RULER's score gives part marks, and full marks to a reply that lists rivals too."
    return Content("RULER", [Plot("ruler", caption, partial(_draw, curves), (7.5, 3.4)), *blocks], findings)


def _points(score: Mapping[str, Any] | None) -> str:
    if not score:
        return wording.MISSING
    return f"{100 * score['value']:.1f} [{100 * score['low']:.0f}, {100 * score['high']:.0f}]"


def _table(name: str, lengths: Mapping[int, Sequence[Trial]], theirs: Means, ours: Means) -> Table:
    by_task: dict[str, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for length, trials in lengths.items():
        for trial in trials:
            by_task[trial["condition"]["task"]][length].append(trial)
    rows = [[task, *(_points(estimate(cells[n], ruler_score)) for n in lengths)] for task, cells in by_task.items()]
    rows.append(["mean RULER score", *map(_points, theirs.values())])
    rows.append(["mean accuracy", *map(_points, ours.values())])
    caption = f"RULER's substring scores out of 100{f', with {name}' if name else ''}. Failed calls are left out."
    if not all(theirs.values()):
        caption += " A length that lacks a task has no mean."
    return Table(["task", *map(wording.level, lengths)], rows, caption)


def _finding(name: str, lengths: Mapping[int, Sequence[Trial]], means: Means) -> str:
    lead = f"With {name}, " if name else ""
    asked = {
        length: trials
        for length, trials in lengths.items()
        if {trial["condition"]["task"] for trial in trials} == set(TASKS)
    }
    whole = {length: means[length] for length in asked if means[length] and means[length]["tasks"] == set(TASKS)}
    if not whole:
        return f"{lead}RULER's effective length is not given: it needs its {len(TASKS)} tasks at one length."
    scores = ", ".join(f"{100 * mean['value']:.1f} at {wording.level(length)}" for length, mean in whole.items())

    def said(length: int | None) -> str:
        if length is None:
            return f"under {wording.level(min(asked))}"
        return ("at least " if length == max(asked) else "") + wording.level(length)

    worst: Means = task_means(asked, filled(ruler_score, 0))
    best: Means = task_means(asked, filled(ruler_score, 1))
    reach = effective_length(worst, best)
    spread = "" if reach.low == reach.high else f" [{said(reach.low)}, {said(reach.high)}]"
    sentence = (
        f"{lead}RULER's {len(TASKS)}-task mean is {scores}. Its effective length, the longest with a mean over "
        f"{100 * THRESHOLD:.1f}, is {said(reach.value)}{spread}."
    )
    failed = [wording.level(length) for length in asked if worst[length]["value"] < best[length]["value"]]
    if failed:
        sentence += f" In it the failed calls at {', '.join(failed)} score 0, and full marks at its upper end."
    return sentence


def _draw(curves: Mapping[str, tuple[Means, Means]], figure: Figure) -> None:
    lengths = sorted({length for theirs, _ in curves.values() for length in theirs})
    grid = figures.panels(figure, 2, sharey=True)
    for side, (axes, title) in enumerate(zip(grid, ("RULER's score", "accuracy"), strict=True)):
        for name, means in curves.items():
            figures.banded(axes, lengths, [means[side].get(length) for length in lengths], label=name)
        figures.size_axis(axes, lengths, "tokens")
        figures.share_axis(axes, "" if side else "mean over the tasks")
        axes.set_title(title)
    grid[0].axhline(THRESHOLD, color="#666666", linestyle=":", label="RULER's bar")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)


SECTION = Section(5, build)
