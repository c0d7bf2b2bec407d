"""Instances as JSON lines, written out with no model."""

import json
from collections.abc import Iterator
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poisoncurve.errors import InputError
from poisoncurve.records import Haystack, Instance, Layout, Pool
from poisoncurve.retrieval.terms import parts, per_pool
from poisoncurve.sources.files import read_lines, replacing
from poisoncurve.study import Study

_KEYS = {
    *("item", "haystack", "cluster", "condition", "question", "answers", "decoys", "gold", "tokens", "facts"),
    *("system", "prompt"),
}


def instances(study: Study) -> Iterator[Instance]:
    if study.task.staged:
        raise InputError("This study's contexts are written by a model, so only a run has them. Use `poisoncurve run`.")
    for condition in study.task.conditions:
        yield from study.task.instances(condition)


def write_instances(study: Study, path: Path) -> int:
    """One JSON line for each instance. Returns how many there are."""
    _refuse_to_replace(path, study)
    count, last, context = 0, None, b""
    with replacing(path) as draft, draft.open("wb") as file:
        for instance in instances(study):
            if instance.haystack is not last:
                last, context = instance.haystack, _context(instance.haystack)
            head, tail = instance.template.around(instance.question)
            fields = json.dumps(_fields(instance, len(head))).encode()
            file.writelines([fields[:-1], b', "prompt": "', _escaped(head), context, _escaped(tail), b'"}\n'])
            count += 1
    return count


def _refuse_to_replace(path: Path, study: Study) -> None:
    """Only instances may be written over, since they can be made again. So may an empty file, a pipe or a device."""
    if not path.is_file() or not path.stat().st_size:
        return
    data = study.task.settings(study.task.conditions[0]).data
    if data and Path(data).expanduser().resolve() == path.resolve():
        raise InputError(f"That would overwrite {path}, which the study reads. Choose another --out.")
    if not _is_instance(next(read_lines(path), b"")):
        raise InputError(f"{path} holds something other than instances, and would lose it. Choose another --out.")


def _is_instance(line: bytes) -> bool:
    try:
        fields = json.loads(line)
    except ValueError:
        return False
    return isinstance(fields, dict) and fields.keys() == _KEYS


def _escaped(text: str) -> bytes:
    return encode_basestring_ascii(text)[1:-1].encode()


@per_pool
def _escaped_texts(pool: Pool) -> NDArray[Any]:
    return np.full(len(pool), b"", dtype=object)


@lru_cache(maxsize=4)
def _gaps(layout: Layout, count: int) -> list[bytes]:
    return [_escaped((layout.separator if n else "") + layout.heading(n)) for n in range(count)]


def _context(haystack: Haystack) -> bytes:
    """The rendered haystack as JSON text. Each passage is escaped once, however many haystacks it is in."""
    for pool, _, rows in parts(haystack):
        known = _escaped_texts(pool)
        for row in np.unique(rows[~known[rows].astype(bool)]).tolist():
            known[row] = _escaped(pool.texts[row])
    texts = haystack.gather(map(_escaped_texts, haystack.pools)).tolist()
    if not haystack.layout.label:
        return _escaped(haystack.layout.separator).join(texts)
    pieces = [b""] * (2 * len(haystack))
    pieces[::2] = _gaps(haystack.layout, 1 << len(haystack).bit_length())[: len(haystack)]
    pieces[1::2] = texts
    return b"".join(pieces)


def _fields(instance: Instance, offset: int) -> dict[str, Any]:
    return {
        "item": instance.item,
        "haystack": instance.haystack.id,
        "cluster": instance.cluster,
        "condition": instance.condition,
        "question": instance.question,
        "answers": instance.answers,
        "decoys": [decoy.value for decoy in instance.decoys],
        "gold": (instance.haystack.spans[list(instance.gold)] + offset).tolist() if instance.gold else [],
        "tokens": instance.tokens,
        "facts": instance.facts,
        "system": instance.template.system,
    }
