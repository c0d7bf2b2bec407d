"""Keeps an export from writing over RULER's own files, or over another model's predictions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.runner.folder import Run
from poisoncurve.sources.files import read_lines
from poisoncurve.study import Study
from poisoncurve.thinking import visible

_PROMPT_KEYS = {"index", "input", "outputs", "length", "others"}


def refuse_to_replace_prompts(study: Study, out: Path) -> None:
    """Prompts may replace only exported prompts, which can be made again."""
    for condition in study.task.conditions:
        path = out / str(condition.get("tokens")) / "data" / str(condition.get("task")) / "validation.jsonl"
        if any(line.keys() != _PROMPT_KEYS or _item(line) is None for line in _lines(path)):
            raise InputError(f"That would overwrite {path}, which no export wrote. Choose another --out.")


def refuse_to_replace_predictions(run: Run, out: Path, arm: str) -> None:
    """Predictions may replace only predictions that the run has too."""
    predictions: dict[Path, set[tuple[str, str]]] = {}
    for row in run.rows:
        if row["arm"] == arm:
            path = out / str(row["condition"].get("tokens")) / "pred" / f"{row['condition'].get('task')}.jsonl"
            predictions.setdefault(path, set()).add((row["item"], visible(row["reply"])))
    for path, own in predictions.items():
        if any((_item(line), str(line.get("pred"))) not in own for line in _lines(path)):
            raise InputError(f"That would overwrite {path}, which holds other predictions. Choose another --out.")


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    """The fields of each line, if the file exists. A line that is no JSON object has none."""
    for line in read_lines(path) if path.is_file() else ():
        try:
            fields = json.loads(line)
        except ValueError:
            fields = None
        yield fields if isinstance(fields, dict) else {}


def _item(line: dict[str, Any]) -> str | None:
    others = line.get("others")
    return str(others["id"]) if isinstance(others, dict) and "id" in others else None
