import numpy as np
import pytest

from poisoncurve.evaluators.ranking import separated, standings
from poisoncurve.evaluators.sheets import sheet_of, tables_of
from poisoncurve.records import UNANSWERED

LADDER = (1000, 2000, 8000)


def sheet(outcome, ladder=LADDER, items=100, words="a", sent=None, price=0.002):
    """`outcome` gets an item and a length."""
    trials = [
        {"item": str(item), "cluster": str(item // 2), "condition": {"tokens": tokens}, "repeat": 0}
        | {
            "instance": f"{words}{item}-{tokens}",
            "outcome": outcome(item, tokens),
            "cost": price and price * tokens / 1000,
        }
        for tokens in ladder
        for item in range(sent or items)
    ]
    return sheet_of(trials, items, [{"tokens": n} for n in LADDER if n not in ladder], stopped=bool(sent))


def scoring(*percents, miss="decoy"):
    return lambda item, tokens: "correct" if item < percents[LADDER.index(tokens)] else miss


def test_the_figures_of_one_curve():
    (entry,) = standings([sheet(scoring(100, 90, 30))])["entries"]
    assert entry["area"]["value"] == pytest.approx(np.trapezoid([1, 0.9, 0.3], np.log(LADDER)) / np.log(8))
    assert entry["short_accuracy"]["value"] == 1
    assert entry["effective_length"]["value"] == 2000
    assert entry["decoy_capture"]["value"] == pytest.approx(80 / 300)
    assert entry["cost_per_1000"]["value"] == pytest.approx(22 / 3)
    for name in ("area", "short_accuracy", "decoy_capture", "coverage"):
        assert entry[name]["low"] < entry[name]["value"] <= entry[name]["high"]


@pytest.mark.parametrize(
    "short", [sheet(scoring(90, 80), LADDER[:2]), sheet(lambda i, n: "too_long" if n > 2000 else scoring(90, 80)(i, n))]
)
def test_a_short_window_is_no_advantage(short):
    table = standings([short, sheet(scoring(90, 80, 0))])
    assert table["rungs"] == [1000, 2000]
    assert [entry["area"]["value"] for entry in table["entries"]] == pytest.approx([0.85, 0.85])
    assert [entry["effective_length"]["value"] for entry in table["entries"]] == [None, 2000]


def test_ranks_tie_where_the_data_cannot_separate():
    entries = standings([sheet(scoring(n, n, n)) for n in (95, 60, 58, 20)])["entries"]
    assert [(entry["rank"], entry["last_rank"]) for entry in entries] == [(1, 1), (2, 3), (2, 3), (4, 4)]


def test_running_out_of_tokens_is_wrong_and_unanswered():
    spent, honest = standings([sheet(scoring(50, 50, 50, miss="out_of_tokens")), sheet(scoring(80, 80, 80))])["entries"]
    assert (spent["area"]["value"], spent["coverage"]["value"]) == pytest.approx((0.5, 0.5))
    assert (spent["rank"], honest["rank"]) == (2, 1)


@pytest.mark.parametrize("partial", [sheet(scoring(50, 50, 50, miss="error")), sheet(scoring(50, 50, 50), sent=50)])
def test_a_run_with_many_trials_missing_has_no_rank(partial):
    for sheets in ([partial], [partial, sheet(scoring(80, 80, 80))]):
        assert len(tables_of(sheets)) == 1
        entry = standings(sheets)["entries"][0]
        assert (entry["rank"], entry["area"], entry["coverage"]["value"]) == (None, None, 0.5)


def test_a_run_that_only_failed_does_not_shorten_the_ladder():
    table = standings([sheet(lambda *_: "error", LADDER[:1]), sheet(scoring(80, 80, 80), price=None)])
    assert table["rungs"] == list(LADDER)
    assert [(entry["rank"], entry["cost_per_1000"]) for entry in table["entries"]] == [(None, None), (1, None)]


def test_only_runs_on_the_same_instances_share_a_table():
    right = scoring(100, 100, 100)
    sheets = [sheet(right), sheet(right, words="b"), sheet(right, items=50), sheet(right, LADDER[:1])]
    assert sorted(tables_of(sheets)) == [[0, 3], [1], [2]]


def test_equal_models_are_seldom_separated_in_any_pair():
    random = np.random.default_rng(0)
    errors = [separated(random.binomial(10, random.random((20, 1)), (20, 6)).astype(float)).any() for _ in range(200)]
    assert np.mean(errors) <= 0.07


def test_many_models_and_clusters_are_still_separated():
    totals = np.random.default_rng(0).binomial(10, np.linspace(0.05, 0.95, 30), (3000, 30)).astype(float)
    assert (separated(totals) == np.tri(30, k=-1, dtype=bool)).all()


def failing(misses, miss):
    """Right, except on the first so many items of each rung."""
    return lambda item, tokens: miss if item < misses[LADDER.index(tokens)] else "correct"


def test_timing_out_on_the_hard_items_of_one_rung_gives_no_rank():
    timed_out, twin = standings([sheet(failing((0, 0, 14), miss)) for miss in ("error", "wrong")])["entries"]
    assert timed_out["coverage"]["value"] > 0.95
    assert (timed_out["rank"], timed_out["area"], twin["rank"]) == (None, None, 1)
    assert [point["n"] for point in timed_out["curve"]] == [1000, 2000]


def test_the_interval_of_the_length_reaches_a_rung_that_is_wholly_unanswered():
    (entry,) = standings([sheet(failing((0, 0, 100), "error"))])["entries"]
    assert (entry["effective_length"], entry["longest_tested"]) == ({"value": 2000, "low": 2000, "high": None}, 8000)


def test_failures_beyond_the_shared_rungs_cost_no_rank():
    table = standings([sheet(failing((0, 0, 60), "error")), sheet(scoring(50, 50), LADDER[:2])])
    assert [entry["rank"] for entry in table["entries"]] == [1, 2]


@pytest.mark.parametrize("miss", UNANSWERED)
def test_no_figure_gains_from_unanswered_trials_whatever_they_would_have_been(miss):
    random = np.random.default_rng(0)
    ranked = 0
    for _ in range(12):
        right = random.random((100, 3)) < np.array([1, 0.87, 0.84]) * random.uniform(0.6, 1)
        # Trials are lost among the wrong ones or the right ones, on both sides of the floor on coverage.
        losable = right == (random.random(3) < 0.3)
        lost = losable & (np.cumsum(losable, axis=0) <= random.choice([0, 3, 5, 5, 5, 20], 3))
        whole = np.where(right, "correct", "wrong")
        grids = np.where(lost, miss, whole), whole
        holed, twin = standings([sheet(lambda i, n, g=g: g[i, LADDER.index(n)]) for g in grids])["entries"]
        if holed["rank"]:
            ranked += 1
            assert holed["area"]["value"] <= twin["area"]["value"] + 1e-12
            assert holed["rank"] >= twin["rank"]
        if holed["effective_length"]:
            length, true = (entry["effective_length"]["value"] or np.inf for entry in (holed, twin))
            assert length <= true <= (holed["effective_length"]["high"] or np.inf)
    assert ranked >= 4


def test_a_run_that_stopped_just_short_gains_nothing_from_the_items_it_lacks():
    stopped, twin = standings([sheet(scoring(96, 96, 96), sent=96), sheet(scoring(96, 96, 96))])["entries"]
    assert stopped["area"]["value"] == pytest.approx(twin["area"]["value"])


@pytest.mark.parametrize("miss", ["too_long", "truncated"])
@pytest.mark.parametrize("misses", [(0, 0, 59), (0, 0, 90), (0, 100, 0)])
def test_a_rung_that_a_model_has_room_for_is_not_dropped_for_its_refusals(miss, misses):
    table = standings([sheet(failing(misses, miss)), sheet(failing(misses, "wrong")), sheet(scoring(95, 95, 95))])
    refusing, twin, good = table["entries"]
    assert table["rungs"] == list(LADDER)
    assert (refusing["rank"], refusing["area"], good["rank"]) == (None, None, 1)
    assert refusing["effective_length"]["value"] == twin["effective_length"]["value"] < 8000
