"""What a data set of problems is, and how it is cut into splits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from poisoncurve.records import digest

Context = Literal["demonstrations", "knowledge", "memory"]


@dataclass(frozen=True)
class Problem:
    """`material` is what the question comes with, such as its options or a report.

    `demonstration` is the problem shown with its solution. `evidence` has the texts that are known to help with it,
    and is None where the data set does not say. `decoys` are texts that offer a wrong answer, with that answer.
    """

    question: str
    answers: tuple[str, ...]
    material: str = ""
    demonstration: str = ""
    evidence: tuple[str, ...] | None = None
    decoys: Mapping[str, str] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return f"{self.question}\n{self.material}".strip()

    @property
    def id(self) -> str:
        return digest(" ".join(self.text.split()))[:12]


class Problems(NamedTuple):
    """A data set as it is published. Without `train`, part of `test` is held out in its place."""

    test: Sequence[Problem]
    train: Sequence[Problem] = ()
    knowledge: Sequence[str] = ()
    demonstrations: Sequence[str] | None = None
    """By default those of the training split."""


class Dataset(NamedTuple):
    """`load` gets a file or folder (None for the official source) and the seed. `contexts` are ED Tables 2 to 4's.

    `task` opens the prompt and `form` closes it, perhaps by wording. `room` is the output tokens that an answer needs.
    """

    load: Callable[[Path | None, int], Problems]
    contexts: tuple[Context, ...]
    judge: str
    task: str
    form: str | Mapping[int, str]
    room: int
    worked: bool = False
    """Whether a reply works towards its answer, which only the data set's own judge can read."""
    reveals_answers: bool = False
    """Whether the Thinker is told an earlier question's answer, and not only how the attempt went."""
    folders: tuple[str, ...] = ()
    """Names that its folder goes by, besides its own."""
    withheld: str | None = None
    """Why its problems may never be published, as a sentence. Sites and job summaries then leave out a run's text."""
