"""Tensors on the GPU, and moving between the devices."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ops.arrays import LAYOUTS, laid_out, relative_error
from small_net import assert_close, batch, floats, leaf, network, snapshot, training_step

from zoo import engine
from zoo.engine import dtypes
from zoo.engine.nn import functional

pytestmark = pytest.mark.cuda


def on_gpu(array):
    return engine.from_numpy(array).cuda()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4, 5)], ids=str)
@pytest.mark.parametrize("dtype", dtypes.BY_NAME.values(), ids=str)
def test_values_survive_the_round_trip(dtype, shape, layout):
    array = laid_out(np.asarray(np.abs(floats(*shape)) * 9).astype(dtype.numpy), layout)
    tensor = engine.from_numpy(array).to("cuda:0")
    assert (tensor.device, tensor.dtype, tensor.shape) == ("cuda", dtype, shape)
    assert np.array_equal(tensor.cpu().numpy(), array)


def test_uploads_from_several_threads_may_outgrow_the_pinned_buffers():
    def upload(seed):
        array = np.arange(seed, seed + 3_000_000)
        tensor = on_gpu(array)
        array[:] = 0  # The upload has read it by now.
        return tensor

    with ThreadPoolExecutor(2) as threads:
        tensors = list(threads.map(upload, range(4)))
    for seed, tensor in enumerate(tensors):
        assert np.array_equal(tensor.cpu().numpy(), np.arange(seed, seed + 3_000_000))


def test_gradients_cross_devices():
    x = leaf([1, 2, 3])
    x.cuda().square().cpu().sum().backward()
    assert x.grad.device == "cpu"
    assert x.grad.tolist() == [2, 4, 6]


def test_reading_and_assigning():
    tensor = engine.zeros(3, device="cuda")
    tensor[engine.tensor([2, 0])] = 4
    tensor[1:2].copy_(engine.ones(1))
    assert tensor.tolist() == [4, 1, 4]
    assert repr(tensor) == "tensor([4., 1., 4.], device='cuda')"
    assert copy.deepcopy(tensor).is_cuda and engine.ones(1).to(tensor).is_cuda


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda x: x + engine.ones(2, 2), RuntimeError, "add: .* on the CPU.* on the GPU"),
        (lambda x: engine.ones(2, 2) @ x, RuntimeError, "on the CPU.* on the GPU"),
        (lambda x: x @ engine.ones(2, 2), RuntimeError, "on the CPU.* on the GPU"),
        (lambda x: x.gather(0, engine.tensor([[0]])), RuntimeError, "gather: .* on the CPU"),
        (lambda x: engine.cat([x, x.cpu()]), RuntimeError, "on the CPU.* on the GPU"),
        (lambda x: x.numpy(), TypeError, r"\.cpu\(\)"),
        (np.from_dlpack, TypeError, r"\.cpu\(\)"),
        (engine.compile(lambda x: x.cpu()), RuntimeError, "cannot change device"),
        (engine.compile(lambda x: (x + 1, engine.ones(2))), RuntimeError, "both devices"),
        (lambda x: x.to("cuda:999"), engine.cuda.CudaError, "no GPU 999"),
        (lambda x: x.new_empty(2**40), engine.cuda.OutOfMemoryError, "4,398,046,511,104 bytes"),
    ],
)
def test_nothing_falls_back_to_the_cpu(misuse, error, words):
    x = engine.ones(2, 2, device="cuda")
    with pytest.raises(error, match=words):
        misuse(x)
    assert (x @ x).sum().item() == 8


def test_a_bad_index_is_reported_once_at_the_next_read():
    picked = engine.ones(3, device="cuda")[engine.tensor([1, 7], device="cuda")]
    with pytest.raises(IndexError, match="index 7 is out of range for a dimension of size 3"):
        picked.tolist()
    assert picked.tolist() == [1, 0]


def test_both_devices_draw_from_one_sequence():
    def draws(*devices):
        replayed = engine.compile(lambda device: engine.rand(5, device=device))
        engine.manual_seed(3)
        values = [
            (replayed(d).tolist(), engine.randint(99, (3,), device=d).tolist()) for d in devices
        ]
        return values, engine.get_rng_state().tolist()

    assert draws("cuda", "cpu", "cuda", "cuda") == draws(*["cpu"] * 4)


def test_a_module_may_move_after_its_optimizer_and_plans_were_made():
    def trained(device):
        model = network()
        step = engine.compile(training_step(model, engine.optim.SGD(model.parameters(), lr=0.1)))
        step(*batch(0))
        model.to(device)
        step(*(tensor.to(device) for tensor in batch(1)))
        return snapshot(model.cpu())

    expected = trained("cpu")
    for name, values in trained("cuda").items():
        assert_close(values, expected[name])


@pytest.mark.parametrize("shape", [(100_003, 1), (40_001, 3), (20_000, 40), (3, 9_001)], ids=str)
def test_reductions_that_span_blocks(shape):
    array = floats(*shape) + np.float32(1000)  # Sums of squares about zero would lose the variance.
    exact, tensor = array.astype(float), on_gpu(array)
    for dim in (0, 1):
        assert relative_error(tensor.sum(dim).cpu(), exact.sum(dim)) < 1e-6
        assert tensor.floor().argmax(dim).tolist() == np.floor(exact).argmax(dim).tolist()
    mean, variance = (engine.zeros(shape[1], device="cuda") for _ in range(2))
    functional.batch_norm(tensor, mean, variance, training=True, momentum=1.0)
    assert relative_error(mean.cpu(), exact.mean(0)) < 1e-6
    assert relative_error(variance.cpu(), exact.var(0, ddof=1)) < 2e-4


def test_repeated_indices_add_up_in_the_cpu_s_order():
    index = np.random.default_rng(0).integers(-7, 7, (200, 5))

    def scattered(device):
        tensors = (engine.zeros(7, 5), engine.from_numpy(index), engine.from_numpy(floats(200, 5)))
        table, indices, values = (tensor.to(device) for tensor in tensors)
        return table.scatter_add(0, indices, values).tolist(), table.scatter(
            0, indices, values
        ).tolist()

    assert scattered("cuda") == scattered("cpu")


def test_tf32_is_a_choice():
    if engine.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no TF32")
    left, right = floats(256, 128), floats(256, 128, seed=1)
    exact = left.astype(float) @ right.T

    def errors():
        x, w = on_gpu(left), on_gpu(right)
        images = x.reshape(4, 8, 8, 128).permute(0, 3, 1, 2)
        convolved = functional.conv2d(images, w[..., None, None]).permute(0, 2, 3, 1)
        return [relative_error(y.reshape(256, 256).cpu(), exact) for y in (x @ w.T, convolved)]

    assert max(errors()) < 2e-6
    engine.cuda.allow_tf32(True)
    assert all(2e-5 < error < 2e-3 for error in errors())
