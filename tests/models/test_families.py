"""The ImageNet models against torchvision's and timm's. The figures here came from those two."""

import math
import zlib

import numpy as np
import pytest

from zoo import engine
from zoo.engine import nn
from zoo.errors import ZooError
from zoo.models.catalogue import MODELS, model_class
from zoo.models.heads import head_names, replace_head, with_features

RESNEXT = {"groups": 32, "width_per_group": 4}
# By the peer's name: our model, its options, and the number of parameters.
VARIANTS = {
    "alexnet": ("alexnet", {}, 61_100_840),
    "vgg11": ("vgg", {"depth": 11}, 132_863_336),
    "vgg13": ("vgg", {"depth": 13}, 133_047_848),
    "vgg16": ("vgg", {"depth": 16}, 138_357_544),
    "vgg19": ("vgg", {"depth": 19}, 143_667_240),
    "vgg11_bn": ("vgg", {"depth": 11, "batch_norm": True}, 132_868_840),
    "vgg13_bn": ("vgg", {"depth": 13, "batch_norm": True}, 133_053_736),
    "vgg16_bn": ("vgg", {"depth": 16, "batch_norm": True}, 138_365_992),
    "vgg19_bn": ("vgg", {"depth": 19, "batch_norm": True}, 143_678_248),
    "resnet18": ("resnet", {"depth": 18}, 11_689_512),
    "resnet34": ("resnet", {"depth": 34}, 21_797_672),
    "resnet50": ("resnet", {"depth": 50}, 25_557_032),
    "resnet101": ("resnet", {"depth": 101}, 44_549_160),
    "resnet152": ("resnet", {"depth": 152}, 60_192_808),
    "wide_resnet50_2": ("resnet", {"width_per_group": 128}, 68_883_240),
    "resnext50_32x4d": ("resnet", RESNEXT, 25_028_904),
    "resnetv2_18": ("preact-resnet", {"depth": 18}, 11_687_720),
    "resnetv2_50": ("preact-resnet", {"depth": 50}, 25_549_352),
    "densenet121": ("densenet", {"depth": 121}, 7_978_856),
    "densenet161": ("densenet", {"depth": 161}, 28_681_000),
    "densenet169": ("densenet", {"depth": 169}, 14_149_480),
    "densenet201": ("densenet", {"depth": 201}, 20_013_928),
    "googlenet": ("googlenet", {}, 13_004_888),
    "inception_v3": ("inception-v3", {}, 27_161_264),
    "inception_v4": ("inception-v4", {}, 42_679_816),
    "legacy_xception": ("xception", {}, 22_855_952),
    "mobilenet_v2": ("mobilenetv2", {}, 3_504_872),
    "shufflenet_v2_x0_5": ("shufflenetv2", {"width": 0.5}, 1_366_792),
    "shufflenet_v2_x1_0": ("shufflenetv2", {}, 2_278_604),
    "shufflenet_v2_x1_5": ("shufflenetv2", {"width": 1.5}, 3_503_624),
    "shufflenet_v2_x2_0": ("shufflenetv2", {"width": 2.0}, 7_393_996),
    "squeezenet1_0": ("squeezenet", {"version": 1.0}, 1_248_424),
    "squeezenet1_1": ("squeezenet", {}, 1_235_496),
}
# The three largest logits in PyTorch, given `known_weights` and IMAGE.
LOGITS = {
    "alexnet": (6.022831, 6.065953, 7.430734),
    "vgg11_bn": (6.32668, 6.86412, 6.88754),
    "resnet18": (26.68589, 28.00254, 29.17551),
    "resnext50_32x4d": (166.1517, 166.7489, 186.2542),
    "resnetv2_18": (29.69109, 30.20057, 32.84025),
    "resnetv2_50": (73.09448, 85.83649, 89.42166),
    "densenet121": (1.247751, 1.249933, 1.272282),
    "googlenet": (1.829668, 1.880308, 2.005943),
    "inception_v3": (0.5288202, 0.5563613, 0.5603452),
    "inception_v4": (0.5680459, 0.5863626, 0.6538582),
    "legacy_xception": (308.1043, 312.7256, 336.8277),
    "mobilenet_v2": (4.072208, 4.369003, 4.589898),
    "shufflenet_v2_x1_0": (2.07217, 2.310364, 2.666769),
    "squeezenet1_0": (0.7625812, 0.7942451, 0.8392841),
    "squeezenet1_1": (0.5208145, 0.6261977, 0.6324798),
}

NOISE = np.random.RandomState(0).standard_normal(100_003).astype(np.float32)
IMAGE = NOISE[: 3 * 75 * 83].reshape(1, 3, 75, 83)


def blank(name, **options):
    with nn.init.skipped():
        return model_class(name)(**options)


def known_weights(name, shape):
    """Values that follow from a tensor's name, so that a wrong name gives wrong logits."""
    noise = np.roll(NOISE, zlib.crc32(name.encode()))[: math.prod(shape)]
    if len(shape) > 1:
        return np.resize(noise * math.sqrt(1.5 / math.prod(shape[1:])), shape)
    return (noise / 10 + name.endswith(("weight", "running_var"))).reshape(shape)


