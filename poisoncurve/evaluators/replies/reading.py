"""Reads a reply whose answer is a short span or value."""

import re
from collections.abc import Sequence
from dataclasses import replace

from poisoncurve.evaluators.outcomes import Certainty, Verdict, classify
from poisoncurve.evaluators.replies import stance
from poisoncurve.evaluators.replies.declarations import Declaration, declaration
from poisoncurve.evaluators.replies.mentions import Mention
from poisoncurve.evaluators.replies.statement import Candidates, Statement
from poisoncurve.evaluators.replies.typography import plain_text
from poisoncurve.evaluators.replies.vocabulary import ABSTAINS, DOUBTS, REVISES

_NEXT_QUESTION = re.compile(r"\n(?:Question|Q): (.*\?) *\n+(?:Answer|A):")


def read(text: str, candidates: Candidates) -> Verdict:
    """The verdict on a reply without its thinking: on its declared answer, or else on all of it."""
    text = _before_another_question(text, candidates.question)
    declared = None if _is_the_answer(text, candidates) else declaration(text)
    if declared is None:
        return _read_statement(text, candidates, declared=False)
    verdict = _read_statement(declared.answer, candidates, declared=True)
    if verdict.correct and ABSTAINS.match(declared.answer) and verdict.certainty != "settled":
        return replace(verdict, outcome="abstained")  # "Answer: unknown", and then a remark that names the gold
    if _may_be_revised(verdict, declared, candidates):
        stands_out = declared.form != "sentence" and verdict.outcome != "wrong"
        if stands_out and not REVISES.search(plain_text(declared.rest)):
            return replace(verdict, certainty="likely")
        return _as_a_guess(declared.answer + declared.rest, declared, candidates)
    if verdict.outcome == "wrong" and _names_the_gold(text, candidates):
        named = Statement(declared.answer, candidates).mentions
        is_part_of_a_list = candidates.every and named and all(mention.role == "gold" for mention in named)
        is_a_remark = not named and declared.answer.islower() and declared.form == "sentence"  # "The answer is clear."
        if is_part_of_a_list or is_a_remark:
            return _as_a_guess(text, declared, candidates)
        if not named:  # as in "Answer: see above"
            return replace(verdict, certainty="likely")
    return verdict


def _as_a_guess(text: str, declared: Declaration, candidates: Candidates) -> Verdict:
    """The reading of more than the declared answer, which the rules never take for settled."""
    verdict = _read_statement(text, candidates, declared=False)
    return replace(verdict, answer=declared.answer, certainty="open" if verdict.certainty == "open" else "likely")


def _before_another_question(text: str, question: str) -> str:
    """A small model may answer, and then go on to ask and answer questions of its own."""
    for asked in _NEXT_QUESTION.finditer(text):
        if not question.startswith(asked[1].strip()):
            return text[: asked.start()].rstrip()
    return text


def _may_be_revised(verdict: Verdict, declared: Declaration, candidates: Candidates) -> bool:
    """Whether what follows the declared answer could change it."""
    if not declared.rest.strip():
        return False
    rest = Statement(declared.rest, candidates)
    revises = bool(REVISES.search(rest.masked))
    named = rest.mentions if revises or declared.form == "sentence" else stance.upheld(rest)
    if verdict.correct:
        return revises or any(map(rest.competes, named))
    return any(mention.role == "gold" for mention in named)


def _names_the_gold(text: str, candidates: Candidates) -> bool:
    whole = Statement(text, candidates)
    return whole.gives_the_gold(whole.mentions)


def _is_the_answer(text: str, candidates: Candidates) -> bool:
    """The quick case. It also serves answers that have no word in them, such as "!!!"."""
    if candidates.every and len(candidates.answers) > 1:
        return False
    if text in candidates.answers:
        return bool(text)
    return not any(map(str.isalnum, text)) and plain_text(text).removesuffix(".") in candidates.answers


def _read_statement(text: str, candidates: Candidates, declared: bool) -> Verdict:
    if _is_the_answer(text, candidates):
        return Verdict("correct", text)
    statement = Statement(text, candidates)
    if not statement.gives_the_gold(statement.mentions):
        verdict = _without_the_gold(text, stance.upheld(statement))
        if candidates.yes_or_no and verdict.outcome == "wrong":  # "Both are French" may mean yes or no
            if stance.opens_with_yes_or_no(statement):
                return verdict
            return replace(verdict, certainty="likely" if statement.mentions else "open")
        may_be_right = verdict.outcome != "abstained" and statement.may_respell_the_gold()
        return replace(verdict, certainty="likely") if may_be_right else verdict
    if stance.is_a_hedge(statement):
        return classify(text, right=True, decoys=_decoys(statement.mentions), rivals=True)
    if stance.is_plain(statement, declared):
        return Verdict("correct", text)
    return _guess(text, statement)


def _guess(text: str, statement: Statement) -> Verdict:
    """The rules' best reading of a statement that names the gold and is not plain."""
    upheld = stance.upheld(statement)
    # A number that no passage offers is as often a year or a count as a second answer.
    others = [one for one in upheld if statement.competes(one) and one.role != "number"]
    certainty: Certainty = "likely"
    if not statement.gives_the_gold(upheld):
        verdict = _without_the_gold(text, upheld)
    elif stance.are_alternatives(statement, upheld):
        verdict = classify(text, right=True, decoys=_decoys(upheld), rivals=True)
        certainty = "open" if stance.may_pick_one(statement) else "likely"
    elif not others:
        verdict = Verdict("correct", text)
    else:
        contenders = [one for one in upheld if one.role == "gold" or one in others]
        choice = None if statement.candidates.every else stance.preferred(statement, contenders)
        if choice is None:
            verdict = classify(text, right=True, decoys=_decoys(others), rivals=True)
            certainty = "likely" if DOUBTS.search(statement.masked) else "open"
        else:
            verdict = classify(text, right=choice.role == "gold", decoys=_decoys([choice]))
    return replace(verdict, certainty=certainty)


def _without_the_gold(text: str, upheld: Sequence[Mention]) -> Verdict:
    """A reply that stands by any value has not abstained, whatever else it says."""
    if upheld and not _decoys(upheld):
        return Verdict("wrong", text)
    return classify(text, right=False, decoys=_decoys(upheld))


def _decoys(mentions: Sequence[Mention]) -> list[str]:
    return [mention.value for mention in mentions if mention.role == "decoy"]
