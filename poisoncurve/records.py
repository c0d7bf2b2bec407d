"""The records that flow from a study to its trials. docs/architecture.md defines the words."""

import hashlib
import json
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Condition = Mapping[str, Any]
Indices = NDArray[np.int64]
Stop = Literal["stop", "length", "refusal", "too_long", "truncated", "error"]
Purpose = Literal["task", "retry", "follow-up"]

FAILED = ("too_long", "truncated", "error", "unsettled")
"""The outcomes that say nothing of the model. All but the last are also ways in which a call can stop."""
ANSWERED = ("correct", "decoy", "hedged", "wrong", "abstained", "refused")
UNANSWERED = ("out_of_tokens", *FAILED)


def digest(*parts: Any) -> str:
    """A short name for JSON data, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Passage(NamedTuple):
    id: str
    text: str
    title: str


class Pool:
    """Passages that never change, so that their token counts and indexes are computed once.

    A text is what the model is shown, with no space at either end; if it has a title, the text includes it.
    """

    def __init__(self, texts: Sequence[str], titles: Sequence[str] | None = None) -> None:
        self.texts = np.array(texts, dtype=object)
        self.titles = np.array([""] * len(texts) if titles is None else titles, dtype=object)

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def ids(self) -> NDArray[np.uint64]:
        """Opaque ids, which follow from the texts alone."""
        hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in self.texts)
        return np.frombuffer(b"".join(hashes), dtype="<u8")


class Layout(NamedTuple):
    """How passages are joined. `label` goes before each one, with `{n}` counting from 1."""

    separator: str
    label: str = ""

    def heading(self, position: int) -> str:
        return self.label.replace("{n}", str(position + 1))


PROSE = Layout(" ")
LINES = Layout("\n")
DOCUMENTS = Layout("\n\n", "Document {n}:\n")


@dataclass(frozen=True, eq=False)
class Haystack:
    """The ordered passages of one prompt: `order` indexes the pools laid end to end."""

    pools: tuple[Pool, ...]
    order: Indices
    layout: Layout

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, position: int) -> Passage:
        index = int(self.order[position])
        for pool in self.pools:
            if index < len(pool):
                break
            index -= len(pool)
        return Passage(f"{pool.ids[index]:016x}", pool.texts[index], pool.titles[index])

    def gather(self, columns: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """One row per passage, in prompt order, from one array per pool."""
        arrays = list(columns)
        starts = np.cumsum([0, *map(len, arrays)])
        # Most rows are the largest pool's. They are taken in one pass, and the rest are written over them.
        largest = int(np.diff(starts).argmax())
        rows = arrays[largest].take(self.order - starts[largest], axis=0, mode="clip")
        rows = rows.astype(np.result_type(*arrays), copy=False)
        for number, array in enumerate(arrays):
            if number != largest:
                inside = np.flatnonzero((self.order >= starts[number]) & (self.order < starts[number + 1]))
                rows[inside] = array[self.order[inside] - starts[number]]
        return rows

    def keep(self, positions: ArrayLike) -> "Haystack":
        """The passages at `positions`, in source order."""
        return Haystack(self.pools, self.order[np.unique(np.asarray(positions, dtype=np.int64))], self.layout)

    @cached_property
    def id(self) -> str:
        ids = self.gather(pool.ids for pool in self.pools).astype("<u8")
        return hashlib.sha256(ids.tobytes() + "".join(self.layout).encode()).hexdigest()[:16]

    def texts(self) -> list[str]:
        return self.gather(pool.texts for pool in self.pools).tolist()

    def render(self) -> str:
        separator, label = self.layout
        if not label:
            return separator.join(self.texts())
        before, counts, after = label.partition("{n}")
        return separator.join([f"{before}{n if counts else ''}{after}{t}" for n, t in enumerate(self.texts(), 1)])

    @cached_property
    def spans(self) -> Indices:
        """[start, end) of each passage's text in the rendered haystack, in characters."""
        lengths = np.fromiter(map(len, self.texts()), dtype=np.int64, count=len(self))
        gaps = np.full(len(self), len(self.layout.separator) + len(self.layout.label))
        if "{n}" in self.layout.label:
            gaps += np.searchsorted(10 ** np.arange(10), np.arange(1, len(self) + 1), side="right") - len("{n}")
        ends = np.cumsum(lengths + gaps) - len(self.layout.separator)
        return np.stack([ends - lengths, ends], axis=1)

    @cached_property
    def _hashes(self) -> dict[str, Any]:
        return {}

    def hasher(self, lead: str) -> Any:
        """A SHA-256 fed with `lead` and the rendered text. Questions that share a haystack render it once."""
        if lead not in self._hashes:
            self._hashes[lead] = hashlib.sha256((lead + self.render()).encode())
        return self._hashes[lead].copy()


