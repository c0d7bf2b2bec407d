"""An exact test of whether the first of several replies to each prompt stands apart from the others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


def p_value(distances: Iterable[Sequence[int]]) -> float:
    """The chance of first replies at least this far from the others, if each prompt's replies are exchangeable.

    `distances` has a row for each prompt, and in it each reply's summed distance from that prompt's other replies.
    Under the hypothesis any reply of a row was as likely to be the first, so the null distribution of the first
    column's sum is the convolution of the rows.
    """
    observed = 0
    chances = {0: 1.0}
    for row in distances:
        observed += row[0]
        extended: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            for distance in row:
                extended[total + distance] += chance / len(row)
        chances = extended
    return min(sum(chance for total, chance in chances.items() if total >= observed), 1.0)
