"""One fact in prose, among decoys: facts of the same kind that give other values."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, Passages, Settings, Tokens, worded
from poisoncurve.generators.packing import (
    NOMINAL_TOKENS,
    POSITION,
    Position,
    depth_of,
    depths,
    eligible,
    fill,
    offered,
    stock,
    weave,
)
from poisoncurve.records import LINES, PROSE, Decoy, Haystack, Indices, Instance, Layout, Pool
from poisoncurve.sources import draws, names
from poisoncurve.sources.filler import Noise, load_filler
from poisoncurve.sources.pairs import Pairs, uuids
from poisoncurve.sources.tokenizer import load_tokenizer

# Small models are easily led to give the person's name alone. docs/scoring.md has the trial of this wording.
PROMPT = worded(
    "Read the text, then answer the question.\n\n{context}\n\nQuestion: {question}\n",
    first="Answer with the number.",
    second='Give your final answer after "Answer:", in one short sentence that states the number.',
)
LABELS = {
    "locker": "locker code",
    "badge": "badge number",
    "ticket": "ticket number",
    "vault": "vault code",
    "account": "account number",
}
_OTHER_LABELS = ("parcel number", "backup code", "permit number", "alarm code", "invoice number", "postal code")
_OTHER_FRAMES = (
    "{name} counted {value} sheep.",
    "{name} walked {value} paces.",
    "{name} laid {value} bricks.",
    "{name} planted {value} trees.",
)
_MAX_EVIDENCE = 8


class NeedleSettings(Settings):
    axes = ("tokens", "sentences", "decoys", "position")
    sizes = ("tokens", "sentences")

    tokens: Tokens | None = Field(None, description="Length of the user message.")
    sentences: Passages | None = Field(None, description="Sentences besides the evidence, decoys included.")
    decoys: Passages | Annotated[float, Field(gt=0, lt=1)] = Field(
        0, description="A count, or below 1 a share of the sentences (taken as 16 tokens each under `tokens`)."
    )
    position: Position = Field("random", description=POSITION)
    evidence: int = Field(
        1, ge=1, le=_MAX_EVIDENCE, description="Sentences that the answer needs: a chain of people with one value."
    )
    similarity: Literal["low", "medium", "high", "indistinguishable"] = Field(
        "high",
        description="What a decoy has in common with the gold: a number (`low`), the sentence form too (`medium`), "
        "the label too (`high`), or the name too (`indistinguishable`, where chance is the best possible).",
    )
    fact: Literal["mixed", "locker", "badge", "ticket", "vault", "account"] = Field(
        "mixed", description="The kind of fact. `mixed` draws one per block."
    )
    digits: int = Field(4, ge=2, le=12, description="Digits in a value.")
    filler: Literal["prose", "noise", "needles"] = Field(
        "prose", description="Prose (ours, or `data`), one line repeated, or facts like the gold about other people."
    )
    keys: Literal["names", "uuids"] = Field("names", description="What a fact is about.")
    values: Literal["numbers", "uuids"] = Field("numbers", description="What a fact states.")
    keys_asked: int = Field(1, ge=1, le=100, description="People that one question asks about.")
    values_per_key: int = Field(1, ge=1, le=100, description="Values that each person has. A reply must give them all.")

    @property
    def golds(self) -> int:
        return self.keys_asked * self.values_per_key

    @property
    def layout(self) -> Layout:
        return PROSE if self.filler == "prose" else LINES

    @property
    def decoy_count(self) -> int:
        if isinstance(self.decoys, int):
            return self.decoys
        # Nominal sentences make a count that no tokenizer or filler changes.
        return round(self.decoys * (self.sentences or (self.tokens or 0) / NOMINAL_TOKENS) / self.evidence)

    @model_validator(mode="after")
    def _decoys_fit(self) -> Self:
        needed = self.decoy_count * self.evidence
        if self.sentences is not None and needed > self.sentences:
            raise ValueError(f"decoys={self.decoys} needs at least sentences={needed}, not {self.sentences}")
        if self.tokens is not None and needed > self.tokens:
            raise ValueError(f"decoys={self.decoys} cannot fit in tokens={self.tokens}. Use fewer decoys")
        if self.golds > 1 and (self.evidence, self.position, self.similarity) != (1, "random", "high"):
            raise ValueError("A question with several answers needs evidence=1, position=random and similarity=high")
        return self


class _Record(NamedTuple):
    """People who all have one value. Only the last is said to have it; a question asks about the first."""

    chain: list[str]
    value: str
    draws: list[float]


class _Stock(NamedTuple):
    """A block's filler. `values` has the value that each passage of the pool offers, where they are needles."""

    pool: Pool
    order: Indices
    values: Sequence[str] = ()


