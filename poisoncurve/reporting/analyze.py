"""Our statistics and figures for results that were made elsewhere."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.evaluators.cells import cells_of, decide
from poisoncurve.evaluators.differences import differences
from poisoncurve.evaluators.matching import ruler_match
from poisoncurve.evaluators.pairing import pair
from poisoncurve.evaluators.summary import SIZES, summarise
from poisoncurve.records import digest
from poisoncurve.reporting import wording
from poisoncurve.reporting.compare import stated
from poisoncurve.reporting.content import Content, Table
from poisoncurve.reporting.outputs import Output
from poisoncurve.reporting.sections import accuracy, contrasts, decay, ruler
from poisoncurve.runner.folder import Run
from poisoncurve.sources.results import (
    Columns,
    Result,
    holds_predictions,
    predictions_by_model,
    read_results,
    short_names,
)
from poisoncurve.sources.ruler import File, read_samples

OUTPUT = Output("analysis.html", "analysis.json", frozenset({"format", "cells", "curves", "files"}))
FORMAT = 1
MAX_CELLS = 2000

_OUR_COLUMNS = ("arm", "file", "accuracy", "answered")
_SIZE = re.compile(
    r"length|token|size|(?:^|_)(?:len|ctx|context|docs|distractors|passages|n|k)(?:_|$)|" + "|".join(SIZES)
)

Analysis = Mapping[str, Any]


def analyze(
    *files: str | Path,
    id: str | None = None,
    score: str | None = None,
    condition: str | Sequence[str] = (),
    cluster: str | None = None,
    scale: float = 1.0,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """A summary like a run's, with each file as an arm, and `files`: each one minus the last, paired on `id`.

    The keywords name columns. With `out`, it also writes analysis.html and analysis.json there.
    """
    if not files or not 0 < scale < float("inf"):
        raise InputError("Give at least one file, and a scale above 0.")
    conditions = [condition] if isinstance(condition, str) else condition
    columns = Columns(score, id, conditions, cluster, scale)
    from_ruler = score is None and all(map(holds_predictions, files))
    if "" in (id, score, cluster, *conditions):
        raise InputError("A column's name is empty. Name the column, or leave its option out.")
    if from_ruler:
        _refuse_columns(columns)
        results = {name: list(_predictions(some)) for name, some in predictions_by_model(files).items()}
    else:
        results = {name: read_results(path, columns) for name, path in zip(short_names(files), files, strict=True)}
    trials, notes = _trials(results)
    if len(cells := cells_of(trials)) > MAX_CELLS:
        raise InputError(
            f"The files and conditions make {len(cells):,} cells; the limit is {MAX_CELLS:,}. A condition is a "
            "column with few values, such as a nominal length."
        )
    paired = all(result.item for some in results.values() for result in some)
    summary = summarise(trials, _sizes([cell.condition for cell in cells]) if paired else ())
    summary["contrasts"] = [test for test in summary["contrasts"] if test["axis"] != "arm"]
    extra = [_ruler_tables(trials, summary)] if from_ruler else []
    notes += [finding for content in extra for finding in content.findings]
    analysis = {"format": FORMAT, **summary, "files": _against_last(trials, list(results), notes), "notes": notes}
    if out is not None:
        OUTPUT.write(Path(out).expanduser(), analysis, "Analysis", ", ".join(results), _contents(analysis, extra))
    return analysis


def findings(analysis: Analysis) -> list[str]:
    tests = [(one["a"], one["b"], one["overall"]["test"]) for one in analysis["files"]]
    found = [f"{a} minus {b} is {stated(test)}." for a, b, test in tests if test]
    return found + decay.findings(analysis) + analysis["notes"]


def table(analysis: Analysis) -> Table:
    header, rows, *_ = accuracy.table(analysis, brief=True)
    return Table(["file" if name == "arm" else name for name in header], rows, "Accuracy is the mean score.", ["file"])


def _refuse_columns(columns: Columns) -> None:
    given = {"id": columns.id, "condition": columns.conditions, "cluster": columns.cluster, "scale": columns.scale != 1}
    options = [f"--{name}" for name, value in given.items() if value]
    if options:
        raise InputError(
            f"RULER's predictions have their own ids, conditions and scores. Leave out {' and '.join(options)}, "
            "or give --score to read the files as tables."
        )


def _predictions(files: Sequence[File]) -> Iterator[Result]:
    """RULER's own score of each prediction. A line's number is its item, since `index` repeats."""
    for file in files:
        samples = read_samples(file)
        if all(sample.pred is None for sample in samples):
            raise InputError(f"{file.path} has no `pred`. Give the files in RULER's pred folder.")
        for line, (prompt, outputs, every, pred) in enumerate(samples, 1):
            score = None if pred is None else ruler_match(pred, outputs, every)
            yield Result(f"{file.task}/{line}", {"tokens": file.tokens, "task": file.task}, score, None, digest(prompt))


def _ruler_tables(trials: Sequence[dict[str, Any]], summary: Analysis) -> Content:
    """The report's RULER section without our strict accuracy, for which predictions lack the decoys."""
    rows = [trial | {"scores": {"ruler": trial["correct"]}} for trial in trials]
    cells = [cell | {"scores": {"ruler": None}} for cell in summary["cells"]]
    content = ruler.build(Run(Path(), rows, {**summary, "cells": cells}))
    assert content is not None
    tables = [block for block in content.blocks if isinstance(block, Table)]
    return content._replace(blocks=[t._replace(rows=[r for r in t.rows if r[0] != "mean accuracy"]) for t in tables])


