"""The figures of a leaderboard, and ranks that tie where the data cannot separate two models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poisoncurve.evaluators import curves
from poisoncurve.evaluators.bounded import Sample
from poisoncurve.evaluators.cells import condition_key
from poisoncurve.evaluators.intervals import ALPHA, Floats, proportion, t_quantile
from poisoncurve.evaluators.paired import RESAMPLES
from poisoncurve.evaluators.pairing import MIN_COVERAGE
from poisoncurve.evaluators.sheets import Sheet
from poisoncurve.evaluators.summary import SIZES
from poisoncurve.records import Condition

_MAX_GROUPS = 256


@dataclass(frozen=True)
class Ladder:
    """What a table's sheets have in common: items by `conditions`, and which of those are `asked` and `shared`."""

    conditions: list[Condition]
    axis: str | None
    clusters: NDArray[Any]
    asked: NDArray[np.bool_]
    shared: NDArray[np.bool_]

    @property
    def sizes(self) -> Floats:
        return np.array([condition.get(self.axis or "", 0) for condition in self.conditions], dtype=np.float64)

    @property
    def comparable(self) -> NDArray[np.bool_]:
        """The conditions that differ from a shared one in size alone. Others would make one model's curve harder."""
        rest = [condition_key({k: v for k, v in one.items() if k != self.axis}) for one in self.conditions]
        return np.isin(rest, np.array(rest)[self.shared]) | (not self.shared.any())

    def rungs(self, columns: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
        """Some conditions, in sets of one size from the smallest up. Without a size axis, each is a set of its own."""
        places = self.sizes if self.axis else np.arange(len(self.conditions))
        return [columns & (places == place) for place in np.unique(places[columns])]

    def weights(self) -> Floats:
        """Each shared condition's part in the area: the trapezoid rule over log size, split evenly within a size."""
        sizes, index, counts = np.unique(self.sizes[self.shared], return_inverse=True, return_counts=True)
        steps = np.diff(np.log(sizes + (sizes[0] == 0)))
        spans = np.append(steps, 0) + np.append(0, steps) if len(steps) else np.ones(1)
        return (spans / spans.sum() / counts)[index]


def standings(sheets: Sequence[Sheet]) -> dict[str, Any]:
    """The table of sheets on the same instances: its size `axis`, shared `rungs`, and one of `entries` for each.

    Models fail to answer on the hard items, so no figure may gain from an unanswered trial: it counts as wrong. Where
    too many have no score, that would draw a fall that the model may not have. Such a rung gives no point and no rank.
    """
    keys = list(dict.fromkeys(key for sheet in sheets for key in sheet.conditions))
    conditions = [next(sheet.conditions[key] for sheet in sheets if key in sheet.conditions) for key in keys]
    items, first = np.unique(np.concatenate([sheet.items for sheet in sheets]), return_index=True)
    clusters = np.unique(np.concatenate([sheet.clusters for sheet in sheets])[first], return_inverse=True)[1]
    grids = [sheet.spread(items, keys) for sheet in sheets]
    reach = np.array([[sheet.reaches(key) for key in keys] for sheet in sheets])
    axis = next((a for a in SIZES if len({c.get(a) for c in conditions}) > 1 and all(a in c for c in conditions)), None)
    asked = np.any([grid["trials"] > 0 for grid in grids], axis=0)
    whole = Ladder(conditions, axis, clusters, asked, np.asarray(reach.any(axis=0)))
    ladder = _with_shared(whole, sheets, grids, reach)
    shared = ladder.shared

    entries, areas = [], {}
    for n, (sheet, grid, own) in enumerate(zip(sheets, grids, reach, strict=True)):
        # A run that stopped early owes the items that the others were asked.
        grid["owed"] = np.maximum(grid["trials"], asked * sheet.repeats)
        area = _area(grid, ladder) if _covers(sheet, grid, ladder) else None
        entries.append(_entry(sheet, grid, own, ladder, area))
        if area is not None:
            areas[n] = area[0]
    if areas:
        better = separated(np.stack([np.bincount(clusters, np.nan_to_num(area)) for area in areas.values()], axis=1))
        for column, n in enumerate(areas):
            entries[n].update(rank=1 + int(better[:, column].sum()), last_rank=len(areas) - int(better[column].sum()))
    return {
        "axis": axis,
        "rungs": _levels(ladder.sizes[shared]) if axis else [],
        "conditions": [condition for condition, kept in zip(conditions, shared, strict=True) if kept],
        "left_out": [one for one, kept in zip(conditions, ladder.comparable, strict=True) if not kept],
        "items": len(items),
        "clusters": int(clusters.max()) + 1,
        "entries": entries,
    }


def separated(totals: Floats) -> NDArray[np.bool_]:
    """Whether column i is surely above column j, from totals by cluster. All pairs together err 5% of the time.

    Each pair's sum is held against the largest that any pair reaches when the clusters' signs are flipped at random
    (Westfall and Young's max-T), which needs no more flips for fifty models than for two.
    """
    if len(totals) > _MAX_GROUPS:  # groups of clusters flip just as validly, and this many lose no power
        totals = np.stack([totals[start::_MAX_GROUPS].sum(axis=0) for start in range(_MAX_GROUPS)])
    flipped = np.random.default_rng(0).choice([-1.0, 1.0], (RESAMPLES, len(totals))) @ totals
    scales = np.array([np.linalg.norm(totals - column[:, None], axis=0) for column in totals.T])
    scales[scales < 1e-9] = np.inf
    largest = np.max([((flipped[:, [n]] - flipped) / scale).max(axis=1) for n, scale in enumerate(scales)], axis=0)
    sums = totals.sum(axis=0)
    return (sums[:, None] - sums) / scales > np.quantile(largest, 1 - ALPHA, method="higher") + 1e-9


def _with_shared(
    ladder: Ladder, sheets: Sequence[Sheet], grids: Sequence[Mapping[str, Floats]], reach: NDArray[np.bool_]
) -> Ladder:
    """The ladder cut to the conditions that the ranked sheets share. One that gets no rank must not shorten it."""
    candidates = [n for n, own in enumerate(reach) if own.any()]
    while candidates:
        cut = replace(ladder, shared=np.asarray(reach[candidates].all(axis=0)))
        ranked = [n for n in candidates if _covers(sheets[n], grids[n], cut)]
        if ranked == candidates:
            return cut
        candidates = ranked
    return ladder


def _covers(sheet: Sheet, grid: Mapping[str, Floats], ladder: Ladder) -> bool:
    """Whether a sheet has enough scores on each shared rung to be ranked."""
    rungs = ladder.rungs(ladder.shared)
    return bool(rungs) and all(sheet.coverage(grid, rung) >= MIN_COVERAGE for rung in rungs)


def _area(grid: Mapping[str, Floats], ladder: Ladder) -> tuple[Floats, float]:
    """Each item's area, scaled so that their mean is the curve's, and the most that one could be."""
    scores = _ratio(grid["right"], grid["owed"])[:, ladder.shared]
    asked = ladder.asked[:, ladder.shared]
    weights = asked * ladder.weights() / asked.sum(axis=0) * asked.any(axis=1).sum()
    areas = (np.nan_to_num(scores) * weights).sum(axis=1)
    return np.where(asked.any(axis=1), areas, np.nan), float(weights.sum(axis=1).max())


def _entry(
    sheet: Sheet, grid: Mapping[str, Floats], own: NDArray[np.bool_], ladder: Ladder, area: tuple[Floats, float] | None
) -> dict[str, Any]:
    def share(part: str, whole: Floats, columns: NDArray[np.bool_]) -> dict[str, Any] | None:
        """Over items, since one item's repeats and conditions may all go the same way."""
        parts, wholes = grid[part] @ columns, whole @ columns
        rows = wholes > 0
        found = proportion(parts[rows] / wholes[rows], ladder.clusters[rows]) if rows.any() else None
        return _ends(*found[:3]) if found else None

    def accuracy(rung: NDArray[np.bool_]) -> dict[str, Any] | None:
        return share("right", grid["owed"], rung) if sheet.coverage(grid, rung) >= MIN_COVERAGE else None

    sizes = ladder.sizes
    along = own & ladder.comparable
    points = {size: accuracy(along & (sizes == size)) for size in _levels(sizes[along])}
    start = sizes[ladder.shared].min(initial=np.inf)
    short_accuracy = accuracy(ladder.shared & (sizes == start)) if ladder.axis else None
    climbed = _like_the_first(ladder.rungs(along & (sizes >= start))) if ladder.axis else []
    tried = own | grid["trials"].any(axis=0)
    sent = grid["trials"].sum() / sheet.expected(grid, tried)
    answered = share("answered", grid["trials"], tried) or {}
    return {
        "rank": None,
        "last_rank": None,
        "area": _ends(*Sample.of(area[0], ladder.clusters, (0, area[1])).interval()[:3]) if area else None,
        "short_accuracy": short_accuracy,
        "effective_length": _effective_length(grid, climbed, ladder) if short_accuracy else None,
        "longest_tested": _levels(sizes[climbed[-1]])[0] if climbed else None,
        "decoy_capture": share("decoy", grid["scored"], ladder.shared),
        "coverage": {end: float(value * sent) for end, value in answered.items()},
        "cost_per_1000": _cost(grid, ladder) if area else None,
        "curve": [{"n": size} | point for size, point in points.items() if point and ladder.axis],
    }


def _like_the_first(rungs: list[NDArray[np.bool_]]) -> list[NDArray[np.bool_]]:
    """The rungs that have as many conditions as the first. Another mix of conditions would be harder or easier."""
    return [rung for rung in rungs if rung.sum() == rungs[0].sum()]


def _effective_length(
    grid: Mapping[str, Floats], rungs: Sequence[NDArray[np.bool_]], ladder: Ladder
) -> dict[str, Any] | None:
    """The least that the length can be, whatever the unanswered trials were. The interval reaches the most."""
    if len(rungs) < 2:
        return None
    right, answered, owed = (
        np.stack([grid[part][:, rung].sum(axis=1) for rung in rungs], axis=1) for part in ("right", "answered", "owed")
    )
    if not right[:, 0].any():
        return None
    if_wrong = _ratio(right, owed)
    if_right = _ratio(right + owed - answered, owed)
    sizes = np.array([ladder.sizes[rung][0] for rung in rungs])
    # The first rung sets the bar, so there it is the right answers that shorten the length.
    reach = curves.effective_length(sizes, if_right, ladder.clusters, (if_wrong, if_right))
    return reach._asdict() if reach else None


def _cost(grid: Mapping[str, Floats], ladder: Ladder) -> dict[str, float] | None:
    """Dollars for 1,000 trials on the shared rungs, with Student's interval over the clusters. None if unpriced."""
    dollars, trials = (
        np.bincount(ladder.clusters, grid[part][:, ladder.shared].sum(axis=1)) for part in ("cost", "scored")
    )
    if np.isnan(dollars).any():
        return None
    rate, count = dollars.sum() / trials.sum(), len(trials)
    half = (
        t_quantile(count - 1) * (dollars - rate * trials).std(ddof=1) * count**0.5 / trials.sum() if count > 1 else rate
    )
    return {"value": float(1000 * rate), "low": float(1000 * max(rate - half, 0)), "high": float(1000 * (rate + half))}


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return np.divide(parts, wholes, out=np.full_like(parts, np.nan), where=wholes > 0)


def _levels(sizes: Floats) -> list[float]:
    return [int(size) if size % 1 == 0 else size for size in np.unique(sizes).tolist()]


def _ends(value: float, low: float, high: float) -> dict[str, float]:
    return {"value": min(value, 1.0), "low": low, "high": min(high, 1.0)}
