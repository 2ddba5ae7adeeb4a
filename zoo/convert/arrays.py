"""Reading the arrays that users saved with NumPy."""

import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from zoo.errors import ZooError
from zoo.files import reading


def read_arrays(path: Path) -> dict[str | None, NDArray[Any]]:
    """The named arrays of a .npz file, or the one array of a .npy file under the key None."""
    arrays: dict[str | None, NDArray[Any]]
    try:
        with reading(path), path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {None: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, BadZipFile, TokenError, zlib.error):
        arrays = {}
    if not arrays or not all(np.asarray(a).dtype.kind in "biuf" for a in arrays.values()):
        raise ZooError(
            f"{path} is cut short or holds no array of numbers. Save one with numpy.save, "
            "or several by name with numpy.savez."
        )
    return arrays


def read_array(path: Path) -> NDArray[Any]:
    arrays = list(read_arrays(path).values())
    if len(arrays) > 1:
        raise ZooError(f"{path} holds {len(arrays)} arrays. Save just one, with numpy.save.")
    return arrays[0]
