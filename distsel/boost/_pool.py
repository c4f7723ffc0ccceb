"""The driver's pool of the presorted columns that are likeliest to win the next rounds."""

from __future__ import annotations

from collections.abc import Sequence

from distsel.boost._presorted import Presorted

# Many columns return to a shortlist, so the pool also keeps some from earlier passes.
_POOLED_PER_LISTED = 1.5


class PresortedPool:
    """The shortlisted columns, in storage that has room for a whole column at each place."""

    def __init__(self, most_listed: int, n_rows: int) -> None:
        self._n_rows = n_rows
        self._storage = Presorted.blank(int(_POOLED_PER_LISTED * most_listed), n_rows)
        # Each key's place, beginning with the key that was listed longest ago.
        self._places: dict[int, int] = {}

    @property
    def presorted(self) -> Presorted:
        # The likeliest winners come first, so that the search can skip most cuts of the others.
        return self._storage.select(list(self._places.values())[::-1])

    def admit(self, listed: Sequence[int], newcomers: list[Presorted]) -> None:
        """Hold all `listed` keys, of which `newcomers` has those that are not here yet."""
        size = int(_POOLED_PER_LISTED * len(listed))
        keys = list(dict.fromkeys([*listed, *reversed(self._places)]))[:size]
        if len(keys) > len(self._storage.keys):
            # Workers have joined since the pool was sized.
            staying = [self._places[key] for key in keys if key in self._places]
            newcomers = [self._storage.select(staying), *newcomers]
            self._storage, self._places = Presorted.blank(size, self._n_rows), {}
        taken = {self._places.get(key) for key in keys}
        free = (place for place in range(len(self._storage.keys)) if place not in taken)
        self._places = {
            key: self._places[key] if key in self._places else next(free) for key in reversed(keys)
        }
        for presorted in newcomers:
            for each in zip(*(column.tolist() for column in presorted.by_list), strict=True):
                self._put(presorted, *each)

    def _put(self, source: Presorted, key: int, mean: float, first: int, stop: int) -> None:
        storage, place = self._storage, self._places[key]
        start = place * self._n_rows
        end = start + stop - first
        storage.keys[place], storage.means[place], storage.stops[place] = key, mean, end
        for target, cells in zip(storage.by_cell, source.by_cell, strict=True):
            target[start:end] = cells[first:stop]
