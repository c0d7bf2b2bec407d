"""Where a check finds a loss, and that every page gives one difference one interval, with a verdict to match."""

import json
import re

import numpy as np
import pytest

import poisoncurve
from poisoncurve.evaluators import paired_difference
from poisoncurve.evaluators.cells import decide
from poisoncurve.reporting import compare, wording
from poisoncurve.reporting.sections import contrasts, decay, ruler
from poisoncurve.sources.ruler import TASKS
from tests.reporting.runs import edited, made_up, scripted

TEN = [1000 * 2**n for n in range(10)]


@pytest.fixture(scope="module")
def like(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("like"), "like", items=1, sentences=10)


def always(*_):
    return True


@pytest.fixture(scope="module")
def perfect(like):
    return made_up(like, always, TEN, items=600, share=20, name="old")


def falling(run, length, lost):
    """The run, with `lost` answers at one length gone wrong, spread over its clusters."""
    items = set(map(str, np.random.default_rng(0).permutation(run.summary["items"])[:lost]))
    wrong = {"outcome": "wrong", "correct": False}
    return edited(
        run, lambda row: row | wrong if row["item"] in items and row["condition"]["tokens"] == length else row
    )


@pytest.mark.parametrize(("length", "lost", "said"), [(512_000, 118, "512K"), (8000, 60, "8K")])
def test_a_loss_at_one_length_is_a_regression_and_is_named(perfect, length, lost, said):
    result = poisoncurve.check(falling(perfect, length, lost), perfect)
    assert (result.verdict, result.decision.verdict) == ("regressed", "passed")
    assert result.sentences()[0].startswith(f"Regressed at tokens {said}: accuracy changed by {-lost / 600:+.3f}")
    data = json.loads(result.json())
    assert (data["verdict"], data["where"]) == ("regressed", f"tokens {said}")
    assert data["places"][0]["condition"] == {"tokens": length}


def test_a_small_loss_passes_and_is_named(perfect):
    result = poisoncurve.check(falling(perfect, 2000, 18), perfect)
    assert result.passed
    assert re.search(r"The largest loss is -0.030 \[.*\], at tokens 2K", result.sentences()[0])


def test_a_length_that_cannot_be_cleared_is_named(like):
    old = made_up(like, always, TEN, items=200, share=10, name="old")
    assert poisoncurve.check(made_up(like, always, TEN, items=200, share=10), old).passed
    result = poisoncurve.check(falling(old, 4000, 17), old)
    assert (result.verdict, result.where) == ("inconclusive", "tokens 4K")
    assert result.decision.items_needed > 200
    assert poisoncurve.check(falling(old, 4000, 17), old, length_margin=0.25).passed


def test_a_length_is_guarded_in_each_arm(like):
    arms = ("raw", "bm25:2", "hop:2")
    old = made_up(like, always, items=100, arms=arms, name="old")
    new = made_up(like, lambda item, length, arm: item >= 25 or (length, arm) != (8000, "hop:2"), items=100, arms=arms)
    result = poisoncurve.check(new, old)
    assert result.sentences()[0].startswith("Regressed at tokens 8K in the hop:2 arm")
    assert result.arm == "hop:2"


def test_a_length_with_no_score_is_incomplete_whatever_the_floor(perfect):
    failed = {"outcome": "error", "correct": None}
    run = edited(perfect, lambda row: row | failed if row["condition"]["tokens"] == 2000 else row)
    result = poisoncurve.check(run, perfect, margin=0.2, min_coverage=0.5)
    assert result.verdict == "incomplete"
    assert "no score for tokens 2K" in result.sentences()[0]


def ends(test):
    return [round(test[key], 6) for key in ("delta", "low", "high")]


