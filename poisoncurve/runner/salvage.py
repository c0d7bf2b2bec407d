"""Reads the rows that are left in a damaged SQLite file, page by page.

SQLite reaches a row through the header and the pages above it, so one bad page can hide a whole table. Each page can
be read alone, though. Only tables WITHOUT ROWID with two text columns are read, as the reply store's are.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from poisoncurve.runner.database import log_of

_USUAL_PAGE_SIZE = 4096
_LEAF, _INTERIOR = 10, 2
_LOG_HEADER, _FRAME_HEADER = 32, 24


def readable_rows(path: Path) -> Iterator[tuple[str, str]]:
    """The (key, value) of each row that can still be read, from all tables alike."""
    with path.open("rb") as file:
        pages = _Pages(file, log_of(path))
        for number in range(2, pages.count + 1):
            yield from _rows_on(pages.read(number), pages)


class _Pages:
    """A file's pages, numbered from 1. The write-ahead log has the latest version of some."""

    def __init__(self, file: BinaryIO, log: Path) -> None:
        self._file = file
        stated = int.from_bytes(file.read(18)[16:])
        self.size = stated if stated in [2**power for power in range(9, 16)] else _USUAL_PAGE_SIZE
        self._logged = self._read_log(log.read_bytes()) if log.exists() else {}
        self.count = file.seek(0, 2) // self.size + 1 + len(self._logged)

    def read(self, number: int) -> bytes:
        if number in self._logged:
            return self._logged[number]
        self._file.seek((number - 1) * self.size)
        return self._file.read(self.size)

    def _read_log(self, log: bytes) -> dict[int, bytes]:
        pages = {}
        salt = log[16:24]
        frame_size = _FRAME_HEADER + self.size
        for start in range(_LOG_HEADER, len(log) - frame_size + 1, frame_size):
            frame = log[start : start + frame_size]
            if frame[8:16] == salt:  # a frame with another salt is left over from an earlier pass
                pages[int.from_bytes(frame[:4])] = frame[_FRAME_HEADER:]
        return pages


def _rows_on(page: bytes, pages: _Pages) -> Iterator[tuple[str, str]]:
    if not page or page[0] not in (_LEAF, _INTERIOR):
        return
    # An interior page has rows too. Its header, and each of its cells, has 4 more bytes for a child's number.
    child = 4 if page[0] == _INTERIOR else 0
    for cell in range(int.from_bytes(page[3:5])):
        with suppress(IndexError, ValueError, struct.error):
            (start,) = struct.unpack_from(">H", page, 8 + child + 2 * cell)
            yield _columns(_payload(page, start + child, pages))


def _payload(page: bytes, start: int, pages: _Pages) -> bytes:
    """A cell's bytes. A long one goes on in a chain of overflow pages."""
    length, start = _varint(page, start)
    local = _bytes_on_page(length, pages.size)
    parts = [page[start : start + local]]
    link = page[start + local : start + local + 4]
    seen = set()
    for _ in range(local, length, pages.size - 4):
        number = int.from_bytes(link)
        if number in seen or not 1 < number <= pages.count:
            raise ValueError("the chain is broken")
        seen.add(number)
        overflow = pages.read(number)
        link = overflow[:4]
        parts.append(overflow[4:])
    return b"".join(parts)[:length]


def _bytes_on_page(length: int, page_size: int) -> int:
    """How much of a payload lies in its cell, by the rule of SQLite's file format."""
    most = (page_size - 12) * 64 // 255 - 23
    least = (page_size - 12) * 32 // 255 - 23
    if length <= most:
        return length
    local = least + (length - least) % (page_size - 4)
    return local if local <= most else least


def _columns(record: bytes) -> tuple[str, str]:
    """A record's header gives a text of n bytes the type 2n + 13."""
    key_start, at = _varint(record, 0)
    key_type, at = _varint(record, at)
    value_type, at = _varint(record, at)
    value_start = key_start + (key_type - 13) // 2
    if at != key_start or value_start + (value_type - 13) // 2 != len(record):
        raise ValueError("the record is not two whole texts")
    return record[key_start:value_start].decode(), record[value_start:].decode()


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number at `start`, 7 bits to a byte, and the place after it."""
    value = 0
    for at in range(start, start + 5):
        value = value << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError("the number is too large")
