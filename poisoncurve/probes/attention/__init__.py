"""Attention diagnostics: a run of a study in which the model's attention is read as it answers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poisoncurve import DEFAULT_MODEL
from poisoncurve.errors import InputError, brief, require
from poisoncurve.records import digest
from poisoncurve.runner.folder import Run, check_folder, continued, default_folder
from poisoncurve.sources.files import read_text
from poisoncurve.study import Study, load_study

FILE = "attention.json"
FORMAT = 1


def diagnose(
    study: str | Path | Mapping[str, Any] | Study = "attention",
    model: str = DEFAULT_MODEL,
    out: str | Path | None = None,
    *,
    model_options: Mapping[str, Any] | None = None,
    heads: int = 8,
    dev_items: int = 24,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Like `poisoncurve.run`, with attention read in the same pass. `diagnostics` gives what it found."""
    kind, _, name = str(model).partition("/")
    if kind != "hf" or not name:
        raise InputError(f"Attention can be read only from a local model, hf/ORG/NAME or hf/PATH, not {model}.")
    if min(heads, dev_items) < 1:
        raise InputError("--heads and --dev-items must be at least 1.")
    loaded = load_study(study, settings)
    require("local", "torch", "transformers", "accelerate")
    from poisoncurve.probes.attention.probe import WatchedModel, probe

    opened = WatchedModel(name, model_options or {})
    folder = default_folder(loaded, opened) if out is None else Path(out).expanduser()
    check_folder(folder, opened, for_results=True)  # before the heads are chosen, which writes to the folder
    return probe(continued(loaded, folder), opened, folder, heads, dev_items, progress)


def fingerprint(run: Run) -> str:
    """Changes when the run's trials do."""
    return digest(run.summary["model"]["variant"], [(row["prompt_hash"], row["outcome"]) for row in run.rows])


def diagnostics(run: Run) -> dict[str, Any] | None:
    """A run's attention.json, or None if it has none or its trials have changed since."""
    if not (path := run.folder / FILE).is_file():
        return None
    try:
        found = json.loads(read_text(path))
        if found["format"] > FORMAT:
            raise InputError(f"{path} was written by a later poisoncurve. Upgrade to open it.")
        return found if found["trials"] == fingerprint(run) else None
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({brief(error)}). Run `poisoncurve attention` again.") from None
