"""Context selection (ED Section 5): each question comes with its best BM25 candidates, of which an arm picks one."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, Settings, Split, Staged, in_wording
from poisoncurve.generators.memory import Memory
from poisoncurve.records import EMPTY, Chore, Decoy, Haystack, Instance, Layout, Pool
from poisoncurve.retrieval import load_scorer, top
from poisoncurve.sources.problems import Context, Problem, find_dataset
from poisoncurve.sources.problems.splits import split
from poisoncurve.sources.tables import key
from poisoncurve.sources.tokenizer import load_tokenizer

# The kind of context is named in its label alone, so the closed-book prompt is one request under all three.
LAYOUTS = {
    "demonstrations": Layout("\n\n", "Solved example:\n"),
    "knowledge": Layout("\n\n", "Reference:\n"),
    "memory": Layout("\n\n", "Note from an earlier question:\n"),
}


class SelectionSettings(Settings):
    axes = ("dataset", "context")

    system: str = Field("You are a careful problem solver.", description="The system message.")
    dataset: str = Field(
        "houses",
        description="`houses` (generated), `math`, `champ`, `theoremqa`, `mmlu-redux`, `gpqa`, `nq` or `finqa`.",
    )
    context: Context = Field(
        "knowledge",
        description="Solved training problems, passages of the data set's corpus, or insights from earlier questions.",
    )
    candidates: int = Field(32, ge=1, le=1000, description="The contexts that BM25 offers for each question.")
    warmup: int = Field(32, ge=1, le=100_000, description="Training questions that fill the memory before the test.")

    @field_validator("dataset")
    @classmethod
    def _known(cls, name: str) -> str:
        find_dataset(name)
        return name.replace("_", "-")


class _Source:
    """One data set: its splits, and the pool of each kind of context."""

    def __init__(self, settings: SelectionSettings, path: Path | None) -> None:
        self.name, self.dataset = settings.dataset, find_dataset(settings.dataset)
        self.problems = self.dataset.load(path, settings.seed)
        self.splits = split(self.problems, settings.seed)
        form = in_wording(self.dataset.form, settings.wording)
        self.template = settings.template(f"{self.dataset.task}\n\n{{context}}\n\nQuestion: {{question}}\n{form}")
        self._memories: dict[int, Memory] = {}

    @cached_property
    def knowledge(self) -> Pool:
        return Pool(list(dict.fromkeys(self.problems.knowledge)))

    @cached_property
    def demonstrations(self) -> Pool:
        solved = self.problems.demonstrations or [problem.demonstration for problem in self.splits["train"]]
        return Pool(list(dict.fromkeys(solved)))

    def stream(self, warmup: int) -> list[Problem]:
        """The order in which memory meets the questions: the end of the training split, then the test."""
        if warmup > len(train := self.splits["train"]):
            raise InputError(
                f"{self.name} has {len(train):,} training questions, too few for warmup={warmup}. Lower it."
            )
        return train[-warmup:] + self.splits["test"]

    def memory(self, warmup: int) -> Memory:
        if warmup not in self._memories:
            self._memories[warmup] = Memory([p.question for p in self.stream(warmup)], self.dataset.reveals_answers)
        return self._memories[warmup]

    def build(self, block: Block, settings: SelectionSettings) -> Iterator[Instance]:
        problems = self.splits[block.split]
        available = len(problems) - (settings.warmup if (settings.context, block.split) == ("memory", "train") else 0)
        for number in range(block.items.start, min(block.items.stop, available)):
            problem = problems[number]
            offer = self._offer(problem, block.split, number, settings)
            scores = load_scorer("bm25")(problem.question, offer)
            best = offer.order[top(scores, settings.candidates, problem.id)]
            yield self.instance(problem, Haystack(offer.pools, best, offer.layout), settings.context == "memory")

    def _offer(self, problem: Problem, part: Split, number: int, settings: SelectionSettings) -> Haystack:
        """Every context that a problem may be given."""
        if settings.context == "memory":
            earlier = settings.warmup + (number if part == "test" else 0)
            return Haystack((self.memory(settings.warmup).pool(earlier),), np.arange(earlier), LAYOUTS["memory"])
        pool = self.knowledge if settings.context == "knowledge" else self.demonstrations
        others = np.flatnonzero(pool.texts != problem.demonstration)
        if not len(others):
            raise InputError(f"The {self.name} data has no {settings.context} to choose from.")
        return Haystack((pool,), others, LAYOUTS[settings.context])

    def instance(self, problem: Problem, haystack: Haystack, written: bool = False) -> Instance:
        """Nothing is known of which `written` contexts help: a model wrote them."""
        texts, evidence = haystack.texts(), None if written else problem.evidence
        return Instance(
            item=f"{self.name}:{problem.id}",
            question=problem.text,
            answers=problem.answers,
            haystack=haystack,
            gold=None if evidence is None else tuple(n for n, text in enumerate(texts) if text in evidence),
            template=self.template,
            judge=self.dataset.judge,
            decoys=tuple(Decoy(n, problem.decoys[text]) for n, text in enumerate(texts) if text in problem.decoys),
            facts={**problem.facts, "ranked": True, "worked": self.dataset.worked},
        )


def prepare(points: list[SelectionSettings]) -> Build | Staged:
    firsts = {point.dataset: point for point in points}
    sources = {name: _Source(point, _path(point, len(firsts) == 1)) for name, point in firsts.items()}
    remembered = dict.fromkeys((point.dataset, point.warmup) for point in points if point.context == "memory")

    def build(block: Block, settings: SelectionSettings) -> Iterator[Instance]:
        return sources[settings.dataset].build(block, settings)

    def chores(items: int, max_tokens: int) -> Iterator[Chore]:
        for name, warmup in remembered:
            source = sources[name]
            stream = [source.instance(problem, EMPTY) for problem in source.stream(warmup)[: warmup + items - 1]]
            yield from source.memory(warmup).chores(stream, max_tokens, load_tokenizer(points[0].tokenizer))

    return Staged(chores, build) if remembered else build


def _path(settings: SelectionSettings, alone: bool) -> Path | None:
    """The folder in `data` that is named after the data set; else `data` itself, if the study has no other data set."""
    if settings.data is None:
        return None
    root = Path(settings.data).expanduser()
    if not root.exists():
        raise InputError(f"Cannot read {root}: there is no such file or folder. Check the path.")
    folders = {key(path.name): path for path in root.iterdir() if path.is_dir()} if root.is_dir() else {}
    for name in (key(settings.dataset), *find_dataset(settings.dataset).folders):
        if name in folders:
            return folders[name]
    if not alone and not root.is_dir():
        raise InputError("With several data sets, data must be a folder that has a folder named after each.")
    return root if alone else None


def complete(values: Mapping[str, Any]) -> dict[str, Any]:
    """Room for the longest answers among the study's data sets."""
    names = values.get("dataset", SelectionSettings.model_fields["dataset"].default)
    rooms = [find_dataset(str(name)).room for name in (names if isinstance(names, list) else [names])]
    return {"max_output_tokens": max(rooms)} if rooms else {}


def select(points: list[SelectionSettings]) -> list[SelectionSettings]:
    """The pairings of ED Tables 2 to 4."""
    paired = [point for point in points if point.context in find_dataset(point.dataset).contexts]
    for point in points:
        if point.dataset not in {one.dataset for one in paired}:
            contexts = ",".join(find_dataset(point.dataset).contexts)
            raise InputError(f"The {point.dataset} data set has no {point.context}. Use --set context={contexts}.")
    return paired


GENERATOR = Generator(SelectionSettings, prepare, complete, select)
