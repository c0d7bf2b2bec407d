"""Tells whether a reply that reached its token limit had given its final answer by then."""

import re

from poisoncurve.evaluators.replies.declarations import declaration
from poisoncurve.evaluators.replies.statement import Candidates, Statement
from poisoncurve.evaluators.replies.terms import value_terms
from poisoncurve.evaluators.replies.typography import plain_text
from poisoncurve.evaluators.replies.vocabulary import GOES_ON_LOOKING, REVISES, WARY

_FIRST_SENTENCE = re.compile(r".*?(?:[.!。](?=\s|$)|\n)")


def final_answer(text: str, candidates: Candidates) -> str | None:
    """The part of a cut reply that holds its final answer, or None if the reply had not come to one.

    What is cut may be thinking with no tag, which tries out answers. So only two things count, and only if nothing
    after them hints at a change of mind: a declared answer that is finished, and an answer that opens the reply.
    """
    declared = declaration(text)
    if declared and declared.form == "enclosed":
        names_a_value = Statement(declared.answer, candidates).mentions or re.search(r"\d", declared.answer)
        return text if names_a_value and not _revises(declared.rest) else None  # else it may be a note of the format
    labelled = declared is not None and declared.form == "label"
    rest = declared.answer + declared.rest if declared and labelled else text
    sentence = _FIRST_SENTENCE.match(rest)
    if sentence is None or _revises(rest[sentence.end() :]):
        return None
    statement = Statement(sentence[0], candidates)
    after = Statement(rest[sentence.end() :], candidates)
    if WARY.search(statement.masked) or not _holds_one_answer(statement, labelled):
        return None
    is_tied_to_question = labelled or statement.restates_question(0, len(statement.text))
    starts_a_list = not is_tied_to_question and any(map(after.competes, after.mentions))
    return None if starts_a_list else f"Answer: {sentence[0]}" if labelled else sentence[0]


def _revises(rest: str) -> bool:
    return bool(REVISES.search(plain_text(rest)) or GOES_ON_LOOKING.search(rest))


def _holds_one_answer(statement: Statement, labelled: bool) -> bool:
    """Whether the sentence is a candidate with nothing but the question's words around it, or a short label's value."""
    if statement.candidates.every:  # the rest of the list may have been cut off
        return statement.gives_the_gold(statement.mentions)
    new_terms = statement.new_terms(0, len(statement.text))
    if statement.mentions:
        is_bare = len(statement.terms) == len(value_terms(statement.mentions[0].value))
        says_what_it_is = labelled or is_bare or statement.restates_question(0, len(statement.text))
        return says_what_it_is and not new_terms and len({mention.value for mention in statement.mentions}) == 1
    return labelled and len(statement.terms) == len(new_terms) == 1 and new_terms[0].number is not None
