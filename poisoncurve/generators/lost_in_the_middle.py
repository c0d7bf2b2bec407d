"""One gold document, or one key, moved through a context (Liu et al. 2024): CP Appendix E."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, Passages, Settings, Tokens, worded
from poisoncurve.generators.documents import DocumentSettings, builder
from poisoncurve.generators.mining import HeldOut, Miner, held_out_for
from poisoncurve.generators.packing import depth_of, fill, offered, stock, weave
from poisoncurve.records import Decoy, Haystack, Indices, Instance, Layout, Pool
from poisoncurve.retrieval import ScorerOptions
from poisoncurve.sources import lost_in_the_middle as files
from poisoncurve.sources.collection import Collection, Question
from poisoncurve.sources.pairs import Pairs, uuids
from poisoncurve.sources.tokenizer import load_tokenizer

_QA = "Any documents below may help, though not all of them are relevant.\n\n{context}\n\nQuestion: {question}"
PROMPTS = {
    "qa": {
        1: "Answer the question in a few words. " + _QA,
        2: 'Answer the question in one line: write "Answer:" and then a few words. ' + _QA,
    },
    "key-value": worded(
        "Look up one key in this JSON object.\n\n{\n{context}\n}\n\nQuestion: {question}\n",
        first="Answer with the value.",
        second='Give the value after "Answer:".',
    ),
}
DOCUMENTS = {"qa": [10, 20, 30], "key-value": [75, 140, 300]}
POSITIONS = [0, 0.25, 0.5, 0.75, 1]

_ENTRIES = Layout(",\n")
_NONE = np.empty(0, dtype=np.int64)


class MiddleSettings(ScorerOptions, Settings):
    axes = ("tokens", "documents", "position", "index")
    sizes = ("tokens", "documents")

    tokens: Tokens | None = Field(None, description="Length of the user message.")
    documents: Passages | None = Field(None, ge=1, description="Documents or pairs in a prompt, the gold included.")
    position: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="The gold's depth from 0 to 1. The quarters of 20 documents are indices 0, 4, 9, 14 and 19."
    )
    index: Passages | None = Field(None, description="The gold's place counted from 0, instead of `position`.")
    task: Literal["qa", "key-value"] = Field("qa", description="By default, that of the file in `data`.")
    distractors: str = Field("bm25", description="The scorer that retrieves documents beyond the file's own.")
    cross: bool = Field(
        True, description="Every position at every size. If not, only the first, except at the middle size."
    )
    held_out: HeldOut = 0

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.position is None) == (self.index is None):
            raise ValueError("Give the gold's place in exactly one of: position, index")
        if self.index is not None and self.index >= (self.documents or 0):
            raise ValueError(f"index={self.index} needs documents={self.index + 1} or more")
        return self

    @property
    def depth(self) -> float:
        """The depth at which `weave` leaves the gold. At a boundary, the authors take the earlier place."""
        if self.index is not None:
            return (self.index + 0.5) / (self.documents or 1)
        return max((self.position or 0) - 1e-9, 0)


def complete(values: Mapping[str, Any]) -> dict[str, Any]:
    """Appendix E's two sweeps. A study that gives its own sizes or places gets their whole cross."""
    task, data = values.get("task", "qa"), values.get("data")
    if "task" not in values and isinstance(data, str) and data and files.has_pairs(files.read_file(data)):
        task = "key-value"
    found: dict[str, Any] = {"task": task, "max_output_tokens": 100} | held_out_for(values)
    if values.keys().isdisjoint(MiddleSettings.sizes):
        found["documents"] = DOCUMENTS["key-value" if task == "key-value" else "qa"]
    if values.keys().isdisjoint(("position", "index")):
        found["position"] = POSITIONS
    return found | {"cross": not found.keys() >= {"documents", "position"}}


