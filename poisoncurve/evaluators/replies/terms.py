"""Cuts a text into terms that compare by value: words, and numbers with their units."""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import regex

from poisoncurve.evaluators.replies.typography import plain_text
from poisoncurve.evaluators.replies.units import CURRENCY_MARKS, UNITS, Unit
from poisoncurve.sources.text import WORD

_ONES = (
    "zero one two three four five six seven eight nine "
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: n for n, word in enumerate(_ONES.split())} | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= {"lakh": 10**5, "crore": 10**7}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_ORDINAL_KEYS = {word: str(n) + {1: "st", 2: "nd", 3: "rd"}.get(n, "th") for n, word in enumerate(_ORDINALS.split(), 1)}


def _any_of(spellings: Sequence[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


_ENDS = r"(?![A-Za-z0-9])"
_SIGN = r"(?<![\w-])[-–]|\b(?:minus|negative)\ "
_NUMBER_WORD = rf"(?:{_any_of([*_SMALL, *_SCALES])})\b"
_TERM = regex.compile(
    rf"""
    (?P<word>\b[0-2]?\d:[0-5]\d\b)  # a time of day
    | (?P<sign>{_SIGN})?
    (?:(?<![A-Za-z])(?P<currency>{_any_of(CURRENCY_MARKS)})\ ?(?P<sign>-)?|(?<![A-Za-z0-9]))
    (?:
        (?P<spelt_out>\d(?:[\ -]\d){{2,40}})(?![.,]?\d)
        | (?<!/)(?P<fraction>1/2|[13]/4|[1-4]/5|[1357]/8)(?![\d/])
        | (?P<digits>(?:(?<!\d,)\d{{1,3}}(?:,\d{{3}})+(?!\d|,\d) | [1-9]\d?(?:[\ ']\d{{3}})+(?!\d) | \d++)(?:\.\d++)?+
            | (?<![\w.])\.\d++)
        | (?P<words>(?={_any_of([*_SMALL, "a dozen", "a hundred", "a thousand", "a million"])})(?:a\ )?{_NUMBER_WORD}
            (?:(?:[\ -]|(?<=hundred|thousand)(?:,|\ and)\ ){_NUMBER_WORD}){{0,40}})
    )
    (?!\.\d)
    (?:e(?P<exponent>[-+]\d\d?|(?<=\.\d+e)\d\d?))?  # 12e4 may be part of an id, so it is left as a word
    (?:
        \ ?(?P<scale>{_any_of(list(_SCALES))}|bn|mn){_ENDS}
        | (?P<scale>(?-i:[kKM])){_ENDS}
        | (?(currency)(?P<scale>[mb]){_ENDS}|(?!))  # $6m is six million, and 6m is six metres
    )?
    (?:[\ -]{{0,3}}(?P<unit>{_any_of(list(UNITS))}))?
    {_ENDS}
    | (?P<word>{WORD.pattern})
      (?:(?<=\d)(?:\.\d[A-Za-z0-9]*)+ | (?<=[a-z])(?:\+\+?|\#){_ENDS})?  # v1.2 and C++ are one word each
    """,
    regex.V1 | regex.X | regex.I,
)


class Term(NamedTuple):
    """A word or a number, with its place in the text. `key` is the word in lower case, or the number's digits."""

    key: str
    start: int
    end: int
    number: Decimal | None = None
    unit: Unit | None = None

    def matches(self, other: "Term") -> bool:
        """Whether the two are the same word or amount. A number with no unit agrees with any unit."""
        if self.unit is None or other.unit is None or self.number is None or other.number is None:
            return self.key == other.key
        same_kind = self.unit.dimension == other.unit.dimension
        return same_kind and self.number * self.unit.size == other.number * other.unit.size


def terms_of(text: str) -> list[Term]:
    """The terms of a text that `plain_text` has been through."""
    found = []
    for match in _TERM.finditer(text):
        if match["word"]:
            word = match[0].casefold()
            found.append(Term(_ORDINAL_KEYS.get(word, word), *match.span()))
        else:
            found.append(_number(match))
    return found


@lru_cache(maxsize=1 << 18)
def value_terms(value: str) -> tuple[Term, ...]:
    """The terms of an answer, a decoy or a question. Many replies are compared with each."""
    return tuple(terms_of(plain_text(value)))


def _number(match: regex.Match[str]) -> Term:
    digits = _digits(match)
    number = Decimal(digits)
    if match["exponent"]:
        number = number.scaleb(int(match["exponent"]))
    if match["scale"]:
        number *= (_SCALES | _SHORT_SCALES)[match["scale"].lower()]
    if match["sign"]:
        number = number.copy_negate()
    unit = UNITS.get((match["currency"] or match["unit"] or "").lower())
    is_a_code = re.fullmatch(r"0\d+", digits)  # 007 is not 7
    key = digits if is_a_code else format(number, "f")
    if "." in key:
        key = key.rstrip("0").removesuffix(".")
    return Term(key, match.start(), match.end(), number, unit)


def _digits(match: regex.Match[str]) -> str:
    if match["words"]:
        return _from_words(match["words"])
    if match["fraction"]:
        return str(float(Fraction(match["fraction"])))
    return re.sub(r"[ ,'-]", "", match["digits"] or match["spelt_out"])


def _from_words(phrase: str) -> str:
    """The digits of "four thousand six hundred and five", of "forty-six", and of "four six zero five"."""
    words = [word for word in re.findall(r"[a-z]+", phrase.casefold()) if word in _SMALL or word in _SCALES]
    if not any(word in _SCALES for word in words):
        return _side_by_side([_SMALL[word] for word in words])
    total = group = 0
    for word in words:
        if word in _SMALL:
            group += _SMALL[word]
        elif word == "hundred":
            group = 100 * (group or 1)
        else:
            total += _SCALES[word] * (group or 1)
            group = 0
    return str(total + group)


def _side_by_side(numbers: list[int]) -> str:
    groups: list[int] = []
    for number in numbers:
        completes_tens = groups and groups[-1] >= 20 and groups[-1] % 10 == 0 and 0 < number < 10
        if completes_tens:
            groups[-1] += number
        else:
            groups.append(number)
    return "".join(map(str, groups))
