"""A run's folder: who may write to it, and the files derived from its replies."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import from_json

from poisoncurve.adapters import Model
from poisoncurve.errors import InputError, brief
from poisoncurve.records import ANSWERED, UNANSWERED
from poisoncurve.runner.store import Store
from poisoncurve.sources.files import read_text, replacing
from poisoncurve.study import Study, load_study, read_study, wording_of

FORMAT = 2
STUDY, TRIALS, SUMMARY, REPORT, FIGURES = "study.yaml", "trials.jsonl", "summary.json", "report.html", "figures"
_LOCK = ".lock"
_DERIVED = (SUMMARY, STUDY, TRIALS)
_SUMMARY_KEYS = {
    *("study", "description", "model", "items", "share", "trials", "cost", "usage", "stopped", "skipped"),
    *("axes", "arms", "cells", "contrasts", "curves"),
}
_TRIAL_KEYS = {
    *("item", "haystack", "cluster", "condition", "arm", "repeat", "instance", "prompt_hash", "question", "answers"),
    *("reply", "stop", "detail", "outcome", "correct", "chosen", "recalled", "scores", "tokens", "passages", "calls"),
    *("usage", "cost", "facts", "details"),
}
_CORRECT = dict.fromkeys(UNANSWERED) | {outcome: outcome == "correct" for outcome in ANSWERED}


@dataclass(frozen=True, repr=False)
class Run:
    """One study on one model. `rows` are the lines of trials.jsonl, and `summary` is summary.json."""

    folder: Path
    rows: Sequence[dict[str, Any]]
    summary: dict[str, Any]

    def __repr__(self) -> str:
        trials = f"{sum(row['correct'] is not None for row in self.rows):,} of {len(self.rows):,} trials answered"
        return f"<Run of {self.summary['study']} on {self.label}: {trials}, in {self.folder}>"

    @cached_property
    def trials(self) -> Any:
        """The trials as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    @cached_property
    def study(self) -> Study:
        return load_study(self.folder / STUDY)

    @property
    def label(self) -> str:
        """The model's name as it is shown anywhere."""
        model = self.summary["model"]
        return model["name"] + (" (simulated)" if model["simulated"] else "")

    @property
    def complete(self) -> bool:
        """Whether every planned trial was answered."""
        return not self.summary["stopped"] and all(row["correct"] is not None for row in self.rows)


def default_folder(study: Study, model: Model) -> Path:
    return Path(
        "runs", *(re.sub(r"[^\w.+-]+", "-", name).strip("-.") or "run" for name in (study.design.name, model.name))
    )


