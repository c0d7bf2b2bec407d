"""Runs a study on a local model while reading its attention."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from poisoncurve.adapters.hf.engine import Job
from poisoncurve.adapters.hf.model import LocalModel
from poisoncurve.adapters.hf.rotary import Rotation, rotations
from poisoncurve.adapters.hf.tap import readable
from poisoncurve.arms import build_arm
from poisoncurve.errors import InputError
from poisoncurve.probes.attention import FILE, FORMAT, fingerprint
from poisoncurve.probes.attention.measure import measure
from poisoncurve.probes.attention.store import Measurements
from poisoncurve.probes.attention.summary import summarise
from poisoncurve.probes.heads import Head, retrieval_scores, top_heads
from poisoncurve.records import FAILED, Instance, Reply, Request, digest
from poisoncurve.runner.execute import execute
from poisoncurve.runner.folder import Run, claim
from poisoncurve.runner.progress import progress
from poisoncurve.runner.survey import survey
from poisoncurve.sources.files import write_text
from poisoncurve.study import Study, load_study

_SHORT = 1.5
"""Heads are chosen on the conditions within this factor of the shortest, so longer ones can be added later."""
_STAND_IN = {"sentences": 8, "items": 1}
"""Makes the development items of a study that has none which fit the window and have known evidence."""


class WatchedModel(LocalModel):
    """Measures each reply as it is generated, and remembers the requests whose replies were stored already."""

    store: Measurements
    heads: Sequence[Head] = ()

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__(name, options)
        self.given = dict(options)
        self.asked: dict[tuple[str, int], Request] = {}

    @cached_property
    def rotations(self) -> dict[int, Rotation]:
        return rotations(self.checkpoint.network)

    def key(self, request: Request) -> str:
        if request.instance and len(request.haystack):
            self.asked[request.prompt_hash, request.repeat] = request
        return super().key(request)

    def place(self, request: Request) -> str:
        """Where a request's measurement is stored."""
        return digest(super().key(request), request.instance and request.instance.gold, self.heads)

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        for request, reply, job in self.decode(requests, watch=True):
            self.keep(request, job)
            yield request, reply

    def keep(self, request: Request, job: Job | None) -> None:
        if job and job.trace and request.instance and len(request.haystack):
            self.store.put(self.place(request), measure(self.chat, request, job, self.heads, self.rotations))


def probe(study: Study, model: WatchedModel, folder: Path, heads: int, dev_items: int, show_progress: bool) -> Run:
    """Runs and measures what the folder lacks, and writes the run's files and attention.json."""
    own = _development(study, model, dev_items)
    requests = own or _development(load_study("attention", _STAND_IN | {"tokenizer": model.name}), model, dev_items)
    with claim(folder, model):  # another model's folder, or a model that cannot be read, is refused before any writing
        if not (folder / FILE).exists():
            readable(model.checkpoint.network)
    with Measurements(folder) as model.store:
        scores = _retrieval_scores(model, requests, show_progress)
        model.heads = top_heads(scores, heads)
        run = execute(study, model, folder, show_progress=show_progress)
        with claim(folder, model):
            # An answer that took several calls does not come from any one pass.
            asked = {
                number: request
                for number, row in enumerate(run.rows)
                if _arm_calls(row) == 1 and row["outcome"] not in FAILED
                if (request := model.asked.get((row["prompt_hash"], row["repeat"])))
            }
            _replay(model, {request: run.rows[n]["reply"] for n, request in asked.items()}, show_progress)
            summary = summarise(run, asked, lambda request: model.store.get(model.place(request)))
            retrieval = {"items": len(requests), "own": bool(own), "scores": scores.round(4).tolist()}
            summary |= {"format": FORMAT, "trials": fingerprint(run), "heads": model.heads, "retrieval": retrieval}
            write_text(folder / FILE, json.dumps(summary, allow_nan=False) + "\n")
    return run


def _arm_calls(row: Mapping[str, Any]) -> int:
    """A second try takes the place of the first, and a follow-up changes nothing in the pass that gave the reply."""
    return row["calls"] - row["retries"] - (row["follow_up"] is not None)


def _development(study: Study, model: LocalModel, items: int) -> list[Request]:
    """Up to `items` requests of the development split, from the study's shortest conditions in turn."""
    conditions, task = survey(study, study.build_arms(model), model).conditions, study.task
    if task.staged:
        return []
    firsts = [task.block(0, condition)[0] for condition in conditions]
    usable = [first for first in firsts if first.gold]
    shortest = min((first.tokens for first in usable), default=0)
    short = [first.condition for first in usable if first.tokens <= _SHORT * shortest]
    instances: list[Instance] = []
    with suppress(InputError):  # a user's file may have no development split
        for number, condition in zip(range(-(-items // task.share)), cycle(short)):
            instances += task.block(number, condition, "dev", items, at_most=True)
    raw = build_arm("raw", task, study.design.max_output_tokens, study.arm_options, model)
    requests = (next(raw.ask(instance)) for instance in instances if instance.gold)
    # A gate may fit a context into the window that the model cannot read whole.
    return [request for request in requests if not model.window or model.needs(request) <= model.window]


def _retrieval_scores(model: WatchedModel, requests: Sequence[Request], show_progress: bool) -> NDArray[Any]:
    key = digest("retrieval", [model.place(request) for request in requests])
    if (found := model.store.get(key)) is None:
        with progress(len(requests), "development items", shown=show_progress) as advance:
            model.store.put(key, found := {"scores": retrieval_scores(model, requests, advance)})
    return found["scores"]


def _replay(model: WatchedModel, replies: Mapping[Request, str], show_progress: bool) -> None:
    """Measures the replies that an earlier run stored, by leading the model through the same words."""
    missing = [request for request in replies if model.place(request) not in model.store]
    with progress(len(missing), "stored replies", shown=show_progress and bool(missing)) as advance:
        for start in range(0, len(missing), model.appetite):
            for request, _, job in model.decode(missing[start : start + model.appetite], watch=True, replay=replies):
                model.keep(request, job)
                advance()
