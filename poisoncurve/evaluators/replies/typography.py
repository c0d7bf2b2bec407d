"""Removes from a text the differences that are only in how it is set: markup, marks and the order of a date."""

import calendar
import html
import re
import unicodedata

_MONTHS = {
    name: number for number in range(1, 13) for name in (calendar.month_name[number], calendar.month_abbr[number])
}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_DATES = (
    re.compile(rf"\b{_DAY}(?: of)? {_MONTH}", re.I),
    re.compile(rf"\b{_MONTH} {_DAY}", re.I),
    re.compile(r"\b(?P<year>[12]\d{3})-(?P<month>0[1-9]|1[0-2])-(?P<day>[0-3]\d)\b"),
)
_TIME = re.compile(r"\b(?P<hour>1[0-2]|0?[1-9])(?::(?P<minute>[0-5]\d))? ?(?P<half>[ap])\.?m\b", re.I)
_ZERO_BEFORE_AN_HOUR = re.compile(r"\b0(?=\d:[0-5]\d\b)")
_INITIALS = re.compile(r"\b(?:[A-Z]\.)+[A-Z]\b")
_FOOTNOTE_MARK = re.compile(r"(?<=\d)⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufe0f\ufeff\u20e3]")
_LATIN_ACCENT = re.compile("(?<=[a-zA-Z])[\u0300-\u036f]+")
_MARKS = str.maketrans("’‘ʼ“”−‒‑‐⁄øØłŁđĐ", "'''\"\"----/oOlLdD")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?i)<(s|del|strike)>([^<]*)</\1>", r"~~\2~~"),
        (r"(?i)</?(?:b|i|u|p|em|strong|code|span|mark|div|td|tr|th|table|li|ul|br|sup|h\d)\b[^<>]{0,200}>", " "),
        (r"(?<!\\)\$\$?([^$\n]{1,80}?)(?<![\s\\])\$\$?(?!\d)", r" \1 "),  # dollar signs around mathematics
        (r"\\boxed\s*\{(\\[a-z]+\{[^{}]*\})\}", r" \1 "),
        (r"\\(?:text[a-z]*|math[a-z]*|mbox|boxed|fbox)\s*\{([^{}]*)\}", r" \1 "),
        (r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2"),
        (r"\{,\}", ","),
        (r"(?<=\d)\\[,!](?=\d)", ""),
        (r"\\([$%])", r"\1"),
        (r"\\[,;! ()\[\]]", " "),
        (r"\*+|`+", ""),
        (r"(?i)\bper cent\b", "percent"),
        (r"(?i)(?:°|\bdegrees?)\s*(c|f)(?:elsius|ahrenheit)?\b", r" °\1"),
        (r"\bUS\$", "$"),
        (r"\b(\d{1,3})\.(\d{3}),(\d\d)\b", r"\1\2.\3"),  # 1.250,00
        (r"(?<=\d),(?=\d\d? ?(?:[€%]|EUR))", "."),  # a decimal comma
        (r"(?<=\d) ?(?:[×x]|\\times|\\cdot) ?10 ?(?:\^\{?|\[)(-?\d{1,2})[\]}]?", r"e\1"),
    )
]
_ONLY_PLAIN_SIGNS = re.compile(r"[\w .,:?!'\n-]*", re.A)


def plain_text(text: str) -> str:
    """`text` with no HTML, LaTeX or emphasis, one form of each quote and digit, and times as "May 4 2021 21:45"."""
    if not text.isascii():
        text = _plain_characters(text)
    if not _ONLY_PLAIN_SIGNS.fullmatch(text) or "per cent" in text or "degree" in text:
        text = html.unescape(text)
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text).replace("&", " and ")
    for date in _DATES:
        text = date.sub(_month_first, text)
    return _ZERO_BEFORE_AN_HOUR.sub("", _TIME.sub(_of_24_hours, text))


def _plain_characters(text: str) -> str:
    text = _FOOTNOTE_MARK.sub(r" [\g<0>]", _INVISIBLE.sub("", text))  # or 4605¹ would become 46051
    text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", text))
    text = unicodedata.normalize("NFC", text).translate(_MARKS)
    return re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def _month_first(date: re.Match[str]) -> str:
    month = _MONTHS.get(date["month"].capitalize()) or int(date["month"])
    year = date.groupdict().get("year", "")
    return f"{calendar.month_name[month]} {int(date['day'])} {year}".rstrip()


def _of_24_hours(time: re.Match[str]) -> str:
    hour = int(time["hour"]) % 12 + (12 if time["half"] in "pP" else 0)
    return f"{hour}:{time['minute'] or '00'}"