def continued(study: Study, folder: Path) -> Study:
    """The study as it goes on in `folder`: in the wording that the folder began with, so that its replies serve."""
    with suppress(InputError, ValueError, TypeError):  # whoever claims the folder reports its damage
        if (folder / STUDY).is_file():
            return study.in_wording(int(wording_of(read_study(folder / STUDY))))
    if not (folder / Store.file).is_file():
        return study
    with Store(folder, write=False) as store:
        return study.in_wording(store.note("wording"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and keeps other processes out of it."""
    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a run folder: {error.strerror}. Choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claim(folder: Path, model: Model, study: Study | None = None) -> Iterator[Store]:
    """The folder's store, for this process alone, and only if the folder is new or is this model's.

    `study` is given where its results will be saved there.
    """
    made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    with locked(folder):
        if not (folder / Store.file).exists():
            _refuse_foreign(folder)
        with Store(folder) as store:
            check_owner(folder, store, model)
            store.set_note("owner", [model.name, model.endpoint])
            try:
                yield store
            except InputError:
                if made and not len(store) and not store.note("pending"):
                    _unmake(store, made)
                raise


def _refuse_foreign(folder: Path) -> None:
    """A folder with no replies may be a baseline. Otherwise, files with the names of ours are someone else's."""
    try:
        _read_summary(folder / SUMMARY)
    except InputError:
        if names := [name for name in (*_DERIVED, REPORT) if (folder / name).exists()]:
            raise InputError(
                f"{folder} has a {names[0]} of no readable run, and would lose it. Choose another --out."
            ) from None


def _unmake(store: Store, folders: Sequence[Path]) -> None:
    """A refused command leaves no empty run behind."""
    store.close()
    with suppress(OSError):
        for file in (store.path, folders[0] / _LOCK):
            file.unlink(missing_ok=True)
        for folder in folders:
            folder.rmdir()


def check_owner(folder: Path, store: Store, model: Model) -> None:
    """Refuses a folder with another model's or endpoint's results. One that never got a reply is anyone's."""
    owner = store.note("owner") if len(store) or store.note("pending") else None
    if store.note("owner") is None and (folder / SUMMARY).exists():
        recorded = _read_summary(folder / SUMMARY)["model"]
        owner = [recorded["name"], recorded["endpoint"]]
    if owner and owner != [model.name, model.endpoint]:
        raise InputError(f"{folder} holds a run of {' at '.join(filter(None, owner))}. Choose another --out.")


def improves(folder: Path, study: Study, rows: Sequence[dict[str, Any]], stopped: bool) -> bool:
    """Whether `rows` may be saved: no answers never replace some, nor does a stopped run a fuller one of its study."""
    answered = sum(row["correct"] is not None for row in rows)
    if answered and not stopped:
        return True
    try:
        earlier = sum(row["correct"] is not None for row in load(folder).rows)
        same = read_text(folder / STUDY) == study.to_yaml()
    except InputError:
        return bool(rows)
    return bool(rows) and (answered >= earlier or (answered > 0 and not same))


def discard_report(folder: Path) -> None:
    """Removes the report and the figures that it names, which would otherwise pass for current."""
    if (folder / REPORT).is_file():
        for name in re.findall(rb'<figure id="([\w-]+)"', (folder / REPORT).read_bytes()):
            for suffix in ("svg", "png"):
                (folder / FIGURES / f"{name.decode()}.{suffix}").unlink(missing_ok=True)
        (folder / REPORT).unlink()


def save(run: Run, study: Study) -> None:
    """All three files are written out before any takes its place, so a full disk cannot mix two runs."""
    with ExitStack() as stack:
        summary, settings, trials = (stack.enter_context(replacing(run.folder / name)) for name in _DERIVED)
        with trials.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in run.rows)
        settings.write_bytes(study.to_yaml().encode())
        summary.write_bytes(json.dumps(run.summary, indent=1, allow_nan=False).encode() + b"\n")
        discard_report(run.folder)


def load(folder: str | Path) -> Run:
    """The run in a folder. It needs only study.yaml, trials.jsonl and summary.json."""
    folder = Path(folder).expanduser()
    if not (folder / SUMMARY).is_file():
        raise InputError(
            f"{folder} is not a finished run: it has no {SUMMARY}. Give a folder that `poisoncurve run` wrote."
        )
    summary, lines = _read_summary(folder / SUMMARY), read_text(folder / TRIALS).split("\n")
    rows = [_read_trial(line, number, folder) for number, line in enumerate(lines, 1) if line.strip()]
    if len(rows) != summary["trials"]:
        raise InputError(f"{folder / TRIALS} has {len(rows):,} trials of {summary['trials']}. Run the study again.")
    return Run(folder, rows, summary)


def _read_summary(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        summary = json.loads(text)
        if not (later := summary["format"] > FORMAT):
            _require(summary, _SUMMARY_KEYS)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no run's ({brief(error)}). Run the study again.") from None
    if later:
        raise InputError(f"{path} was written by a later poisoncurve. Upgrade to open it.")
    return summary


def _read_trial(line: str, number: int, folder: Path) -> dict[str, Any]:
    try:
        _require(row := from_json(line), _TRIAL_KEYS)
        if _CORRECT.get(row["outcome"], ...) is not row["correct"]:
            raise ValueError(f"outcome {row['outcome']!r} with correct {row['correct']!r}")
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Line {number:,} of {folder / TRIALS} is damaged ({brief(error)}). Run the study again."
        ) from None
    return row


def _require(record: Any, keys: set[str]) -> None:
    if not (isinstance(record, dict) and record.keys() >= keys):
        raise ValueError(f"it has no {min(keys.difference(record))!r}")
