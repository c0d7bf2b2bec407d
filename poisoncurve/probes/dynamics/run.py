"""Asks for the replies, measures what is missing, and writes dynamics.jsonl and dynamics.json."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from poisoncurve import __version__
from poisoncurve.arms import Answer, Setup
from poisoncurve.arms.angles import stated
from poisoncurve.arms.base import Dialogue
from poisoncurve.errors import InputError, brief, notify
from poisoncurve.evaluators.corrections import analyse
from poisoncurve.evaluators.judging import judged
from poisoncurve.evaluators.matching import mentioned
from poisoncurve.evaluators.outcomes import Verdict
from poisoncurve.probes.dynamics import FORMAT, MAX_CONTEXTS, ROWS, SUMMARY, VECTORS
from poisoncurve.probes.dynamics.cases import Case, cases
from poisoncurve.records import Instance, Reply, Request, digest
from poisoncurve.runner import earlier
from poisoncurve.runner.folder import STUDY, claim
from poisoncurve.runner.progress import progress
from poisoncurve.runner.retry import with_retries
from poisoncurve.runner.schedule import Scheduler
from poisoncurve.runner.store import Store
from poisoncurve.runner.trial import Errand, Trial, new_errand
from poisoncurve.settings import refuse_keys
from poisoncurve.sources.files import read_lines, read_text, replacing, write_text
from poisoncurve.study import Study

_SUMMARY_KINDS = {
    "study": str,
    "settings": str,
    "model": dict,
    "contexts": int,
    "failed_only": bool,
    "unanswered": dict,
}


class Dynamics(NamedTuple):
    """`rows` are the lines of dynamics.jsonl, and `summary` is dynamics.json."""

    folder: Path
    rows: list[dict[str, Any]]
    summary: dict[str, Any]


def probe(
    study: Study,
    model: Any,
    folder: Path,
    *,
    contexts: int = MAX_CONTEXTS,
    failed_only: bool = False,
    shown: bool = False,
) -> Dynamics:
    """Measures up to `contexts` passages of each instance. With `failed_only`, only where closed-book is wrong."""
    if not 1 <= contexts <= MAX_CONTEXTS:
        raise InputError(f"The number of contexts is from 1 to {MAX_CONTEXTS}, not {contexts}.")
    task, limit = study.task, study.design.max_output_tokens
    setup = Setup(task, limit, None, {}, model)
    _refuse_without_replies(folder)
    with claim(folder, model) as store:
        with closing(Scheduler(model, store, lambda trial: None)) as scheduler:
            scheduler.run([new_errand(chore, model)] for chore in task.chores(limit))
        questions = [list(cases(setup, one, contexts)) for c in task.conditions for one in task.instances(c)]
        if not (questions := [found for found in questions if found]):
            raise InputError("This study's haystacks are empty, so there is no context to measure.")
        ask = partial(_ask, model, store, task.tokenizer.count, shown)
        replies = ask({found[0].before: found[0].instance for found in questions}, "closed-book replies")
        right = [replies[found[0].before.prompt_hash].verdict.correct for found in questions]
        chosen = [
            case for found, ok in zip(questions, right, strict=True) if not (failed_only and ok) for case in found
        ]
        replies |= ask({case.after: case.instance for case in chosen}, "replies with context")
        rows, unanswered = _measure(model, folder / VECTORS, chosen, replies, shown)
        summary = {
            "format": FORMAT,
            "version": __version__,
            "study": study.design.name,
            "settings": study.to_yaml(),
            "model": {"name": model.name, "variant": model.variant, "options": dict(model.given)},
            "contexts": contexts,
            "failed_only": failed_only,
            "questions": len(questions),
            "right_closed_book": right.count(True),
            "cases": len(rows),
            "unanswered": unanswered,
            **analyse(rows),
        }
        notice = _keep_replaced(folder, rows)
        write_text(folder / ROWS, "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
        write_text(folder / SUMMARY, json.dumps(summary, indent=1) + "\n")
    if notice:
        notify(notice)
    return Dynamics(folder, rows, summary)


def refuse_arm_settings(study: Study, overrides: Mapping[str, Any]) -> None:
    """The probe makes its own prompts and asks each once, so an override of the arms would change nothing."""
    arm_keys = {"arms", "repeats", *study.arm_options} - study.task.values.keys()
    unused = {key: value for key, value in overrides.items() if key in arm_keys}
    refuse_keys(unused, "has no effect on error dynamics, which uses no arms and no repeats. Leave it out.")


def _refuse_without_replies(folder: Path) -> None:
    names = [name for name in (SUMMARY, ROWS) if (folder / name).exists()]
    if not names:
        return
    with Store(folder, write=False, quiet=True) as store:
        if not len(store) and not store.note("salvaged"):
            raise InputError(f"{folder} has a {names[0]} without its replies, and would lose it. Choose another --out.")


def _keep_replaced(folder: Path, rows: Sequence[dict[str, Any]]) -> str | None:
    """Copies the folder's results aside, unless `rows` have all of their cases. Gives what to tell the user, if so."""
    try:
        before = load(folder)
    except InputError:
        return f"{folder / ROWS} or {SUMMARY} was damaged. They are kept in {earlier.keep(folder, [SUMMARY, ROWS])}."
    if before is None or {row["case"] for row in before.rows} <= {row["case"] for row in rows}:
        return None
    summary = before.summary
    kept = earlier.keep(folder, [SUMMARY, ROWS])
    write_text(kept / STUDY, summary["settings"])
    flags = ["--contexts", str(summary["contexts"]), *(["--failed-only"] if summary["failed_only"] else [])]
    return (
        f"{folder} held {len(before.rows):,} cases and now holds {len(rows):,}. The earlier results are "
        f"kept in {kept}. To bring them back: {earlier.command('dynamics', kept, summary['model'], *flags)}"
    )


