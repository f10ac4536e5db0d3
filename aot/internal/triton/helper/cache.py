"""Triton's cache of compilations, in which a damaged entry is only a miss."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from triton.runtime.cache import FileCacheManager


class CheckedCache(FileCacheManager):  # type: ignore[misc]
    """A compilation is a group of files. Triton's own list of them has no hashes."""

    def get_group(self, filename: str) -> dict[str, str] | None:
        folder = Path(self.cache_dir)
        with suppress(OSError):
            folder.touch()  # aotpack trims the entries that were used least recently.
        try:
            hashes = json.loads((folder / _list_name(filename)).read_bytes())
            if filename in hashes and hashes == _hashes(folder, list(hashes)):
                return {name: str(folder / name) for name in hashes}
        except (OSError, ValueError, TypeError):
            pass
        return None

    def put_group(self, filename: str, group: dict[str, str]) -> None:
        self.put(json.dumps(_hashes(Path(self.cache_dir), list(group))), _list_name(filename))


def _list_name(filename: str) -> str:
    return f"{filename}.sha256"


def _hashes(folder: Path, names: list[str]) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
