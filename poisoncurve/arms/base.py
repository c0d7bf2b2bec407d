"""What an arm is: a Python generator that yields requests, is sent their replies, and returns an answer."""

from collections.abc import Callable, Container, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poisoncurve.evaluators.judging import Judgement
from poisoncurve.generators import Task
from poisoncurve.records import Chore, Condition, Decoy, Instance, Reply, Request
from poisoncurve.settings import Options


@dataclass(frozen=True)
class Answer:
    """The reply to score, whether all the evidence reached it (None if that is not known), and notes for the trial.

    `judgement` is set by an arm that has had the reply judged already.
    """

    reply: Reply
    recalled: bool | None
    details: Mapping[str, Any] = field(default_factory=dict)
    judgement: Judgement | None = None


Dialogue = Generator[Request, Reply, Answer]


class Arm(NamedTuple):
    """`ask` makes at most `calls` requests. A failed reply ends the trial: the runner never sends one back.

    `chores` gets the conditions that will run, and gives the calls to make before any trial.
    """

    ask: Callable[[Instance], Dialogue]
    calls: int = 1
    chores: Callable[[Sequence[Condition]], Iterable[Chore]] = lambda conditions: ()


def recalls(instance: Instance, positions: Container[int]) -> bool | None:
    """Whether `positions` hold all the evidence (CP Eq. 34). An empty `gold` means that the haystack has none."""
    return None if instance.gold is None else bool(instance.gold) and all(at in positions for at in instance.gold)


def lacking(instance: Instance, recalled: bool | None) -> Instance:
    """Notes that evidence was lost, which a simulated model could not tell from the gold that is left."""
    return replace(instance, facts={**instance.facts, "incomplete": True}) if recalled is False else instance


def request_for(instance: Instance, max_tokens: int) -> Request:
    """The instance in its own wording."""
    head, tail = instance.template.around(instance.question)
    room = instance.facts.get("max_output_tokens", max_tokens)
    return Request(instance.template.system, head, instance.haystack, tail, room, instance.tokens, instance)


class Setup(NamedTuple):
    """What an arm is built from. `options` are its kind's own, and `all_options` every kind's.

    `model` is None where nothing will be sent. An arm may read a local model's state, but never asks it for a reply.
    """

    task: Task
    max_tokens: int
    options: Any
    all_options: Mapping[str, Any]
    model: Any

    def request(self, instance: Instance) -> Request:
        return request_for(instance, self.max_tokens)

    def narrow(self, instance: Instance, positions: ArrayLike) -> tuple[Instance, bool | None]:
        """The instance with only the passages at `positions`, in source order, and whether they hold all the gold."""
        moved = {old: new for new, old in enumerate(np.unique(np.asarray(positions, dtype=np.int64)).tolist())}
        haystack = instance.haystack.keep(list(moved))
        gold = None if instance.gold is None else tuple(moved[old] for old in instance.gold if old in moved)
        decoys = tuple(Decoy(moved[old], value) for old, value in instance.decoys if old in moved)
        recalled = recalls(instance, moved)
        return lacking(self.recount(replace(instance, haystack=haystack, gold=gold, decoys=decoys)), recalled), recalled

    def recount(self, instance: Instance) -> Instance:
        head, tail = instance.template.around(instance.question)
        return replace(instance, tokens=self.task.tokenizer.prompt(head, instance.haystack, tail))

    def keeping(self, choose: Callable[[Instance], ArrayLike]) -> Arm:
        """The arm that asks once, about the passages at the positions that `choose` gives."""

        def ask(instance: Instance) -> Dialogue:
            shown, recalled = self.narrow(instance, choose(instance))
            return Answer((yield self.request(shown)), recalled)

        return Arm(ask)


class ArmKind(NamedTuple):
    """A family of arm names. The fields of `options` are keys of a study."""

    accepts: Callable[[str], bool]
    examples: tuple[str, ...]
    build: Callable[[str, Setup], Arm]
    options: type[Options] = Options
