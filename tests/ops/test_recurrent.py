"""The recurrent kernels at sizes where they cut their work into blocks."""

import numpy as np
import pytest
from ops import definitions
from ops.arrays import leaf, relative_error

from zoo import engine

GATES = {"tanh": 1, "relu": 1, "lstm": 4, "gru": 3}


def operands(rng, cell, steps, batch, inputs, hidden):
    rows, states = GATES[cell] * hidden, 2 if cell == "lstm" else 1
    shapes = [(steps, batch, inputs), (states, batch, hidden), (rows, inputs), (rows, hidden)]
    scales = [1, 1, inputs**-0.5, hidden**-0.5, 0.3, 0.3]
    drawn = [rng.standard_normal(shape) for shape in [*shapes, rows, rows]]
    return [(array * scale).astype(np.float32) for array, scale in zip(drawn, scales, strict=True)]


def unrolled(x, state, w_ih, w_hh, b_ih, b_hh, *, cell):
    """The same in ordinary ops, whose gradients the table checks."""
    h, c, outputs = state[0], state[-1], []
    for given in engine.linear(x, w_ih, b_ih):
        recalled = engine.linear(h, w_hh, b_hh)
        if cell == "gru":
            (r, z, n), (hr, hz, hn) = given.chunk(3, 1), recalled.chunk(3, 1)
            h = (n + (r + hr).sigmoid() * hn).tanh().lerp(h, (z + hz).sigmoid())
        elif cell == "lstm":
            i, f, g, o = (given + recalled).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        else:
            h = (given + recalled).tanh()
        outputs.append(h)
    return engine.stack(outputs), (h, c)[: len(state)]


def fused(x, state, *weights, **settings):
    return engine.recurrent(x, state.unbind(), *weights, **settings)


def with_gradients(layer, arrays, **settings):
    leaves = [leaf(array) for array in arrays]
    output, final = layer(*leaves, **settings)
    (output.square().sum() + final[-1].sin().sum()).backward()
    return [output.detach(), *(tensor.grad for tensor in leaves)]


@pytest.fixture
def slack(isa):
    """cuDNN states no accuracy, and PyTorch's tests allow it 5e-5."""
    return 10 if isa == "cuda" else 1


@pytest.mark.parametrize(
    ("cell", "sizes", "threads"),
    [
        ("lstm", (9, 53, 19, 37), 2),
        ("gru", (2, 270, 5, 9), 1),
        ("lstm", (35, 1, 5, 300), 2),  # Threads divide the hidden units.
        ("gru", (3, 7, 20, 330), 6),
        ("gru", (1, 2, 20, 330), 2),  # The weights are not packed.
        ("gru", (35, 2, 70, 21), 3),
        ("tanh", (3, 7, 260, 263), 5),
    ],
)
def test_values_and_gradients(cell, sizes, threads, slack):
    engine.set_num_threads(threads)
    arrays = operands(np.random.default_rng(0), cell, *sizes)
    found = with_gradients(fused, arrays, cell=cell)
    exact = definitions.recurrent(*(array.astype(float) for array in arrays), cell=cell)
    assert relative_error(found[0], exact[0]) < 5e-6 * slack
    for ours, theirs in zip(found, with_gradients(unrolled, arrays, cell=cell), strict=True):
        assert relative_error(ours, theirs.numpy()) < 2e-5 * slack
    with engine.autocast("cpu", dtype=engine.bfloat16):
        rounded = with_gradients(fused, arrays, cell=cell)
    for ours, theirs in zip(rounded, found, strict=True):
        assert relative_error(ours, theirs.numpy()) < 2e-2


@pytest.mark.parametrize("cell", GATES)
def test_padding_has_no_effect_whatever_it_holds(cell, slack):
    x, *rest = operands(np.random.default_rng(1), cell, 90, 2, 3, 4)
    rest[2] *= 8  # A ReLU's state would overflow in the padding.
    short = with_gradients(fused, [x[:2], *rest], cell=cell)
    x[2:] = np.nan
    padded = with_gradients(fused, [x, *rest], cell=cell, lengths=engine.tensor([2, 2]))
    for ours, theirs in zip(padded[:2], short, strict=False):
        assert relative_error(ours[:2], theirs.numpy()) < 1e-5 * slack
        assert not ours[2:].any()
    for ours, theirs in zip(padded[2:], short[2:], strict=True):
        assert relative_error(ours, theirs.numpy()) < 1e-5 * slack


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_out_of_range_raises(mode, length):
    tensors = map(engine.from_numpy, operands(np.random.default_rng(2), "gru", 3, 2, 2, 2))
    with pytest.raises(IndexError):
        mode(fused)(*tensors, cell="gru", lengths=engine.tensor([1, length]))[0].cpu()
