"""Behind any faulty server, a right reader is never scored wrong and a wrong one never right, in any style."""

import re

import pytest

from benchmarks.service.state import look_up
from poisoncurve.thinking import visible
from tests.styles import DENIES_A, STANDS_BY_A, write

LONG = 3000
"""Characters from which the servers go wrong: more than a prompt of 300 tokens has, and less than one of 1K."""
RAMBLE = "I see 1111 here, and I will read on. " * 150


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
            return "Answer: " + next(
                meant for said, meant in reversed(self.meant.items()) if f"{said}\n\nWhat" in prompt
            )
        question, gold = re.search(r"Question: (.+?\?)", prompt), look_up(prompt)
        if not question or not gold.isdecimal():
            return "I do not know."
        other = next(value for value in [*re.findall(r"is (\d{4})\.", prompt), "1111"] if value != gold)
        kind, style = self.cases[self.turns.setdefault(question[1], len(self.turns)) % len(self.cases)]
        a, b = (other, gold) if kind == "wrong" else (gold, other)
        reply = write(style, a, b, question[1])
        self.meant[visible(reply)] = "no answer" if kind == "denying" else a
        return reply


def rejecting(status, message):
    return lambda call: (status, {"error": {"message": message(call)}}) if len(call.prompt) > LONG else None


def in_reasoning_alone(reader):
    def fault(call):
        message = {"content": None, "reasoning_content": reader(call.prompt)}
        body = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1000}}
        return (200, body) if len(call.prompt) > LONG else None

    return fault


def when_long(change):
    return lambda reader: (
        lambda prompt: (
            change(reader(prompt))
            if len(prompt) > LONG and "Question" in prompt and "Your reply" not in prompt
            else reader(prompt)
        )
    )


# For each server, its settings given the reader, and whether its long prompts can be scored.
SERVERS = {
    "wordy": (
        lambda reader: {
            "obeys_limit": True,
            "answer": when_long(lambda said: "Reading on. " * 400 + "\n\n" + said)(reader),
        },
        True,
    ),
    "thought opened by the template": (
        lambda reader: {"obeys_limit": True, "answer": when_long(lambda said: f"{RAMBLE}</think>{said}")(reader)},
        True,
    ),
    "no system role": (
        lambda reader: {"fault": lambda call: (400, {"error": "System role not supported"}) if call.system else None},
        True,
    ),
    "answer in the reasoning": (lambda reader: {"fault": in_reasoning_alone(reader)}, False),
    "blank": (lambda reader: {"answer": when_long(lambda said: "")(reader)}, False),
    "cut with no usage": (
        lambda reader: {"shown": lambda prompt: prompt[-LONG:], "reports_usage": lambda call: False},
        False,
    ),
    "small constant cut": (lambda reader: {"cut": lambda tokens: min(tokens, 975)}, False),
    "overflow in its own words": (
        lambda reader: {"fault": rejecting(400, lambda call: "Trying to keep the first 1000 tokens")},
        False,
    ),
    "echo": (lambda reader: {"fault": rejecting(422, lambda call: f"No: {call.prompt}")}, False),
}


@pytest.mark.parametrize("kind", ["right", "wrong"])
@pytest.mark.parametrize("server", SERVERS)
def test_no_server_and_no_style_bends_the_curve(server, kind, ask, service):
    reader = Reader(kind)
    settings, scores_long_prompts = SERVERS[server]
    vars(service).update({"answer": reader} | settings(reader))
    run = ask(tokens="300,1K", decoys=5, items=len(reader.cases), share=6, concurrency=2)
    assert {row["correct"] for row in run.rows} - {None} == {kind == "right"}
    coverage = [cell["coverage"] for cell in run.summary["cells"]]
    assert coverage == [1, scores_long_prompts]
