"""Arguments and results of compiled functions: tuples, lists and dicts, to any depth."""

from collections.abc import Callable, Hashable
from typing import Any


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(change, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        items = [map_leaves(change, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return change(tree)


def structure(describe: Callable[[Any], Hashable], tree: Any) -> Hashable:
    """A key for the nesting of `tree` and the descriptions of its leaves."""
    if isinstance(tree, dict):
        return dict, *((key, structure(describe, value)) for key, value in tree.items())
    if isinstance(tree, list | tuple):
        return type(tree), *(structure(describe, item) for item in tree)
    return describe(tree)