def load(folder: str | Path) -> Dynamics | None:
    """The probe's results in a folder, or None if it has none."""
    folder = Path(folder).expanduser()
    if not (folder / SUMMARY).is_file():
        return None
    try:
        summary = json.loads(read_text(folder / SUMMARY))
        rows = [json.loads(line) for line in read_lines(folder / ROWS)]
        later = summary["format"] > FORMAT
        if not later:
            _check_whole(summary, rows)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder / ROWS} or {SUMMARY} is damaged ({brief(error)}). Run `poisoncurve dynamics` again."
        ) from None
    if later:
        raise InputError(f"{folder / SUMMARY} was written by a later poisoncurve. Upgrade to open it.")
    return Dynamics(folder, rows, summary)


def _check_whole(summary: dict[str, Any], rows: list[Any]) -> None:
    for key, kind in _SUMMARY_KINDS.items():
        if not isinstance(summary[key], kind):
            raise TypeError(f"{key} is no {kind.__name__}")
    cases_read = sum(isinstance(row, dict) and "case" in row for row in rows)
    if not cases_read == len(rows) == summary["cases"]:
        raise ValueError(f"{cases_read:,} cases of {summary['cases']:,}")


class _Scored(NamedTuple):
    reply: Reply
    verdict: Verdict


def _ask(
    model: Any, store: Store, count: Callable[[str], int], shown: bool, asked: Mapping[Request, Instance], noun: str
) -> dict[str, _Scored]:
    """The judged reply to each request, by its prompt's hash. They are stored as a run's are, and shared with it."""
    different = {request.prompt_hash: (request, instance) for request, instance in asked.items()}
    replies = {}

    def trial(request: Request, instance: Instance) -> Trial:
        def dialogue() -> Dialogue:
            reply = yield request
            return Answer(reply, None, judgement=(yield from judged(reply, instance, count)))

        return Trial(0, instance, "", 0, with_retries(dialogue(), model))

    with progress(len(different), noun, shown) as advance:

        def finished(ended: Trial | Errand) -> None:
            assert isinstance(ended, Trial) and ended.answer is not None
            replies[ended.requests[0].prompt_hash] = _Scored(ended.answer.reply, ended.judgement.verdict)
            advance()

        with closing(Scheduler(model, store, finished)) as scheduler:
            scheduler.run([trial(request, instance)] for request, instance in different.values())
    return replies


def _measure(
    model: Any, home: Path, chosen: Sequence[Case], replies: dict[str, _Scored], shown: bool
) -> tuple[list[dict[str, Any]], Counter[str]]:
    """A row for each case whose two calls were answered, and a count of the others."""
    from poisoncurve.probes.dynamics.measure import Meter

    meter, rows, unanswered = Meter(model), [], Counter[str]()
    with progress(len(chosen), "cases", shown) as advance:
        for instance, group in groupby(chosen, key=lambda case: case.instance):
            own = list(group)
            encoded: dict[str, Any] = {}
            given = {one.prompt_hash: replies[one.prompt_hash] for case in own for one in (case.before, case.after)}
            answers = {prompt: stated(one.reply, instance) for prompt, one in given.items()}
            for case in own:
                before, after = (_outcome(given[one.prompt_hash], one) for one in (case.before, case.after))
                if missing := [side["outcome"] for side in (before, after) if side["correct"] is None]:
                    unanswered[missing[0]] += 1
                else:
                    texts = [instance.answers[0], answers[case.before.prompt_hash], answers[case.after.prompt_hash]]
                    key = digest(FORMAT, model.variant, case.after.prompt_hash, case.position, texts)[:20]
                    if (fields := _kept(home / f"{key}.npz")) is None:
                        encoded = encoded or meter.encode([instance.answers[0], *answers.values()])
                        fields, vectors = meter.measure(case, *(encoded[text] for text in texts))
                        with replacing(home / f"{key}.npz") as draft:
                            np.savez(draft, fields=json.dumps(fields).encode(), allow_pickle=False, **vectors)
                    rows.append({"case": key, **_about(case), "before": before, "after": after, **fields})
                advance()
    return rows, unanswered


def _kept(path: Path) -> dict[str, Any] | None:
    """What was measured before. A file that is damaged is measured again."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return json.loads(arrays["fields"].item())
    except (FileNotFoundError, BadZipFile, EOFError, ValueError, KeyError):
        return None


def _outcome(scored: _Scored, request: Request) -> dict[str, Any]:
    """`misled` says whether the reply gives the value of a decoy that was in its prompt."""
    reply, verdict = scored
    shown = request.instance.decoys if request.instance else ()
    misled = not verdict.correct and bool(mentioned(verdict.answer, [decoy.value for decoy in shown]))
    return {"reply": reply.text, "outcome": verdict.outcome, "correct": verdict.correct, "misled": misled}


def _about(case: Case) -> dict[str, Any]:
    instance = case.instance
    return {
        "item": instance.item,
        "cluster": instance.cluster,
        "condition": instance.condition,
        "question": instance.question,
        "answers": list(instance.answers),
        "context": case.after.haystack[case.position].text,
        "role": case.role,
        "contexts": len(case.after.haystack),
    }
