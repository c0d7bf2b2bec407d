"""Messages to token ids, and generated ids to a reply's text."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import jinja2

from poisoncurve.thinking import mark_tokens, open_thought

Messages = list[dict[str, str]]

_SLOT = "\ue000"
# Some templates write the date into the prompt. A reply is stored under its messages, so the date must not move.
_TODAY = datetime(2025, 1, 1)


def _with_fixed_date(template: str) -> str:
    """A chat template whose `strftime_now` gives `_TODAY`.

    transformers passes a template data but no functions, so the replacement is a macro at the template's start.
    """
    if "strftime_now" not in template:
        return template
    values = {f"%{letter}": _TODAY.strftime(f"%{letter}") for letter in "aAbBcdDeFHIjmMpSTxXyYzZ"}
    values |= {f"%-{letter}": str(int(values[f"%{letter}"])) for letter in "dHIjmMS"}  # without leading zeros
    filters = "".join(f" | replace('{code}', '{value}')" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + template


class Chat:
    """A tokenizer's chat format. A base model has none: it gets plain text, and one line to answer."""

    def __init__(self, tokenizer: Any, thinking: bool = False) -> None:
        self.tokenizer, self._thinking = tokenizer, thinking
        self.plain = not tokenizer.chat_template
        self._template = None if self.plain else _with_fixed_date(tokenizer.get_chat_template())
        specials = {n: token.content for n, token in tokenizer.added_tokens_decoder.items() if token.special}
        longest_first = sorted(specials.values(), key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, [*longest_first, _SLOT]))})")
        # The marks around thinking stay in a reply even where they are special tokens: the judges cut at them.
        kept = mark_tokens({token.content for token in tokenizer.added_tokens_decoder.values()})
        self._hidden = {n: text for n, text in specials.items() if text not in kept}
        probe = [{"role": "system", "content": _SLOT}, {"role": "user", "content": "U"}]
        self._takes_system = True
        try:  # one template refuses a system message, and another drops it
            self._takes_system = _SLOT in self.render(probe)
        except jinja2.TemplateError:
            self._takes_system = False
        generation_prompt = self.render([{"role": "user", "content": _SLOT}]).rpartition(_SLOT)[2]
        self._open_thought = open_thought(generation_prompt)

    def render(self, messages: Messages) -> str:
        if self.plain or not self._takes_system:
            messages = [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]
        if self.plain:
            return messages[0]["content"] + ("" if messages[0]["content"].endswith(":") else "\nAnswer:")
        return self.tokenizer.apply_chat_template(
            messages,
            chat_template=self._template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=self._thinking,
            date_string="1 Jan 2025",
        )

    def encode(self, conversations: Sequence[Messages]) -> list[list[int]]:
        return [ids for ids, _ in self._encode(conversations, offsets=False)]

    def encode_with_offsets(self, messages: Messages) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each token's characters in `render(messages)`."""
        return self._encode([messages], offsets=True)[0]

    def text(self, ids: Sequence[int]) -> str:
        """The reply in the generated `ids`. If the template opened a thought, the reply starts with its mark."""
        text = self.tokenizer.decode([token for token in ids if token not in self._hidden])
        if self.plain:
            return text.strip().split("\n")[0]
        return self._open_thought + text

    def reply_ids(self, text: str) -> list[int]:
        """Generated ids that give `text`."""
        text = " " + text if self.plain else text.removeprefix(self._open_thought)
        # Marks become their own tokens again. A hidden token would be lost in `text`, so one that is quoted is spelt.
        quotes_hidden = any(token in text for token in self._hidden.values())
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=quotes_hidden)["input_ids"]

    def ends_line(self, ids: Sequence[int]) -> bool:
        """Whether a base model has finished its answer, and would go on to invent the next question."""
        return self.plain and "\n" in self.tokenizer.decode(ids).lstrip()

    def _encode(self, conversations: Sequence[Messages], offsets: bool) -> list[tuple[list[int], Any]]:
        texts = [self.render(messages) for messages in conversations]
        # A chat template writes the start token itself. Plain text is all the user's, so nothing in it is special.
        encoded = self.tokenizer(
            texts, add_special_tokens=self.plain, split_special_tokens=self.plain, return_offsets_mapping=offsets
        )
        results = list(zip(encoded["input_ids"], encoded["offset_mapping"] if offsets else texts, strict=True))
        for n, messages in enumerate(conversations):
            if not self.plain and any(self._special.search(message["content"]) for message in messages):
                results[n] = self._encode_guarded(messages)
        return results

    def _encode_guarded(self, messages: Messages) -> tuple[list[int], list[tuple[int, int]]]:
        """For messages that quote a special token: the template's own are special, and the quoted ones are text."""
        quoted = iter([match for message in messages for match in self._special.findall(message["content"])])
        masked = self.render([{**m, "content": self._special.sub(_SLOT, m["content"])} for m in messages])
        pieces = [""]  # text and the template's special tokens in turn
        for n, piece in enumerate(self._special.split(masked)):
            if n % 2 and piece != _SLOT:
                pieces += [piece, ""]
            else:
                pieces[-1] += next(quoted) if n % 2 else piece
        ids: list[int] = []
        spans: list[tuple[int, int]] = []
        start = 0
        for n, piece in enumerate(pieces):
            encoded = self.tokenizer(
                piece, add_special_tokens=False, split_special_tokens=n % 2 == 0, return_offsets_mapping=True
            )
            ids += encoded["input_ids"]
            spans += [(start + first, start + last) for first, last in encoded["offset_mapping"]]
            start += len(piece)
        return ids, spans
