"""What every optimizer shares: groups, state, the step, saving and loading."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

from zoo.engine import dtypes, ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.nn.utils import clear_grads
from zoo.engine.optim.group import ParamGroup, check_rate
from zoo.engine.plan.eager import with_routines
from zoo.engine.tensors import Tensor
from zoo.engine.watching import guard_same

Params = Iterable[Tensor] | Iterable[Mapping[str, Any]]
State = dict[str, Tensor]


class _States(dict[Tensor, State]):
    """Each parameter's state, empty at first.

    Indexing is guarded for the sake of a subclass with its own `step`: state that it made in a
    trace would otherwise start afresh at every replay, without an error.
    """

    def __getitem__(self, param: Tensor) -> State:
        guard_same(lambda: self.get(param, {}).values())
        return self.setdefault(param, {})


class Optimizer:
    """A subclass says which state it needs (`initial_state`) and gives its formula (`update`).

    The formula changes nothing itself. So `step` can drop a whole update on the device, and a
    parameter's update is one element-wise chain, which a plan fuses.
    """

    # State with one value for the whole parameter, not one for each element.
    scalar_state: ClassVar[tuple[str, ...]] = ("step",)
    # State that PyTorch does not save.
    _optional_state: ClassVar[tuple[str, ...]] = ()

    def __init__(self, params: Params, defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor | set | Mapping):
            raise TypeError(
                f"{self._name}: params must be a sequence of tensors or of groups, "
                f"such as model.parameters(), not a {type(params).__name__}"
            )
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError(f"{self._name}: got an empty parameter list")
        self.defaults = dict(defaults)
        self.state: dict[Tensor, State] = _States()
        self.param_groups: list[ParamGroup] = []
        for group in entries if isinstance(entries[0], Mapping) else [{"params": entries}]:
            self.add_param_group(group)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def initial_state(self, group: Mapping[str, Any], state: State) -> dict[str, float]:
        """The state that `update` needs under these settings: each name, and its first value."""
        return {}

    def update(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup
    ) -> tuple[Tensor, State]:
        """Return the parameter's next value and the next values of its state."""
        raise NotImplementedError(f"{self._name} must define update()")

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """Raise ValueError if a group's settings make no sense."""
        check_rate(settings["lr"])

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f'{self._name}: a parameter group is a dict with the key "params"')
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(f"{self._name}: a set's order changes between runs; pass a list")
        params = [given] if isinstance(given, Tensor) else list(given)
        seen = set(self.parameters())
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{self._name}: can optimize tensors, not {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"{self._name}: cannot optimize a tensor computed from others")
            if param in seen:
                raise ValueError(f"{self._name}: a parameter of shape {param.shape} is given twice")
            seen.add(param)
        entries = {**self.defaults, **param_group, "params": params}
        self.check_settings(entries)
        self.param_groups.append(ParamGroup(entries))

    def parameters(self) -> Iterator[Tensor]:
        """The parameters of every group, in order."""
        guard_same(lambda: self.param_groups)
        for group in self.param_groups:
            yield from group["params"]

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_grads(self.parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None, *, skip: Tensor | None = None) -> Any:
        """Update each parameter that has a gradient, unless the 0-d bool tensor `skip` is true."""
        loss = None if closure is None else closure()
        with no_grad(), tracing.scope(phase="update"):
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None:
                        self._step_one(param, param.grad, group, skip)
        guard_same(self._groups_and_state)
        return loss

    def _step_one(
        self, param: Tensor, grad: Tensor, group: ParamGroup, skip: Tensor | None
    ) -> None:
        state = self.state.setdefault(param, {})
        for name, first in self.initial_state(group, state).items():
            if name not in state:
                state[name] = self._allocate(param, name, first)
        # A user's formula may keep state in Python, so only ours are fused in eager mode.
        if tracing.is_tracing() or not type(self).__module__.startswith(f"{__package__}."):
            self._apply(param, grad, state, group, skip)
        else:
            _apply_fused(type(self), param, grad, state, group.settings, group.descent, skip)

    def _apply(
        self, param: Tensor, grad: Tensor, state: State, group: ParamGroup, skip: Tensor | None
    ) -> None:
        value, changed = self.update(param, grad, state, group)
        for old, new in [*((state[name], new) for name, new in changed.items()), (param, value)]:
            old.copy_(new if skip is None else ops.where(skip, old, new))

    def _allocate(self, param: Tensor, name: str, value: float = 0.0) -> Tensor:
        # Inside the trace, this would start afresh at every replay.
        with tracing.suspended():
            if name in self.scalar_state:
                return param.new_full((), value, dtype=dtypes.float32)
            return ops.full_like(param, value)

    def _groups_and_state(self) -> list[object]:
        tensors = [tensor for state in self.state.values() for tensor in state.values()]
        return [*self.param_groups, *tensors]

    def state_dict(self) -> dict[str, Any]:
        """The settings and the live state tensors, with parameters named by their position."""
        position = {param: index for index, param in enumerate(self.parameters())}
        return {
            "state": {
                index: dict(self.state[param])
                for param, index in position.items()
                if self.state.get(param)
            },
            "param_groups": [
                {**group, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy the state in place, so that plans stay valid. A failure changes nothing."""
        saved_groups = state_dict["param_groups"]
        states = self._match(saved_groups, state_dict["state"])
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            group.update({key: value for key, value in saved.items() if key != "params"})
        with no_grad():
            for param in self.parameters():
                state, loaded = self.state[param], states.get(param, {})
                for name in state.keys() - loaded.keys():
                    del state[name]
                for name, value in loaded.items():
                    if name not in state:
                        state[name] = self._allocate(param, name)
                    state[name].copy_(value)

    def _match(
        self, saved_groups: list[Mapping[str, Any]], saved_state: Mapping[Any, State]
    ) -> dict[Tensor, State]:
        """Pair each parameter with its saved state, or raise if anything does not fit."""
        where = f"{self._name}.load_state_dict"
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved_groups]
        if sizes != saved_sizes:
            raise ValueError(f"{where}: the saved groups have {saved_sizes} tensors, not {sizes}")
        for saved in saved_groups:
            if missing := [key for key in self.defaults if key not in saved]:
                raise ValueError(
                    f"{where}: the saved groups lack {', '.join(missing)}; "
                    "they come from another kind of optimizer"
                )
            self.check_settings(saved)
        owners = [(key, saved) for saved in saved_groups for key in saved["params"]]
        if strays := saved_state.keys() - {key for key, _ in owners}:
            raise ValueError(f"{where}: no group lists the parameters {strays} that have state")
        states = {}
        for (key, saved), param in zip(owners, self.parameters(), strict=True):
            if state := saved_state.get(key):
                self._check_state(f"{where}: parameter {key}", param, state, saved)
                states[param] = state
        return states

    def _check_state(
        self, where: str, param: Tensor, state: State, settings: Mapping[str, Any]
    ) -> None:
        needed = self.initial_state(settings, state).keys() - self._optional_state
        if missing := sorted(needed - state.keys()):
            raise ValueError(f"{where} lacks {', '.join(missing)}")
        for name, value in state.items():
            shape = () if name in self.scalar_state else param.shape
            found = value.shape if isinstance(value, Tensor) else type(value).__name__
            if found != shape:
                raise ValueError(f"{where}: {name} must be a tensor of shape {shape}, not {found}")

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self.param_groups))})"


@partial(with_routines, "step")
def _apply_fused(
    kind: type[Optimizer],
    param: Tensor,
    grad: Tensor,
    state: State,
    settings: dict[str, Any],
    descent: Tensor,
    skip: Tensor | None,
) -> None:
    """An update as a function of its arguments alone: a blank optimizer has the same formula."""
    kind.__new__(kind)._apply(param, grad, state, ParamGroup.of_one(param, settings, descent), skip)
