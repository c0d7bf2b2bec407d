"""One study on one model, from the survey to the derived files."""

import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from poisoncurve import __version__
from poisoncurve.adapters import Model
from poisoncurve.arms import Arm
from poisoncurve.errors import InputError, RunError
from poisoncurve.records import Chore, Condition
from poisoncurve.runner import budget, origins
from poisoncurve.runner.data_files import data_files
from poisoncurve.runner.folder import FORMAT, Run, claim, improves, save
from poisoncurve.runner.ledger import Ledger, amount
from poisoncurve.runner.outlook import look_ahead, survey_and_sample
from poisoncurve.runner.progress import progress
from poisoncurve.runner.results import Results
from poisoncurve.runner.schedule import Scheduler, replay, units
from poisoncurve.runner.signals import stopping_on_signals
from poisoncurve.runner.spot_check import SpotCheck
from poisoncurve.runner.spot_sample import SpotSample
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey
from poisoncurve.runner.trial import new_errand
from poisoncurve.study import Study

_RECORDED = ("name", "endpoint", "window", "simulated", "served", "variant", "retry_tokens", "usual_retry_tokens")
"""What the summary keeps of the model. With these, `show` finds the stored replies again."""
_SHORT_PATIENCE = 0.25
_LONG_PATIENCE = 60
"""Seconds for which a signal waits for the next reply. The long one is for a paid call that an interrupt would lose."""


def execute(
    study: Study, model: Model, folder: Path, *, show_progress: bool = False, max_cost: float | None = None
) -> Run:
    """Sends what the folder lacks, and writes study.yaml, trials.jsonl and summary.json.

    A run that stops early keeps its complete items, and gives the cause as `stopped`. With none it raises RunError.
    """
    if max_cost is not None and not (isinstance(max_cost, int | float) and 0 <= max_cost < math.inf):
        raise InputError(f"--max-cost must be a number of dollars, 0 or more, not {max_cost!r}.")
    arms = study.build_arms(model)
    with claim(folder, model, study) as store:
        ledger = Ledger(model, max_cost)
        sample = SpotSample(ledger, store, study.design.repeats)
        found = _prepare(study, arms, ledger, store, sample, max_cost)
        data = data_files(study, folder)
        sending = _Sending(study, arms, found, ledger, store, show_progress)
        patience = _SHORT_PATIENCE if model.meter or model.free else _LONG_PATIENCE
        with _telling_the_spend(ledger, show_progress), stopping_on_signals(patience) as stop:
            sending.scheduler.checkpoint = stop.check
            stopped = sending.send(sample)
            stop.check()
            trials = sending.results.rows()
            if not improves(folder, study, trials, stopped is not None):
                cause = stopped or f"No trial was answered ({trials[0]['outcome']}). {trials[0]['detail']}".strip()
                raise RunError(cause)
            if stopped:
                complete = len(trials) // sending.trials_per_item
                stopped += f" The results are of the {complete:,} complete items, of {study.design.items:,}."
            ending = {"data": data, "stopped": stopped, "skipped": found.skipped}
            run = Run(folder, trials, _summary(study, trials, sending) | ending)
            save(run, study)
    return run


def _prepare(
    study: Study, arms: Mapping[str, Arm], ledger: Ledger, store: Store, sample: SpotSample, max_cost: float | None
) -> Survey:
    """Surveys the study, fills the spot check's sample, and has a dear run approved. Nothing is sent."""
    model = ledger.model
    model.attach(store, study.task.tokenizer.count)
    meter = model.meter
    if meter:
        if store.note("pending") and not meter.options.batch:
            raise InputError("This folder has batches at the service that are paid for. Add --batch to collect them.")
        meter.open(max_cost)
    if meter is None or meter.free or max_cost is not None:
        return survey_and_sample(study, arms, ledger, sample)
    outlook = look_ahead(study, arms, ledger, store, sample)
    budget.approve(outlook, sample.expected_cost(), model, meter)
    return outlook.survey


