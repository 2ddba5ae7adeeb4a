"""What each precision's name means."""

from zoo import engine

DTYPES = {
    "fp32": engine.float32,
    "tf32": engine.float32,
    "bf16": engine.bfloat16,
    "fp16": engine.float16,
}


def resolve_precision(name: str, device: str = "cpu") -> str:
    """Turn `auto` into bf16 where the device multiplies in it, and into fp32 elsewhere.

    A CPU has no TF32 and gives true float32, so that a GPU's run can be resumed or scored on one.
    """
    if name == "tf32" and device == "cpu":
        return "fp32"
    if name != "auto":
        return name
    hardware = engine.cuda if device == "cuda" else engine.cpu
    return "bf16" if hardware.has_bfloat16() else "fp32"
