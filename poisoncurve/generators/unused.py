"""When a setting of a built-in generator changes nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Need(NamedTuple):
    """What a setting needs in order to have an effect: in words, and as a test of one point of the sweep."""

    words: str
    is_met: Callable[[Any], bool]


_READS_DATA = Need("a generator that reads data", lambda point: False)
_TWO_LEVELS = Need("law=two-level", lambda point: point.law == "two-level")
_RERANKED = Need("distractors=rerank", lambda point: point.distractors == "rerank")
_MINING = {
    "encoder": Need("distractors=dense", lambda point: point.distractors in ("dense", "hybrid", "diverse")),
    "reranker": _RERANKED,
    "rerank_depth": _RERANKED,
}


NEEDS: dict[str, dict[str, Need]] = {
    "needle": {
        "data": Need("filler=prose", lambda point: point.filler == "prose"),
        "digits": Need("values=numbers", lambda point: point.values == "numbers"),
    },
    "confusability": {"data": _READS_DATA},
    "variables": {"data": _READS_DATA},
    "frequency": {
        "data": _READS_DATA,
        "common": _TWO_LEVELS,
        "rare": _TWO_LEVELS,
        "alpha": Need("law=zeta", lambda point: point.law == "zeta"),
    },
    "lost-in-the-middle": _MINING,
    "own-data": _MINING | {"passage_size": Need("a `corpus`", lambda point: bool(point.corpus))},
    "selection": {"warmup": Need("context=memory", lambda point: point.context == "memory")},
}