def select(points: list[MiddleSettings]) -> list[MiddleSettings]:
    sizes = sorted({point.documents or point.tokens or 0 for point in points})
    first, middle = (points[0].position, points[0].index), sizes[len(sizes) // 2]
    return [p for p in points if p.cross or (p.position, p.index) == first or (p.documents or p.tokens) == middle]


def prepare(points: list[MiddleSettings]) -> Build:
    data, task = points[0].data, points[0].task
    if any(point.task != task for point in points):
        raise InputError("task takes one value, not a list: each task has its own file.")
    if task == "key-value" and not data:
        return _lookups(None, points[0].seed)
    table = files.read_file(data)
    if files.has_pairs(table) != (task == "key-value"):
        raise InputError(f"{table.source} is not a file of task={task}. Leave task unset, or give another file.")
    return (
        _questions(files.questions(table), points) if task == "qa" else _lookups(files.lookups(table), points[0].seed)
    )


def _questions(collection: Collection, points: list[MiddleSettings]) -> Build:
    placed = {
        point: DocumentSettings(
            **point.model_dump(include={*Settings.model_fields, *point.sizes, "held_out"}), position=point.depth
        )
        for point in points
    }
    miner = Miner(collection, list(placed.values()), points[0])

    def lacks(question: Question, settings: DocumentSettings) -> bool:
        return settings.documents is None or settings.documents > 1 + len(question.distractors)

    @cache
    def build_with(scorer: str) -> Build:
        return builder(
            collection,
            "subspan",
            PROMPTS["qa"],
            filler=lambda question, settings: miner.ranked(question, scorer) if lacks(question, settings) else _NONE,
            barred=lambda question, settings: miner.barred(question) if lacks(question, settings) else _NONE,
            shuffle=False,
        )

    def build(block: Block, settings: MiddleSettings) -> Iterator[Instance]:
        for instance in build_with(settings.distractors)(block, placed[settings]):
            yield replace(instance, facts={**instance.facts, "index": (instance.gold or (0,))[0], "task": "qa"})

    return build


def _lookups(rows: Sequence[files.Lookup] | None, seed: int) -> Build:
    """The file's rows as the test split, or invented ones. Invented pairs make up what a row lacks."""
    more = Pairs(seed, '"{key}": "{value}"', "uuids", "uuids")

    def build(block: Block, settings: MiddleSettings) -> Iterator[Instance]:
        for item in block.items:
            key = block.seed, block.split, item
            if rows is None or block.split != "test":
                name, value = uuids(2, *key)
                yield _lookup(item, files.Lookup(name, value, []), more, key, settings)
            elif item < len(rows):
                yield _lookup(item, rows[item], more, key, settings)

    return build


def _lookup(item: int, row: files.Lookup, more: Pairs, key: tuple[Any, ...], settings: MiddleSettings) -> Instance:
    pairs = [(row.key, row.value), *row.others]
    own = Pool([": ".join(json.dumps(text, ensure_ascii=False) for text in pair) for pair in pairs])
    question, template = f'What is the value of "{row.key}"?', settings.template(PROMPTS["key-value"])
    tokenizer, count = load_tokenizer(settings.tokenizer), (settings.documents or 1) - 1
    if settings.tokens is None:
        pool, extra = more.take(count, *key)
    else:
        pool, extra = stock(lambda wanted: more.take(wanted, *key), settings.tokens, tokenizer, _ENTRIES)
    others = np.concatenate([len(pool) + np.arange(1, len(own)), extra])

    def place(count: int) -> tuple[Haystack, Indices]:
        order, positions = weave(others[:count], np.array([len(pool)]), np.array([settings.depth]))
        return Haystack((pool, own), order, _ENTRIES), positions

    if settings.tokens is not None:
        costs = np.concatenate([tokenizer.costs(own, _ENTRIES)[1:], tokenizer.costs(pool, _ENTRIES, extra)])
        count = fill(settings.tokens, tokenizer, template, [question], lambda n: place(n)[0], costs)
    haystack, positions = place(count)
    gold = int(positions[0])
    theirs = [Decoy(n + (n >= gold), value) for n, (_, value) in enumerate(row.others[:count])]
    return Instance(
        item=str(item),
        question=question,
        answers=(row.value,),
        haystack=haystack,
        gold=(gold,),
        template=template,
        judge="subspan",
        decoys=(*theirs, *offered(haystack, more.values)),
        facts={"depth": depth_of(gold, haystack), "index": gold, "task": "key-value"},
    )


GENERATOR = Generator(MiddleSettings, prepare, complete, select)
