import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.proportion import proportion_confint

from benchmarks.check_errors import World, false_passes, passes, passes_in_full, simulate, true_passes
from poisoncurve.evaluators.bounded import Sample
from poisoncurve.evaluators.guards import rule
from poisoncurve.evaluators.pairing import PairedScores


def tango(gained, lost, n):
    """The interval of Tango (1998), from its closed form for the constrained estimate."""

    def z(delta):
        b, c = -gained - lost + (2 * n - gained + lost) * delta, -lost * delta * (1 - delta)
        loss = (np.sqrt(b * b - 8 * n * c) - b) / (4 * n)
        return (gained - lost - n * delta) / np.sqrt(n * (2 * loss + delta * (1 - delta)))

    seen, bar = (gained - lost) / n, stats.norm.ppf(0.975)
    return (
        optimize.brentq(lambda delta: z(delta) - bar, -0.999, seen - 1e-9),
        optimize.brentq(lambda delta: z(delta) + bar, seen + 1e-9, 0.999),
    )


def decide(run, baseline, items=None, margin=0.05):
    items = np.arange(len(run)) if items is None else items
    ruling = rule(PairedScores(np.array(run, float), np.array(baseline, float), items, items), [], margin, 3 * margin)
    return ruling.mean._replace(items_needed=ruling.items_needed)


@pytest.mark.parametrize(("gained", "lost", "n"), [(0, 0, 50), (10, 3, 100), (4, 0, 36), (0, 7, 40), (87, 11, 306)])
def test_paired_right_and_wrong_gives_tangos_interval(gained, lost, n):
    interval = Sample.of([1] * gained + [-1] * lost + [0] * (n - gained - lost)).interval()
    assert (interval.low, interval.high) == pytest.approx(tango(gained, lost, n), abs=1e-6)


@pytest.mark.parametrize(("right", "n"), [(0, 10), (10, 10), (3, 17), (180, 200)])
def test_right_and_wrong_gives_wilsons_interval(right, n):
    interval = Sample.of([1] * right + [0] * (n - right), bounds=(0, 1)).interval()
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(right, n, method="wilson"), abs=1e-6)


@given(st.lists(st.sampled_from([-1, -0.6, -0.2, 0, 0, 0.2, 1]), min_size=1, max_size=60), st.integers(1, 8))
def test_the_interval_holds_the_mean_and_mirrors(values, share):
    clusters = np.arange(len(values)) // share
    one, mirrored = (Sample.of(sign * np.array(values), clusters).interval() for sign in (1, -1))
    assert -1 <= one.low <= one.value + 1e-9 <= one.high + 2e-9 <= 1 + 2e-9
    assert one.high - one.low > 0.01
    assert (one.low, one.high) == pytest.approx((-mirrored.high, -mirrored.low), abs=1e-6)


def test_a_perfect_tie_on_few_items_is_no_pass_and_the_count_given_would_do():
    few = decide([1] * 20, [1] * 20)
    assert few.verdict == "inconclusive"
    assert decide([1] * few.items_needed, [1] * few.items_needed).verdict == "passed"


def test_a_sure_drop_is_a_regression_only_beyond_the_margin():
    run, baseline = [0] * 80 + [1] * 920, [1] * 1000
    assert decide(run, baseline).verdict == "regressed"
    assert decide(run, baseline, margin=0.15).verdict == "passed"
    near = decide(run, baseline, margin=0.085)
    assert near.verdict == "inconclusive"
    assert near.items_needed >= 2000


def test_an_item_counts_once_however_many_conditions_ask_it():
    items = np.repeat(np.arange(20), 50)
    assert decide(np.ones(1000), np.ones(1000), items)[:5] == decide([1] * 20, [1] * 20)[:5]


def test_failed_calls_neither_pass_nor_regress():
    failed = decide([np.nan] * 80 + [1] * 920, [1] * 1000)
    assert (failed.verdict, failed.delta) == ("inconclusive", 0)
    assert failed.low < -0.08


@pytest.mark.parametrize(
    ("world", "items"), [(World(1, 0, 1, 1), 20), (World(1, 0, 5, 1), 110), (World(1, 0, 1, 10, 0.1), 200)]
)
def test_a_model_worse_by_the_margin_seldom_passes_where_wald_would(world, items):
    ours, wald = false_passes(world, items, runs=500)
    assert ours <= 0.05 < wald


def test_a_loss_at_one_length_seldom_passes_where_the_mean_would():
    ours, on_the_mean = false_passes(World(1, 0, 10, 10, 0.1), 200, runs=200, at_one_length=True)
    assert ours <= 0.05 and on_the_mean > 0.9


@pytest.mark.parametrize(("world", "pilot"), [(World(0.8, 0.1, 1, 1), 20), (World(0.6, 1, 5, 10, 0.1), 200)])
def test_an_unchanged_model_passes_at_the_count_recommended(world, pilot):
    assert true_passes(world, pilot, runs=50)[0] >= 0.9


def test_the_simulations_shortcut_decides_as_the_check_does():
    world, random = World(0.9, 0.1, 3, 5, 0.1), np.random.default_rng(0)
    drawn = [simulate(world, 200, 0.05, random, length=1) for _ in range(30)]
    verdicts = [passes_in_full(world, scores) for scores in drawn]
    assert verdicts == [passes(world, scores) for scores in drawn]
    assert 0 < sum(verdicts) < 30
