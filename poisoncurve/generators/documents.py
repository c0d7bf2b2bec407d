"""Numbered documents for questions that come with their evidence: what all question-answering data sets share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic import Field

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Passages, Prompt, Settings, Split, Tokens, worded
from poisoncurve.generators.packing import POSITION, Position, depth_of, fill, weave
from poisoncurve.records import DOCUMENTS, Decoy, Haystack, Indices, Instance, Layout, digest
from poisoncurve.sources import draws
from poisoncurve.sources.collection import Collection, Question
from poisoncurve.sources.tokenizer import load_tokenizer

PROMPT = worded(
    "Use the documents to answer the question.\n\n{context}\n\nQuestion: {question}\n",
    first="Reply with the answer alone, in as few words as possible.",
    second='Give your final answer after "Answer:", in as few words as possible.',
)
_BANDS = ("beginning", "middle", "end")
_FIRST_TIER = 16_384  # of a larger pool, only this many passages are read until a haystack needs more
_NOMINAL_TOKENS = 120
_TEXT = attrgetter("text")

PerQuestion = Callable[[Question, Any], Indices]


class DocumentSettings(Settings):
    axes = ("tokens", "documents", "position")
    sizes = ("tokens", "documents")

    tokens: Tokens | None = Field(None, description="Length of the user message.")
    documents: Passages | None = Field(None, description="Documents in a prompt, the evidence included.")
    position: Position = Field("random", description=POSITION)
    held_out: float = Field(
        0.2, ge=0, lt=1, description="The share of the questions kept out of the items: half to tune on, half to train."
    )


def splits(
    questions: Sequence[Question], seed: int, held_out: float, identity: Callable[[Question], str] = _TEXT
) -> dict[Split, list[Question]]:
    """The questions of each split, in an order that follows from the seed and their `identity` alone."""
    shuffled = sorted(questions, key=lambda question: digest(seed, identity(question)))
    kept = int(len(shuffled) * held_out / 2)
    end = len(shuffled) - 2 * kept
    return {"test": shuffled[:end], "dev": shuffled[end : end + kept], "train": shuffled[end + kept :]}


def builder(
    collection: Collection,
    judge: str,
    prompt: Prompt = PROMPT,
    *,
    filler: PerQuestion | None = None,
    barred: PerQuestion | None = None,
    shuffle: bool = True,
    layout: Layout = DOCUMENTS,
    identity: Callable[[Question], str] = _TEXT,
) -> Build:
    """Builds haystacks of a question's gold, then its distractors, then filler, for as long as there is room.

    Filler is drawn from the whole pool, unless `filler` ranks it for each question; then no haystack is shared.
    `barred` names passages that must not be a question's filler. Without `shuffle`, the passages around the gold keep
    their ranking. Both functions get the question and the settings. `identity` deals the questions to the splits.
    """
    pool = collection.pool
    split = cache(lambda seed, held_out: splits(collection.questions, seed, held_out, identity))
    tiers = cache(lambda seed: np.split(draws.permutation(len(pool), seed, "tiers"), [_FIRST_TIER]))

    @lru_cache(maxsize=16)
    def drawn(block: Block, wanted: int) -> Indices:
        first, rest = tiers(block.seed)
        if wanted <= len(first) // 2:
            return first[draws.distinct(wanted, len(first), *block.key, "filler")]
        # Drawing distinct numbers slows as they run out, so the second half of the tier is shuffled instead.
        start = drawn(block, len(first) // 2)
        later = [part[draws.permutation(len(part), *block.key, "later")] for part in (np.setdiff1d(first, start), rest)]
        return np.concatenate([start, *later])

    def offer(block: Block, settings: DocumentSettings, question: Question, wanted: int) -> Indices:
        return filler(question, settings) if filler else drawn(block, wanted)

    def build(block: Block, settings: DocumentSettings) -> Iterator[Instance]:
        if block.split != "test" and not settings.held_out:
            raise InputError("No question is held out to tune or train on. Pass --set held_out=0.2.")
        asked = split(block.seed, settings.held_out)[block.split][block.items.start : block.items.stop]
        together = not filler and shuffle and isinstance(settings.position, str)
        for group in [asked] if together and asked else [[question] for question in asked]:
            bars = {one.id: _indices(barred(one, settings) if barred else ()) for one in group}
            packer = _Packer(collection, settings, block, group, bars, prompt, judge, shuffle, layout)
            yield from packer.ask(packer.stock(partial(offer, block, settings, group[0])))

    return build


def _indices(*parts: Any) -> Indices:
    """The parts end to end, with each index where it first comes."""
    joined = np.concatenate([np.asarray(part, dtype=np.int64) for part in parts])
    return joined[np.sort(np.unique(joined, return_index=True)[1])]


def _own(questions: Sequence[Question]) -> Indices:
    return _indices((), *(one.gold + one.distractors for one in questions))


@dataclass
class _Packer:
    """The haystacks of one block.

    The block is halved until a part's own passages fit in one haystack. A part's first filler is the other half, then
    the other half one level up, and so on: so each question's shorter haystacks lie within its longer ones.
    """

    collection: Collection
    settings: DocumentSettings
    block: Block
    questions: list[Question]
    bars: dict[str, Indices]
    prompt: Prompt
    judge: str
    shuffle: bool
    layout: Layout

    def __post_init__(self) -> None:
        self.template = self.settings.template(self.prompt)
        self.allowed = np.ones(len(self.collection.pool), dtype=bool)
        self.allowed[np.concatenate(list(self.bars.values()))] = False
        self.depths = np.empty(len(self.collection.pool))

    def stock(self, ranked: Callable[[int], Indices]) -> Indices:
        """Enough filler for any of the block's haystacks, or all that there is. It gives each passage its depth."""
        own, tokens = _own(self.questions), self.settings.tokens
        free = self.allowed.copy()
        free[own] = False
        wanted = (self.settings.documents or 0) + (tokens or 0) // _NOMINAL_TOKENS + len(own) + 8
        while True:
            offered = np.asarray(ranked(wanted), dtype=np.int64)[:wanted]
            filler = offered[free[offered]]
            have = len(filler) if tokens is None else int(self._costs(filler).sum())
            if len(offered) < wanted or have >= (need := tokens or self.settings.documents or 0):
                break
            wanted = int(wanted * min(need / max(have, 1), 8) * 1.05) + 8
        everything = np.concatenate([own, filler])
        self.depths[everything] = draws.uniform(len(everything), *self.block.key, self.questions[0].id, "depth")
        return filler

    def ask(self, filler: Indices, part: list[Question] | None = None) -> Iterator[Instance]:
        part = part or self.questions
        if len(part) == 1 or self._can_share(part):
            haystack = self._pack(part, filler)
            if len(part) == 1 or self._holds(part, haystack):
                yield from (self._instance(question, haystack) for question in part)
                return
        halves = part[: len(part) // 2], part[len(part) // 2 :]
        for half, other in (halves, halves[::-1]):
            theirs = _own(other)
            yield from self.ask(np.concatenate([theirs[self.allowed[theirs]], filler]), half)

    def _costs(self, indices: Indices) -> Indices:
        return load_tokenizer(self.settings.tokenizer).costs(self.collection.pool, self.layout, indices)

    def _can_share(self, part: list[Question]) -> bool:
        own = _own(part)
        present = np.zeros_like(self.allowed)
        present[own] = True
        if any(present[np.setdiff1d(self.bars[one.id], _own([one]))].any() for one in part):
            return False
        if self.settings.tokens is None:
            return len(own) <= (self.settings.documents or 0)
        tokenizer, haystack = load_tokenizer(self.settings.tokenizer), self._haystack(own)
        frames = (self.template.around(one.text) for one in part)
        return all(tokenizer.prompt(head, haystack, tail) <= self.settings.tokens for head, tail in frames)

    def _holds(self, part: list[Question], haystack: Haystack) -> bool:
        """Whether all of a part's own passages went in, with room for its gold in their band."""
        golds = len(_indices(*(one.gold for one in part)))
        crowded = self.settings.position in _BANDS and golds > len(haystack) // 3
        return not crowded and bool(np.isin(_own(part), haystack.order).all())

    def _haystack(self, order: Indices) -> Haystack:
        return Haystack((self.collection.pool,), order, self.layout)

    def _pack(self, part: list[Question], filler: Indices) -> Haystack:
        gold = _indices(*(one.gold for one in part))
        others = _indices(gold, _own(part), filler)[len(gold) :]
        place = cache(lambda count: self._place(gold, others[:count]))
        if (tokens := self.settings.tokens) is not None:
            tokenizer, texts = load_tokenizer(self.settings.tokenizer), [one.text for one in part]
            return place(fill(tokens, tokenizer, self.template, texts, place, self._costs(others)))
        documents = self.settings.documents or 0
        if documents < len(gold):
            raise InputError(f"documents={documents} is too few: item {part[0].id} has {len(gold)} of evidence.")
        if documents > (most := len(gold) + len(others)):
            raise InputError(
                f"The data has {most:,} different passages for item {part[0].id}, {documents - most:,} short of "
                f"documents={documents:,}. Use more data, or lower documents."
            )
        return place(documents - len(gold))

    def _place(self, gold: Indices, others: Indices) -> Haystack:
        position, depth = self.settings.position, self.depths[gold]
        if self.shuffle and position == "random":
            everything = np.concatenate([gold, others])
            return self._haystack(everything[np.argsort(self.depths[everything])])
        if self.shuffle:
            others = others[np.argsort(self.depths[others])]
        if position in _BANDS:
            size, band = len(gold) + len(others), _BANDS.index(str(position))
            start, end = -(-size * band // 3), -(-size * (band + 1) // 3)
            depth = (start + depth * max(end - start - len(gold) + 1, 1)) / (len(others) + 1)
        elif position != "random":
            gold, depth = gold[np.argsort(depth)], np.full(len(gold), position)
        return self._haystack(weave(others, gold, depth)[0])

    def _instance(self, question: Question, haystack: Haystack) -> Instance:
        def find(index: int) -> list[int]:
            return np.flatnonzero(haystack.order == index).tolist()

        gold = tuple(position for index in dict.fromkeys(question.gold) for position in find(index))
        return Instance(
            item=question.id,
            question=question.text,
            answers=question.answers,
            haystack=haystack,
            gold=gold,
            template=self.template,
            judge=self.judge,
            decoys=tuple(Decoy(at, value) for index, value in question.decoys.items() for at in find(index)),
            facts={**({"depth": depth_of(gold[-1], haystack)} if gold else {}), **question.facts},
        )
