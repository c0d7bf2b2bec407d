"""The follow-up and the second try, as calls of a run."""

import json
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve.adapters import Model
from poisoncurve.records import Reply, Usage
from poisoncurve.study import load_study
from tests.styles import StyledReader

RULED_OUT = "{A} (not to be confused with {B})"


def run(model, folder, **keys):
    return poisoncurve.run("quick", model, folder, **{"items": 6, "report": False, "progress": False} | keys)


def accuracies(finished):
    return [cell["accuracy"] and cell["accuracy"]["value"] for cell in finished.summary["cells"]]


class Scripted(Model):
    """Answers each request by `script`, and keeps them all."""

    def __init__(self, script, window=None):
        super().__init__("scripted/one", {}, window)
        self.script, self.asked = script, []

    def complete(self, requests):
        for request in requests:
            self.asked.append(request)
            yield request, self.script(request)


def following_up(first, second):
    """`first` and `second` are given the gold and a decoy of the last instance."""
    values = []

    def script(request):
        if request.instance:
            values[:] = request.instance.answers[0], request.instance.decoys[0].value
            return Reply(first.format(*values))
        return second if isinstance(second, Reply) else Reply(second.format(*values))

    return Scripted(script)


def test_a_follow_up_has_the_question_and_the_reply_and_is_bought_once(cli):
    reader = StyledReader("right", [RULED_OUT])
    first = run(reader, "r", report=True)
    assert accuracies(first) == [1, 1, 1, 1] and {row["judged_by"] for row in first.rows} == {"follow-up"}
    for row in first.rows:
        (prompt,) = {one for one in reader.follow_ups if row["question"] in one and row["reply"] in one}
        assert len(prompt) < 500 and prompt.count(row["answers"][0]) == 1
    sent = len(reader.follow_ups)
    assert run(reader, "r", report=True).rows == first.rows and len(reader.follow_ups) == sent
    assert "24 of 24 replies needed a follow-up" in cli("show", "r").out
    assert "24 of 24 replies needed a follow-up" in (first.folder / "report.html").read_text()
    shown = cli("show", "r", 7).out
    assert "Call 2 of 2: the follow-up" in shown and "What was your final answer" in shown


@pytest.mark.parametrize("style", ["{A}", "It is {A}.", "{B} is another's. Final answer: {A}", "{A} or {B}"])
def test_a_plain_or_declared_reply_costs_one_call(style, tmp_path):
    reader = StyledReader("right", [style])
    assert {row["calls"] for row in run(reader, tmp_path, decoys=5).rows} == {1} and not reader.follow_ups


@pytest.mark.parametrize(
    ("first", "second", "outcome", "judged_by"),
    [
        ("{0} and {1} both stand there; the latter fits.", "Answer: {1}", "decoy", "follow-up"),
        ("It may be {0}, but {1} is as likely.", "Answer: {0}, {1}", "hedged", "follow-up"),
        ("{0} is what a careless reader would take.", "I gave no answer.", "abstained", "follow-up"),
        ("It is not {0}.", "I gave no answer.", "wrong", "follow-up"),
        ("Probably {0}.", "Answer: 12345", "correct", "guess"),  # the follow-up invents a value
        ("Probably {0}.", "", "correct", "guess"),
        ("{0} (not to be confused with {1})", "I don't know.", "correct", "guess"),  # it misses the haystack
        ("{0} is what a careless reader would take.", "I don't know.", "abstained", "follow-up"),
        ("{1} -> {0}", "{1} -> {0}", "unsettled", "guess"),
        ("Probably {0}.", Reply("", "error", detail="Gone."), "correct", "guess"),
        ("{0} and {1} both stand there; the latter fits.", Reply("", "error", detail="Gone."), "unsettled", "guess"),
    ],
)
def test_what_a_follow_up_settles(first, second, outcome, judged_by, tmp_path):
    (row,) = run(following_up(first, second), tmp_path, decoys=5, items=1).rows
    assert (row["outcome"], row["judged_by"]) == (outcome, judged_by)


def test_a_guess_is_a_caveat(cli):
    run(following_up("Probably {0}.", ""), "r", decoys=5, items=1)
    assert "In 1 of 1 trials the reply was not plain" in cli("show", "r").out


def wordy(request):
    """Needs 30 tokens for each decoy, and names one before it answers."""
    instance = request.instance
    needed = 30 * len(instance.decoys)
    if needed > request.max_tokens:
        text = f"Let me look. I see {instance.decoys[0].value} in the text. And then"
        return Reply(text, "length", Usage(input=request.tokens, output=request.max_tokens))
    return Reply(f"Answer: {instance.answers[0]}")


def test_a_cut_reply_is_asked_again_with_more_room(cli):
    model = Scripted(wordy)
    finished = run(model, "r")
    assert accuracies(finished) == [1, 1, 1, 1]
    assert [row["retries"] for row in finished.rows] == [0] * 6 + [1] * 18
    assert "18 of 24 trials had a reply cut off" in cli("show", "r").out
    assert "Reply: Answer: " in cli("show", "r", 7).out
    sent = len(model.asked)
    assert run(model, "r").rows == finished.rows and len(model.asked) == sent


def test_a_reply_that_is_cut_twice_is_unanswered_until_it_gets_more_room(cli):
    model = Scripted(wordy)
    model.retry_tokens = 600
    finished = run(model, "r")
    assert accuracies(finished) == [1, 1, 1, None]
    assert "-M retry_tokens=N" in cli("show", "r").out
    model.retry_tokens, model.asked = 2000, []
    assert accuracies(run(model, "r")) == [1, 1, 1, 1]
    assert {request.purpose for request in model.asked} == {"retry"}


def test_a_second_try_fits_the_window(tmp_path):
    model = Scripted(wordy, window=1000)
    run(model, tmp_path, decoys=5)
    retries = [request for request in model.asked if request.purpose == "retry"]
    assert len(retries) == 6 and all(request.tokens + request.max_tokens == 1000 for request in retries)


def test_a_stage_that_stays_cut_is_unanswered_whatever_it_names(tmp_path):
    model = Scripted(lambda request: Reply(f"Answer: {request.instance.answers[0]}\nAnd", "length"))
    rows = run(model, tmp_path, decoys=5, items=2, arms="raw,raw+quote").rows
    assert [(row["outcome"], row["calls"]) for row in rows] == [("correct", 1)] * 2 + [("out_of_tokens", 2)] * 2


def test_the_built_in_prompt_asks_for_a_declared_answer(cli):
    cli("generate", "quick", "--set", "items=1", "--out", "new.jsonl")
    cli("generate", "quick", "--set", "items=1", "--set", "wording=1", "--out", "old.jsonl")
    new, old = (json.loads(Path(name).read_text().splitlines()[0])["prompt"] for name in ("new.jsonl", "old.jsonl"))
    assert 'after "Answer:"' in new and old.endswith("Answer with the number.")
    assert load_study("quick").resolved()["wording"] == 2


@pytest.mark.parametrize("blank", ["", " \n", "\u200b", "<pad><pad>", "<think>It is 1234.</think>"])
def test_a_functions_blank_reply_is_neither_scored_nor_stored(blank, tmp_path):
    def model(messages):
        return blank if messages[-1]["content"].count("locker code") > 3 else "Answer: 1"

    for calls in (12, 6):
        finished = run(model, tmp_path, decoys=[0, 5], model_options={"name": "blank"})
        assert (accuracies(finished), finished.summary["calls_now"]) == ([0, None], calls)
