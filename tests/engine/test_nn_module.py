"""Registration, state, hooks and containers."""

import copy

import numpy as np
import pytest
from small_net import array, assert_close, assert_same_state, batch, floats, network, snapshot

from zoo import engine
from zoo.engine import nn


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 2)
        self.scale = nn.Parameter(engine.ones(2))
        self.register_buffer("shift", engine.zeros(2))
        self.register_buffer("scratch", engine.zeros(2), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale + self.shift


def names(named):
    return [name for name, _ in named]


def test_members_are_listed_by_dotted_name_with_own_ones_first():
    model = nn.Sequential({"first": Scaled(), "last": nn.Linear(2, 1, bias=False)})
    inner = ["first.body.weight", "first.body.bias"]
    assert names(model.named_parameters()) == ["first.scale", *inner, "last.weight"]
    assert names(model.named_buffers()) == ["first.shift", "first.scratch"]
    assert names(model.named_modules()) == ["", "first", "first.body", "last"]
    assert names(model.named_children()) == ["first", "last"]
    assert list(model.state_dict()) == ["first.scale", "first.shift", *inner, "last.weight"]
    assert model.get_submodule("first.body") is model.first.body
    assert model.last.bias is None


def test_a_shared_layer_is_trained_once_and_saved_under_both_names():
    layer = nn.Linear(2, 2, bias=False)
    model = nn.Sequential(layer, layer)
    assert len(model) == 2
    assert names(model.named_parameters()) == ["0.weight"]
    assert list(model.state_dict()) == ["0.weight", "1.weight"]


def test_assignment_replaces_and_deletion_removes():
    model = Scaled()
    model.shift = engine.ones(2)
    model.body = nn.Identity()
    assert_close(model(engine.ones(1, 2)), [[2, 2]])
    del model.scale
    assert list(model.state_dict()) == ["shift"]
    assert not hasattr(model, "scale")


def test_mistakes_in_a_model_are_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()
    with pytest.raises(TypeError, match="scale must be a Parameter"):
        Scaled().scale = engine.ones(2)
    with pytest.raises(KeyError, match="taken"):
        Scaled().train = nn.ReLU()
    with pytest.raises(NotImplementedError, match="ModuleList has no forward"):
        nn.ModuleList()(1)
    with pytest.raises(TypeError, match="holds Modules, not a list"):
        nn.Sequential([nn.ReLU()])


def test_modes_freezing_and_clearing_reach_every_layer():
    model = network()
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    model[0].requires_grad_(False)
    model(batch(0)[0]).sum().backward()
    assert [param.grad is None for param in model.parameters()] == [True] + [False] * 4
    model.zero_grad(set_to_none=False)
    assert not array(model[5].weight.grad).any()
    model.zero_grad()
    assert model[5].weight.grad is None


def test_apply_visits_children_before_their_parent():
    model, visited = Scaled(), []
    assert model.apply(visited.append) is model
    assert visited == [model.body, model]


def test_loading_copies_in_place_and_keeps_the_layout():
    model = network()
    weight, strides = model[0].weight, model[0].weight.stride()
    values = {name: np.asarray(value + 1) for name, value in snapshot(model).items()}
    source = {name: engine.from_numpy(value.copy()) for name, value in values.items()}
    assert model.load_state_dict(source) == ([], [])
    source["0.weight"].zero_()
    assert model[0].weight is weight
    assert weight.stride() == strides
    assert_same_state(model, values, tolerance=0)


def test_a_failed_load_lists_every_problem_and_changes_nothing():
    model = network()
    before = snapshot(model)
    state = {name: engine.zeros_like(value) for name, value in model.state_dict().items()}
    del state["1.bias"]
    state |= {"extra": engine.ones(1), "5.bias": engine.ones(7), "1.weight": floats(8)}
    with pytest.raises(RuntimeError) as error:
        model.load_state_dict(state)
    for part in ("missing keys: 1.bias", "unexpected keys: extra", "5.bias has shape (7,)"):
        assert part in str(error.value)
    assert "1.weight is a ndarray" in str(error.value)
    with pytest.raises(RuntimeError, match=r"5\.bias"):
        model.load_state_dict(state, strict=False)
    assert_same_state(model, before, tolerance=0)


def test_a_lenient_load_reports_keys_and_the_batch_counter_is_optional():
    norm = nn.BatchNorm1d(2)
    result = norm.load_state_dict({"bias": engine.ones(2), "other": engine.ones(1)}, strict=False)
    assert result.missing_keys == ["weight", "running_mean", "running_var"]
    assert result.unexpected_keys == ["other"]
    assert_close(norm.bias, [1, 1])


def test_a_deep_copy_is_independent():
    model = network()
    before = snapshot(model)
    twin = copy.deepcopy(model)
    assert_same_state(twin, before, tolerance=0)
    assert isinstance(twin[0].weight, nn.Parameter)
    assert twin[0].weight.stride() == model[0].weight.stride()
    twin(batch(0)[0]).sum().backward()
    engine.optim.SGD(twin.parameters(), lr=1).step()
    assert not np.array_equal(array(twin[5].bias), before["5.bias"])
    assert_same_state(model, before, tolerance=0)


def test_hooks_replace_arguments_and_outputs_until_removed():
    layer, x = nn.Identity(), engine.ones(1)
    handle = layer.register_forward_pre_hook(lambda module, args: args[0] * 2)
    with layer.register_forward_hook(lambda module, args, output: output + 10 * args[0]):
        assert layer(x).item() == 22
    assert layer(x).item() == 2
    handle.remove()
    handle.remove()
    assert layer(x).item() == 1


@pytest.mark.parametrize("build", [nn.ModuleList, lambda layers: nn.Sequential(*layers)])
def test_containers_behave_as_lists(build):
    a, b, c, d = (nn.Linear(1, 1) for _ in range(4))
    layers = build([a, b]).append(c).insert(0, d)
    assert list(layers) == [d, a, b, c]
    assert list(layers[1:3].append(d)) == [a, b, d]
    layers[-1] = a
    del layers[1]
    assert list(layers.named_children()) == [("0", d), ("1", b), ("2", a)]
    with pytest.raises(IndexError, match="no index 3 in 3"):
        layers[3]


def test_repr_shows_the_tree_and_the_settings():
    assert repr(nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Dropout(0.2)))) == (
        "Sequential(\n"
        "  (0): Linear(in_features=2, out_features=3, bias=True)\n"
        "  (1): Sequential(\n"
        "    (0): Dropout(p=0.2, inplace=False)\n"
        "  )\n"
        ")"
    )
