from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from benchmarks import coverage
from poisoncurve import InputError
from poisoncurve.evaluators import fit_decay, paired_difference, proportion
from poisoncurve.evaluators.cells import decide
from poisoncurve.evaluators.curves import effective_length, fit_curves, logistic_curve
from poisoncurve.evaluators.paired import holm, sign_flip_test


def pairs(n, gained, lost):
    same = n - gained - lost
    return [1] * gained + [0] * lost + [1] * same, [0] * gained + [1] * lost + [1] * same


def test_a_perfect_score_has_a_real_interval():
    found = proportion([True] * 10)
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.722, 1), abs=5e-4)
    assert proportion([False] * 10).high == pytest.approx(0.278, abs=5e-4)


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_lies_between_wilsons_and_the_fully_corrected_one(n, share):
    right = round(n * share)
    found, test = proportion(np.arange(n) < right), stats.binomtest(right, n)
    inner, outer = test.proportion_ci(method="wilson"), test.proportion_ci(method="wilsoncc")
    assert outer.low - 1e-9 <= found.low <= inner.low + 1e-9
    assert inner.high - 1e-9 <= found.high <= outer.high + 1e-9


def test_unanswered_trials_are_left_out():
    assert proportion([True] * 80 + [False] * 10 + [None] * 10)[::3] == (80 / 90, 90)


def test_the_design_effect_is_that_of_cluster_robust_regression():
    design = coverage.Design(20, 10, 0.2, 0.6)
    scores = design.draw([0.6], 1)[0, :, 0]
    model = sm.OLS(scores, np.ones(len(scores)))
    robust = model.fit(cov_type="cluster", cov_kwds={"groups": design.labels.astype(int)})
    found = proportion(scores, design.labels)
    assert found.design_effect == pytest.approx((robust.bse[0] / model.fit().bse[0]) ** 2)
    assert found.high - found.low > np.ptp(proportion(scores)[1:3])


def test_one_cluster_says_nothing_of_the_spread():
    assert proportion([1, 1, 0], ["a"] * 3)[1:3] == (0, 1)
    assert paired_difference([1, 1, 0], [0, 0, 0], ["a"] * 3)[1:4] == (-1, 1, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: proportion([]),
        lambda: proportion([2]),
        lambda: proportion([1], [1, 2]),
        lambda: paired_difference([1], [1, 0]),
    ],
)
def test_impossible_input_is_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize(
    ("counts", "delta", "bootstrap", "p"),
    [((100, 10, 3), 0.07, (0, 0.14), 0.092), ((36, 4, 0), 0.111, (0.028, 0.222), 0.125)],
)
def test_the_papers_contrasts(counts, delta, bootstrap, p):
    found = paired_difference(*pairs(*counts))
    assert (found.delta, *found.bootstrap, found.p) == pytest.approx((delta, *bootstrap, p), abs=1e-3)
    assert found.low < 0 < delta < found.high


@given(st.integers(0, 300), st.integers(0, 300))
def test_without_clusters_the_test_is_mcnemars(gained, lost):
    found = paired_difference(*pairs(700, gained, lost))
    assert found.p == pytest.approx(mcnemar([[0, gained], [lost, 0]]).pvalue, rel=1e-6)
    assert found.low <= found.delta <= found.high


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_flipping_clusters_equals_trying_every_sign(sums):
    totals = np.abs(np.array(list(product((-1, 1), repeat=len(sums)))) @ sums)
    exact = np.mean(totals >= abs(sum(sums)))
    assert sign_flip_test(np.array(sums, dtype=float)) == pytest.approx(exact)
    assert sign_flip_test(np.array(sums) / 7) == pytest.approx(exact)
    assert sign_flip_test(np.array(sums) / np.pi) == pytest.approx(exact, abs=0.02)


def test_a_huge_study_gets_the_normal_limit():
    sums = np.repeat([1.0, -1, 2, -2], [200_000, 200_000, 101_000, 100_000])
    assert sign_flip_test(sums) == pytest.approx(2 * stats.norm.sf(sums.sum() / np.linalg.norm(sums)), abs=0.01)


def test_holms_correction_is_that_of_statsmodels():
    p = [0.04, 0.001, 0.6, 0.011, 0.011, 0.9, 0.012]
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])
    assert holm([]) == []


def test_verdicts_are_corrected_and_admit_too_few_clusters():
    family = [{"delta": -1, "p": p, "clusters": n} for p, n in ((0.01, 30), (0.03, 30), (0.0625, 5), (0.5, 30))]
    decide(family)
    verdicts = ["lower", "lower before correction", "too few clusters", "not detected"]
    assert [test["verdict"] for test in family] == verdicts
    assert [test["p_holm"] for test in family] == pytest.approx([0.04, 0.09, 0.125, 0.5])


def test_the_papers_decay_fit():
    fit = fit_decay([100, 300, 500, 1000], [1, 0.8, 0.8, 0.8])
    assert (round(fit.a0, 3), round(fit.q, 4), round(fit.r2, 2)) == (0.777, 0.9962, 0.74)


