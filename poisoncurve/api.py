"""The Python interface. The command line is a thin layer over it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poisoncurve import DEFAULT_MODEL
from poisoncurve.adapters import Model, open_model
from poisoncurve.adapters.function import Function
from poisoncurve.errors import InputError, RunError, StoppedEarly
from poisoncurve.runner import plan as planning
from poisoncurve.runner.execute import execute
from poisoncurve.runner.folder import Run, continued, default_folder, load
from poisoncurve.settings import refuse_keys
from poisoncurve.study import Study, load_study

__all__ = ["InputError", "Run", "RunError", "load", "plan", "run"]

StudySource = str | Path | Mapping[str, Any] | Study


def run(
    study: StudySource = "quick",
    model: str | Function | Model = DEFAULT_MODEL,
    out: str | Path | None = None,
    *,
    model_options: Mapping[str, Any] | None = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    ray: str | None = None,
    report: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Runs a study, or what is missing of it, and writes its folder.

    `settings` override the study's keys, as `--set` does, and `model_options` are what `-M` sets. A function's replies
    are reused only under a name: `model_options={"name": "mine-v2"}`. `max_cost` caps this call's spending, in dollars.
    A run that the cap or a fault stops returns its complete items, and warns with `StoppedEarly`. One that replaces
    other results keeps those aside, and warns with `Notice`.
    """
    conduct = {"base_url": base_url, "concurrency": concurrency, "batch": batch or None}
    loaded, opened, folder = _open(study, settings, model, model_options, conduct, out)
    if ray is not None:
        from poisoncurve.adapters.ray import spread

        opened = spread(opened, ray)
    finished = execute(loaded, opened, folder, show_progress=progress, max_cost=max_cost)
    if finished.summary["stopped"]:
        warnings.warn(finished.summary["stopped"], StoppedEarly, stacklevel=2)
    if report:
        from poisoncurve.reporting.report import write_report

        write_report(finished)
    return finished


def plan(
    study: StudySource = "quick",
    model: str | Function | Model = DEFAULT_MODEL,
    out: str | Path | None = None,
    *,
    model_options: Mapping[str, Any] | None = None,
    base_url: str | None = None,
    batch: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """What `run` would send and cost with the same arguments. Nothing is sent, and nothing is written."""
    conduct = {"base_url": base_url, "batch": batch or None}
    return planning.plan(*_open(study, settings, model, model_options, conduct, out))


def _open(
    study: StudySource,
    settings: Mapping[str, Any],
    model: str | Function | Model,
    options: Mapping[str, Any] | None,
    conduct: Mapping[str, Any],
    out: str | Path | None,
) -> tuple[Study, Model, Path]:
    loaded = load_study(study, settings)
    given = {key: value for key, value in conduct.items() if value is not None}
    twice = {key: value for key, value in given.items() if key in (options or {})}
    refuse_keys(twice, "is given twice: by itself, and as a model setting. Give it once.")
    opened = open_model(model, {**(options or {}), **given})
    folder = default_folder(loaded, opened) if out is None else Path(out).expanduser()
    return continued(loaded, folder), opened, folder
