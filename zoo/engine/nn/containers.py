"""Modules that only hold other modules."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from zoo.engine.nn.module import Module


class _ModuleSequence(Module):
    def _named_layers(self) -> list[tuple[str, Module]]:
        return self._entries("_modules")

    def _name_at(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise IndexError(f"{type(self).__name__}: no index {index} in {len(self)} modules")
        return self._named_layers()[index][0]

    def _slice(self, layers: list[tuple[str, Module]]) -> Self:
        raise NotImplementedError

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(index): module for index, module in enumerate(modules)}

    def __len__(self) -> int:
        return len(self._named_layers())

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._named_layers())

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Module:
        if isinstance(index, slice):
            return self._slice(self._named_layers()[index])
        return self.get_submodule(self._name_at(index))

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), self._checked(module))

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def _checked(self, module: object) -> Module:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds Modules, not a {type(module).__name__}")
        return module

    def append(self, module: Module) -> Self:
        index = len(self._modules)
        while str(index) in self._modules:  # A slice of a Sequential keeps its layers' names.
            index += 1
        self.add_module(str(index), self._checked(module))
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        modules = list(self)
        modules.insert(index, self._checked(module))
        self._renumber(modules)
        return self


class Sequential(_ModuleSequence):
    """Applies its modules in order. One mapping, in place of the modules, names them."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(map(self._checked, modules))

    def _slice(self, layers: list[tuple[str, Module]]) -> Any:
        return Sequential(dict(layers))

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered, for a `forward` that calls them itself."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def _slice(self, layers: list[tuple[str, Module]]) -> Any:
        return ModuleList(module for _, module in layers)
