"""One study on one model, from the survey to the derived files."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from poisoncurve import __version__
from poisoncurve.adapters import Model
from poisoncurve.arms import Arm
from poisoncurve.errors import InputError, RunError
from poisoncurve.records import Chore, Condition
from poisoncurve.runner import budget
from poisoncurve.runner.folder import FORMAT, Run, claim, improves, save
from poisoncurve.runner.plan import look_ahead
from poisoncurve.runner.progress import progress
from poisoncurve.runner.results import Results
from poisoncurve.runner.schedule import Scheduler, replay, units
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey, survey
from poisoncurve.runner.trial import Trial, new_errand
from poisoncurve.study import Study


def execute(
    study: Study, model: Model, folder: Path, *, show_progress: bool = False, max_cost: float | None = None
) -> Run:
    """Sends what the folder lacks, and writes study.yaml, trials.jsonl and summary.json.

    A run that stops early keeps its complete items, and gives the cause as `stopped`. With none it raises RunError.
    """
    if max_cost is not None and not (isinstance(max_cost, int | float) and 0 <= max_cost < math.inf):
        raise InputError(f"--max-cost must be a number of dollars, 0 or more, not {max_cost!r}.")
    arms, design = study.build_arms(model), study.design
    with claim(folder, model, study) as store:
        found = _prepare(study, arms, model, store, max_cost)
        per_item, had_replies, stopped = design.repeats * len(arms) * len(found.conditions), len(store) > 0, None
        results = Results(model)
        scheduler, ready = Scheduler(model, store, results.add), False
        try:
            with closing(scheduler):
                for chores in _chores(study, arms, found.conditions):
                    with progress(len(chores), "preparations", show_progress, scheduler.has_sent()) as results.advance:
                        scheduler.run([new_errand(chore, model)] for chore in chores)
                ready, work = True, units(study, arms, model, found)
                if model.meter and max_cost is not None and not model.meter.free:
                    work = budget.rationed(work, len(found.conditions), scheduler, model.meter)
                with progress(
                    design.items * per_item, "trials", show_progress, scheduler.has_sent()
                ) as results.advance:
                    scheduler.run(work)
        except RunError as error:
            stopped, results.advance = str(error), lambda: None
            if ready:
                _add_stored(units(study, arms, model, found), scheduler, results, had_replies)
            results.keep_complete_items(per_item)
        trials = results.rows()
        if not improves(folder, study, trials, stopped is not None):
            cause = stopped or f"No trial was answered ({trials[0]['outcome']}). {trials[0]['detail']}".strip()
            raise RunError(cause)
        if stopped:
            stopped += f" The results are of the {len(trials) // per_item:,} complete items, of {design.items:,}."
        ending = {"stopped": stopped, "skipped": found.skipped}
        run = Run(folder, trials, _summary(study, model, trials, scheduler, results.totals()) | ending)
        save(run, study)
    return run


def _prepare(study: Study, arms: Mapping[str, Arm], model: Model, store: Store, max_cost: float | None) -> Survey:
    model.attach(store, study.task.tokenizer.count)
    if (meter := model.meter) is None:
        return survey(study, arms, model)
    if store.note("pending") and not meter.options.batch:
        raise InputError("This folder has batches at the service that are paid for. Add --batch to collect them.")
    meter.open(max_cost)
    if meter.free or max_cost is not None:
        budget.announce(meter)
        return survey(study, arms, model)
    outlook = look_ahead(study, arms, model, store)
    budget.approve(outlook, model, meter)
    return outlook.survey


def _chores(study: Study, arms: Mapping[str, Arm], conditions: Sequence[Condition]) -> Iterator[list[Chore]]:
    """In stages, each made only when the last is done: an arm's may rest on the task's."""
    if chores := list(study.task.chores(study.design.max_output_tokens)):
        yield chores
    for arm in arms.values():
        if chores := list(arm.chores(conditions)):
            yield chores


def _add_stored(work: Iterator[list[Trial]], scheduler: Scheduler, results: Results, beyond: bool) -> None:
    """Finishes the trials whose replies are stored. Only an earlier run can have any `beyond` the blocks begun."""
    for unit in work:
        if not beyond and unit[0].place > scheduler.furthest:
            break
        for trial in unit:
            if trial.number not in results and not replay(trial, scheduler.model, scheduler.store):
                results.add(trial)


def _summary(
    study: Study, model: Model, trials: list[dict[str, Any]], scheduler: Scheduler, totals: Mapping[str, Any]
) -> dict[str, Any]:
    from poisoncurve.evaluators.summary import summarise

    if model.meter:  # it has also counted the calls that were no trial's reply
        spent = model.meter.billed if model.meter.price or not scheduler.calls else None
    else:
        spent = None if totals["cost"] is None and scheduler.calls and not scheduler.spent else scheduler.spent
    return {
        "format": FORMAT,
        "version": __version__,
        "study": study.design.name,
        "description": study.design.description,
        "model": {key: getattr(model, key) for key in ("name", "endpoint", "window", "simulated", "served", "variant")}
        | {"options": {key: v if isinstance(v, str) else json.dumps(v) for key, v in model.given.items()}},
        "items": study.design.items,
        "share": study.design.share,
        "trials": len(trials),
        "calls_now": scheduler.calls,
        "spent_now": spent,
        **totals,
        "service": model.account(),
        "caveats": model.caveats(),
        **summarise(trials),
    }
