"""Writes a command's page, data and figures into a folder, over nothing but its own earlier output."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from poisoncurve.errors import InputError
from poisoncurve.reporting import formats
from poisoncurve.reporting.content import Content, Plot
from poisoncurve.reporting.page import write_page
from poisoncurve.runner.folder import figure_files, figures_in
from poisoncurve.sources.files import write_text

_SIGNATURE = b"Made by poisoncurve"


class Output(NamedTuple):
    """The names of a command's page and JSON file, and `keys` by which that JSON is known."""

    page: str
    data: str
    keys: frozenset[str]

    def write(
        self,
        folder: Path,
        data: Mapping[str, Any],
        title: str,
        subtitle: str,
        contents: Sequence[Content],
        mark: str = "",
    ) -> None:
        """Writes everything, or raises InputError before writing anything if a file in the way is someone else's."""
        plots = [block.name for content in contents for block in content.blocks if isinstance(block, Plot)]
        wanted = [folder / self.page, folder / self.data, *figure_files(folder, plots)]
        earlier = self._earlier_files(folder)
        for path in wanted:
            if path.exists() and path not in earlier:
                raise InputError(
                    f"{path} is not this command's earlier output, and would be lost. Choose another --out."
                )
        write_page(folder / self.page, title, subtitle, contents, mark)
        write_text(folder / self.data, formats.as_json(data))
        for path in earlier.difference(wanted):  # figures that would pass for current
            path.unlink(missing_ok=True)

    def _earlier_files(self, folder: Path) -> set[Path]:
        """The page that the command wrote before, the figures which that page names, and its JSON."""
        files: set[Path] = set()
        page = _bytes_of(folder / self.page)
        if _SIGNATURE in page:
            files.update([folder / self.page, *figure_files(folder, figures_in(page))])
        try:
            data = json.loads(_bytes_of(folder / self.data))
        except (ValueError, RecursionError):
            return files
        if isinstance(data, dict) and self.keys <= data.keys():
            files.add(folder / self.data)
        return files


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
