"""From the names of a graph's weights to the keys of a `state_dict`."""

from collections.abc import Collection

from zoo.engine import nn

_DEEPEST = 32


class Scope(nn.Module):
    """The weights whose names begin alike, as those under `layer1.0.conv1` do."""


def state_keys(names: Collection[str], root: type[nn.Module]) -> dict[str, str]:
    """Each key is the name itself, unless a tree of modules under `root` could not hold that."""
    keys: dict[str, str] = {}
    leaves, branches = set[str](), set[str]()
    for name in sorted(names):
        parts, key = name.split(".", _DEEPEST), ""
        for depth, part in enumerate(parts, 1):
            is_last, part = depth == len(parts), part.replace(".", "_")
            # Modules keep their own attributes under names that begin with an underscore.
            part = f"n{part}" if not part or part.startswith("_") else part
            is_taken = part == "training" or hasattr(Scope if key else root, part)
            key = f"{key}.{part}" if key else part
            while is_taken or key in leaves or (is_last and key in branches):
                key, is_taken = f"{key}_", False
            (leaves if is_last else branches).add(key)
        keys[name] = key
    return {name: keys[name] for name in names}
