"""How often `check` passes a model that is worse, everywhere or at one length, and one that is unchanged."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Result
from poisoncurve.evaluators.bounded import Sample
from poisoncurve.evaluators.guards import LENGTH_MARGINS, Part, items_for, rule
from poisoncurve.evaluators.noninferiority import MARGIN
from poisoncurve.evaluators.pairing import PairedScores

RUNS = 2000
PILOTS = 400
LENGTH_MARGIN = LENGTH_MARGINS * MARGIN
MODELS = ((1.0, 0.0), (0.97, 1.0), (0.8, 0.1), (0.6, 1.0))
"""Accuracy and noise."""
DESIGNS = ((1, 0.0), (10, 0.1), (10, 0.3), (20, 0.3))
"""Share and correlation."""


class World(NamedTuple):
    """Each trial of the baseline is right with chance `accuracy`. A rerun draws the share `noise` of them afresh."""

    accuracy: float
    noise: float
    lengths: int
    share: int
    correlation: float = 0.0


def simulate(
    world: World, items: int, drop: float, random: np.random.Generator, length: int | None = None
) -> PairedScores:
    """A run and its baseline, item after item. The `drop` is at one `length`, or else takes whole items at all."""
    shape = (items, world.lengths)

    def by_block(mean: float) -> np.ndarray:
        if not world.correlation or mean in (0, 1):
            return np.full((items, 1), mean)
        weight = 1 / world.correlation - 1
        return random.beta(mean * weight, (1 - mean) * weight, items // world.share).repeat(world.share)[:, None]

    baseline, again = (random.random(shape) < by_block(world.accuracy) for _ in range(2))
    run = np.where(random.random(shape) < world.noise, again, baseline)
    hit = slice(None) if length is None else slice(length, length + 1)
    run[:, hit] &= random.random((items, 1)) >= by_block(drop / world.accuracy)
    numbers = np.arange(items).repeat(world.lengths)
    return PairedScores(run.ravel().astype(float), baseline.ravel().astype(float), numbers, numbers // world.share)


def lengths_of(world: World, scores: PairedScores) -> list[Part]:
    if world.lengths == 1:
        return []
    rows = np.arange(len(scores.a))
    return [Part("raw", {"tokens": n}, rows[n :: world.lengths], guarded=True) for n in range(world.lengths)]


def passes_in_full(world: World, scores: PairedScores) -> bool:
    """The check's own ruling."""
    return rule(scores, lengths_of(world, scores), MARGIN, LENGTH_MARGIN).verdict == "passed"


def passes(world: World, scores: PairedScores) -> bool:
    """The same ruling, from one test at each margin wherever the whole intervals cannot say otherwise."""
    gaps = (scores.a - scores.b).reshape(-1, world.lengths)
    clusters = scores.clusters[:: world.lengths]
    guards = [(gaps[:, length], LENGTH_MARGIN) for length in gaps.mean(axis=0).argsort()] if world.lengths > 1 else []
    is_plain = True
    for values, margin in [(gaps.mean(axis=1), MARGIN), *guards]:
        sample = Sample.of(values, clusters)
        is_cleared = sample.mean > -margin and sample.rules_out(-margin)
        if sample.mean <= 0 and not is_cleared:
            return False
        # The exact test can move the lower end of a gain, and can find a regression in a loss beyond the margin.
        is_plain &= is_cleared and sample.mean >= -MARGIN and not (sample.mean > 0 and sample.rules_out(0))
    return is_plain or passes_in_full(world, scores)


def false_passes(world: World, items: int, runs: int = RUNS, at_one_length: bool = False) -> tuple[float, float]:
    """The share of a worse model's runs that `check` passes, and that a one-sided Wald bound on the mean does."""
    random = np.random.default_rng([items, world.share])
    ours = wald = 0
    for _ in range(runs):
        if at_one_length:
            scores = simulate(world, items, LENGTH_MARGIN, random, int(random.integers(world.lengths)))
        else:
            scores = simulate(world, items, MARGIN, random)
        ours += passes(world, scores)
        means = (scores.a - scores.b).reshape(-1, world.share * world.lengths).mean(axis=1)
        wald += means.mean() - 1.645 * means.std(ddof=1) / len(means) ** 0.5 > -MARGIN
    return ours / runs, wald / runs


def true_passes(world: World, pilot: int, runs: int = PILOTS) -> tuple[float, float]:
    """The share of an unchanged model's runs that pass at the count which a pilot recommended, and the median count."""
    random = np.random.default_rng([pilot, world.share])
    passed = 0
    counts = []
    for _ in range(runs):
        trial_run = simulate(world, pilot, 0, random)
        counts.append(items_for(trial_run, lengths_of(world, trial_run), MARGIN, LENGTH_MARGIN))
        passed += passes(world, simulate(world, counts[-1], 0, random))
    return passed / runs, float(np.median(counts))


def measure() -> Iterator[Result]:
    for share, correlation in DESIGNS:
        yield from measure_design(share, correlation)


def measure_design(share: int, correlation: float) -> Iterator[Result]:
    design = "unshared" if share == 1 else f"share {share}, correlation {correlation}"
    short = [World(*model, lengths, share, correlation) for model, lengths in product(MODELS, (1, 5))]
    long = [World(*model, 10, share, correlation) for model in MODELS]
    sizes = (20, 45, 73, 110, 140, 400) if share == 1 else (10 * share, 15 * share, 20 * share, 40 * share)
    rates = [false_passes(world, items) for world in short for items in sizes]
    yield _false(f"worse by the margin, {design}", rates)
    rates = [false_passes(world, items, at_one_length=True) for world in long for items in (*sizes, 1000)]
    yield _false(f"that loses 15 points at one of ten lengths, {design}", rates)
    pilots = (20, 60) if share == 1 else (5 * share, 20 * share)
    for name, worlds in (("1 or 5 lengths", short), ("ten lengths", long)):
        found = np.array([true_passes(world, pilot) for world in worlds if world.noise for pilot in pilots])
        least = found[:, 0].min()
        counts = f"{found[:, 1].min():,.0f} to {found[:, 1].max():,.0f} items"
        what = f"passes an unchanged model at the count recommended, {name}, {design}: worst of {len(found)} settings"
        yield Result(what, f"{least:.1%} ({counts})", "at least 90%", bool(least >= 0.9))


def _false(model: str, rates: list[tuple[float, float]]) -> Result:
    ours, wald = np.max(rates, axis=0)
    what = f"passes a model {model}: worst of {len(rates)} settings, {RUNS:,} runs each"
    return Result(what, f"{ours:.1%} (Wald {wald:.1%})", "at most 5%", bool(ours <= 0.05))
