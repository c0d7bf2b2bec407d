"""The calls of one finished trial, made again from the study and the stored replies."""

from typing import Any

from poisoncurve.adapters import Model
from poisoncurve.arms import Setup
from poisoncurve.errors import InputError
from poisoncurve.records import Instance, Reply, Request
from poisoncurve.runner.folder import Run
from poisoncurve.runner.schedule import replay
from poisoncurve.runner.store import Store
from poisoncurve.runner.trial import new_errand, new_trial
from poisoncurve.study import Study


def rebuild(run: Run, number: int) -> list[tuple[Request, Reply | None]]:
    """Each request with its reply. The list ends at a reply that the folder lacks, since later requests rest on it.

    Raises InputError if the prompts cannot be made again, as when the trial's arm is not installed.
    """
    row, study = run.rows[number], run.study
    model = _as_recorded(run.summary["model"])
    arm = study.build_arm(row["arm"])
    with Store(run.folder, write=False) as store:
        for chore in study.task.chores(study.design.max_output_tokens):
            if replay(new_errand(chore, model), model, store):
                raise InputError(f"The model wrote this study's contexts, and {store.path} lacks its replies.")
        if instance := _instance(study, row):
            trial = new_trial(study, model, row["arm"], arm, instance, row["repeat"])
            replay(trial, model, store)
            if trial.requests[0].prompt_hash == row["prompt_hash"]:
                return list(zip(trial.requests, [*trial.replies, None], strict=False))[: row["calls"]]
    raise InputError("The study's data or tokenizer is not what it was in the run.")


def _as_recorded(recorded: dict[str, Any]) -> Model:
    """A model that answers nothing, and looks for replies where the run's model stored them."""
    model = Model(recorded["name"], recorded["variant"], recorded["window"])
    model.retry_tokens = recorded.get("retry_tokens")
    model.usual_retry_tokens = recorded.get("usual_retry_tokens", 0)
    model.may_say_nothing = True  # a trial that a blank reply ended has no later calls to show
    return model


def _instance(study: Study, row: dict[str, Any]) -> Instance | None:
    if row["condition"] not in study.task.conditions:
        return None
    for instance in study.task.block(int(row["cluster"]), row["condition"]):
        if (instance.item, instance.id) == (row["item"], row["instance"]):
            # An arm that chose by the model's inner states has noted what it kept. It is offered nothing else.
            kept = row["details"].get("kept")
            return Setup(study.task, 0, None, {}, None).narrow(instance, kept)[0] if kept else instance
    return None
