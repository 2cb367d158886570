"""What has been cut from a slide into a folder, so that cutting again adds to it and undoes nothing of the user's."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxkd.support.files import read_json, write_json

Place = tuple[int, int]
# The kinds of claim on a tile, each of which names a class's folder. A later one outranks an earlier.
TISSUE, OUTLINED, CORRECTED = "tissue", "outlined", "corrected"
_PUT_IN = "put_in"


class CutRecord:
    """For each tile that was ever cut: the last claim of each kind, and the folder that it was put in."""

    def __init__(self, out: Path, slide: str, there: Mapping[Place, Path], fresh: bool) -> None:
        self.out, self.file, self.there, self.moved = out, out / f".{slide}.cut.json", there, 0
        self.tiles: dict[str, dict[str, str]] = read_json(self.file) if self.file.exists() and not fresh else {}
        for place, path in there.items():
            self.tiles.setdefault(_key(place), {_PUT_IN: self._folder_of(path)})

    def __contains__(self, place: Place) -> bool:
        return _key(place) in self.tiles

    def assume(self, claims: Mapping[Place, Mapping[str, str]]) -> None:
        """Takes these as cut already, so that one which is not there counts as deleted."""
        for place, own in claims.items():
            if OUTLINED in own or TISSUE in own:
                first = {kind: folder for kind, folder in own.items() if kind != CORRECTED}
                self.tiles[_key(place)] = first | {_PUT_IN: own.get(OUTLINED, "")}

    def settle(self, place: Place, claims: Mapping[str, str], file: str) -> Path | None:
        """Where the tile belongs, and None if the user deleted it. One whose class has changed is moved there."""
        before, path = self.tiles.get(_key(place)), self.there.get(place)
        if before is None:
            folder = claims.get(CORRECTED, claims.get(OUTLINED, ""))
            self.tiles[_key(place)] = {**claims, _PUT_IN: folder}
            return self.out / folder / file
        self.tiles[_key(place)] = now = before | dict(claims)
        kind = CORRECTED if CORRECTED in claims else OUTLINED
        # An outline that is new to a labelled tile may be older than its label, so only a change of mind moves it.
        is_news = kind == CORRECTED or kind in before or not before[_PUT_IN]
        changed = kind in claims and before.get(kind) != claims[kind] and is_news
        if path and changed and self._folder_of(path) == before[_PUT_IN] != claims[kind]:
            (self.out / claims[kind]).mkdir(exist_ok=True)
            path, now[_PUT_IN] = path.rename(self.out / claims[kind] / path.name), claims[kind]
            self.moved += 1
        return path

    def save(self, without: Iterable[Place]) -> None:
        for place in without:
            del self.tiles[_key(place)]
        write_json(self.file, self.tiles)

    def _folder_of(self, path: Path) -> str:
        return "/".join(path.parent.relative_to(self.out).parts)


def _key(place: Place) -> str:
    return f"{place[0]},{place[1]}"
