"""Recurrent modules and embeddings. test_nn_pytorch.py compares them with PyTorch's."""

import numpy as np
import pytest
from ops import definitions

from zoo import engine
from zoo.engine import nn
from zoo.engine.nn.utils import rnn


@pytest.fixture(autouse=True)
def seeded():
    engine.manual_seed(0)


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, atol=2e-6)


def test_layers_and_directions_stack_as_their_names_say():
    layer = nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True)
    x, h, c, lengths = engine.randn(4, 6, 3), *engine.randn(2, 4, 4, 5), [6, 1, 0, 3]
    output, final = layer(x, (h, c), lengths)
    weights = {name: value.numpy() for name, value in layer.state_dict().items()}
    expected = x.numpy().swapaxes(0, 1)
    for depth in (0, 1):
        sides = []
        for place, suffix in enumerate([f"_l{depth}", f"_l{depth}_reverse"], 2 * depth):
            own = [
                weights[name + suffix] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            ]
            state = np.stack([h[place], c[place]]).astype(float)
            side, *last = definitions.recurrent(
                expected, state, *own, lengths, cell="lstm", reverse=place % 2
            )
            sides.append(side)
            close(engine.stack(final)[:, place], last)
        expected = np.concatenate(sides, 2)
    close(output, expected.swapaxes(0, 1))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_cell_and_a_carried_state_repeat_the_whole_sequence(kind):
    layer, cell, x = getattr(nn, kind)(3, 4), getattr(nn, kind + "Cell")(3, 4), engine.randn(5, 3)
    cell.load_state_dict({name[:-3]: value for name, value in layer.state_dict().items()})
    whole = layer(x)[0].numpy()
    close(layer(x[2:], layer(x[:2])[1])[0], whole[2:])
    state = None
    for step in x:
        state = cell(step, state)
    close(state[0] if kind == "LSTM" else state, whole[-1])


def test_one_plan_serves_any_lengths_and_carries_its_state():
    def train(wrap):
        engine.manual_seed(1)
        embed, layer = nn.Embedding(7, 3, padding_idx=0), nn.GRU(3, 6, 2, dropout=0.5)
        optimizer = engine.optim.SGD([*embed.parameters(), *layer.parameters()], lr=0.5)
        carried, traces = engine.zeros(2, 2, 6), []

        @wrap
        def step(tokens, lengths):
            traces.append(None)
            output, state = layer(embed(tokens), carried, lengths)
            loss = (output - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            carried.copy_(state.detach())
            return loss

        all_lengths = [[4, 4], [1, 3], [2, 0], [4, 4]]
        losses = [step(engine.randint(7, (4, 2)), engine.tensor(n)).item() for n in all_lengths]
        assert not embed.weight[0].any()
        return losses, len(traces)

    (eager, _), (compiled, traces) = train(lambda step: step), train(engine.compile)
    assert compiled == pytest.approx(eager, rel=1e-5)
    assert traces == 1
    assert eager[-1] < eager[0]


def test_dropout_comes_between_layers_and_only_in_training():
    x, deep, shallow = (
        engine.randn(4, 2, 3),
        nn.RNN(3, 8, 2, dropout=0.5),
        nn.RNN(3, 8, dropout=0.5),
    )
    assert not deep(x)[0].equal(deep(x)[0])
    assert deep(x)[0].all()
    assert deep.eval()(x)[0].equal(deep(x)[0])
    assert shallow(x)[0].equal(shallow(x)[0])


def test_packed_sequences_give_what_each_gives_alone():
    layer, sequences = nn.GRU(2, 3, bidirectional=True), [engine.randn(n, 2) for n in (2, 4, 1)]
    output, state = layer(rnn.pack_sequence(sequences))
    padded, lengths = rnn.pad_packed_sequence(output, True, padding_value=9, total_length=5)
    assert (padded.shape, lengths.tolist()) == ((3, 5, 6), [2, 4, 1])
    for place, sequence in enumerate(sequences):
        alone, last = layer(sequence)
        close(padded[place, : len(sequence)], alone.numpy())
        close(state[:, place], last.numpy())
        assert (padded[place, len(sequence) :] == 9).all()


def test_a_layer_is_three_kernels_however_long_the_sequence():
    layer = nn.LSTM(2, 3)
    step = engine.compile(lambda x: layer(x)[0].sum().backward())
    kernels = [time.kernel for time in step.profile(engine.randn(200, 1, 2), repeats=1)]
    assert sum(kernel.startswith("recurrent") for kernel in kernels) == 3
    assert len(kernels) < 30


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.LSTM(2, 3)(engine.zeros(4, 1, 5)), ValueError, r"LSTM: .*2\), not \(4, 1, 5\)"),
        (lambda: nn.LSTM(2, 3)(engine.zeros(4, 1, 2), engine.zeros(1, 1, 3)), ValueError, "pair"),
        (lambda: nn.GRU(2, 3)(engine.zeros(4, 1, 2), None, [1, 2]), ValueError, "1 sequences"),
        (lambda: nn.GRU(2, 3)(engine.zeros(4, 1, 2), None, [1.5]), TypeError, "integers"),
        (lambda: nn.GRU(2, 3)(np.zeros((4, 1, 2))), TypeError, "GRU: expected a tensor"),
        (lambda: nn.RNN(2, 3, nonlinearity="gelu"), ValueError, "nonlinearity"),
        (lambda: nn.Embedding(3, 2)(engine.tensor([3])), IndexError, "out of range"),
        (lambda: nn.Embedding(3, 2)(engine.tensor([-1])), IndexError, "out of range"),
        (lambda: nn.Embedding(3, 2)(engine.tensor([1.0])), TypeError, "int64"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