def _trials(results: Mapping[str, Sequence[Result]]) -> tuple[list[dict[str, Any]], list[str]]:
    """Rows as trials. The rows of one item are one cluster, in whichever file or condition."""
    trials, notes = [], []
    clusters: dict[str, str] = {}
    problems = all(any(result.problem for result in some) for some in results.values())
    for name, some in results.items():
        seen: Counter[tuple[Any, ...]] = Counter()
        for number, result in enumerate(some):
            item = result.item or f"{name} {number}"
            if clusters.setdefault(item, cluster := result.cluster or item) != cluster:
                raise InputError(f"In {name}, id {item} is in cluster {cluster}; elsewhere it is in {clusters[item]}.")
            seen[place := (item, *result.condition.values())] += 1
            condition = {f"{key} column" if key in _OUR_COLUMNS else key: v for key, v in result.condition.items()}
            own = {"item": item, "cluster": cluster, "condition": condition, "arm": name}
            trials.append(
                _scored(result.score) | own | {"repeat": seen[place] - 1, "instance": problems and result.problem}
            )
        if repeats := len(some) - len(seen):
            notes.append(
                f"{name} has {wording.count(repeats, 'row')} with an earlier row's id and condition, taken as repeats. "
                "If a column tells them apart, give it with --condition."
            )
        if missing := sum(result.score is None for result in some):
            notes.append(f"{name} has {wording.count(missing, 'row')} with no score, left out as unanswered.")
        if not some[0].item:
            notes.append(
                f"{name} has no id column, so its rows are taken as independent, and none is paired. Give --id."
            )
    return trials, notes


def _scored(score: float | None) -> dict[str, Any]:
    """The fields that a summary reads. All but the score are unknown."""
    outcome = "error" if score is None else "correct" if score == 1 else "wrong"
    unknown = {"haystack": "", "prompt_hash": "", "stop": "", "recalled": None, "tokens": 0, "passages": 0}
    return {"correct": score, "outcome": outcome, "facts": {}, "scores": {}} | unknown


def _sizes(conditions: Sequence[Mapping[str, Any]]) -> list[str]:
    """The conditions to draw a poisoning curve along: counts, by their names and their values."""
    return [
        name
        for name in conditions[0]
        if _SIZE.search(name) and all(isinstance(one[name], int | float) and one[name] >= 0 for one in conditions)
    ]


def _against_last(trials: Sequence[dict[str, Any]], names: Sequence[str], notes: list[str]) -> list[dict[str, Any]]:
    """Each file minus the last. What cannot be paired is added to `notes`."""
    by_file: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for trial in trials:
        by_file[trial["arm"]].append(trial)
    found, last = [], names[-1]
    for name in names[:-1]:
        pairing = pair(by_file[name], by_file[last])
        if pairing.changed:
            notes.append(
                f"{wording.count(len(pairing.changed), 'row')} of {name} and {last} are not paired, as one id has two "
                f"different questions: {pairing.changed[0]['item']} is the first."
            )
        if pairing.only_a or pairing.only_b:
            notes.append(
                f"Without a partner of the same id and condition: {wording.count(len(pairing.only_a), 'row')} of "
                f"{name}, and {len(pairing.only_b):,} of {last}."
            )
        if pairing.a:
            result = differences(pairing)
            found.append({"a": name, "b": last, "overall": result["overall"][0], "cells": result["cells"]})
    decide([one["overall"]["test"] for one in found if one["overall"]["test"]])
    decide([cell["test"] for one in found for cell in one["cells"] if cell["test"]])
    return found


def _contents(analysis: Analysis, extra: Sequence[Content]) -> list[Content]:
    run = Run(Path(), [], {**analysis, "model": {"simulated": False}})
    plots = accuracy.build(run).blocks[:1]
    rows = [
        [one["a"], one["b"], place, *contrasts.columns(entry["test"])]
        for one in analysis["files"]
        for place, entry in [
            ("overall", one["overall"]),
            *((wording.place(cell["condition"], analysis["axes"]), cell) for cell in one["cells"] if analysis["axes"]),
        ]
        if entry["test"]
    ]
    between = [Table(["this", "minus", "where", *contrasts.HEADER], rows, contrasts.CAPTION, ("this", "minus"))]
    borrowed = [decay.build(run), contrasts.build(run)]
    return [
        Content("Accuracy", [*plots, table(analysis)], findings(analysis) or accuracy.build(run).findings),
        Content("Between the files", between if rows else []),
        *(content._replace(findings=()) for content in [*extra, *borrowed] if content),
    ]
