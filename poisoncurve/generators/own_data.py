"""The user's own questions, each with its evidence among passages that do not hold its answer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from pydantic import Field

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, worded
from poisoncurve.generators.documents import DocumentSettings, builder, splits
from poisoncurve.generators.mining import HeldOut, StrictMiner, held_out_for
from poisoncurve.records import DOCUMENTS, Decoy, Instance
from poisoncurve.retrieval import ScorerOptions
from poisoncurve.settings import Count, Options, take
from poisoncurve.sources.answers import polarity
from poisoncurve.sources.collection import Collection, Question
from poisoncurve.sources.own_data import COLUMNS, load_own_data
from poisoncurve.sources.tables import FORMATS
from poisoncurve.sources.text import as_phrase, without_article
from poisoncurve.sources.tokenizer import load_tokenizer

PROMPT = worded(
    "Use the documents to answer the question.\n\n{context}\n\nQuestion: {question}\n",
    first="Reply with the answer alone, in the words of the documents.",
    second='Give your final answer after "Answer:", in as few words as possible.',
)
MOST_ITEMS = 200
LADDER = [1000 << doubling for doubling in range(8)]

_FRAME_TOKENS = 200
_EVERYDAY = ("none", "one", "all", "not", "unknown")


class OwnSettings(ScorerOptions, DocumentSettings):
    corpus: str | None = Field(None, description="A file or folder of text or Markdown to draw distractors from.")
    passage_size: Count = Field(600, ge=20, description="Characters in a passage cut from the corpus.")
    distractors: str = Field(
        "random", description="`random`, or the scorer that mines them, such as `bm25` or `dense`."
    )
    question_column: str | None = Field(None, description="The column of questions, if it has no usual name.")
    answer_column: str | None = Field(None, description="The column of answers, if it has no usual name.")
    evidence_column: str | None = Field(None, description="The column of evidence, if it has no usual name.")
    distractors_column: str | None = Field(None, description="The column of distractors, if it has no usual name.")
    id_column: str | None = Field(None, description="The column of ids, if it has no usual name.")
    held_out: HeldOut = 0


class _Items(Options):
    items: Count = MOST_ITEMS


def complete(values: Mapping[str, Any]) -> dict[str, Any]:
    """As many items as the table has, and the lengths that its passages can fill."""
    found: dict[str, Any] = held_out_for(values)
    sized = not values.keys().isdisjoint(OwnSettings.sizes)
    if not values.get("data") or (sized and "items" in values):
        return found | ({} if sized else {"tokens": LADDER})
    firsts = {key: value[0] if isinstance(value, list) and value else value for key, value in values.items()}
    given = found | firsts | {"tokens": LADDER[-1], "documents": None} | ({"corpus": None} if sized else {})
    settings, items = take(OwnSettings, given)[0], take(_Items, values)[0].items
    collection = _load(settings)
    asked = splits(collection.questions, settings.seed, settings.held_out)["test"][: max(items, MOST_ITEMS)]
    return found | {"items": len(asked)} | ({} if sized else _ladder(collection, asked, settings))


def _ladder(collection: Collection, asked: list[Question], settings: OwnSettings) -> dict[str, list[int]]:
    """Doubling lengths that every item can fill; in documents where fewer than three such lengths exist."""
    pool, miner = collection.pool, StrictMiner(collection, [settings], settings)
    tokenizer, barred = load_tokenizer(settings.tokenizer), [miner.barred(question) for question in asked]
    # Of a large pool, a part is enough to show that the longest length can be filled.
    costs, known = np.zeros(len(pool), dtype=np.int64), np.arange(min(len(pool), LADDER[-1] // 4))
    costs[known] = tokenizer.costs(pool, DOCUMENTS, known)
    most = costs.sum() - max(costs[indices].sum() for indices in barred)
    least = max(tokenizer.costs(pool, DOCUMENTS, np.array(q.gold)).sum() + tokenizer.count(q.text) for q in asked)
    if len(tokens := [size for size in LADDER if least + _FRAME_TOKENS <= size <= most]) >= 3:
        return {"tokens": tokens}
    fewest, room = max(len(question.gold) for question in asked), len(pool) - max(map(len, barred))
    sizes = [size for doubling in range(8) if (size := fewest << doubling) <= room]
    if len(sizes) < 2 and len(pool) > 2 * fewest:
        worst = asked[int(np.argmax(list(map(len, barred))))]
        raise InputError(
            f"There is no curve to draw: nearly all {len(pool):,} passages hold the answer of item {worst.id} "
            f"({worst.answers[0]!r:.40}), or are evidence for the same question. Change that row, or add a corpus."
        )
    return {"documents": sizes or [fewest]}


def _load(settings: OwnSettings) -> Collection:
    if not settings.data:
        raise InputError(f"own-data needs your table: pass --set data=PATH, with {FORMATS}.")
    columns = {field: getattr(settings, f"{field}_column") for field in COLUMNS}
    return load_own_data(settings.data, columns, settings.corpus, settings.passage_size)


def prepare(points: list[OwnSettings]) -> Build:
    reading = {"corpus", "passage_size", *(f"{field}_column" for field in COLUMNS)}
    builds: dict[str, Build] = {}
    chosen = {}
    for point in points:
        if (key := point.model_dump_json(include=reading)) not in builds:
            builds[key] = _builder(_load(point), points)
        chosen[point] = builds[key]
    return lambda block, settings: chosen[settings](block, settings)


def _builder(given: Collection, points: list[OwnSettings]) -> Build:
    miner = StrictMiner(given, points, points[0])
    collection = given._replace(questions=[_screened(question, miner) for question in given.questions])
    offers = _offers(collection, miner.phrases)
    distractors = {question.id: np.array(question.distractors, dtype=np.int64) for question in collection.questions}

    @cache
    def build_with(scorer: str) -> Build:
        mined = None if scorer == "random" else lambda question, _: miner.ranked(question, scorer)
        return builder(collection, "span", PROMPT, filler=mined, barred=miner.barred)

    def build(block: Block, settings: OwnSettings) -> Iterator[Instance]:
        for instance in build_with(settings.distractors)(block, settings):
            own = distractors[instance.item]
            shown = collection.pool.texts[own[np.isin(own, instance.haystack.order)]]
            yield replace(_with_decoys(instance, offers), hard_negatives=tuple(shown))

    return build


def _screened(question: Question, miner: StrictMiner) -> Question:
    """A row's own distractors are screened too. The fact `screened` counts those that were left out."""
    if not question.distractors:
        return question
    kept = miner.screened(question)
    return question._replace(distractors=kept, facts={"screened": len(question.distractors) - len(kept)})


def _offers(collection: Collection, phrases: list[str]) -> dict[int, tuple[str, str]]:
    """For a passage that is evidence and holds its row's answer: that answer, and its phrase."""
    offers: dict[int, tuple[str, str]] = {}
    for question in collection.questions:
        answer = without_article(question.answers[0])
        phrase = as_phrase(answer)
        if len(phrase.strip()) > 1 and phrase.strip() not in _EVERYDAY and polarity(answer) is None:
            offers |= {index: (answer, phrase) for index in question.gold if phrase in phrases[index]}
    return offers


def _with_decoys(instance: Instance, offers: Mapping[int, tuple[str, str]]) -> Instance:
    """Another row's answer is a decoy, unless a right reply could quote it from the question or the evidence."""
    evidence = [instance.haystack[position].text for position in instance.gold or ()]
    own = "".join(map(as_phrase, [instance.question, *instance.answers, *evidence]))
    placed = ((position, offers.get(index)) for position, index in enumerate(instance.haystack.order.tolist()))
    return replace(instance, decoys=tuple(Decoy(at, offer[0]) for at, offer in placed if offer and offer[1] not in own))


GENERATOR = Generator(OwnSettings, prepare, complete)