def known_state(model, as_tensor):
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    return {name: as_tensor(known_weights(name, shape)) for name, shape in shapes.items() if shape}


def largest(logits):
    return np.sort(logits.numpy()[0])[-3:]


def peer(name):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    models = pytest.importorskip("torchvision.models")
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    with torch.device("meta"):
        known = name in models.list_models()
        return models.get_model(name, **options) if known else timm.create_model(name)


def peer_logits(name):
    model, torch = peer(name).to_empty(device="cpu").eval(), pytest.importorskip("torch")
    model.load_state_dict(known_state(model, torch.from_numpy))
    return largest(model(torch.from_numpy(IMAGE)).detach())


@pytest.mark.parametrize("variant", VARIANTS)
def test_parameter_counts_and_logits(variant):
    name, options, parameters = VARIANTS[variant]
    model = blank(name, **options).eval()
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    if variant in LOGITS:
        model.load_state_dict(known_state(model, engine.from_numpy))
        with engine.no_grad():
            logits = model(engine.from_numpy(IMAGE))
        np.testing.assert_allclose(largest(logits), LOGITS[variant], rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_figures_and_names_are_the_peers(variant):
    name, options, parameters = VARIANTS[variant]
    theirs = peer(variant)
    assert sum(parameter.numel() for parameter in theirs.parameters()) == parameters
    assert shapes(blank(name, **options)) == shapes(theirs)
    if variant in LOGITS:
        np.testing.assert_allclose(peer_logits(variant), LOGITS[variant], rtol=2e-5)


def shapes(model):
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}


def test_the_catalogue_names_real_classes():
    assert all(issubclass(model_class(name.upper()), nn.Module) for name in MODELS)
    with pytest.raises(ZooError, match="Did you mean 'densenet'"):
        model_class("densnet")


def test_parameter_free_shortcuts():
    model = blank("cifar-resnet", shortcut="pad")
    assert sum(parameter.numel() for parameter in model.parameters()) == 269_722
    x = NOISE[: 16 * 5 * 5].reshape(1, 16, 5, 5)
    expected = np.pad(x[:, :, ::2, ::2], [(0, 0), (8, 8), (0, 0), (0, 0)])
    shortcut = model.layer2[0].downsample(engine.from_numpy(x))
    np.testing.assert_array_equal(shortcut.numpy(), expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet", {"depth": 20}, "18, 34, 50, 101 or 152, not 20"),
        ("resnet", {"depth": 18, "groups": 32}, "need a depth of 50"),
        ("resnet", {"groups": 0}, "must be positive"),
        ("squeezenet", {"version": 2}, "1.0 or 1.1"),
        ("mobilenetv2", {"width": 0}, "above 0"),
    ],
)
def test_wrong_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        blank(name, **options)


@pytest.mark.parametrize(
    ("name", "heads"),
    [
        ("alexnet", ("classifier.6",)),
        ("googlenet", ("fc", "aux1.fc2", "aux2.fc2")),
        ("inception-v3", ("fc", "AuxLogits.fc")),
        ("preact-resnet", ("head.fc",)),
        ("squeezenet", ("classifier.1",)),
    ],
)
def test_a_new_head_fits_the_model_built_for_its_classes(name, heads):
    model = blank(name)
    assert head_names(model) == heads
    replace_head(model, 7)
    assert shapes(model) == shapes(blank(name, classes=7))


def test_auxiliary_scores_come_only_in_training():
    model, images = model_class("googlenet")(classes=3), engine.randn(2, 3, 32, 32)
    with engine.no_grad():
        assert [scores.shape for scores in model(images)] == [(2, 3)] * 3
        assert model.eval()(images).shape == (2, 3)


def test_local_response_normalisation_changes_alexnets_answer_but_no_names():
    plain, normalised = blank("alexnet").features, blank("alexnet", lrn=True).features
    for model in (plain, normalised):
        model.load_state_dict(known_state(plain, engine.from_numpy))
    with engine.no_grad():
        x = plain[:2](engine.from_numpy(IMAGE * 50)).numpy().astype(np.float64)
        result = normalised[:2](engine.from_numpy(IMAGE * 50)).numpy()
    squares = np.pad(x**2, [(0, 0), (2, 2), (0, 0), (0, 0)])
    mean_square = sum(squares[:, first : first + 64] for first in range(5)) / 5
    np.testing.assert_allclose(result, x / (1 + 1e-4 * mean_square) ** 0.75, rtol=1e-4)


def test_features_are_what_the_head_is_given():
    model = model_class("cifar-resnet")(depth=8).eval()
    with engine.no_grad():
        logits, features = with_features(model)(engine.randn(2, 3, 8, 8))
    weight, bias = (tensor.detach().numpy() for tensor in model.fc.parameters())
    np.testing.assert_allclose(features.numpy() @ weight.T + bias, logits.numpy(), atol=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["shufflenetv2", "squeezenet"])
def test_a_new_head_is_on_the_models_device(name):
    model = model_class(name)().to("cuda")
    replace_head(model, 3)
    assert {parameter.device for parameter in model.parameters()} == {"cuda"}
