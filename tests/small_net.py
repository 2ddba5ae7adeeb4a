"""A small network, its batches and its training step, for the tests of the engine's API.

`framework` is `zoo.engine` or `torch`: the same lines run in both.
"""

import numpy as np

from zoo import engine


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def array(tensor):
    """A copy, so that later steps do not change it."""
    return np.array(tensor.detach().numpy())


def leaf(values, framework=engine):
    return framework.from_numpy(np.array(values, np.float32)).requires_grad_()


def assert_close(actual, expected, tolerance=1e-5):
    actual = actual if isinstance(actual, np.ndarray | float | list) else array(actual)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def snapshot(module):
    return {name: array(tensor) for name, tensor in module.state_dict().items()}


def assert_same_state(module, expected, tolerance=1e-5):
    actual = snapshot(module)
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert_close(actual[name], values, tolerance)


def seeded(model, framework=engine):
    """Give every parameter values that depend only on its position and shape."""
    weights = {
        name: framework.from_numpy(0.3 * floats(*param.shape, seed=seed))
        for seed, (name, param) in enumerate(model.named_parameters())
    }
    model.load_state_dict(weights, strict=False)
    return model


def network(framework=engine):
    nn = framework.nn
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(8 * 3 * 3, 5),
    )
    return seeded(model, framework)


def batch(seed, size=6, framework=engine):
    labels = np.random.default_rng(seed).integers(0, 5, size)
    images = floats(size, 3, 6, 6, seed=1000 + seed)
    return framework.from_numpy(images), framework.from_numpy(labels)


def training_step(model, optimizer, framework=engine):
    def step(images, labels):
        optimizer.zero_grad()
        loss = framework.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def counted(function):
    """Compile `function`. The list that comes with it grows by one at each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return engine.compile(traced), traces


def assert_compiled_equals_eager(scenario, tolerance=2e-5):
    """Run `scenario(wrap)` with `compile` and without, and compare the tensors that it yields."""
    eager, compiled = (
        [array(tensor) for tensor in scenario(wrap)]
        for wrap in (lambda function: function, engine.compile)
    )
    assert eager
    for actual, expected in zip(compiled, eager, strict=True):
        assert_close(actual, expected, tolerance)


def like_eager(scenario):
    """Make a test of a generator: it must yield the same tensors with `compile` as without."""

    def test():
        assert_compiled_equals_eager(scenario)

    return test


def numerical_gradient(function, values, step=1e-6):
    """Central differences of a scalar NumPy function, in float64."""
    values = values.astype(np.float64)
    gradient = np.empty_like(values)
    for index in np.ndindex(values.shape):
        nudge = np.zeros_like(values)
        nudge[index] = step
        gradient[index] = (function(values + nudge) - function(values - nudge)) / (2 * step)
    return gradient


def assert_matches_reference(function, reference, values):
    """Check the value and gradient, eagerly and compiled, against a float64 NumPy function."""
    expected = reference(values.astype(np.float64))
    incoming = np.asarray(floats(*np.shape(expected), seed=99))
    gradient = numerical_gradient(lambda x: (reference(x) * incoming).sum(), values)
    x = leaf(values)

    def both_passes():
        x.grad = None
        output = function(x)
        (output * engine.from_numpy(incoming)).sum().backward()
        return output, x.grad

    for run in (both_passes, engine.compile(both_passes)):
        output, grad = run()
        assert_close(output, expected)
        assert_close(grad, gradient)
