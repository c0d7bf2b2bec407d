"""How a statement stands to the candidates that it names."""

import re
from collections.abc import Sequence
from itertools import pairwise

from poisoncurve.evaluators.replies import vocabulary
from poisoncurve.evaluators.replies.mentions import Mention
from poisoncurve.evaluators.replies.statement import Statement
from poisoncurve.evaluators.replies.terms import value_terms

_OR = re.compile(
    r"\b(?:or|oder|ou|alternatively|или|또는)\b(?! (?:so|thereabouts|rather|i mean)\b)|或|还是|還是|または|หรือ|/", re.I
)
_JOINING_WORDS = {
    *("or", "oder", "ou", "или", *"或者还還是または또는", "alternatively", "and", "to", "else", "either"),
    *("maybe", "perhaps", "possibly", "the", "a", "an", "it", "s", "is", "could", "might", "may", "also", "be"),
}
_PICKS_ONE = re.compile(
    r"\b(?:first|1st|second|2nd|former|latter|last|earlier|later|the one|(?<!which )(?<!either )one)\b", re.I
)
_CONTINUES_A_LIST = re.compile(r"# ?(?:or|and|/) ?$")
_BESIDE_OR = re.compile(r"[^#] or #|#,? or (?!so\b|rather\b|thereabouts\b|the #)[^#]")
_SPARE_TERMS = 3
"""What a declared answer may add to the gold, such as a first name or a unit."""
_NEGATION_REACH = 60
"""Characters before a value in which a negation is taken to be about it. After the value it is half as many."""


def is_plain(statement: Statement, declared: bool) -> bool:
    """Whether the statement gives the gold and says nothing that could count against it."""
    golds = [mention for mention in statement.mentions if mention.role == "gold"]
    rivals = [mention for mention in statement.mentions if statement.competes(mention)]
    if statement.text.startswith("'s ", golds[0].end):  # "X's brother" is not X
        return False
    if _opens_by_answering(statement, golds, rivals):
        return True
    if rivals or statement.has_another_number:
        return False
    if opens_with_yes_or_no(statement):
        return True
    if vocabulary.WARY.search(statement.masked):
        return False
    if statement.candidates.yes_or_no and statement.new_terms(0, len(statement.text)):
        return False
    if _is_in_the_question(statement, golds[0]):  # "Who is older, X or Y?" A sentence about it names both.
        return all(statement.masked[term.start] == "#" or term.key in vocabulary.NEUTRAL for term in statement.terms)
    if declared and len(statement.new_terms(0, len(statement.text))) <= _SPARE_TERMS:
        return True
    sentences = {statement.sentence_at(gold.start) for gold in golds}
    return all(statement.restates_question(*one) or not statement.new_terms(*one) for one in sentences)


def opens_with_yes_or_no(statement: Statement) -> bool:
    """Whether it opens with one yes or no that is about the question: "No, it is not", but not "Yes, I can help"."""
    if not (statement.candidates.yes_or_no and len(statement.mentions) == 1):
        return False
    word = statement.mentions[0]
    rest = re.sub(r" not\b|n't\b", "", statement.masked[word.end :])
    if word.start != statement.terms[0].start or rest.startswith("?") or vocabulary.REVISES.search(rest):
        return False
    sentence = statement.sentence_at(word.start)
    added = {term.key for term in statement.new_terms(*sentence)} - {"not", "true", "isn", "doesn", "didn", "t"}
    return not added or statement.restates_question(*sentence)


def _opens_by_answering(statement: Statement, golds: Sequence[Mention], rivals: Sequence[Mention]) -> bool:
    """Whether the first sentence answers in the question's own words, and the rest only adds background."""
    start, end = statement.sentence_at(golds[0].start)
    if (
        start > 0
        or statement.candidates.yes_or_no
        or statement.candidates.every
        or not statement.restates_question(start, end)
    ):
        return False
    if _is_in_the_question(statement, golds[0]) or not all(map(_is_a_year, rivals)):
        return False
    if Statement(statement.text[:end], statement.candidates).has_another_number:
        return False
    _, end_of_next = statement.sentence_at(end + 1)
    text = statement.masked
    if vocabulary.WARY.search(text, 0, end_of_next) or vocabulary.CHANGES_ITS_MIND.search(text) or _abstains(statement):
        return False
    return not any(is_denied(statement, gold) for gold in golds)


def _is_a_year(mention: Mention) -> bool:
    return mention.role == "number" and bool(re.fullmatch(r"1[5-9]\d\d|20\d\d", mention.value))


def _is_in_the_question(statement: Statement, gold: Mention) -> bool:
    words = {term.key for term in value_terms(gold.value)} - vocabulary.NEUTRAL
    return bool(words) and words <= statement.asked