@pytest.mark.parametrize("seed", range(8))
def test_compare_check_and_the_report_give_one_interval(like, seed):
    random = np.random.default_rng(seed)
    design = {"lengths": (1000, 2000), "items": int(random.choice([12, 53])), "share": int(random.choice([1, 4]))}
    right = random.random((design["items"], 2, 2)) < random.uniform(0.5, 1, (2, 2))
    failed = random.random(right.shape) < 0.05 * (seed % 2)

    def outcome(item, length, arm):
        at = item, int(length > 1000), int(arm != "raw")
        return "error" if failed[at] else right[at]

    gate, raw = (made_up(like, outcome, arms=[arm], name=arm, **design) for arm in ("bm25:2", "raw"))
    compared = poisoncurve.compare(gate, raw)
    checked = json.loads(poisoncurve.check(gate, raw).json())
    assert ends(compared["overall"][0]["test"]) == ends(checked["paired"])
    assert seed % 2 or ends(checked) == ends(checked["paired"])
    reported = made_up(like, outcome, arms=["raw", "bm25:2"], **design).summary["contrasts"]
    for cell in compared["cells"]:
        (place,) = (place for place in checked["places"] if place["condition"] == cell["condition"])
        (test,) = (test for test in reported if test["axis"] == "arm" and test["condition"] == cell["condition"])
        assert ends(cell["test"]) == ends(place["paired"]) == ends(test)


def test_no_answer_counted_as_wrong_is_named_and_is_the_same_in_compare(like):
    old = made_up(like, always, name="old")
    new = made_up(like, lambda item, *_: "out_of_tokens" if item < 20 else True)
    result = poisoncurve.check(new, old)
    assert "accuracy, with no answer counted as wrong, changed by -0.333" in result.sentences()[0]
    assert wording.change(result.decision._asdict()) in poisoncurve.compare(new, old)["notes"][-1]


def agrees(shown, verdict):
    """Whether a verdict fits an interval as it is printed."""
    low, high = map(float, re.search(r"\[(\S+), (\S+)\]", shown).groups())
    side = "higher" if low > 0 else "lower" if high < 0 else None
    return verdict.startswith(side) if side else verdict in ("not detected", "too few clusters")


def test_a_verdict_never_contradicts_its_interval():
    random = np.random.default_rng(0)
    seen = set()
    for _ in range(50):
        count, size = random.choice([2, 4, 6, 8, 15, 40]), random.choice([1, 3, 20])
        clusters = np.arange(count * size) // size
        family = []
        for drop in random.choice([-0.2, 0, 0.03, 0.1, 0.7], 4):
            a, b = random.random((2, len(clusters))) < np.array([[0.97 - max(drop, 0)], [0.97 + min(drop, 0)]])
            family.append(paired_difference(a, b, clusters)._asdict())
        decide(family)
        for test in family:
            assert agrees(wording.change(test), test["verdict"]), test
            assert (test["p"] < 0.05) == (not test["low"] <= 0 <= test["high"])
            assert test["low"] <= test["delta"] <= test["high"]
            assert compare.stated(test)
            seen.add(test["verdict"])
    assert len(seen) == 6


@pytest.mark.parametrize(
    "stored",
    [
        {"delta": -0.03, "low": -0.07, "high": 0.01, "p": 0.01, "p_holm": 0.03, "verdict": "lower"},
        {"delta": -0.72, "low": -0.93, "high": -0.42, "p": 0.125, "p_holm": 0.375, "verdict": "too few clusters"},
        {"delta": -0.1, "low": -0.19, "high": -0.01, "p": 0.03, "p_holm": 0.09, "verdict": "not detected"},
    ],
)
def test_a_contrast_that_an_earlier_version_stored_is_shown_in_agreement(like, stored):
    run = made_up(like, always, lengths=(1000, 2000), items=4)
    (table,) = contrasts.build(edited(run, contrasts=[run.summary["contrasts"][0] | stored])).blocks
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert agrees(row["difference"], row["verdict"])


def headline(like, accuracies, **design):
    lengths = [1000 * 2**n for n in range(len(accuracies))]
    wanted = dict(zip(lengths, accuracies, strict=True))

    def outcome(item, length, _):
        return wanted[length] if isinstance(wanted[length], str) else item * 37 % 60 < round(60 * wanted[length])

    content = decay.build(made_up(like, outcome, lengths, **design))
    return re.sub(r" \[[\d., ]+\]", "", " ".join(content.findings)), content.blocks[0].rows[0][4]


