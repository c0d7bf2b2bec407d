"""Chains of assignments in noise: name every variable that ends up with a value. RULER's `vt`."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from poisoncurve.generators.base import Block, Build, Generator, Settings, Tokens, worded
from poisoncurve.generators.packing import fill, stock, weave
from poisoncurve.records import LINES, Decoy, Haystack, Indices, Instance, Pool
from poisoncurve.sources import draws
from poisoncurve.sources.filler import Noise
from poisoncurve.sources.pairs import WORDS, coined
from poisoncurve.sources.tokenizer import load_tokenizer

PROMPT = worded(
    "Follow the assignments to variables in the text, then answer the question.\n\n{context}\n\nQuestion: {question}\n",
    first="Answer with all of their names.",
    second='Give all of their names after "Answer:".',
)


class VariableSettings(Settings):
    axes = sizes = ("tokens",)

    tokens: Tokens | None = Field(None, description="Length of the user message.")
    chains: int = Field(1, ge=1, le=1000, description="Chains of assignments. All but one are decoys.")
    hops: int = Field(4, ge=1, le=100, description="Assignments of one variable to the next, in each chain.")


def prepare(points: list[VariableSettings]) -> Build:
    def build(block: Block, settings: VariableSettings) -> Iterator[Instance]:
        return (_instance(item, (block.seed, block.split, item), settings) for item in block.items)

    return build


def _instance(item: int, key: tuple[object, ...], settings: VariableSettings) -> Instance:
    tokens, length, tokenizer = settings.tokens or 0, settings.hops + 1, load_tokenizer(settings.tokenizer)
    names = [word.upper() for word in coined(draws.distinct(settings.chains * length, WORDS, *key, "names"))]
    values = (10_000 + draws.distinct(settings.chains, 90_000, *key, "values")).tolist()
    facts = Pool(
        [f"Let {name} be {names[n - 1] if n % length else values[n // length]}." for n, name in enumerate(names)]
    )
    depth = np.sort(draws.uniform(len(names), *key, "depth").reshape(-1, length)).ravel()
    noise, filler = stock(Noise().take, tokens, tokenizer, LINES)
    question, template = f"Which variables end up with the value {values[0]}?", settings.template(PROMPT)

    def place(count: int) -> tuple[Haystack, Indices]:
        order, positions = weave(filler[:count], len(noise) + np.arange(len(facts)), depth)
        return Haystack((noise, facts), order, LINES), positions

    costs = tokenizer.costs(noise, LINES, filler)
    haystack, positions = place(fill(tokens, tokenizer, template, [question], lambda n: place(n)[0], costs))
    return Instance(
        item=str(item),
        question=question,
        answers=tuple(names[:length]),
        haystack=haystack,
        gold=tuple(positions[:length].tolist()),
        template=template,
        judge="value",
        decoys=tuple(map(Decoy, positions[length:].tolist(), names[length:])),
        facts={"every": True},
    )


GENERATOR = Generator(VariableSettings, prepare)