def prepare(points: list[NeedleSettings]) -> Build:
    if len({type(point.decoys) for point in points if point.decoys}) > 1:
        raise InputError("decoys mixes counts with shares, which make no one curve. Give all as one or the other.")
    seed = points[0].seed
    prose = load_filler(points[0].data, seed)
    pairs = cache(partial(Pairs, seed))

    def build(block: Block, settings: NeedleSettings) -> Iterator[Instance]:
        records = _records(block, settings)
        label = LABELS.get(settings.fact) or draws.choice(list(LABELS.values()), *block.key, "fact")
        if settings.filler == "needles":
            lines = pairs(_frame(label, settings), settings.keys, settings.values, settings.digits)
            taken = {text for record in records for text in (*record.chain, record.value)}
            filler = _Stock(*_filler(partial(lines.take_without, taken), block, settings), lines.values)
        else:
            filler = _Stock(*_filler((prose if settings.filler == "prose" else Noise()).take, block, settings))
        askers, asked = _askers(block, settings), block.size * settings.golds
        for first in range(0, block.size, askers):
            # A group's decoys are the block's other items first, so more decoys only ever add to a haystack.
            start = first * settings.golds
            ring = records[start:asked] + records[:start] + records[asked:]
            yield from _ask(settings, label, block.items[first : first + askers], ring, filler)

    return build


def _askers(block: Block, settings: NeedleSettings) -> int:
    """How many items share a haystack: only where any of the like records could be the gold."""
    if settings.similarity != "high" or settings.golds > 1 or (settings.evidence > 1 and settings.position != "random"):
        return 1
    possible = min(eligible(settings.position, settings.decoy_count + 1), block.size)
    # Under a rate, groups that grew with the length would break the nesting of shorter haystacks in longer ones.
    return 1 if isinstance(settings.decoys, float) and possible < block.size else possible


def _records(block: Block, settings: NeedleSettings) -> list[_Record]:
    count = max(block.size * settings.golds, settings.decoy_count + settings.golds)
    smallest = 10 ** (settings.digits - 1)
    if settings.values == "uuids":
        values = uuids(count, *block.key, "values")
    elif count > 9 * smallest:
        raise InputError(f"{count:,} different values do not fit in digits={settings.digits}. Raise digits.")
    else:
        values = list(map(str, (smallest + draws.distinct(count, 9 * smallest, *block.key, "values")).tolist()))
    # Names are dealt in a fixed stride, so that neither more decoys nor a longer chain renames anyone.
    people = (names.people if settings.keys == "names" else uuids)(count * _MAX_EVIDENCE, *block.key)
    chains = [people[start : start + settings.evidence] for start in range(0, len(people), _MAX_EVIDENCE)]
    chains = [chains[n - n % settings.values_per_key] for n in range(count)]
    spots = np.stack([draws.uniform(count, *block.key, "depth", link) for link in range(settings.evidence)], axis=1)
    return [_Record(*fields) for fields in zip(chains, values, spots.tolist(), strict=True)]


def _filler(take: Callable[..., tuple[Pool, Indices]], block: Block, settings: NeedleSettings) -> tuple[Pool, Indices]:
    """Enough sentences for the block's haystacks, or all that there are."""
    if settings.tokens is not None:
        tokenizer = load_tokenizer(settings.tokenizer)
        return stock(lambda n: take(n, *block.key, "filler"), settings.tokens, tokenizer, settings.layout)
    wanted = (settings.sentences or 0) - settings.decoy_count * settings.evidence
    pool, order = take(wanted, *block.key, "filler")
    if len(order) < wanted:
        raise InputError(
            f"The filler has {len(order):,} different sentences, {wanted - len(order):,} short of "
            f"sentences={settings.sentences:,}. Use more data, or lower sentences."
        )
    return pool, order


