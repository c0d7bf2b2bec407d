"""A reply, or its declared answer, with the candidates that it names: what the rules read."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from poisoncurve.evaluators.replies import mentions
from poisoncurve.evaluators.replies.mentions import Mention
from poisoncurve.evaluators.replies.terms import Term, terms_of, value_terms
from poisoncurve.evaluators.replies.typography import plain_text
from poisoncurve.evaluators.replies.vocabulary import COURTESY, NEUTRAL
from poisoncurve.sources.answers import polarity

# What only looks like an answer: the 3 of "Document 3", of "[3]" and of a list's numbering.
_ASIDE = re.compile(
    r"\b(?P<noun>document|doc|passage|source|line|sentence|paragraph|page|step|record)s? [\[#]?\d{1,4}\b"
    r"|(?<!is )(?<!: )\[\^?\d{1,2}(?:, ?\d{1,2})*\]|【[^】]{1,30}】|^ *\d{1,2}[.)] (?=\S)|\bnone of\b",
    re.I | re.M,
)
_SENTENCE_END = re.compile(r"[.!?]+[\"')\]]*(?=\s|$)|[\n。！？]")
_CLAUSE_END = re.compile(
    rf"{_SENTENCE_END.pattern}|[,;()—]|\s[-–]\s"
    r"|(?<!anything )\b(?=(?:but|while|whereas|although|though|because|since|so)\b)",
    re.I,
)
_RESTATED = 0.5
"""The share of a question's words that a sentence has if it restates the question."""


class Candidates(NamedTuple):
    """What a reply is searched for.

    With `every`, a reply must give all the `answers`, and otherwise any one. `rivals` are wrong answers that no passage
    offers. `everyday_decoys` says that the decoys are common words, which a right reply may use in passing.
    """

    question: str
    answers: Sequence[str]
    decoys: Sequence[str] = ()
    rivals: Sequence[str] = ()
    every: bool = False
    everyday_decoys: bool = False

    @property
    def yes_or_no(self) -> bool:
        return not self.every and any(polarity(answer) is not None for answer in self.answers)


