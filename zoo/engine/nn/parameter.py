"""The tensor that a module registers as trainable."""

from zoo.engine.tensors import Tensor


class Parameter(Tensor):
    """A leaf that shares `data`'s memory, and that `Module.parameters` finds."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: data must be a Tensor, not {type(data).__name__}")
        super().__init__(data, requires_grad=requires_grad)
