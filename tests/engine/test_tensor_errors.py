"""Mistakes raise exceptions that name the op and the shapes. None may crash the process."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

from zoo import engine

x, images, whole = engine.ones(2, 3), engine.ones(1, 2, 4, 4), engine.arange(3)

# fmt: off
MISTAKES = [
    (lambda: x + x.T, ValueError, "add", "(2, 3)", "(3, 2)"),
    (lambda: x + "1", TypeError, "add", "str"),
    (lambda: x + 2**70, OverflowError, "add", "64 bits"),
    (lambda: x & x, TypeError, "bitwise_and", "float32"),
    (lambda: whole**-1, ValueError, "pow", "int64"),
    (lambda: x[0].add_(x), ValueError, "add_", "(2, 3)", "(3,)"),
    (lambda: whole.div_(2), TypeError, "div_", "float32", "int64"),
    (lambda: x.expand(4, 2, 3).mul_(2), ValueError, "mul_", "(4, 2, 3)"),
    (lambda: x @ x, ValueError, "matmul", "(2, 3)"),
    (lambda: images @ engine.ones(3, 4, 4), ValueError, "matmul", "(1, 2, 4, 4)", "(3, 4, 4)"),
    (lambda: x @ x.T.half(), TypeError, "matmul", "float32", "float16"),
    (lambda: x.bmm(x.T), ValueError, "bmm", "(2, 3)"),
    (lambda: engine.linear(x, x.T), ValueError, "linear", "(2, 3)", "(3, 2)"),
    (lambda: x.reshape(4, -1), ValueError, "reshape", "(2, 3)", "(4, -1)"),
    (lambda: x.view(5), ValueError, "view", "(2, 3)", "(5,)"),
    (lambda: x.permute(0, 0), ValueError, "permute", "(2, 3)"),
    (lambda: x.expand(4, 3), ValueError, "expand", "(2, 3)", "(4, 3)"),
    (lambda: x.narrow(1, 2, 2), IndexError, "narrow", "(2, 3)"),
    (lambda: x.split([1, 1], 1), ValueError, "split", "(2, 3)"),
    (lambda: engine.cat([x, x.T]), ValueError, "cat", "(2, 3)", "(3, 2)"),
    (lambda: engine.stack([x, x[0]]), ValueError, "stack", "(2, 3)", "(3,)"),
    (lambda: x.sum(2), IndexError, "sum", "(2, 3)"),
    (lambda: x.mean(-3), IndexError, "mean", "(2, 3)"),
    (lambda: x.var(2), IndexError, "var", "(2, 3)"),
    (lambda: x.softmax(2), IndexError, "softmax", "(2, 3)"),
    (lambda: whole.mean(), TypeError, "mean", "int64"),
    (lambda: x[:0].amax(), ValueError, "amax", "(0, 3)"),
    (lambda: x.topk(4), ValueError, "topk", "(2, 3)"),
    (lambda: x[2], IndexError, "index 2", "(2, 3)"),
    (lambda: x[0, 0, 0], IndexError, "index", "(2, 3)"),
    (lambda: x[1.5], IndexError, "index", "1.5"),
    (lambda: x[::-1], ValueError, "index", "flip"),
    (lambda: x[whole > 0], IndexError, "mask", "(3,)", "(2, 3)"),
    (lambda: x[whole], IndexError, "index 2", "size 2"),
    (lambda: x[[0], [-4]], IndexError, "index -4", "size 3"),
    (lambda: x[:0][[0]], IndexError, "index 0", "size 0"),
    (lambda: x.__setitem__([2**62], 1), IndexError, str(2**62), "size 2"),
    (lambda: x.__setitem__(0, x), ValueError, "index", "(2, 3)", "(3,)"),
    (lambda: x.gather(0, x), TypeError, "gather", "float32"),
    (lambda: x.scatter(1, whole, 0), ValueError, "scatter", "(3,)", "(2, 3)"),
    (lambda: engine.where(x, x, x), TypeError, "where", "float32"),
    (lambda: engine.conv2d(images, engine.ones(1, 3, 1, 1)), ValueError, "conv2d", "(1, 2, 4, 4)"),
    (lambda: engine.conv2d(images, engine.ones(1, 2, 5, 5)), ValueError, "conv2d", "(1, 2, 5, 5)"),
    (lambda: engine.conv2d(images, images, stride=0), ValueError, "conv2d", "stride"),
    (lambda: engine.conv2d(images.byte(), images), TypeError, "conv2d", "uint8"),
    (lambda: engine.max_pool2d(images, 5), ValueError, "max_pool2d", "(1, 2, 4, 4)"),
    (lambda: engine.avg_pool2d(x, 1), ValueError, "avg_pool2d", "(2, 3)"),
    (lambda: engine.batch_norm(images, x[0], x[0]), ValueError, "batch_norm", "(1, 2, 4, 4)"),
    (lambda: engine.batch_norm(x[:1], None, None, training=True), ValueError, "(1, 3)"),
    (lambda: bool(x), ValueError, "(2, 3)"),
    (lambda: x.to("tpu"), ValueError, "tpu"),
    (lambda: engine.zeros(1, device="tpu"), ValueError, "zeros", "tpu"),
    (lambda: engine.zeros(1, dtpye=engine.int64), TypeError, "zeros", "dtpye"),
    (lambda: engine.zeros(1, dtype=np.float32), TypeError, "zeros", "float32"),
    (lambda: engine.zeros(2, -1), ValueError, "zeros", "(2, -1)"),
    (lambda: engine.zeros(2.5), TypeError, "zeros", "2.5"),
    (lambda: engine.empty(2**40, 2**40), MemoryError, str(2**40)),
    (lambda: engine.empty(2**47), MemoryError, "cannot allocate"),
    (lambda: x[0, 0].expand(2**47) + 1, MemoryError, "cannot allocate"),
    (lambda: engine.tensor(["a"]), TypeError, "tensor", "numbers"),
    (lambda: engine.tensor([2**63]), OverflowError, "tensor", "int64"),
    (lambda: engine.tensor([300], dtype=engine.uint8), OverflowError, "tensor", "uint8"),
    (lambda: engine.randint(3, 3, (1,)), ValueError, "randint"),
    (lambda: engine.randint(300, (1,), dtype=engine.uint8), ValueError, "randint", "uint8"),
    (lambda: engine.set_num_threads(0), ValueError, "set_num_threads"),
    (lambda: engine.cpu.set_isa("z80"), ValueError, "z80", engine.cpu.isa()),
]
# fmt: on


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[2])
def test_the_message_names_the_cause(mistake):
    call, kind, *words = mistake
    with pytest.raises(kind) as caught:
        call()
    assert [word for word in words if word not in str(caught.value)] == []
    assert x.sum().item() == 6, "a failed call has changed its input"


def call_everything_at_random(rounds):
    """Return how many calls succeeded, and how many raised."""
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (3,), (3, 3), (3, 0), (1, 3, 3, 3), (3, 3, 1, 1), (0, 3, 3, 3)]
    others = [0, 1, 1, 2, -1, 3, 2**62, -(2**63), 2**70, 0.5, np.nan, None, True, "1", (), (1, 1)]
    others += [(0, -1), (2**62, 2**62), [[0]], slice(2**62), np.ones(3), engine.float16]

    def pick(options):
        return options[rng.integers(len(options))]

    def tensor():
        dtype = pick([engine.float32] * 4 + [engine.bfloat16, engine.int64, engine.bool])
        array = engine.tensor(rng.integers(-1, 4, pick(shapes)), dtype=dtype).numpy()
        array.flags.writeable = rng.random() < 0.9
        return engine.from_numpy(array).requires_grad_(dtype.is_floating_point and pick([0, 1]))

    functions = {getattr(engine, name): name for name in engine.ops.__all__}
    functions |= {f: name for name, f in vars(engine.Tensor).items() if inspect.isfunction(f)}
    outcomes = [0, 0]
    for function in [f for f, name in functions.items() if name not in ("_start", "of")] * rounds:
        count = rng.integers(len(inspect.signature(function).parameters) + 1) or 2
        arguments = [
            tensor() if rng.random() < 0.9 / (1 + i / 2) else pick(others) for i in range(count)
        ]
        try:
            result = pick([function, function, engine.compile(function)])(*arguments)
            if isinstance(result, engine.Tensor) and result.requires_grad:
                result.backward(engine.ones_like(result))
            outcomes[0] += 1
        except Exception:
            outcomes[1] += 1
    return outcomes


def test_no_call_crashes_the_process():
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", __file__],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert child.returncode == 0, child.stderr
    assert min(map(int, child.stdout.split())) > 1000


if __name__ == "__main__":
    print(*call_everything_at_random(rounds=30))
