"""A list of invented words: name the ones that come most often. RULER's `cwe` and `fwe`."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, Settings, Tokens, worded
from poisoncurve.generators.packing import fill, stock
from poisoncurve.records import PROSE, Decoy, Haystack, Indices, Instance, Layout, Pool
from poisoncurve.sources import draws
from poisoncurve.sources.filler import Endless
from poisoncurve.sources.pairs import WORDS, coined
from poisoncurve.sources.tokenizer import load_tokenizer

PROMPT = worded(
    "Count how often each word comes in the list, then answer the question.\n\n{context}\n\nQuestion: {question}\n",
    first="Answer with those words alone.",
    second='Give those words alone after "Answer:".',
)
_NUMBERED = Layout(" ", "{n}. ")


class FrequencySettings(Settings):
    axes = sizes = ("tokens",)

    tokens: Tokens | None = Field(None, description="Length of the user message.")
    law: Literal["two-level", "zeta"] = Field(
        "two-level", description="Words are either `common` or `rare`, or their counts fall as a power of their rank."
    )
    asked: int = Field(10, ge=1, le=100, description="How many of the most frequent words the question asks for.")
    common: int = Field(30, ge=2, le=1000, description="Copies of each word asked for, under `two-level`.")
    rare: int = Field(3, ge=1, le=999, description="Copies of each other word, under `two-level`.")
    alpha: float = Field(2, ge=1.2, le=6, description="The power, under `zeta`. The first rank is dots, not a word.")

    @model_validator(mode="after")
    def _common_is_more(self) -> Self:
        if self.law == "two-level" and self.common <= self.rare:
            raise ValueError(f"common={self.common} must be more than rare={self.rare}")
        return self


def prepare(points: list[FrequencySettings]) -> Build:
    vocabulary = Endless(_words(points[0].seed))

    def build(block: Block, settings: FrequencySettings) -> Iterator[Instance]:
        return (_instance(item, (block.seed, block.split, item), settings, vocabulary) for item in block.items)

    return build


def _words(seed: int) -> Iterator[str]:
    for numbers in draws.permutation(WORDS, seed, "words").reshape(-1, 1024):
        yield from coined(numbers)


def _ranks(wanted: int, settings: FrequencySettings) -> Indices:
    """The rank of the word in each of the first `wanted` entries, -1 for dots. A longer list only adds entries."""
    if settings.law == "zeta":
        return _zeta(1 << wanted.bit_length(), settings.alpha)[:wanted]
    common = np.tile(np.arange(settings.asked), settings.common)
    return np.concatenate([common, settings.asked + np.arange(wanted) // settings.rare])[:wanted]


@lru_cache(maxsize=8)
def _zeta(entries: int, alpha: float) -> Indices:
    """Copy j of rank k joins the list when the first rank has j k^alpha copies."""
    steps = np.arange(1, int(entries ** (1 / alpha)) + 1) ** alpha
    copies = (entries / steps).astype(np.int64)
    joins = np.concatenate([step * np.arange(1, count + 1) for step, count in zip(steps, copies, strict=True)])
    return np.repeat(np.arange(len(steps)) - 1, copies)[np.argsort(joins, kind="stable")[:entries]]


def _instance(item: int, key: tuple[object, ...], settings: FrequencySettings, vocabulary: Endless) -> Instance:
    tokens, asked, tokenizer = settings.tokens or 0, settings.asked, load_tokenizer(settings.tokenizer)
    zeta = settings.law == "zeta"
    layout, template = PROSE if zeta else _NUMBERED, settings.template(PROMPT)
    question = f"Which {asked} words come most often{', not counting the dots' if zeta else ''}?"

    def take(wanted: int) -> tuple[Pool, Indices]:
        ranks = _ranks(wanted, settings)
        if (needed := int(ranks.max()) + 1) > WORDS:
            raise InputError(f"tokens={tokens:,} needs more than the {WORDS:,} different words that there are.")
        pool, words = vocabulary.take(max(needed, 1), *key)
        return _with_dots(pool), np.concatenate([[0], 1 + words])[ranks + 1]

    pool, entries = stock(take, tokens, tokenizer, layout)
    shuffled = np.argsort(draws.uniform(len(entries), *key, "order"))
    place = cache(lambda count: Haystack((pool,), entries[shuffled[shuffled < count]], layout))
    count = fill(tokens, tokenizer, template, [question], place, tokenizer.costs(pool, layout, entries))
    haystack, ranks = place(count), _ranks(len(entries), settings)[shuffled[shuffled < count]]
    copies = np.bincount(ranks + 1, minlength=asked + 2)[1:]
    if copies[:asked].min() <= copies[asked:].max() or (not zeta and count < asked * settings.common):
        raise InputError(f"In tokens={tokens:,} the {asked} most frequent words do not stand out. Raise tokens.")
    positions = np.empty(len(copies) + 1, dtype=np.int64)
    positions[ranks + 1] = np.arange(count)
    positions = positions[1:][copies > 0]
    words = pool.texts[haystack.order[positions]].tolist()
    return Instance(
        item=str(item),
        question=question,
        answers=tuple(words[:asked]),
        haystack=haystack,
        gold=tuple(np.flatnonzero((ranks >= 0) & (ranks < asked)).tolist()),
        template=template,
        judge="value",
        decoys=tuple(map(Decoy, positions[asked:].tolist(), words[asked:])),
        facts={"every": True},
    )


@lru_cache(maxsize=4)
def _with_dots(pool: Pool) -> Pool:
    return Pool(["...", *pool.texts])


GENERATOR = Generator(FrequencySettings, prepare)
