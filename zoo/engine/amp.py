"""Mixed precision: convolutions and matrix products in 16 bits, with float32 weights and sums."""

from contextlib import ContextDecorator

from zoo.engine import dtypes, modes
from zoo.engine.dtypes import DType


class autocast(ContextDecorator):
    """Within it, convolutions and matrix products give results of type `dtype`."""

    def __init__(
        self, device_type: str = "cpu", dtype: DType = dtypes.bfloat16, enabled: bool = True
    ) -> None:
        if device_type != "cpu":
            raise ValueError(f"autocast: the only device is 'cpu', not {device_type!r}")
        if enabled and dtype not in (dtypes.bfloat16, dtypes.float16):
            raise TypeError(f"autocast: dtype must be bfloat16 or float16, not {dtype}")
        self._dtype = dtype if enabled else None
        self._outer: list[DType | None] = []

    def __enter__(self) -> None:
        self._outer.append(modes.current.autocast)
        modes.current.autocast = self._dtype

    def __exit__(self, *exception: object) -> None:
        modes.current.autocast = self._outer.pop()


def product_type(op: str, *factors: DType) -> DType:
    """The type of a convolution or matrix product of these factors."""
    listed = " and ".join(map(str, factors))
    if not all(factor.is_floating_point for factor in factors):
        raise TypeError(f"{op}: needs floating-point tensors, but got {listed}. Call .float().")
    if modes.current.autocast is None and len(set(factors)) > 1:
        raise TypeError(f"{op}: types {listed} differ. Convert one with .to(), or use autocast.")
    return modes.current.autocast or factors[0]