def test_the_decay_fit_works_on_token_counts():
    sizes = 1000 * 2 ** np.arange(10)
    fit = fit_decay(sizes, 0.3 + 0.7 * np.exp(-sizes / 50_000))
    assert (fit.a0, -1 / np.log(fit.q), fit.r2) == pytest.approx((0.3, 50_000, 1), rel=1e-4)


@pytest.mark.parametrize("truth", [(0.2, 0.9, 12), (0.0, 1.0, 5), (0.6, 1.0, 30)])
def test_likelihood_fits_agree_with_general_optimisers(truth):
    sizes = np.array([0.0, 2, 5, 10, 20, 40])

    def model(a0, a1, scale, n=sizes):
        return a0 + (a1 - a0) * np.exp(-n / scale)

    def loss(x):
        return -stats.bernoulli.logpmf(scores, np.clip(model(*x), 1e-6, 1 - 1e-6)).sum()

    scores = (np.random.default_rng(1).random((400, 6)) < model(*truth)).astype(float)
    fits = fit_curves(sizes, scores, np.arange(400) // 10)
    best = optimize.minimize(loss, truth, method="Nelder-Mead", bounds=[(0, 1), (0, 1), (0.1, 1000)])
    assert fits["decay"]["aic"] == pytest.approx(6 + 2 * best.fun, abs=0.1)
    logistic = sm.Logit(scores.ravel(), sm.add_constant(np.tile(np.log2(sizes + 1), 400))).fit(disp=0)
    assert fits["logistic"]["slope"] == pytest.approx(logistic.params[1], abs=1e-3)
    band = {key: np.array(values) for key, values in fits["band"].items()}
    assert logistic_curve(fits) == pytest.approx(logistic.predict(sm.add_constant(np.log2(band["n"] + 1))), abs=1e-3)
    assert np.all(band["high"] - band["low"] > 0.001)
    assert np.abs(band["value"] - model(*truth, band["n"])).max() < 0.05
    assert 0.01 < np.mean(band["high"] - band["low"]) < 0.1


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        ((0.8, 0.8, 0.4, 0.8), (2, 2, 2)),
        ((1, 1, 1, 1), (None, 8, None)),
        ((1, 0.86, 0.5, 0.2), (2, 1, 2)),
        ((0, 0, 0, 0), None),
    ],
)
def test_effective_length_is_the_last_size_before_the_first_fall(accuracy, expected):
    scores = (np.arange(200)[:, None] < 200 * np.array(accuracy)).astype(float)
    assert effective_length(np.array([1.0, 2, 4, 8]), scores, np.arange(200)) == expected


@pytest.mark.parametrize(
    ("accuracy", "answered", "expected"),
    [
        ((1, 1, 1, 0.2), (1, 1, 0, 1), (2, 2, 4)),
        ((1, 1, 1, 1), (1, 1, 1, 0), (4, 4, None)),
        ((1, 1, 1, 1), (1, 1, 1, 0.25), (4, 4, None)),
        ((1, 1, 1, 1), (1, 0.98, 1, 1), (None, 8, None)),
        ((1, 0.6, 0.6, 0.6), (0, 1, 1, 1), (1, 1, None)),
    ],
)
def test_the_effective_lengths_interval_reaches_an_unanswered_rung(accuracy, answered, expected):
    items = np.arange(200)[:, None]
    scores = np.where(items < 200 * np.array(answered), items < 200 * np.array(accuracy), np.nan)
    assert effective_length(np.array([1.0, 2, 4, 8]), scores, np.arange(200)) == expected


def test_hiding_wrong_answers_never_lengthens_the_effective_length():
    random, sizes, clusters = np.random.default_rng(0), np.array([1.0, 2, 4, 8]), np.arange(60) // 3
    for _ in range(100):
        scores = (random.random((60, 4)) < np.sort(random.uniform(0.6, 1, 4))[::-1]).astype(float)
        hidden = np.where((scores == 0) & (random.random((60, 4)) < random.random(4)), np.nan, scores)
        honest, timed_out = (effective_length(sizes, one, clusters) for one in (scores, hidden))
        assert (timed_out.value or 16) <= (honest.value or 16)
        assert timed_out.low <= (timed_out.value or 16) <= (timed_out.high or 16)


@pytest.mark.parametrize("items", [20, 25, 46])
def test_exact_coverage(items):
    assert coverage.exact_accuracy(items).rate >= 0.93


@pytest.mark.parametrize("design", [(60, 1, 0, 0.99), (8, 20, 0.1, 0.5), (40, 20, 0.1, 0.99)])
def test_a_slice_of_the_coverage_simulation(design):
    design = coverage.Design(*design)
    assert coverage.accuracy(design, 500).rate >= 0.93
    assert coverage.difference(design, 500, 0.033).rate >= 0.93
    assert coverage.reach(design, 200).rate >= 0.93
    assert coverage.false_contrast(design, 500).rate <= 0.06
    assert coverage.false_trend(design, 300).rate <= 0.06