class _Sending:
    """The part of a run that talks to the model: the spot check, the chores, and then the trials."""

    def __init__(
        self, study: Study, arms: Mapping[str, Arm], found: Survey, ledger: Ledger, store: Store, show_progress: bool
    ) -> None:
        self.results = Results(ledger)
        self.scheduler = Scheduler(ledger.model, store, self.results.add, ledger)
        self.spot_check = SpotCheck(self.scheduler)
        self.scheduler.before_first_call = self.spot_check.before_first_call
        self.trials_per_item = study.design.repeats * len(arms) * len(found.conditions)
        self._study = study
        self._arms = arms
        self._found = found
        self._show_progress = show_progress
        self._had_replies = len(store) > 0

    def send(self, sample: SpotSample) -> str | None:
        """Fills `results`. Gives the cause if the run stopped early, and then keeps only the complete items."""
        chores_done = False
        try:
            with closing(self.scheduler):
                self.spot_check.run(sample)
                self._do_chores()
                chores_done = True
                self._do_trials()
        except RunError as error:
            if chores_done:
                self._add_stored()
            self.results.keep_complete_items(self.trials_per_item)
            return str(error)
        if self.scheduler.model.cut:
            self._add_stored()
        return None

    def _do_chores(self) -> None:
        for chores in _chores(self._study, self._arms, self._found.conditions):
            with self._progress(len(chores), "preparations"):
                self.scheduler.run([new_errand(chore, self.scheduler.model)] for chore in chores)

    def _do_trials(self) -> None:
        work = units(self._study, self._arms, self.scheduler.model, self._found)
        if self.scheduler.ledger.capped:
            work = budget.Ration(self.scheduler).units(work, per_block=len(self._found.conditions))
        with self._progress(self._study.design.items * self.trials_per_item, "trials"):
            self.scheduler.run(work)

    @contextmanager
    def _progress(self, total: int, noun: str) -> Iterator[None]:
        with progress(total, noun, self._show_progress, self.scheduler.has_sent()) as advance:
            self.results.advance = advance
            try:
                yield
            finally:
                self.results.advance = lambda: None

    def _add_stored(self) -> None:
        """Finishes the trials whose replies are stored. Only an earlier run can have any beyond the blocks begun.

        If some length has proved cut, finished trials are replayed too, as their replies may have come before that.
        """
        scheduler = self.scheduler
        for unit in units(self._study, self._arms, scheduler.model, self._found):
            if not self._had_replies and unit[0].place > scheduler.furthest:
                break
            scheduler.checkpoint()
            for trial in unit:
                settled = trial.number in self.results and not scheduler.model.cut
                if not settled and not replay(trial, scheduler.model, scheduler.store):
                    self.results.add(trial)


def _chores(study: Study, arms: Mapping[str, Arm], conditions: Sequence[Condition]) -> Iterator[list[Chore]]:
    """In stages, each made only when the last is done: an arm's may rest on the task's."""
    chores = list(study.task.chores(study.design.max_output_tokens))
    if chores:
        yield chores
    for arm in arms.values():
        chores = list(arm.chores(conditions))
        if chores:
            yield chores


@contextmanager
def _telling_the_spend(ledger: Ledger, show_progress: bool) -> Iterator[None]:
    """Says what was spent, however the work ends. An error that users see as one line carries it in that line."""
    try:
        yield
    except BaseException as error:
        bill = ledger.bill()
        if bill is None:
            raise
        spent = f"Spent now: {amount(bill)}."
        if isinstance(error, InputError | RunError):
            error.args = (f"{str(error).rstrip('. ')}. {spent}",)
            raise
        if isinstance(error, OSError):  # such as a full disk under the results
            raise RunError(f"{error}. Stored replies are kept: mend this, and run again. {spent}") from error
        _say(spent)
        raise
    bill = ledger.bill()
    if show_progress and bill and bill["calls"]:  # here, as the report is yet to be written and that may fail
        _say(f"Sending is over. The bill: {amount(bill)}.")


def _say(line: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(line, file=sys.stderr, flush=True)


def _summary(study: Study, trials: list[dict[str, Any]], sending: _Sending) -> dict[str, Any]:
    from poisoncurve.evaluators.summary import summarise

    scheduler = sending.scheduler
    model = scheduler.model
    replies = sending.results.origins(scheduler.bought)
    return {
        "format": FORMAT,
        "version": __version__,
        "study": study.design.name,
        "description": study.design.description,
        "model": {key: getattr(model, key) for key in _RECORDED}
        | {"options": {key: v if isinstance(v, str) else json.dumps(v) for key, v in model.given.items()}},
        "items": study.design.items,
        "share": study.design.share,
        "trials": len(trials),
        "calls_now": scheduler.calls,
        "spent_now": scheduler.ledger.spent(),
        "bill_now": scheduler.ledger.bill(),
        **sending.results.totals(),
        **origins.describe(replies, model.served),
        "spot_check": sending.spot_check.summary(),
        "service": model.account(),
        "caveats": [*model.caveats(), *origins.caveats(replies), *sending.spot_check.caveats(replies)],
        **summarise(trials),
    }
