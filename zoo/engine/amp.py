"""Mixed precision: convolutions and matrix products in 16 bits, with float32 weights and sums."""

from zoo.engine import devices, dtypes, modes
from zoo.engine.dtypes import DType


def autocast(
    device_type: str = "cpu", dtype: DType | None = None, enabled: bool = True
) -> modes.using:
    """A context within which convolutions and matrix products give results of type `dtype`."""
    is_cpu = devices.kind_of("autocast", device_type) == "cpu"
    dtype = dtype or (dtypes.bfloat16 if is_cpu else dtypes.float16)
    if enabled and dtype not in (dtypes.bfloat16, dtypes.float16):
        raise TypeError(f"autocast: dtype must be bfloat16 or float16, not {dtype}")
    return modes.using(autocast=dtype if enabled else None)


def product_type(op: str, *factors: DType) -> DType:
    """The type of a convolution or matrix product of these factors."""
    listed = " and ".join(map(str, factors))
    if not all(factor.is_floating_point for factor in factors):
        raise TypeError(f"{op}: needs floating-point tensors, but got {listed}. Call .float().")
    if modes.current.autocast is None and len(set(factors)) > 1:
        raise TypeError(f"{op}: types {listed} differ. Convert one with .to(), or use autocast.")
    return modes.current.autocast or factors[0]
