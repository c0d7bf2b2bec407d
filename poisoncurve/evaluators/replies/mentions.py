"""Finds where a reply names an answer, a decoy or another rival."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from poisoncurve.evaluators.replies.terms import Term, value_terms
from poisoncurve.sources.answers import NO, YES, polarity

Role = Literal["gold", "decoy", "rival", "number"]

_NUMERALS = "〇零一二两兩三四五六七八九十百千万萬亿億"
# In "no information", "there is no fee" or "not true", the word is not an answer. In "No it is not", it is.
_YES_OR_NO = re.compile(
    rf"(?:\b|(?<=答案是))(?<!not )(?<!n't )(?:{'|'.join(YES + NO)})(?!\w|[ \t]+(?!or\b|and\b|because\b|since\b)\w|-\w)"
    r"|^(?:yes|no)(?= (?:it|they|that|this|he|she|there|you|i|we|both)\b)",
    re.I,
)
_MAKES_ANOTHER_WORD = re.compile(
    r"\b(?:(?:New|Upper|Lower|(?:North|South|East|West)(?:ern)?) |(?i:(?:vice|deputy)[ -]|non[ -]|(?:un|anti|ex)-))\Z"
)
_AS_AN_ENGLISH_WORD = re.compile(r"(?:'| (?!is\b|was\b|or\b|and\b|because\b|since\b|seems\b)[a-z])")


class Mention(NamedTuple):
    """`value` as the instance has it, and where the reply names it.

    A `rival` is a wrong answer that the question allows. A `number` is one that only looks like the gold.
    """

    start: int
    end: int
    value: str
    role: Role


def find(text: str, terms: Sequence[Term], values: Iterable[str], role: Role) -> Iterator[Mention]:
    """Each place at which `text`, whose terms are given, names one of `values`."""
    places = defaultdict(list)
    for place, term in enumerate(terms):
        places[term.key].append(place)
    measured = [place for place, term in enumerate(terms) if term.unit]
    for value in values:
        wanted = value_terms(value)
        if not wanted:
            continue
        starts = places.get(wanted[0].key, ())
        for place in {*starts, *measured} if wanted[0].unit else starts:
            said = terms[place : place + len(wanted)]
            if len(said) == len(wanted) and all(map(Term.matches, said, wanted)) and _is_meant(text, said, value):
                yield Mention(said[0].start, said[-1].end, value, role)


def find_yes_and_no(text: str, answers: Sequence[str]) -> Iterator[Mention]:
    """Each yes or no that stands as an answer: the gold if it agrees with one of `answers`, and a rival if not."""
    by_polarity = {polarity(answer): answer for answer in answers}
    for word in _YES_OR_NO.finditer(text):
        gold = by_polarity.get(polarity(word[0]))
        yield Mention(*word.span(), gold or word[0].lower(), "gold" if gold else "rival")


def find_numbers_like(terms: Sequence[Term], answers: Sequence[str], question: str) -> Iterator[Mention]:
    """Where the answer is a number, the other numbers of its length."""
    golds = [value_terms(answer) for answer in answers]
    lengths = {len(gold[0].key) for gold in golds if len(gold) == 1 and gold[0].number is not None}
    asked = {term.key for term in value_terms(question)}
    for term in terms:
        if term.number is not None and len(term.key) in lengths and term.key not in asked:
            yield Mention(term.start, term.end, term.key, "number")


def longest_only(mentions: Iterable[Mention]) -> list[Mention]:
    """In the reply's order, without those inside a longer one. Of two in one place, the earlier given is kept."""
    kept: list[Mention] = []
    for mention in sorted(mentions, key=lambda one: (one.start, -one.end)):
        if not kept or mention.end > kept[-1].end:
            kept.append(mention)
    return kept


def _is_meant(text: str, said: Sequence[Term], value: str) -> bool:
    """The article "a" is not the answer A, New York is not York, and 十二 (twelve) does not hold 二 (two)."""
    start, end = said[0].start, said[-1].end
    if len(value) == 1 and value.isascii() and value.isalpha():
        stands_alone = len(text.strip(" .")) == 1 or text[start - 1 : end + 1] == f"({text[start:end]})"
        starts_a_sentence = value == "I" or not text[max(start - 8, 0) : start].rstrip().rstrip("\"'(")[-1:].isalnum()
        is_a_word = value in "AIa" and (starts_a_sentence or value == "a") and _AS_AN_ENGLISH_WORD.match(text, end)
        return stands_alone or (text[start:end] == value and not is_a_word)
    if value[0].isalpha() and _MAKES_ANOTHER_WORD.search(text, max(start - 12, 0), start):
        return False
    before, after = text[start - 1 : start], text[end : end + 1]
    if value[0] in _NUMERALS and before and before in _NUMERALS:
        return False
    return not (value[-1] in _NUMERALS and after and after in _NUMERALS)