EMPTY = Haystack((Pool([]),), np.empty(0, dtype=np.int64), LINES)


class Template(NamedTuple):
    """The wording around a haystack. `user` holds `{context}` once, and `{question}`."""

    system: str
    user: str

    def around(self, question: str) -> tuple[str, str]:
        """The text before and after the haystack. Nothing in the question is read as a field."""
        head, _, tail = self.user.partition("{context}")
        return head.replace("{question}", question), tail.replace("{question}", question)

    @staticmethod
    def fields(user: str) -> list[str]:
        return re.findall(r"\{(context|question)\}", user)


class Decoy(NamedTuple):
    """A passage that offers a wrong answer, and that answer."""

    position: int
    value: str


@dataclass(frozen=True, eq=False)
class Instance:
    """One item under one condition.

    `gold` has the positions of the evidence, and is None where it is not known. `judge` names a module in
    `evaluators.judges`. `facts` go into the trial as they are: `depth`, `chance` and what a study's report needs.
    `hard_negatives` are passages that were written to mislead on this question, where their wrong value is not known.
    The task fills in `condition`, `cluster` and `tokens`.
    """

    item: str
    question: str
    answers: tuple[str, ...]
    haystack: Haystack
    gold: tuple[int, ...] | None
    template: Template
    judge: str
    decoys: tuple[Decoy, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    condition: Condition = field(default_factory=dict)
    cluster: str = ""
    tokens: int = 0
    hard_negatives: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        """Equal for two instances exactly when they pose the same problem in the same words."""
        return digest(self.haystack.id, self.template, self.question, self.answers, self.judge)[:16]


@dataclass(frozen=True, eq=False)
class Request:
    """One call to a model. The user message is `head`, the haystack, then `tail`, rendered only on demand.

    `tokens` is the study tokenizer's count of that message. `instance` is the problem as this request shows it,
    with gold and decoys at their positions in this haystack: for `show`, probes and the simulated model.
    A `retry` repeats a request with more room, and a `follow-up` asks for the final answer in a reply.
    """

    system: str
    head: str
    haystack: Haystack
    tail: str
    max_tokens: int
    tokens: int
    instance: Instance | None = None
    repeat: int = 0
    purpose: Purpose = "task"

    @property
    def prefix(self) -> str:
        return self.head + self.haystack.render()

    @property
    def prompt(self) -> str:
        return self.prefix + self.tail

    @property
    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self.prompt}]

    @property
    def prefix_id(self) -> tuple[str, str, str]:
        """Equal for requests that differ only after the haystack."""
        return self.system, self.head, self.haystack.id

    @cached_property
    def prompt_hash(self) -> str:
        """The first 32 hex digits of SHA-256 over the system message, a NUL and the user message."""
        hasher = self.haystack.hasher(f"{self.system}\0{self.head}")
        hasher.update(self.tail.encode())
        return hasher.hexdigest()[:32]


class Usage(NamedTuple):
    """Tokens as the model counts them. `input` is the uncached part; `reasoning` lies within `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        """The whole prompt, cached or not."""
        return self.input + self.cache_read + self.cache_write

    @staticmethod
    def total(usages: Iterable["Usage"]) -> "Usage":
        return Usage(*map(sum, zip(*usages, strict=True)))


@dataclass(frozen=True)
class Reply:
    """What came back. A failure has no text: its cause is in `detail`. `cost` is in dollars, None if unpriced.

    `served_model` and `provider` are what the server named in its reply, if anything. The runner sets `received`, in
    seconds since 1970. Version 0.1 stored none of the three.
    """

    text: str
    stop: Stop = "stop"
    usage: Usage = field(default_factory=Usage)
    detail: str = ""
    cost: float | None = None
    sent: Mapping[str, Any] = field(default_factory=dict)
    served_model: str = ""
    provider: str = ""
    received: float | None = None

    @property
    def failed(self) -> bool:
        return self.stop in FAILED


class Chore(NamedTuple):
    """Calls that come before any trial, such as writing a memory or calibrating on a development split.

    The dialogue yields at most `calls` requests, is sent their replies, and keeps what it learns for its owner.
    """

    dialogue: Generator[Request, Reply, None]
    calls: int = 1