def is_a_hedge(statement: Statement) -> bool:
    """Whether the statement ends by offering the gold and another candidate side by side, and picks neither."""
    row = _last_row(statement)
    others = [mention for mention in row if mention.role != "gold"]
    if not (others and statement.gives_the_gold(row)) or any(is_denied(statement, mention) for mention in row):
        return False
    if may_pick_one(statement) or len(row) < len(statement.mentions):
        return False
    if _OR.search(statement.text, row[0].end, row[-1].start):
        return True
    return not statement.new_terms(0, row[0].start) and not statement.new_terms(row[-1].end, len(statement.text))


def may_pick_one(statement: Statement) -> bool:
    """Whether a word like "the second" follows the last candidate."""
    return bool(_PICKS_ONE.search(statement.masked, statement.mentions[-1].end))


def _last_row(statement: Statement) -> list[Mention]:
    """The last mentions, as far back as nothing but commas and words like "or" stand between them."""
    row = statement.mentions[-1:]
    for earlier in reversed(statement.mentions[:-1]):
        if not _are_joined(statement, earlier, row[0]):
            break
        row.insert(0, earlier)
    return row


def _are_joined(statement: Statement, left: Mention, right: Mention) -> bool:
    between = statement.text[left.end : right.start]
    words = {term.key for term in statement.terms_in(left.end, right.start)}
    if _OR.search(between):
        is_short = len(words - _JOINING_WORDS) <= 1 and not re.search(r"[,;]", between)  # as in "(B) Orsk or (C)"
        return words <= _JOINING_WORDS or (is_short and not vocabulary.DENIES_WHAT_FOLLOWS.search(between))
    return words <= {"and", "to", "the"} and not re.search(r"[.?!:~→>]", between)


def is_denied(statement: Statement, mention: Mention) -> bool:
    """Whether the words near a mention rule it out. This is a guess: English has too many ways to say no."""
    text = statement.masked
    start, end = statement.clause_at(mention.start)
    before = text[max(start, mention.start - _NEGATION_REACH) : mention.start]
    if not _CONTINUES_A_LIST.search(before):  # else a negation before the earlier candidate is about this one too
        before = before.rpartition("#")[2]
    before = vocabulary.NOT_A_NEGATION.sub("", before)
    after = text[mention.end : min(end, mention.end + _NEGATION_REACH // 2)].partition("#")[0]
    if vocabulary.DENIES_WHAT_FOLLOWS.search(before) or vocabulary.DENIES_WHAT_CAME.search(after):
        return True
    if after.startswith("'s ") and len(statement.new_terms(0, len(text))) in (1, 2):  # "X's nephew", and no more
        return True
    if vocabulary.OF_SOMETHING_ELSE.search(text, statement.sentence_at(mention.start)[0], mention.start):
        return _abstains(statement) or "else" in before
    following = _next_clause(statement, end)
    if "#" in following and not re.match(r"\W*(?:or rather|i mean|correction|actually)", following, re.I):
        return False
    refers_back = vocabulary.REFERS_BACK.match(following) and vocabulary.DENIES_WHAT_CAME.search(following)
    return bool(refers_back or vocabulary.TAKES_BACK.match(following))


def _abstains(statement: Statement) -> bool:
    return bool(vocabulary.ABSTAINS.search(statement.masked))


def _next_clause(statement: Statement, position: int) -> str:
    word = re.compile(r"[\w#]").search(statement.masked, position)
    return statement.masked[slice(*statement.clause_at(word.start()))] if word else ""


def upheld(statement: Statement) -> list[Mention]:
    """The last mention of each candidate, unless it is denied there."""
    last = {mention.value: mention for mention in statement.mentions}
    return sorted(mention for mention in last.values() if not is_denied(statement, mention))


def are_alternatives(statement: Statement, mentions: Sequence[Mention]) -> bool:
    """Whether each gold among `mentions` is joined to another candidate, or stands across an "or" from anything."""
    golds = {mention for mention in mentions if mention.role == "gold"}
    joined = set()
    for left, right in pairwise(mentions):
        if (left in golds) != (right in golds) and _are_joined(statement, left, right):
            joined |= {left, right}
    text = statement.masked
    joined.update(gold for gold in golds if _BESIDE_OR.search(text[max(gold.start - 5, 0) : gold.end + 16]))
    return bool(joined) if statement.candidates.every else golds <= joined


def preferred(statement: Statement, mentions: Sequence[Mention]) -> Mention | None:
    """The one of `mentions` that is said in most of the question's words, or else the last if it is a conclusion."""
    ends = [0, *(mention.end for mention in statement.mentions)]
    lead_starts = dict(zip(statement.mentions, ends, strict=False))

    def lead(mention: Mention) -> tuple[int, int]:
        return max(lead_starts[mention], statement.sentence_at(mention.start)[0]), mention.start

    def overlap(mention: Mention) -> int:
        around = statement.terms_in(*lead(mention)) + statement.terms_in(*statement.clause_at(mention.start))
        return len(statement.asked & {term.key for term in around})

    best, second = sorted(mentions, key=overlap, reverse=True)[:2]
    if overlap(best) > overlap(second) and statement.restates_question(*statement.sentence_at(best.start)):
        return best
    return mentions[-1] if vocabulary.CONCLUDES.search(statement.masked, *lead(mentions[-1])) else None
