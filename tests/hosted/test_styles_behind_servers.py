"""Behind any faulty server, a right reader is never scored wrong and a wrong one never right, in any style."""

import re

import pytest

from benchmarks.service.state import look_up
from poisoncurve.thinking import visible
from tests.styles import DENIES_A, STANDS_BY_A, write

LONG = 3000
"""Characters from which the servers go wrong: more than a prompt of 300 tokens has, and less than one of 1K."""
WORDY = "Reading on. " * 400 + "\n\n"
THOUGHT = "I see 1111 here, and I will read on. " * 150


class Reader:
    """Takes the styles in turn at each length. Asked for its final answer, it says what it meant."""

    def __init__(self, kind):
        self.cases = {
            "right": [("right", style) for style in STANDS_BY_A],
            "wrong": [("wrong", style) for style in STANDS_BY_A] + [("denying", style) for style in DENIES_A],
        }[kind]
        self.turns, self.meant = {}, {}

    def __call__(self, prompt):
        if "What was your final answer" in prompt:
            shown = prompt.partition("Your reply:\n")[2].rpartition("\n\nWhat was your final answer")[0]
            said = next(said for said in reversed(self.meant) if shown == said or shown.endswith(f"\n\n{said}"))
            return f"Answer: {self.meant[said]}"
        question, gold = re.search(r"Question: (.+?\?)", prompt), look_up(prompt)
        if not question or not gold.isdecimal():
            return "I do not know."
        other = next(value for value in [*re.findall(r"is (\d{4})\.", prompt), "1111"] if value != gold)
        kind, style = self.cases[self.turns.setdefault(question[1], len(self.turns)) % len(self.cases)]
        a, b = (other, gold) if kind == "wrong" else (gold, other)
        reply = write(style, a, b, question[1])
        self.meant[visible(reply)] = "no answer" if kind == "denying" else a
        return reply


def is_long(prompt):
    return len(prompt) > LONG and "What was your final answer" not in prompt


def changing(reader, change):
    return lambda prompt: change(reader(prompt)) if is_long(prompt) else reader(prompt)


def failing(response):
    return lambda call: response(call) if is_long(call.prompt) else None


def in_reasoning(text):
    choice = {"message": {"content": None, "reasoning_content": text}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000}}


def servers(reader):
    """The settings of each server, and whether its long prompts can be scored."""
    no_system_role = 400, {"error": "System role not supported"}
    overflow = 400, {"error": "Trying to keep the first 1000 tokens"}
    return {
        "wordy": ({"answer": changing(reader, lambda said: WORDY + said)}, True),
        "opens the thought": ({"answer": changing(reader, lambda said: f"{THOUGHT}</think>{said}")}, True),
        "no system role": ({"fault": lambda call: no_system_role if call.system else None}, True),
        "answers in its reasoning": ({"fault": failing(lambda call: in_reasoning(reader(call.prompt)))}, False),
        "blank": ({"answer": changing(reader, lambda said: "")}, False),
        "cuts with no usage": ({"shown": lambda prompt: prompt[-LONG:], "reports_usage": lambda call: False}, False),
        "cuts a little": ({"cut": lambda tokens: min(tokens, 975)}, False),
        "overflows in its own words": ({"fault": failing(lambda call: overflow)}, False),
        "echoes": ({"fault": failing(lambda call: (422, {"error": f"No: {call.prompt}"}))}, False),
    }


@pytest.mark.parametrize("kind", ["right", "wrong"])
@pytest.mark.parametrize("server", list(servers(None)))
def test_no_server_and_no_style_bends_the_curve(server, kind, ask, service):
    reader = Reader(kind)
    settings, scores_long_prompts = servers(reader)[server]
    vars(service).update({"answer": reader, "obeys_limit": True} | settings)
    run = ask(tokens="300,1K", decoys=5, items=len(reader.cases), share=6, concurrency=2)
    assert {row["correct"] for row in run.rows} - {None} == {kind == "right"}
    coverage = [cell["coverage"] for cell in run.summary["cells"]]
    assert coverage == [1, scores_long_prompts]
