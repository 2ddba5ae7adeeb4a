"""Element types, and the type that mixing them gives."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import numpy as np


class Kind(IntEnum):
    BOOL = 0
    INTEGER = 1
    FLOAT = 2


@dataclass(frozen=True, eq=False, slots=True)
class DType:
    name: str
    code: int  # Its place in the core's DType.
    kind: Kind
    itemsize: int

    @property
    def is_floating_point(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def numpy(self) -> np.dtype[Any]:
        return _numpy_type(self.name)

    def __repr__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> "DType":
        return self


float32 = DType("float32", 0, Kind.FLOAT, 4)
bfloat16 = DType("bfloat16", 1, Kind.FLOAT, 2)
float16 = DType("float16", 2, Kind.FLOAT, 2)
int32 = DType("int32", 3, Kind.INTEGER, 4)
int64 = DType("int64", 4, Kind.INTEGER, 8)
uint8 = DType("uint8", 5, Kind.INTEGER, 1)
boolean = DType("bool", 6, Kind.BOOL, 1)

BY_NAME = {t.name: t for t in (float32, bfloat16, float16, int32, int64, uint8, boolean)}
DEFAULTS = {Kind.BOOL: boolean, Kind.INTEGER: int64, Kind.FLOAT: float32}


@cache
def _numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  (It gives NumPy the name.)
    return np.dtype(name)


@lru_cache(maxsize=64)
def of_numpy(dtype: np.dtype[Any]) -> DType | None:
    """Remembered, because NumPy takes microseconds to give a type's name."""
    return BY_NAME.get(dtype.name) if dtype.isnative else None


def promote_types(a: DType, b: DType) -> DType:
    if a is not b and (a.kind, a.itemsize) == (b.kind, b.itemsize):
        return float32
    return a if (a.kind, a.itemsize) >= (b.kind, b.itemsize) else b


def of_number(value: float) -> DType:
    return boolean if isinstance(value, bool) else int64 if isinstance(value, int) else float32
