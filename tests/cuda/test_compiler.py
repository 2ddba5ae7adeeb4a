"""NVRTC takes the maps' source. This needs the CUDA module, but no GPU."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from zoo.engine import dtypes
from zoo.engine.cuda import runtime

pytestmark = pytest.mark.skipif(
    runtime.is_emulated() or not find_spec("zoo.engine._cuda"), reason="needs `make cuda`"
)

FORMULAS = (Path(__file__).parents[2] / "csrc/math/formulas.h").read_text()
TYPES = [getattr(dtypes, name) for name in ("float32", "bfloat16", "float16", "int32", "int64")]
TYPES += [dtypes.uint8, dtypes.boolean]


def formulas(kind):
    body = FORMULAS.partition(f"#define ZOO_{kind}_FORMULAS(X)")[2].partition("\n\n")[0]
    return re.findall(r"X\((\w+),", body)


def step(op, *inputs, dtype=None, strides=(64, 1)):
    return (op, inputs, 0, dtype.code, strides, 0.0, 0) if dtype else (op, inputs, -1, 0, (), 1, 1)


def is_machine_code(programs, capability=90):
    return runtime.library().compile_map(programs, capability).startswith(b"\x7fELF")


@pytest.mark.parametrize("kind", ["FLOAT", "INTEGER"])
def test_every_formula_compiles(kind):
    names = formulas("SHARED") + formulas(kind)
    assert {"where", "gelu" if kind == "FLOAT" else "bitwise_or"} <= set(names)
    code = [step("load", dtype=dtypes.int32), step("constant")]
    code += [step(name, place, 0, 1) for place, name in enumerate(names, start=1)]
    code.append(step("store", len(code) - 1, dtype=dtypes.int32))
    assert is_machine_code([((1, 1), code, kind == "INTEGER")])


@pytest.mark.parametrize("capability", [75, 90])
@pytest.mark.parametrize("is_integer", [False, True])
def test_every_type_compiles(is_integer, capability):
    code = [step("load", dtype=dtype) for dtype in TYPES]
    code += [step("store", 6 - place, dtype=dtype) for place, dtype in enumerate(TYPES)]
    assert is_machine_code([((2**26, 64), code, is_integer)], capability)


def test_reductions_and_a_sequel_compile():
    column = {"dtype": dtypes.float32, "strides": (0, 1)}
    code = [step("load", dtype=dtypes.bfloat16), step("moments", 0, **column)]
    code.append(step("sum", 0, 0, **column))
    sequel = [step("load", **column), step("sqrt", 0), step("store", 1, **column)]
    assert is_machine_code([((9999, 64), code, False), ((1, 64), sequel, False)])


def test_a_gpu_of_the_future_gets_ptx():
    code = [step("constant"), step("store", 0, dtype=dtypes.float32)]
    assert b".entry map" in runtime.library().compile_map([((1, 64), code, False)], 990)
