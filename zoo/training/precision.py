"""What each precision's name means."""

from contextlib import AbstractContextManager

from zoo import engine

DTYPES = {"fp32": engine.float32, "bf16": engine.bfloat16, "fp16": engine.float16}


def resolve_precision(name: str) -> str:
    """Turn `auto` into bf16 where the processor multiplies in it, and into fp32 elsewhere."""
    if name != "auto":
        return name
    return "bf16" if engine.cpu.has_bfloat16() else "fp32"


def autocast(precision: str) -> AbstractContextManager[object]:
    if precision == "fp32":
        return engine.autocast("cpu", enabled=False)
    return engine.autocast("cpu", dtype=DTYPES[precision])
