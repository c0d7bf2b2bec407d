"""A run's folder: who may write to it, and how its results are saved."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from poisoncurve.adapters import Model
from poisoncurve.errors import InputError, notify
from poisoncurve.runner import earlier
from poisoncurve.runner.saved import FIGURES, REPORT, RESULTS, STUDY, SUMMARY, TRIALS, Run, load, study_keys
from poisoncurve.runner.store import Store
from poisoncurve.runner.summary_file import FORMAT, read_summary
from poisoncurve.sources.files import replacing
from poisoncurve.study import Study, wording_of

__all__ = ["FIGURES", "FORMAT", "REPORT", "STUDY", "SUMMARY", "TRIALS", "Run", "load"]

_LOCK = ".lock"


def default_folder(study: Study, model: Model) -> Path:
    return Path(
        "runs", *(re.sub(r"[^\w.+-]+", "-", name).strip("-.") or "run" for name in (study.design.name, model.name))
    )


def continued(study: Study, folder: Path) -> Study:
    """The study as it goes on in `folder`: in the wording that the folder began with, so that its replies serve."""
    with suppress(InputError, ValueError, TypeError):  # study.yaml may be damaged, or name no wording
        return study.in_wording(int(wording_of(study_keys(folder))))
    if not (folder / Store.file).is_file():
        return study
    with Store(folder, write=False, quiet=True) as store:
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

    `study` is given where its results will be saved there. A folder that is refused is left as it was.
    """
    check_folder(folder, model, for_results=study is not None)
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    with locked(folder), Store(folder) as store:
        check_owner(folder, store, model)  # another process may have come between the check and the lock
        store.set_note("owner", [model.name, model.endpoint])
        try:
            yield store
        except InputError:
            # Some bad settings show only once the store is open. They leave no empty run behind.
            if new_folders and not _has_purchases(store):
                store.close()
                _remove([store.path, folder / _LOCK], new_folders)
            raise


def _remove(files: Sequence[Path], folders: Sequence[Path]) -> None:
    with suppress(OSError):
        for file in files:
            file.unlink(missing_ok=True)
        for folder in folders:
            folder.rmdir()


def check_folder(folder: Path, model: Model, for_results: bool) -> None:
    """Refuses a folder that `model` may not write to. `for_results` says that a run would replace the results there."""
    if not folder.is_dir():
        return
    if not (folder / Store.file).exists():
        _refuse_foreign(folder)
    with Store(folder, write=False, quiet=True) as store:
        check_owner(folder, store, model)
        if for_results:
            earlier.refuse_without_replies(folder, store)


def _refuse_foreign(folder: Path) -> None:
    """With neither a store nor a run's summary beside them, files with the names of ours are someone else's."""
    names = [name for name in (*RESULTS, REPORT) if (folder / name).exists()]
    if names and "model" not in read_summary(folder / SUMMARY)[0]:
        raise InputError(f"{folder} has a {names[0]} of no readable run, and would lose it. Choose another --out.")


def check_owner(folder: Path, store: Store, model: Model) -> None:
    """Refuses a folder with another model's or endpoint's results. One that never got a reply is anyone's."""
    owner = store.note("owner") if _has_purchases(store) else None
    if owner is None:
        recorded = read_summary(folder / SUMMARY)[0].get("model")
        owner = [recorded["name"], recorded["endpoint"]] if recorded else None
    if owner and owner != [model.name, model.endpoint]:
        raise InputError(f"{folder} holds a run of {' at '.join(filter(None, owner))}. Choose another --out.")


def _has_purchases(store: Store) -> bool:
    return bool(len(store) or store.note("pending"))


def improves(folder: Path, study: Study, rows: Sequence[dict[str, Any]], stopped: bool) -> bool:
    """Whether `rows` should take the place of the folder's results. `stopped` says that their run ended early."""
    if not rows:
        return False
    answered = sum(row["correct"] is not None for row in rows)
    if answered and not stopped:
        return True
    if answered >= sum(1 for _ in earlier.answered_trials(folder)):
        return True
    if not answered:
        return False
    # The run stopped with fewer answers than the folder has. They are news only if they are another study's.
    return not earlier.holds_study(folder, study)


def discard_report(folder: Path) -> None:
    """Removes the report and the figures that it names, which would otherwise pass for current."""
    if not (folder / REPORT).is_file():
        return
    page = (folder / REPORT).read_bytes()
    if page and b"poisoncurve" not in page:
        notify(f"{folder / REPORT} was not written by poisoncurve. It is kept in {earlier.keep(folder, [REPORT])}.")
    for file in figure_files(folder, figures_in(page)):
        file.unlink(missing_ok=True)
    (folder / REPORT).unlink()


def figures_in(page: bytes) -> list[str]:
    """The names of the figures on one of our pages."""
    return [name.decode() for name in re.findall(rb'<figure id="([\w-]+)"', page)]


def figure_files(folder: Path, names: Sequence[str]) -> list[Path]:
    """Where the figures of a page in `folder` are saved."""
    return [folder / FIGURES / f"{name}.{suffix}" for name in names for suffix in ("svg", "png")]


def save(run: Run, study: Study) -> None:
    """Writes the run's three files. Earlier results that the run lacks are kept aside, with a notice.

    All three are written out before any takes its place, so a full disk cannot mix two runs.
    """
    with ExitStack() as stack:
        summary, settings, trials = (stack.enter_context(replacing(run.folder / name)) for name in RESULTS)
        with trials.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in run.rows)
        settings.write_bytes(study.to_yaml().encode())
        summary.write_bytes(json.dumps(run.summary, indent=1, allow_nan=False).encode() + b"\n")
        notice = earlier.keep_replaced(run, study)
        discard_report(run.folder)
    if notice:
        notify(notice)
