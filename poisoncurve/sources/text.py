"""Cuts text in any script into sentences and words."""

import itertools
import re
import textwrap
import unicodedata

import regex

MAX_SENTENCE = 600

# Scripts written without spaces: each character stands as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_JOINED = _UNSPACED + r"\p{Hangul}"  # Korean has spaces, but none between a noun and its particles
WORD = regex.compile(rf"[{_JOINED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_JOINED}]]+", regex.V1)
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_UNSPACED_LETTER = regex.compile(rf"[{_JOINED}]")
# Each pattern starts at its mark and looks back from there, which is several times faster than the other way round.
_THOUSANDS = re.compile(r"\d(?<![\d,.]\d)\d{0,2}(?:,\d{3})+(?!\d|,\d)")
_DECIMAL_POINT = re.compile(r"\.(?<=\d\.)(?=\d)")
_MINUS = re.compile(r"[-−](?<![\w-].)(?=\d)")
_SIGNS = re.compile(r"[+#](?<=[a-z].)\+?(?![a-z\d])", re.I)
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w-]+:.*\n|[ \t].*\n|- .*\n){1,200}?---[ \t]*\n")
_ARTICLE = re.compile(r"\A(?:the|an?)\s+(?=\w\w)", re.I)
_HEADING = re.compile(r"^#{1,6}[ \t]+(.*)\n?", re.M)
_WRAPPED_UNSPACED = regex.compile(rf"(?<=[{_UNSPACED}。、，！？])[ \t]*\n[ \t]*(?=[{_UNSPACED}])")
_CLOSERS = r"""["'”’)\]_*」』）]*"""
_ABBREVIATION = r"(?<![\p{L}\p{N}])(?:Mr|Mrs|Ms|Dr|Prof|St|Sr|Jr|Mt|Gen|Col|Capt|Lt|Rev|No|Fig|vs|e\.g|i\.e|\p{Lu})\."
_SENTENCE_END = regex.compile(rf"[.!?…؟।](?<!{_ABBREVIATION}){_CLOSERS} (?!\p{{Ll}})|[。！？]+{_CLOSERS}")


def words(text: str) -> list[str]:
    """Case-folded runs of letters and digits. One-character words count."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def is_unspaced(text: str) -> bool:
    """Whether `text` has letters of a script that puts no spaces between words."""
    return not text.isascii() and bool(_UNSPACED_LETTER.search(text))


def as_phrase(text: str) -> str:
    """The words of `text` with a space on both sides of each, so that `in` matches whole words.

    A number is one word: 1,200 is 1200, and neither 3.5 nor -5 holds 5. Nor does C++ or C# hold C.
    """
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    text = _MINUS.sub("minus", _DECIMAL_POINT.sub("point", text))
    if "+" in text or "#" in text:
        text = _SIGNS.sub(lambda signs: signs[0].replace("+", "plus").replace("#", "sharp"), text)
    return f" {' '.join(words(text) or text.split())} "


def without_article(answer: str) -> str:
    return _ARTICLE.sub("", answer)


def segments(text: str, size: int) -> list[str]:
    """Passages of whole sentences, of up to `size` characters where they allow. None runs over a Markdown heading.

    A Chinese or Japanese character counts as three, since it says about as much as that many letters.
    """
    found: list[str] = []
    parts = _HEADING.split(_FRONT_MATTER.sub("", text))
    for heading, body in zip(["", *parts[1::2]], parts[::2], strict=True):
        passage, length = heading.strip("# ") + "\n" if heading else "", 0
        for sentence in sentences(body):
            unspaced = is_unspaced(sentence)
            weight = len(sentence) * (3 if unspaced else 1)
            if length and length + weight > size:
                found.append(passage)
                passage, length = "", 0
            passage += sentence if not length or passage.endswith(("。", "！", "？")) else " " + sentence
            length += weight + 1
        if length:
            found.append(passage)
    return found


def paragraphs(text: str) -> list[str]:
    """The blocks between blank lines, with hard wraps undone."""
    blocks = regex.split(r"\n\s*\n", _WRAPPED_UNSPACED.sub("", text))
    return [joined for block in blocks if (joined := " ".join(block.split()))]


def sentences(text: str) -> list[str]:
    """The sentences of `text`. One over MAX_SENTENCE characters is cut at spaces, so that lengths can be met."""
    found = []
    for paragraph in paragraphs(text):
        cuts = [0, *(match.end() for match in _SENTENCE_END.finditer(paragraph)), len(paragraph)]
        for start, end in itertools.pairwise(cuts):
            found += _bounded(paragraph[start:end].strip())
    return found


def _bounded(sentence: str) -> list[str]:
    if len(sentence) <= MAX_SENTENCE:
        return [sentence] if sentence else []
    step = 100 * MAX_SENTENCE  # textwrap is quadratic in the length of one word
    parts = (sentence[start : start + step] for start in range(0, len(sentence), step))
    return [line for part in parts for line in textwrap.wrap(part, MAX_SENTENCE, break_on_hyphens=False)]
