"""The rho predictor's training set, and the predictor that it gives: trained once, then kept."""

import os
import sys
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import Field

from poisoncurve.arms.base import Setup
from poisoncurve.errors import InputError
from poisoncurve.evaluators.geometry import geometry
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import Chore, Condition, Indices, Instance, Reply, Request, digest
from poisoncurve.retrieval import load_scorer, top
from poisoncurve.settings import Count, Options
from poisoncurve.sources.files import cache_folder
from poisoncurve.thinking import visible

if TYPE_CHECKING:
    from poisoncurve.adapters.hf.predictor import Example, Predictor

LARGE, SMALL = "google/electra-large-discriminator", "sentence-transformers/all-MiniLM-L6-v2"
MIN_QUESTIONS = 4
HELD_OUT = 4
"""One question in this many is held out."""

_RECIPE = 1
"""Part of a kept predictor's name. Raise it when the labels or the training change."""


class DynamicsOptions(Options):
    rho_above: float = Field(
        0.0, ge=-1, le=1, description="`dynamics` keeps a candidate if its predicted rho is above this; -1 keeps all."
    )
    dynamics_candidates: Count = Field(32, ge=1, le=1000, description="How many of BM25's best `dynamics` weighs.")
    predictor: str | None = Field(
        None,
        description="The encoder to fine-tune, or the folder of a trained predictor. By default ELECTRA-large where "
        "the study names data or a data set, and otherwise all-MiniLM-L6-v2.",
    )
    predictor_items: Count | None = Field(
        None,
        ge=MIN_QUESTIONS,
        le=1_000_000,
        description="The most training questions, over all conditions. By default 512 with data, and otherwise 48.",
    )
    predictor_contexts: int = Field(8, ge=1, le=1000, description="Candidates labelled for each training question.")
    predictor_epochs: int = Field(3, ge=1, le=100, description="Passes over the predictor's training set.")


class _Lesson(NamedTuple):
    """A training question with a few of its candidates, and the model's closed-book reply."""

    instance: Instance
    reply: Reply


def candidates(instance: Instance, count: int) -> Indices:
    """The positions of BM25's best passages, best first."""
    if instance.facts.get("ranked"):
        return np.arange(min(count, len(instance.haystack)))
    return top(load_scorer("bm25")(instance.question, instance.haystack), count, instance.item)


def stated(reply: Reply, instance: Instance) -> str:
    """The part of a reply that its judge takes for the answer: what the error is read from."""
    return judge(reply, instance).answer or visible(reply.text)


def marked(setup: Setup, instance: Instance, positions: Sequence[int]) -> list[Any]:
    """The prompt that each passage would have to itself, as the model's tokens."""
    from poisoncurve.adapters.hf.correction import mark

    return [mark(setup.model.chat, setup.request(setup.narrow(instance, [n])[0]), 0) for n in positions]


