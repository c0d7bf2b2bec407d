"""When a setting of the arms changes nothing."""

from collections.abc import Sequence

from poisoncurve.arms import kind_of, kinds

# The settings that only some arms of a kind read. Each has such an arm, and a test of the scorer and K in a name.
_EMBEDS = ("dense:16", lambda scorer, k: scorer in ("dense", "hybrid", "diverse"))
_RERANKS = ("rerank:16", lambda scorer, k: scorer == "rerank")
_PICKS_K = ("bm25:auto", lambda scorer, k: k == "auto")
_GATES = ("bm25:16", lambda scorer, k: bool(k) and scorer != "dynamics")
_NARROWER = {
    "encoder": _EMBEDS,
    "reranker": _RERANKS,
    "rerank_depth": _RERANKS,
    "recall_target": _PICKS_K,
    "auto_k": _PICKS_K,
    "dev_items": _PICKS_K,
    "derank": _GATES,
    "gate_tokens": _GATES,
}


def is_read(key: str, names: Sequence[str]) -> bool:
    """Whether any of the arms in `names` reads the setting `key`."""
    return any(_reads(name, key) for name in names)


def reader_of(key: str) -> str:
    """An arm that reads the setting `key`, to suggest."""
    if key in _NARROWER:
        return _NARROWER[key][0]
    return next((name for kind in kinds() if key in kind.options.model_fields for name in kind.examples), "its own")


def _reads(name: str, key: str) -> bool:
    kind = kind_of(name)
    if not kind.build.__module__.startswith("poisoncurve."):
        return True  # a package's arm is handed every setting
    front, _, stage = name.partition("+")
    if stage and _reads(front, key):
        return True
    if key in _NARROWER:
        scorer, _, k = front.partition(":")
        return _NARROWER[key][1](scorer, k)
    return key in kind.options.model_fields
