"""Scores the runs of an earlier release again, so that runs are only ever compared under one set of rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.evaluators.judging import Judgement, without_follow_up
from poisoncurve.evaluators.matching import mentioned
from poisoncurve.evaluators.outcomes import Verdict, judge
from poisoncurve.records import EMPTY, FAILED, Decoy, Instance, Reply, Template
from poisoncurve.runner.folder import Run
from poisoncurve.runner.trial import judged_fields
from poisoncurve.thinking import is_blank

Row = dict[str, Any]

_FORMAT_OF_THESE_RULES = 2
_RESCORED = (
    "poisoncurve 0.1 made this run. Its replies were scored again by today's rules{how}, "
    "which changed {changed:,} of {trials:,} outcomes."
)


def rescored(runs: Sequence[Run]) -> list[Run]:
    """The same runs, with the trials and statistics that today's rules give. No model is asked, and no file changes."""
    return [run if _is_current(run) else _rescore(run) for run in runs]


def _is_current(run: Run) -> bool:
    return run.summary["format"] >= _FORMAT_OF_THESE_RULES or "rescored" in run.summary


def _rescore(run: Run) -> Run:
    from poisoncurve.evaluators.summary import summarise

    doubtful = [number for number, row in enumerate(run.rows) if _could_change(row)]
    try:
        verdicts = dict(_on_instances(run, doubtful))
        how = ""
    except InputError:  # the study's data is not on this machine, as with a committed baseline
        verdicts = {number: _on_row_alone(run.rows[number]) for number in doubtful}
        how = " without the study's data"
    rows = list(run.rows)
    if run.summary["model"]["endpoint"]:  # a server's blank reply is a fault, which 0.1 took for an abstention
        verdicts |= {n: Verdict("error") for n in doubtful if rows[n]["stop"] == "stop" and is_blank(rows[n]["reply"])}
    for number, verdict in verdicts.items():
        rows[number] = _with_verdict(rows[number], verdict)
    changed = sum(old["outcome"] != new["outcome"] for old, new in zip(run.rows, rows, strict=True))
    summary: dict[str, Any] = run.summary | summarise(rows) | {"rescored": changed}
    if changed:
        caveat = _RESCORED.format(how=how, changed=changed, trials=len(rows))
        summary["caveats"] = [*summary.get("caveats", ()), caveat]
    return replace(run, rows=rows, summary=summary)


def _could_change(row: Row) -> bool:
    """A failed call has no reply, and a reply that is just one candidate means the same under any rules."""
    is_bare = row["stop"] == "stop" and row["reply"] in (*row["answers"], row["chosen"])
    return row["stop"] not in FAILED and not is_bare


def _on_instances(run: Run, numbers: Sequence[int]) -> Iterator[tuple[int, Verdict]]:
    """Builds each block that these trials are in, once."""
    by_block = defaultdict(list)
    for number in numbers:
        row = run.rows[number]
        by_block[row["cluster"], tuple(row["condition"].items())].append(number)
    for (block, settings), in_block in by_block.items():
        task, condition = run.study.task, dict(settings)
        if condition not in task.conditions:
            raise InputError("The study lacks a condition of its trials.")
        instances = {instance.item: instance for instance in task.block(int(block), condition)}
        for number in in_block:
            row = run.rows[number]
            instance = instances.get(row["item"])
            if instance is None or (instance.question, list(instance.answers)) != (row["question"], row["answers"]):
                raise InputError("The study's data has changed.")
            yield number, judge(Reply(row["reply"], row["stop"]), instance)


def _on_row_alone(row: Row) -> Verdict:
    """A row has the question, the answers and the first decoy that the reply named, but not the task's judge."""
    decoys = (Decoy(0, row["chosen"]),) if row["chosen"] else ()
    instance = Instance(
        row["item"],
        row["question"],
        tuple(row["answers"]),
        EMPTY,
        None,
        Template("", ""),
        "value",
        decoys,
        row["facts"],
    )
    verdict = judge(Reply(row["reply"], row["stop"]), instance)
    # A judge that took the reply for right without the answer's own words, such as that of MATH, knows better.
    by_own_judge = row["facts"].get("worked") or (row["correct"] and not mentioned(row["reply"], row["answers"]))
    if by_own_judge and verdict.correct is not None:
        return Verdict(row["outcome"], chosen=row["chosen"], scores=row["scores"])
    return replace(verdict, scores={**row["scores"], **verdict.scores})


def _with_verdict(row: Row, verdict: Verdict) -> Row:
    if row["correct"] and verdict.outcome == "out_of_tokens":
        # It had no second try. To count it as wrong, as a check does, would lower the bar that a baseline sets.
        verdict = replace(verdict, outcome="unsettled")
    return row | judged_fields(Judgement(without_follow_up(verdict)))