class Statement:
    """`text` is in plain type, and `mentions` are in its order."""

    def __init__(self, text: str, candidates: Candidates) -> None:
        self.candidates = candidates
        self.text = _without_asides(plain_text(text), candidates)
        self.terms = terms_of(self.text)
        self.mentions = self._find_mentions()
        self._starts = [term.start for term in self.terms]

    def gives_the_gold(self, among: Sequence[Mention]) -> bool:
        named = {mention.value for mention in among if mention.role == "gold"}
        if self.candidates.every:
            return len(named) >= len({value_terms(answer) for answer in self.candidates.answers})
        return bool(named)

    def competes(self, mention: Mention) -> bool:
        """Whether naming this beside the gold leaves the reply's answer in doubt."""
        return mention.role != "gold" and not (mention.role == "decoy" and self.candidates.everyday_decoys)

    @cached_property
    def has_another_number(self) -> bool:
        """Whether it has a second number like the gold. Unlike `mentions`, this does not depend on the decoys."""
        golds = [mention for mention in self.mentions if mention.role == "gold"]
        numbers = mentions.find_numbers_like(self.terms, self.candidates.answers, self.candidates.question)
        return any(mention.role == "number" for mention in mentions.longest_only([*golds, *numbers]))

    def may_respell_the_gold(self) -> bool:
        """Whether it may give the gold in a way that the rules do not know, such as "three and a half kilos".

        There must be a trace of the gold. Otherwise a follow-up would be a second chance to answer from memory.
        """
        new_terms = self.new_terms(0, len(self.text))
        said = {term.key for term in self.terms}
        for answer in self.candidates.answers:
            wanted = value_terms(answer)
            if len(answer) == 1 and answer.isalpha() and new_terms:  # an option can be given by its text
                return True
            if len(wanted) > 1 and {term.key for term in wanted} <= said:  # its words in another order
                return True
            if any(term.number is not None for term in wanted) and any(map(self._is_an_odd_number, new_terms)):
                return len(new_terms) > 1 or new_terms[0].number is None
        return False

    def _is_an_odd_number(self, term: Term) -> bool:
        """Whether it is a number in words, or one that is glued to a word as in "is4605"."""
        if term.number is not None:
            return self.text[term.start].isalpha()
        return bool(re.fullmatch(r"[a-z]{2,}\d+|half|quarter|none|twice", term.key))

    @cached_property
    def masked(self) -> str:
        """The text with `#` over each mention, `_` over what it quotes of the question, and no courtesies.

        So neither the band No Doubt nor a song called "It Ain't Me" is taken for a negation.
        """
        characters = list(self.text)
        for start, end in self._quoted_from_question():
            characters[start:end] = "_" * (end - start)
        for mention in self.mentions:
            if mention.role == "gold" or self.competes(mention):
                characters[mention.start : mention.end] = "#" * (mention.end - mention.start)
        return COURTESY.sub(lambda found: found[0] if "#" in found[0] else " " * len(found[0]), "".join(characters))

    def _quoted_from_question(self) -> Iterator[tuple[int, int]]:
        """The spans of the words that have the same neighbour on each side as in the question."""
        keys = [term.key for term in value_terms(self.candidates.question)]
        triples = set(zip(keys, keys[1:], keys[2:], strict=False))
        for before, term, after in zip(self.terms, self.terms[1:], self.terms[2:], strict=False):
            if (before.key, term.key, after.key) in triples:
                yield term.start, term.end

    @cached_property
    def asked(self) -> set[str]:
        """The question's words that carry its meaning."""
        return {term.key for term in value_terms(self.candidates.question)} - NEUTRAL

    def terms_in(self, start: int, end: int) -> list[Term]:
        return self.terms[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def new_terms(self, start: int, end: int) -> list[Term]:
        """The terms in a span that are no candidate's, not the question's, and not neutral."""
        terms = self.terms_in(start, end)
        unnamed = (term for term in terms if self.masked[term.start] not in "# ")
        return [term for term in unnamed if term.key not in NEUTRAL and term.key not in self.asked]

    def restates_question(self, start: int, end: int) -> bool:
        shared = self.asked & {term.key for term in self.terms_in(start, end)}
        return bool(shared) and len(shared) >= _RESTATED * len(self.asked)

    def sentence_at(self, position: int) -> tuple[int, int]:
        return _span_at(self._sentence_ends, position)

    def clause_at(self, position: int) -> tuple[int, int]:
        return _span_at(self._clause_ends, position)

    @cached_property
    def _sentence_ends(self) -> list[int]:
        return [0, *(end.end() for end in _SENTENCE_END.finditer(self.masked)), len(self.text)]

    @cached_property
    def _clause_ends(self) -> list[int]:
        return [0, *(end.end() for end in _CLAUSE_END.finditer(self.masked)), len(self.text)]

    def _find_mentions(self) -> list[Mention]:
        text, terms, candidates = self.text, self.terms, self.candidates
        spans = [answer for answer in candidates.answers if candidates.every or polarity(answer) is None]
        found = chain(
            mentions.find(text, terms, spans, "gold"),
            mentions.find_yes_and_no(text, candidates.answers) if candidates.yes_or_no else (),
            mentions.find(text, terms, () if candidates.yes_or_no else candidates.decoys, "decoy"),
            mentions.find(text, terms, candidates.rivals, "rival"),
            mentions.find_numbers_like(terms, spans, candidates.question),
        )
        return mentions.longest_only(found)


def _span_at(ends: list[int], position: int) -> tuple[int, int]:
    index = min(bisect_right(ends, position), len(ends) - 1)
    return ends[index - 1], ends[index]


def _without_asides(text: str, candidates: Candidates) -> str:
    def blank(aside: re.Match[str]) -> str:
        is_asked_for = aside["noun"] and aside["noun"].lower() in candidates.question.lower()
        return aside[0] if is_asked_for else " " * len(aside[0])

    if any(_ASIDE.search(answer) for answer in candidates.answers):
        return text
    without = _ASIDE.sub(blank, text)
    return without if any(map(str.isalnum, without)) else text
