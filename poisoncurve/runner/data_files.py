"""Names and checksums of a study's local data, which a report shows in place of their paths."""

import hashlib
import os
from pathlib import Path

from poisoncurve.study import FILE_KEYS, Study


def data_files(study: Study, out: Path) -> list[dict[str, str]]:
    """`key`, `name` and `sha256` of each file or folder that the study names. The run's folder, `out`, is no data."""
    settings = study.resolved()
    found = []
    for key in FILE_KEYS:
        value = settings.get(key)
        for source in value if isinstance(value, list) else [value]:
            if source and os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111 (it need not be a path)
                path = Path(source).expanduser().absolute()
                checksum = _of_folder(path.resolve(), out.resolve()) if path.is_dir() else _of_file(path)
                found.append({"key": key, "name": path.name, "sha256": checksum})
    return found


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_folder(folder: Path, out: Path) -> str:
    """The SHA-256 of what `sha256sum` prints for the folder's files, by their sorted relative paths."""
    lines = {}
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        ours = out.is_relative_to(folder) and path.is_relative_to(out)
        if path.is_file() and os.access(path, os.R_OK) and not hidden and not ours:
            lines[relative.as_posix()] = f"{_of_file(path)}  {relative.as_posix()}\n"
    listing = "".join(lines[name] for name in sorted(lines))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
