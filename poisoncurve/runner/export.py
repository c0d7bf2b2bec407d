"""Instances and predictions in RULER's folders and JSON lines, for its own scripts to run or score."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError, unknown
from poisoncurve.records import FAILED, Condition, Instance, Request
from poisoncurve.runner.folder import Run
from poisoncurve.sources.files import replacing, write_text
from poisoncurve.sources.ruler import find_files
from poisoncurve.study import Study
from poisoncurve.thinking import visible

CAVEATS = "poisoncurve-caveats.txt"


def export_instances(study: Study, out: Path) -> int:
    """Writes LENGTH/data/TASK/validation.jsonl under `out`. Returns the number of lines."""
    _check(study)
    ask, written = study.build_arms()[study.design.arms[0]].ask, 0
    conditions = study.task.conditions
    paths = [
        out / str(condition["tokens"]) / "data" / condition["task"] / "validation.jsonl" for condition in conditions
    ]
    if data := study.task.settings(conditions[0]).data:
        for file in find_files(data):
            if any(path.exists() and path.samefile(file.path) for path in paths):
                raise InputError(f"That would overwrite {file.path}, which the study reads. Choose another --out.")
    for condition, path in zip(conditions, paths, strict=True):
        instances = enumerate(study.task.instances(condition))
        written += _write(path, (_line(index, instance, next(ask(instance))) for index, instance in instances))
    return written


def export_predictions(run: Run, out: Path, arm: str | None = None) -> int:
    """Writes LENGTH/pred/TASK.jsonl under `out`, for one arm. A failed call is left out: RULER would score it 0."""
    study = run.study
    _check(study)
    if (arm := arm or study.design.arms[0]) not in study.design.arms:
        raise unknown("arm", arm, study.design.arms)
    ask = study.build_arm(arm).ask

    def lines(condition: Condition, trials: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        by_item: dict[str, list[dict[str, Any]]] = {}
        for trial in trials:
            by_item.setdefault(trial["item"], []).append(trial)
        for index, instance in enumerate(study.task.instances(condition)):
            for trial in by_item.get(instance.item, ()):
                if (request := next(ask(instance))).prompt_hash != trial["prompt_hash"]:
                    raise InputError(f"Item {instance.item} cannot be rebuilt: the study's data is not what it was.")
                yield _line(index, instance, request) | {"pred": visible(trial["reply"]), "truncation": -1}

    rows, written = [row for row in run.rows if row["arm"] == arm and row["stop"] not in FAILED], 0
    for condition in study.task.conditions:
        if trials := [row for row in rows if row["condition"] == condition]:
            path = out / str(condition["tokens"]) / "pred" / f"{condition['task']}.jsonl"
            written += _write(path, lines(condition, trials))
    return written


def write_caveats(out: Path, caveats: Sequence[str]) -> None:
    """RULER's files have no place for the caveats of the run whose predictions they hold, so these go beside them."""
    if caveats:
        write_text(out / CAVEATS, "".join(f"{sentence}\n" for sentence in caveats))
    else:
        (out / CAVEATS).unlink(missing_ok=True)


def _check(study: Study) -> None:
    if study.design.generator != "ruler":
        raise InputError("Only the ruler generator has RULER's layout. For other studies use `poisoncurve generate`.")
    if others := set(study.task.swept) - {"tokens", "task"}:
        raise InputError(f"RULER's layout has no place for a sweep of {', '.join(sorted(others))}. Give one value.")
    for condition in study.task.conditions:
        if Path(condition["task"]).name != condition["task"] or condition["task"] in ("", ".."):
            raise InputError(f"The task {condition['task']!r} cannot name a file.")


def _line(index: int, instance: Instance, request: Request) -> dict[str, Any]:
    return {
        "index": index,
        "input": request.prompt,
        "outputs": instance.answers,
        "length": request.tokens + request.max_tokens,
        "others": {"id": instance.item},
    }


def _write(path: Path, lines: Iterable[dict[str, Any]]) -> int:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        return sum(bool(file.write(json.dumps(line) + "\n")) for line in lines)
