"""What a trace depended on, in a form that is quick to check before each replay."""

from collections.abc import Callable, Hashable
from itertools import repeat
from operator import call, is_
from typing import Any

# Takes an owner, a key and a default, as `getattr` and `dict.get` do.
Lookup = Callable[[Any, Any, Any], Any]
MISSING = object()


def is_same(old: object, new: object) -> bool:
    """Plain values compare by value, and all else by identity, whatever its `==` does."""
    is_plain = type(old) is type(new) and isinstance(new, int | float | str)
    return old is new or (is_plain and old == new)


class Guards:
    """If the same thing is guarded twice, its first value stands: replays start from that."""

    def __init__(self) -> None:
        self._readings: dict[Callable[[], object], object] = {}
        # A model has hundreds of entries. As columns, they are checked without running bytecode.
        self._lookups: list[Lookup] = []
        self._owners: list[object] = []
        self._keys: list[Hashable] = []
        self._values: list[object] = []
        self._entered: set[tuple[Lookup, int, Hashable]] = set()

    def add_reading(self, read: Callable[[], object]) -> None:
        """Hold while `read()` equals what it gives now."""
        if read not in self._readings:
            self._readings[read] = read()

    def add_entry(self, lookup: Lookup, owner: object, key: Hashable, value: object) -> None:
        """Hold while `lookup` finds the same `value` under the owner's `key`."""
        if (entry := (lookup, id(owner), key)) not in self._entered:
            self._entered.add(entry)
            self._lookups.append(lookup)
            self._owners.append(owner)
            self._keys.append(key)
            self._values.append(value)

    def hold(self) -> bool:
        values = list(map(call, self._lookups, self._owners, self._keys, repeat(MISSING)))
        readings = self._readings
        return are_same(self._values, values) and (
            not readings or list(map(call, readings)) == list(readings.values())
        )


def are_same(old: list[object], new: list[object]) -> bool:
    return len(old) == len(new) and (all(map(is_, old, new)) or all(map(is_same, old, new)))