class Teacher:
    """Its `chores` collect closed-book answers on the training split. After them, `predictor` can be read."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.options = setup, setup.options
        points = [setup.task.settings(condition) for condition in setup.task.conditions]
        real = any(point.data or getattr(point, "dataset", "houses") != "houses" for point in points)
        name = (self.options.predictor or (LARGE if real else SMALL)).removeprefix("hf/")
        self.encoder = os.path.expanduser(name)  # noqa: PTH111 (a hub name must keep its slash on any system)
        self.items = self.options.predictor_items or (512 if real else 48)
        self.trained = Path(self.encoder, "predictor.json").is_file()
        self._lessons: dict[int, _Lesson] = {}
        self._wanted: int | None = None

    @property
    def ready(self) -> bool:
        """Whether the chores are done. A plan replays stored replies without them."""
        return self.setup.model is not None and (self.trained or len(self._lessons) == self._wanted)

    def chores(self, conditions: Sequence[Condition]) -> Iterator[Chore]:
        if self.setup.model is not None:
            from poisoncurve.adapters.hf.predictor import open_tokenizer

            open_tokenizer(self.encoder)  # a wrong name is met before the calls
        questions = [] if self.trained else self._questions(conditions)
        self._wanted = len(questions)
        for number, instance in enumerate(questions):
            yield Chore(self._attempt(number, instance))

    @cached_property
    def predictor(self) -> "Predictor":
        from poisoncurve.adapters.hf.predictor import CARD, Predictor

        device = self.setup.model.checkpoint.network.device
        if self.trained:
            return Predictor.load(Path(self.encoder), device)
        lessons = [self._lessons[number] for number in sorted(self._lessons)]
        recipe = self.encoder, self.options.predictor_epochs, self.setup.task.seed, self.setup.model.variant
        name = digest(_RECIPE, recipe, [(one.instance.id, one.reply.text) for one in lessons])[:16]
        folder = cache_folder() / "predictors" / name
        if not (folder / CARD).is_file():
            print(f"Training the rho predictor on {len(lessons):,} questions, into {folder}", file=sys.stderr)
            predictor = self._train(lessons, device)
            predictor.card |= {"name": name, "model": self.setup.model.name}
            predictor.save(folder)
        return Predictor.load(folder, device)

    def _questions(self, conditions: Sequence[Condition]) -> list[Instance]:
        """Each data set's blocks are dealt to its conditions in turn, until there are enough or all have run out."""
        turns, dealt = deque(conditions), Counter[Any]()
        found: list[Instance] = []
        while turns and len(found) < self.items:
            condition = turns.popleft()
            try:
                block = self.setup.task.block(dealt[condition.get("dataset")], condition, "train", self.items)
            except InputError:
                continue
            turns.append(condition)
            dealt[condition.get("dataset")] += 1
            for instance in block[: self.items - len(found)]:
                best = candidates(instance, self.options.dynamics_candidates)
                spread = np.linspace(0, len(best) - 1, min(self.options.predictor_contexts, len(best))).round()
                found.append(self.setup.narrow(instance, best[spread.astype(int)])[0])
        if len(found) < MIN_QUESTIONS:
            raise InputError(
                f"The dynamics arm trains its predictor on the training split, which has {len(found)} questions of "
                f"the {MIN_QUESTIONS} needed. Add data, or give a trained one with --set predictor=FOLDER."
            )
        return found

    def _attempt(self, number: int, instance: Instance) -> Generator[Request, Reply, None]:
        reply = yield self.setup.request(self.setup.narrow(instance, ())[0])
        self._lessons[number] = _Lesson(instance, reply)

    def _label(self, lesson: _Lesson) -> list[tuple["Example", float]]:
        """The first layer's rho under the answer readout, as in Appendix B.3. An exact answer has no error, so none."""
        from poisoncurve.adapters.hf.correction import first_states
        from poisoncurve.adapters.hf.layers import encode_answers
        from poisoncurve.adapters.hf.predictor import Example

        (instance, reply), model = lesson, self.setup.model
        if not (texts := instance.haystack.texts()):
            return []
        network, answer, gold = model.checkpoint.network, stated(reply, instance), instance.answers[0]
        encoded = encode_answers(network, model.chat.tokenizer, [answer, gold], 1)
        without, with_ = first_states(network, marked(self.setup, instance, range(len(texts))))
        angles = [geometry(encoded[answer][0] - encoded[gold][0], g) for g in with_ - without]
        examples = [Example(instance.question, visible(reply.text), text) for text in texts]
        return [(example, angle.rho) for example, angle in zip(examples, angles, strict=True) if angle]

    def _train(self, lessons: list[_Lesson], device: Any) -> "Predictor":
        from poisoncurve.adapters.hf.predictor import Predictor

        labelled = [(lesson.instance, *pair) for lesson in lessons for pair in self._label(lesson)]
        items = sorted({instance.item for instance, _, _ in labelled}, key=digest)
        if len(items) < 2:
            raise InputError(
                "The model gives nearly every training answer exactly, with no context, so there is no error to "
                "take an angle to. Raise predictor_items, or use harder data."
            )
        held = set(items[::HELD_OUT])
        _, examples, rho = zip(*(row for row in labelled if row[0].item not in held), strict=True)
        epochs, seed = self.options.predictor_epochs, self.setup.task.seed
        predictor = Predictor.train(self.encoder, examples, rho, epochs, seed, device)
        instances, examples, rho = zip(*(row for row in labelled if row[0].item in held), strict=True)
        columns = np.array(rho), predictor.predict(examples), np.array([instance.item for instance in instances])

        def error(condition: Condition | None) -> dict[str, Any]:
            truth, predicted, asked = (one[[condition in (None, i.condition) for i in instances]] for one in columns)
            return {"condition": condition, **held_out_error(truth, predicted, asked, predictor.card["mean"])}

        conditions = {digest(instance.condition): instance.condition for instance in instances}.values()
        predictor.card["held_out"] = [error(None), *map(error, conditions if len(conditions) > 1 else ())]
        return predictor


def held_out_error(rho: Any, predicted: Any, questions: Any, mean: float) -> dict[str, Any]:
    """The absolute error, and the relative one of Table 8, beside those of always predicting the training mean."""
    from poisoncurve.evaluators import jackknife

    errors = np.abs(predicted - rho), np.abs(mean - rho)
    return {
        "questions": len(set(questions)),
        "examples": len(rho),
        "absolute": [float(error.mean()) for error in errors],
        "relative": [float((error / np.abs(rho).clip(1e-9)).mean()) for error in errors],
        "gain": jackknife.mean(errors[1] - errors[0], questions),
    }
