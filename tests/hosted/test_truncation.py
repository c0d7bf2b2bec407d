"""A server that cuts prompts must never draw a curve, and one that only counts differently must never be accused."""

import pytest

from poisoncurve import RunError

CUTS = {
    "to the window": lambda tokens: min(tokens, 4096),
    "to half of it": lambda tokens: tokens if tokens <= 4096 else 2050,
    "whole messages": lambda tokens: tokens if tokens <= 4096 else 23,
    "to an odd size": lambda tokens: min(tokens, 4300),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("ratio", [0.8, 1, 1.4])
@pytest.mark.parametrize("tokens", [[7900], [1000, 2500, 7900]], ids=["alone", "ladder"])
def test_cut_prompts_are_never_scored(cut, ratio, tokens, ask, service, count):
    service.cut, service.count = CUTS[cut], lambda text: int(count(text) * ratio)
    run = ask(tokens=tokens, items=5, concurrency=1)
    assert all(row["outcome"] == ("truncated" if row["tokens"] > 7000 else "correct") for row in run.rows)
    assert "OLLAMA_CONTEXT_LENGTH" in run.rows[-1]["detail"]
    assert run.summary["spent_now"] == pytest.approx(service.bill)


def test_a_cut_that_looks_like_our_own_count(sdk, ask, service, count):
    service.cut, service.count = CUTS["to the window"], lambda text: int(count(text) * 1.1)
    assert {row["outcome"] for row in ask(sdk, tokens=4080).rows} == {"truncated"}


def test_a_cut_length_is_not_sent_on_and_comes_back_with_a_larger_window(ask, service):
    service.cut = CUTS["to the window"]
    ask(tokens="1K,6K", items=40, concurrency=2)
    assert sum(len(call.prompt) > 10_000 for call in service.calls) < 12
    service.cut = lambda tokens: tokens
    assert all(row["correct"] for row in ask(tokens="1K,6K", items=40).rows)


@pytest.mark.parametrize(
    "counter",
    [lambda text: len(text) // 4, lambda text: len(text.split()), lambda text: len(text) // 2],
    ids=["quarter", "words", "half"],
)
def test_other_tokenizers_and_cached_tokens_raise_no_alarm(sdk, counter, ask, service):
    service.count = counter
    run = ask(sdk, tokens="2K,4096,9K", decoys="4,80", items=10, share=5, arms="raw,oracle")
    assert all(row["correct"] for row in run.rows) and run.summary["usage"]["cache_read"]
    assert len(service.calls) <= run.summary["calls_now"] + 6  # at most one check for each condition


def test_a_count_that_happens_to_equal_a_window_is_cleared(ask, service, count):
    ours = ask(tokens=3000, items=1).rows[0]["usage"]["input"]
    service.count = lambda text: count(text) + (4096 - ours) * (len(text) > 1000)
    assert ask(tokens=3000, items=1, repeats=2).rows[1]["usage"]["input"] == 4096
    assert ask(tokens=3000, items=1, repeats=2).complete


@pytest.mark.parametrize("tokens", [[16_000], [1000, 4000, 16_000]], ids=["alone", "ladder"])
@pytest.mark.parametrize(("sdk", "kept", "share"), [("openai", 0.9625, 4), ("anthropic", 0.99, 1)])
def test_a_small_constant_cut_is_never_scored(sdk, kept, share, tokens, ask, service, tmp_path):
    service.count = lambda text: len(text) // 4
    rows = ask(sdk, tokens=16_000, share=share, out=tmp_path / "whole").rows
    size = int(4 * kept * min(sum(row["usage"].values()) for row in rows))
    service.shown = lambda prompt: prompt[-size:]
    run = ask(sdk, tokens=tokens, share=share)
    assert all(row["outcome"] == ("truncated" if row["tokens"] > 15_000 else "correct") for row in run.rows)


def test_a_small_cut_is_caught_where_the_server_counts_as_we_do(sdk, ask, service):
    service.cut = lambda tokens: min(tokens, 15_400)
    run = ask(sdk, tokens="1K,16K", items=2)
    assert [row["outcome"] for row in run.rows] == ["correct", "truncated"] * 2


def test_a_proof_is_remembered_but_a_smaller_window_is_still_caught(ask, service, count):
    service.count = lambda text: int(count(text) * 1.3)
    quiet = {"spot_check": False}
    ask(options=quiet, tokens="3K", items=2)
    ask(options=quiet, tokens="3K", items=4)
    assert len(service.calls) == 4 + 1
    service.cut = lambda tokens: min(tokens, 3850)
    assert [row["outcome"] for row in ask(options=quiet, tokens="3K", items=6).rows[4:]] == ["truncated"] * 2


def test_a_server_that_counts_only_without_streaming_is_still_checked(sdk, ask, service):
    service.reports_usage, service.cut = lambda call: "stream" not in call.settings, CUTS["to the window"]
    assert {row["outcome"] for row in ask(sdk, tokens="6K", items=2).rows} == {"truncated"}


def test_clearing_a_count_just_under_a_window_does_not_clear_the_window(ask, service, count):
    service.cut, service.count = CUTS["to the window"], lambda text: int(count(text) * (0.9 if text[2000:] else 1))
    run = ask(tokens=[300, 4400, 4650], items=1, concurrency=1)
    assert [row["outcome"] for row in run.rows] == ["correct", "correct", "truncated"]


def test_small_cuts_do_not_add_up_to_an_accepted_large_one(ask, service):
    service.cut = CUTS["to an odd size"]
    run = ask(tokens=list(range(4200, 5500, 150)), items=1, concurrency=1)
    assert {row["outcome"] for row in run.rows if row["tokens"] > 4600} == {"truncated"}


@pytest.mark.parametrize("was_cut", [False, True])
def test_a_reply_that_could_not_be_checked_is_kept_and_checked_later(was_cut, ask, service, count):
    service.count, service.cut = (
        lambda text: int(count(text) * 1.3),
        lambda tokens: min(tokens, 2048 if was_cut else tokens),
    )
    service.fault = lambda call: "no credit" if service.answered else None
    with pytest.raises(RunError, match="no credit"):
        ask(tokens="3K", items=1)
    service.fault, service.cut = lambda call: None, lambda tokens: tokens
    assert ask(tokens="3K", items=1).rows[0]["outcome"] == ("truncated" if was_cut else "correct")
    assert [call.prompt for call in service.calls].count(service.calls[0].prompt) == 1