def _frame(label: str, settings: NeedleSettings) -> str:
    return f"{'The' if settings.values_per_key == 1 else 'One'} {label} of {{key}} is {{value}}."


def _state(record: _Record, label: str, settings: NeedleSettings) -> list[str]:
    links = zip(record.chain, record.chain[1:], strict=False)
    return [
        *(f"The {label} of {one} is the same as that of {other}." for one, other in links),
        _frame(label, settings).format(key=record.chain[-1], value=record.value),
    ]


def _decoy(record: _Record, gold: _Record, label: str, settings: NeedleSettings) -> list[str]:
    variant = int(record.value) if settings.values == "numbers" else int(record.value[:8], 16)
    if settings.similarity == "low":
        frame = _OTHER_FRAMES[variant % len(_OTHER_FRAMES)]
        return [frame.format(name=name, value=record.value) for name in record.chain]
    if settings.similarity == "medium":
        label = _OTHER_LABELS[variant % len(_OTHER_LABELS)]
    if settings.similarity == "indistinguishable":
        record = record._replace(chain=[gold.chain[0], *record.chain[1:]])
    return _state(record, label, settings)


def _question(golds: list[_Record], label: str) -> str:
    *others, last = dict.fromkeys(record.chain[0] for record in golds)
    people = f"{', '.join(others)} and {last}" if others else last
    return f"What is the {label} of {people}?" if len(golds) == 1 else f"What are all the {label}s of {people}?"


def _ask(settings: NeedleSettings, label: str, items: range, ring: list[_Record], filler: _Stock) -> Iterator[Instance]:
    """The instances of `items`, whose records lead `ring`, on one haystack."""
    golds, layout = settings.golds, settings.layout
    records = ring[: settings.decoy_count + golds]
    stated = [s for one in records[:golds] for s in _state(one, label, settings)]
    facts = Pool(stated + [s for one in records[golds:] for s in _decoy(one, records[0], label, settings)])
    spots = np.array([record.draws for record in records])
    depth = np.stack([depths(settings.position, column) for column in spots.T], axis=1).ravel()
    questions = [_question(records[n : n + golds], label) for n in range(len(items))]
    noun = "number" if settings.values == "numbers" else "code"
    wanted = f"the {noun}" if golds == 1 else f"all of the {noun}s"
    template = settings.template(PROMPT[settings.wording].replace("the number", wanted))

    def place(count: int) -> tuple[Haystack, Indices]:
        order, positions = weave(filler.order[:count], len(filler.pool) + np.arange(len(facts)), depth)
        return Haystack((filler.pool, facts), order, layout), positions

    count = len(filler.order)
    if settings.tokens is not None:
        tokenizer = load_tokenizer(settings.tokenizer)
        costs = tokenizer.costs(filler.pool, layout, filler.order)
        count = fill(settings.tokens, tokenizer, template, questions, lambda n: place(n)[0], costs)
    haystack, positions = place(count)
    chains = positions.reshape(len(records), -1).tolist()
    offers = [Decoy(chain[-1], record.value) for chain, record in zip(chains, records, strict=True)]
    offers += offered(haystack, filler.values)
    extra: dict[str, Any] = {"chance": 1 / len(records)} if settings.similarity == "indistinguishable" else {}
    if golds > 1:
        extra["every"] = True
    for n, item in enumerate(items):
        yield Instance(
            item=str(item),
            question=questions[n],
            answers=tuple(record.value for record in records[n : n + golds]),
            haystack=haystack,
            gold=tuple(position for chain in chains[n : n + golds] for position in chain),
            template=template,
            judge="value",
            decoys=(*offers[:n], *offers[n + golds :]),
            facts={"depth": depth_of(chains[n][-1], haystack), **extra},
        )


GENERATOR = Generator(NeedleSettings, prepare)
