"""A finished run, as it is read from its folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.runner.store import Store
from poisoncurve.runner.summary_file import STATISTICS, read_summary, stand_ins
from poisoncurve.runner.trials_file import Row, read_trials
from poisoncurve.study import Study, load_study, read_study

STUDY, TRIALS, SUMMARY, REPORT, FIGURES = "study.yaml", "trials.jsonl", "summary.json", "report.html", "figures"
RESULTS = (SUMMARY, STUDY, TRIALS)

_ON_COMPLETENESS = {"trials", "items", "stopped", "skipped", "model", "caveats"}
"""Without one of these keys of the summary, nothing shows that the trials are the whole run."""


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
        """The study that ran. Its arms need not be installed."""
        return load_study(self.folder / STUDY, stored=True)

    @property
    def label(self) -> str:
        """The model's name as it is shown anywhere."""
        model = self.summary["model"]
        return model["name"] + (" (simulated)" if model["simulated"] else "")

    @property
    def partial(self) -> bool:
        """Whether damage to its files may have cost the run some of its trials."""
        return bool(self.summary.get("partial"))

    @property
    def complete(self) -> bool:
        """Whether every planned trial was answered."""
        return not self.summary["stopped"] and all(row["correct"] is not None for row in self.rows)


def load(folder: str | Path) -> Run:
    """The run in a folder. It needs only study.yaml, trials.jsonl and summary.json, and writes nothing.

    Of damaged files it gives what can be read, with a caveat. If trials may be missing, the run is not `complete`.
    """
    folder = Path(folder).expanduser()
    if not any((folder / name).is_file() for name in (SUMMARY, TRIALS)):
        raise InputError(
            f"{folder} is not a finished run: it has no {SUMMARY}. Give a folder that `poisoncurve run` wrote."
        )
    summary, damaged_keys = read_summary(folder / SUMMARY)
    rows, damaged_lines = read_trials(folder / TRIALS)
    if not damaged_keys and not damaged_lines and len(rows) == summary["trials"]:
        return Run(folder, rows, summary)
    if not rows:
        raise InputError(f"No trial in {folder / TRIALS} can be read. Restore the file, or run the study again.")
    if len(rows) > summary.get("trials", len(rows)) or len(set(map(place_of, rows))) < len(rows):
        raise InputError(
            f"{folder / TRIALS} has trials twice, or more than {SUMMARY} counts, as after a merge of two runs. "
            "Restore both files from one run, or run the study again."
        )
    return Run(folder, rows, _mended(folder, summary, damaged_keys, rows, damaged_lines))


def place_of(row: Row) -> tuple[Any, ...]:
    """What tells a trial from the others of its run."""
    return row["item"], row["arm"], row["repeat"], *sorted(row["condition"].items())


def study_keys(folder: Path) -> dict[str, Any]:
    """The keys of a folder's study.yaml as text. There are none if it cannot be read."""
    with suppress(InputError):
        return read_study(folder / STUDY)
    return {}


def _mended(
    folder: Path, sound: dict[str, Any], damaged_keys: list[str], rows: list[Row], damaged_lines: int
) -> dict[str, Any]:
    """The summary of the trials that could be read. Its caveats are published, so they name no folder."""
    from poisoncurve.evaluators.summary import summarise

    owner = None
    if "model" in damaged_keys:
        with Store(folder, write=False, quiet=True) as store:
            owner = store.note("owner")
    summary = stand_ins(study_keys(folder), owner, rows) | sound
    if "model" in damaged_keys:
        summary["skipped"] = []  # they are told with the model's window, which is lost
    caveats = list(summary.get("caveats", ()))

    lost = summary["trials"] - len(rows)
    if lost:
        caveats.append(f"{TRIALS} is damaged: only {len(rows):,} of its {summary['trials']:,} trials can be read.")
    elif damaged_lines:
        caveats.append(f"{TRIALS} has lines that are not trials, which were left out.")
    if damaged_keys:
        named = ", ".join(damaged_keys) if sound else "all keys"
        state = f"damaged ({named})" if (folder / SUMMARY).exists() else "missing"
        caveats.append(f"{SUMMARY} is {state}. What follows from the trials was derived from them again.")
    if lost or not set(STATISTICS).isdisjoint(damaged_keys):
        summary |= summarise(rows)
    if lost or not _ON_COMPLETENESS.isdisjoint(damaged_keys):
        # Whatever refuses to take a stopped run for a whole one then refuses this one too.
        cause = "The run was read in part, from damaged files. Restore them, or run the study again."
        summary |= {"partial": True, "stopped": summary["stopped"] or cause}
    return summary | {"trials": len(rows), "caveats": caveats}
