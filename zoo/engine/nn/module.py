"""The base of all layers and models."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from zoo.engine import devices, modes, tracing, watching
from zoo.engine.autograd import no_grad
from zoo.engine.guards import is_same
from zoo.engine.nn.parameter import Parameter
from zoo.engine.nn.utils import clear_grads
from zoo.engine.tensors import Tensor

_REGISTRIES = ("_parameters", "_buffers", "_modules")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class RemovableHandle:
    """Undoes the registration of a hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, module: "Module", hooks: "Hooks") -> None:
        self._module = module
        self._hooks = hooks

    def remove(self) -> None:
        if self._hooks.pop(self, None) is not None:
            self._module._revise()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


Hooks = dict[RemovableHandle, Callable[..., Any]]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """Holds parameters, buffers and other modules; a subclass defines `forward`.

    A plan depends on each module that its trace called or looked into. Every change to a module
    advances its revision, which retires those plans. The `training` flag is guarded beside the
    revision, so that the plans of both modes stay valid as a loop goes from one to the other.
    """

    # The attributes that `repr` shows.
    _shown: ClassVar[tuple[str, ...]] = ()
    # State that a file may lack, even under `strict`.
    _optional_state: ClassVar[tuple[str, ...]] = ()

    training: bool
    _revision: int
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, "Module | None"]
    _unsaved_buffers: set[str]
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks

    def __init__(self) -> None:
        tables = (*_REGISTRIES, "_forward_pre_hooks", "_forward_hooks")
        vars(self).update({table: {} for table in tables})
        vars(self).update(training=True, _revision=0, _unsaved_buffers=set())

    def _undefined_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    # An attribute rather than a method, so that a subclass may choose its own signature.
    forward: Callable[..., Any] = _undefined_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if modes.current.trace is None:
            is_hooked = self._forward_pre_hooks or self._forward_hooks
            return self._run(args, kwargs) if is_hooked else self.forward(*args, **kwargs)
        self._guard()
        guarded = {"training", *self._parameters, *self._buffers, *self._modules}
        watching.watch(self.forward, args, kwargs, ignored=guarded)
        with tracing.scope(layer=self):
            return self._run(args, kwargs)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for hook in tuple(self._forward_pre_hooks.values()):
            if (replaced := hook(self, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        output = self.forward(*args, **kwargs)
        for hook in tuple(self._forward_hooks.values()):
            if (replaced := hook(self, args, output)) is not None:
                output = replaced
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments."""
        return self._add_hook(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns is the new output."""
        return self._add_hook(self._forward_hooks, hook)

    def _add_hook(self, hooks: Hooks, hook: Callable[..., Any]) -> RemovableHandle:
        handle = RemovableHandle(self, hooks)
        hooks[handle] = hook
        self._revise()
        return handle

    def _guard(self) -> None:
        if (trace := modes.current.trace) and id(self) not in trace.modules:
            trace.modules[id(self)] = self
            # A child's plain attributes can be read without calling it.
            for module in (self, *self._modules.values()):
                for name in () if module is None else ("training", "_revision"):
                    tracing.guard_entry(dict.get, vars(module), name)

    def _revise(self) -> None:
        vars(self)["_revision"] = vars(self).get("_revision", 0) + 1

    def _registry_of(self, name: str) -> str | None:
        return next((table for table in _REGISTRIES if name in vars(self).get(table, ())), None)

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        for table in _REGISTRIES:
            if name in own.get(table, ()):
                self._guard()
                return own[table][name]
        hint = "" if "_modules" in vars(self) else "; call super().__init__() first"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._registry_of(name)
        if name == "training":
            self._guard()
            vars(self).update(training=value)
            tracing.repeat(lambda: vars(self).update(training=value))
        elif isinstance(value, Parameter):
            self._register("_parameters", name, value, Parameter)
        elif table is not None and not (table == "_buffers" and isinstance(value, Module)):
            kinds = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}
            self._register(table, name, value, kinds[table])
        elif isinstance(value, Module):
            self._register("_modules", name, value, Module)
        else:
            unchanged = name in vars(self) and is_same(vars(self)[name], value)
            super().__setattr__(name, value)
            if not unchanged:
                self._revise()

    def __delattr__(self, name: str) -> None:
        if table := self._registry_of(name):
            del vars(self)[table][name]
            self._unsaved_buffers.discard(name)
        else:
            super().__delattr__(name)
        self._revise()

    def _register(self, table: str, name: str, value: Any, kind: type) -> None:
        owner = type(self).__name__
        if table not in vars(self):
            raise AttributeError(f"{owner}: call super().__init__() before assigning {name!r}")
        if not name or "." in name or name == "training" or hasattr(type(self), name):
            raise KeyError(f"{owner}: the name {name!r} is empty, has a dot or is taken")
        if value is not None and not isinstance(value, kind):
            found = type(value).__name__
            raise TypeError(f"{owner}.{name} must be a {kind.__name__} or None, not {found}")
        entries = vars(self)[table]
        if name in entries and entries[name] is value:
            return
        if name not in entries and (name in vars(self) or self._registry_of(name)):
            delattr(self, name)
        entries[name] = value
        self._revise()

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. It is saved in `state_dict` if `persistent`."""
        self._register("_buffers", name, tensor, Tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: "Module | None") -> None:
        self._register("_modules", name, module, Module)

    def _entries(self, table: str) -> list[tuple[str, Any]]:
        self._guard()
        return [(name, value) for name, value in vars(self)[table].items() if value is not None]

    def _walk(self, prefix: str) -> Iterator[tuple[str, "Module"]]:
        yield prefix, self
        for name, child in self._entries("_modules"):
            yield from child._walk(_join(prefix, name))

    def _named(self, table: str, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        modules = self._walk(prefix) if recurse else [(prefix, self)]
        for path, module in modules:
            yield from ((_join(path, name), value) for name, value in module._entries(table))

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        return _once_each(self._walk(prefix))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return _once_each(self._named("_modules", "", recurse=False))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return _once_each(self._named("_parameters", prefix, recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        return _once_each(self._named("_buffers", prefix, recurse))

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator["Module"]:
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (param for _, param in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> "Module":
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"get_submodule: {name!r} in {target!r} is not a Module")
        return module

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self._modules.values():
            if child is not None:
                child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def to(self, device: str) -> Self:
        """Move parameters, their gradients and buffers. Each stays the object that it was."""
        target = devices.resolve("Module.to", device)
        strays = [t for t in (*self.parameters(), *self.buffers()) if t.device != target]
        # All are copied before any changes, so that running out of memory leaves the model whole.
        copies = [
            (t.detach().to(target), t._grad is not None and t._grad.to(target)) for t in strays
        ]
        for tensor, (copy, grad) in zip(strays, copies, strict=True):
            tensor._view, tensor._base = copy._view, None
            tensor._grad = grad if isinstance(grad, Tensor) else None
        for module in self.modules() if strays else ():
            module._revise()
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self) -> Self:
        return self.to("cuda")

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_grads(self.parameters(), set_to_none)

    def _state(self) -> Iterator[tuple[str, Tensor, bool]]:
        """Each saved tensor's key, the tensor, and whether a file must have it."""
        for path, module in self._walk(""):
            for name, tensor in module._entries("_parameters") + module._entries("_buffers"):
                if name not in module._unsaved_buffers:
                    yield _join(path, name), tensor, name not in module._optional_state

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and buffers by their dotted names. The tensors share the model's memory."""
        return {key: tensor.detach() for key, tensor, _ in self._state()}

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in place, so that plans and optimizers follow. A failure changes nothing.

        With `assign`, a tensor takes over the given one's memory, if that is laid out like its own.
        """
        own = {key: tensor for key, tensor, _ in self._state()}
        missing = [key for key, _, needed in self._state() if needed and key not in state_dict]
        unexpected = [key for key in state_dict if key not in own]
        shared = {key: value for key, value in state_dict.items() if key in own}
        problems = [_misfit(key, value, own[key]) for key, value in shared.items()]
        for label, keys in (("missing", missing), ("unexpected", unexpected)):
            if strict and keys:
                problems.append(f"{label} keys: {', '.join(map(str, keys))}")
        if any(problems):
            listed = "".join(f"\n  {problem}" for problem in problems if problem)
            raise RuntimeError(f"load_state_dict: this does not fit {type(self).__name__}:{listed}")
        with no_grad():
            for key, value in shared.items():
                if assign and _can_share(own[key], value):
                    own[key]._view, own[key]._base = value._view, None
                else:
                    own[key].detach().copy_(value)
        for module in self.modules() if assign else ():
            module._revise()
        return IncompatibleKeys(missing, unexpected)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        inside = self.extra_repr()
        if self._modules:
            lines = [inside] if inside else []
            lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
            inside = "\n" + textwrap.indent("\n".join(lines), "  ") + "\n"
        return f"{type(self).__name__}({inside})"


def _once_each(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Drop the second and later names of a shared object."""
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def _can_share(own: Tensor, value: Tensor) -> bool:
    is_alike = (own.dtype, own.device) == (value.dtype, value.device)
    return is_alike and value._view.is_dense(own._view.order) and not tracing.is_tracing()


def _misfit(key: str, value: object, own: Tensor) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key} is a {type(value).__name__}, not a Tensor (see engine.from_numpy)"
    if value.shape != own.shape:
        return f"{key} has shape {value.shape}, but the model's has {own.shape}"
    return None