@pytest.mark.parametrize(
    ("accuracies", "share", "said", "shape"),
    [
        ((1, 0.33, 1, 1), 1, "is 1.00 at 1K tokens, dips to 0.33 at 2K tokens, and is 1.00 at 8K tokens.", "dip"),
        ((1, 0.07, 0.08, 1), 1, "dips to 0.07 at 2K tokens and 0.08 at 4K tokens", "dip"),
        ((1, 0.33, 1, 1), 30, "dips to 0.33 at 2K tokens", "dip, perhaps by chance"),
        ((1, 0.87, 1, 1), 1, "dips to 0.87 at 2K tokens", "dip"),
        ((0.3, 1, 1, 0.3), 1, "peaks at 1.00 at 2K tokens", "peak"),
        ((1, 0.3, 1, 0.2), 1, "On the way it dips to 0.30 at 2K tokens, peaks at 1.00", "decay, with a dip and peak"),
        ((1, 0.7, 0.4, 0.45), 1, "falls from 1.00 at 1K tokens to 0.45 at 8K tokens", "decay"),
        ((1, 0.98, 1, 1), 1, "no decay detected", "no decay detected"),
        ((1, 1, "error", 0.1), 1, "The effective length in tokens is 2K [2K, 4K].", "decay"),
        ((1, 1, "too_long"), 1, "60 of 60 at 4K tokens. The effective length in tokens is 2K [2K, beyond", None),
    ],
)
def test_a_headline_describes_the_curve_that_was_measured(like, accuracies, share, said, shape):
    sentence, label = headline(like, accuracies, share=share)
    assert said in sentence
    assert shape in (label, None)


def test_noise_on_a_flat_curve_is_seldom_called_a_sure_dip(like):
    random = np.random.default_rng(0)
    curves = [made_up(like, lambda *_: random.random() < 0.6, TEN[:6], items=40) for _ in range(15)]
    labels = [decay.build(run).blocks[0].rows[0][4] for run in curves]
    assert sum(("dip" in label or "peak" in label) and "chance" not in label for label in labels) <= 1


@pytest.mark.parametrize("answered", [0, 2])
def test_failed_calls_do_not_lengthen_rulers_effective_length(like, answered):
    rows = []
    for length, task, item in ((n, task, item) for n in (4000, 8000) for task in TASKS for item in range(8)):
        score = {"scores": {"ruler": 1.0}}
        if length == 8000 and item >= answered:
            score = {"scores": {}, "outcome": "error", "correct": None}
        place = {"condition": {"tokens": length, "task": task}, "item": f"{task} {item}", "cluster": str(item)}
        rows.append(like.rows[0] | place | score)
    summary = like.summary | {"cells": rows, "axes": {"tokens": [4000, 8000]}}
    finding = ruler.build(poisoncurve.Run(like.folder, rows, summary)).findings[0]
    assert "is 4K [4K, at least 8K]" in finding


@pytest.mark.parametrize("failed", [90, 200])
def test_the_floor_on_coverage_holds_at_each_length(like, failed):
    def run(miss, name):
        return made_up(like, lambda item, length, _: length < 512_000 or item >= failed or miss, TEN, 200, name=name)

    holed, worse = run("error", "old"), run("wrong", "new")
    for runs, side in (((worse, holed), "the baseline"), ((holed, worse), "the run")):
        result = poisoncurve.check(*runs, min_coverage=0.9)
        assert (result.verdict, result.holes) == ("incomplete", [("tokens 512K", (200 - failed) / 200, [side])])
        assert "floor of 90% for tokens 512K" in result.sentences()[0]
        assert f"Repeat {side}," in result.sentences()[0]


@pytest.mark.parametrize(("failed", "verdict"), [(2, "passed"), (3, "incomplete")])
def test_a_stray_failure_or_two_at_a_small_length_is_let_go(like, failed, verdict):
    old = made_up(like, lambda item, length, _: length > 1000 or item >= failed or "error", items=30, name="old")
    result = poisoncurve.check(made_up(like, always, items=30), old, margin=0.15)
    assert (result.verdict, result.where) == (verdict, None if result.passed else "tokens 1K")
