"""Cuts that no token count shows: the server gives none, or counts the prompt before it cuts."""

import re
import zlib

import pytest

from benchmarks.service.state import look_up

SIZE = 9000
"""Characters that a cutting server passes on: more than a prompt of 1K tokens has, and less than one of 3K."""
CUTS = {
    "start": lambda prompt: prompt[-SIZE:],
    "end": lambda prompt: prompt[:SIZE],
    "end of the text": lambda prompt: prompt if len(prompt) < SIZE else prompt[: SIZE - 300] + prompt[-300:],
    "middle": lambda prompt: prompt if len(prompt) < SIZE else prompt[: SIZE // 2] + prompt[-SIZE // 2 :],
    "a little": lambda prompt: prompt if len(prompt) < SIZE else prompt[len(prompt) // 25 :],
}


def study_only(prompt):
    """Always right, wherever the question stands, and of no use for any other question."""
    question = re.search(r"Question: .+?\?", prompt)
    return look_up(prompt + question[0]) if question else "I do not know."


def capable(prompt):
    if "List every check number" in prompt:
        return ", ".join(re.findall(r"check number is (\d+)", prompt)) or "There are none."
    return study_only(prompt)


READERS = pytest.mark.parametrize("reader", [study_only, capable])


@pytest.fixture(autouse=True)
def quick_to_count(service):
    service.count = lambda text: len(text) // 4


def outcomes(run, tokens):
    return {row["outcome"] for row in run.rows if row["condition"]["tokens"] == tokens}


@pytest.mark.parametrize(("sdk", "reader"), [("openai", study_only), ("anthropic", capable)])
@pytest.mark.parametrize("cut", CUTS)
def test_without_usage_nothing_that_was_cut_is_scored(sdk, cut, reader, ask, service):
    service.answer, service.shown, service.reports_usage = reader, CUTS[cut], lambda call: False
    run = ask(sdk, tokens="1K,3K", items=2)
    assert (outcomes(run, 1000), outcomes(run, 3000)) == ({"correct"}, {"truncated"})
    assert "-M window" in run.rows[-1]["detail"] and not run.summary["caveats"]


@pytest.mark.parametrize(
    ("sdk", "reader", "checks"), [("anthropic", study_only, 1 + 2 * 5), ("openai", capable, 1 + 2)]
)
def test_without_usage_a_sound_server_is_scored_after_a_few_checks(sdk, reader, checks, ask, service):
    service.answer, service.reports_usage = reader, lambda call: False
    run = ask(sdk, tokens="300,1K,3K", items=8)
    assert all(row["correct"] for row in run.rows) and not run.summary["caveats"]
    assert len(service.calls) <= 24 + 1 + checks  # the first call is made again without streaming
    assert run.summary["spent_now"] == pytest.approx(service.bill, rel=0.25)


def test_a_model_that_is_wordy_at_length_does_not_seem_blind(ask, service):
    service.reports_usage, service.obeys_limit = lambda call: False, True
    service.answer = lambda prompt: "So. " * (1500 if len(prompt) > 3000 else 0) + f"Final answer: {look_up(prompt)}"
    assert outcomes(ask(tokens="1K", items=1), 1000).isdisjoint({"truncated", "error"})


def test_a_server_that_fails_on_the_marker_question_is_still_scored(ask, service):
    service.reports_usage = lambda call: False
    service.fault = lambda call: None if "Question:" in call.prompt else "server error"
    assert all(row["correct"] for row in ask(tokens="1K").rows)


@pytest.mark.parametrize("vouch", [{"window": 8000}, {"check_counts": False}], ids=str)
def test_where_nothing_can_tell_long_prompts_are_unscored_until_the_user_vouches(vouch, ask, service):
    service.answer, service.reports_usage = lambda prompt: "1", lambda call: False
    run = ask(tokens="300,2K")
    assert (outcomes(run, 300), outcomes(run, 2000)) == ({"wrong"}, {"error"})
    assert all(words in run.rows[-1]["detail"] for words in ("Unchecked", "-M window", "-M check_counts=false"))
    run = ask(options=vouch, tokens="300,2K")
    assert outcomes(run, 2000) == {"wrong"} and "not checked" in run.summary["caveats"][0]
    assert "not checked" in ask(tokens="300,2K").summary["caveats"][0]  # it stays with the stored replies


@READERS
@pytest.mark.parametrize("cut", CUTS)
def test_a_server_that_counts_before_it_cuts_draws_no_curve(cut, reader, ask, service):
    service.answer, service.shown, service.counts_unshown = reader, CUTS[cut], True
    run = ask(tokens="1K,3K", items=12)
    assert outcomes(run, 1000) == {"correct"}
    assert outcomes(run, 3000) == {"truncated"}


def test_right_answers_from_before_a_cut_was_found_are_unscored_and_asked_again(ask, service):
    service.answer, service.counts_unshown = capable, True
    service.shown = lambda prompt: prompt if len(service.calls) < 12 else CUTS["start"](prompt)
    run = ask(tokens="1K,3K", items=12, concurrency=1)
    assert (outcomes(run, 1000), outcomes(run, 3000)) == ({"correct"}, {"truncated"})
    assert run.summary["service"]["attempts"]["4000"]["answered"] > 3 and not run.summary["caveats"]
    service.shown = lambda prompt: prompt
    mended = ask(tokens="1K,3K", items=12)
    assert outcomes(mended, 3000) == {"correct"} and mended.summary["calls_now"] == 12


def by_chance(prompt):
    return look_up(prompt) if zlib.crc32(prompt.encode()) % 2 else "1111"


def collapses(prompt):
    return look_up(prompt) if len(prompt) < SIZE else "1111"


def takes_the_first(prompt):
    return [*re.findall(r"is (\d{4})\.", prompt), "1111"][0]


def poisoned(prompt):
    return capable(prompt) if "check number" in prompt or len(prompt) < SIZE else takes_the_first(prompt)


@pytest.mark.parametrize("reader", [by_chance, collapses, takes_the_first, poisoned, lambda prompt: "1111"])
def test_a_model_that_fails_is_not_taken_for_a_cut(reader, ask, service):
    service.answer = reader
    run = ask(tokens="1K,3K", items=12)
    assert run.complete and outcomes(run, 3000) != {"correct"}
    assert len(service.calls) <= 24 + 16
