"""The tensor: a view of a buffer, its place on the autograd tape, and the ops as methods."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Self, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from zoo.engine import _core, autograd, dtypes, layout, modes
from zoo.engine.devices import Device
from zoo.engine.dtypes import DType
from zoo.engine.layout import Shape
from zoo.engine.memory import Buffer, View
from zoo.engine.ops import (
    composite,
    copying,
    creation,
    elementwise,
    exchange,
    formula,
    indexing,
    joining,
    products,
    random,
    reduction,
    sorting,
    views,
)
from zoo.engine.ops.copying import in_place
from zoo.engine.ops.public import published


def _reflected(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    def reflected(self: Tensor, other: Operand) -> Tensor:
        return op(other, self)

    return elementwise.named(op.__name__, reflected)


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    def converted(self: Tensor) -> Tensor:
        return copying.to(self, dtype)

    return converted


class Tensor:
    __slots__ = ("__weakref__", "_base", "_base_step", "_grad", "_requires_grad", "_step", "_view")
    __array_priority__ = 1000  # So that `np.float32(2) * tensor` is a tensor.

    def __init__(self, data: Tensor, requires_grad: builtins.bool = False) -> None:
        """A new leaf that shares the memory of `data`. To copy numbers, use `tensor`."""
        self._start(formula.tensor_argument("Tensor", data)._view)
        self.requires_grad = requires_grad

    @staticmethod
    def of(view: View) -> Tensor:
        tensor = object.__new__(Tensor)
        tensor._start(view)
        return tensor

    def _start(self, view: View) -> None:
        self._view = view
        self._requires_grad = False
        self._grad: Tensor | None = None
        self._step: autograd.Step | None = None
        # For a view: the tensor that owns the memory, and its step when the view was taken.
        self._base: Tensor | None = None
        self._base_step: autograd.Step | None = None

    def _become_view_of(self, other: Tensor) -> None:
        self._base = base = other if other._base is None else other._base
        self._base_step = base._step

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def device(self) -> Device:
        return self._view.buffer.device

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device == "cuda"

    @property
    def ndim(self) -> builtins.int:
        return len(self._view.shape)

    def dim(self) -> builtins.int:
        return self.ndim

    def numel(self) -> builtins.int:
        return self._view.size

    def element_size(self) -> builtins.int:
        return self._view.dtype.itemsize

    def is_floating_point(self) -> builtins.bool:
        return self._view.dtype.is_floating_point

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Shape | builtins.int:
        return self.shape if dim is None else self.shape[self._existing("size", dim)]

    @overload
    def stride(self) -> Shape: ...
    @overload
    def stride(self, dim: builtins.int) -> builtins.int: ...
    def stride(self, dim: builtins.int | None = None) -> Shape | builtins.int:
        strides = self._view.strides
        return strides if dim is None else strides[self._existing("stride", dim)]

    def _existing(self, op: str, dim: builtins.int) -> builtins.int:
        if not self.shape:
            raise IndexError(f"{op}: a tensor of shape () has no dimension {dim}")
        return layout.dim_of(op, dim, self.shape)

    @property
    def T(self) -> Tensor:
        return self.permute(*range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    @property
    def data(self) -> Tensor:
        return views.detach(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        """Copy the values in, so that plans which hold this tensor's memory see them."""
        if (value.shape, value.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"data: {value.dtype} {value.shape} cannot replace {self.dtype} {self.shape}"
            )
        views.detach(self).copy_(views.detach(value))

    @property
    def grad_fn(self) -> autograd.Step | None:
        base = self._base
        if base is not None and base._step is not self._base_step:
            self._step, self._base_step = views.rebased_step(self, base), base._step
        return self._step

    @property
    def is_leaf(self) -> builtins.bool:
        return self.grad_fn is None

    @property
    def requires_grad(self) -> builtins.bool:
        if (trace := modes.current.trace) and self._view.buffer.storage:
            trace.requires_grad.setdefault(self, self._requires_grad)
        return self._requires_grad or self.grad_fn is not None

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if self.requires_grad == wanted:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad: only a leaf can be frozen. Use detach().")
        if not self.is_floating_point():
            raise TypeError(f"requires_grad: a tensor of type {self.dtype} has no gradient")
        self._requires_grad, self._base = builtins.bool(wanted), None

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        trace = modes.current.trace
        if trace is None:
            return self._grad
        if self not in trace.grads:
            found = None if self._grad is None else trace.stand_in(self._grad._view)
            trace.grads_found[self], trace.grads[self] = found, found and Tensor.of(found)
        return trace.grads[self]

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and formula.tensor_argument("grad", value).shape != self.shape:
            raise ValueError(f"grad: shape {value.shape} does not match the tensor's {self.shape}")
        if value is not None and value.device != self.device:
            raise ValueError(f"grad: it is on {value.device}, but the tensor is on {self.device}")
        if trace := modes.current.trace:
            trace.grads[self] = value
        else:
            self._grad = value

    def __repr__(self) -> str:
        if modes.current.trace or self._view.buffer.storage is None:
            return f"tensor(traced, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(
            exchange.host_array("repr", self), precision=4, separator=", ", prefix="tensor("
        )
        dtype = "" if self.dtype in dtypes.DEFAULTS.values() else f", dtype={self.dtype}"
        device = ", device='cuda'" if self.is_cuda else ""
        return (
            f"tensor({values}{device}{dtype}{', requires_grad=True' if self.requires_grad else ''})"
        )

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("len: a tensor of shape () has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: Operand) -> builtins.bool:
        return builtins.bool(elementwise.eq(self, value).any())

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        return np.array(exchange.numpy(self), dtype, copy=copy)

    def __deepcopy__(self, memo: object) -> Self:
        twin = object.__new__(type(self))
        Tensor.__init__(twin, views.detach(self).clone(), self.requires_grad)
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("a tensor cannot be pickled. Save its .numpy(), or use copy.deepcopy.")

    def cpu(self) -> Tensor:
        return copying.to(self, "cpu")

    def cuda(self, *, non_blocking: builtins.bool = False) -> Tensor:
        return copying.to(self, "cuda")

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self.eq(other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self.ne(other) if _is_operand(other) else NotImplemented

    abs = elementwise.abs
    acos = elementwise.acos
    acosh = elementwise.acosh
    add = elementwise.add
    addcmul = elementwise.addcmul
    asin = elementwise.asin
    asinh = elementwise.asinh
    atan = elementwise.atan
    atanh = elementwise.atanh
    ceil = elementwise.ceil
    cos = elementwise.cos
    cosh = elementwise.cosh
    div = elementwise.div
    eq = elementwise.eq
    erf = elementwise.erf
    exp = elementwise.exp
    expm1 = elementwise.expm1
    floor = elementwise.floor
    floor_divide = elementwise.floor_divide
    fmod = elementwise.fmod
    ge = elementwise.ge
    gt = elementwise.gt
    le = elementwise.le
    log = elementwise.log
    log1p = elementwise.log1p
    lt = elementwise.lt
    maximum = elementwise.maximum
    minimum = elementwise.minimum
    mul = elementwise.mul
    ne = elementwise.ne
    neg = elementwise.neg
    pow = elementwise.pow
    relu = elementwise.relu
    remainder = elementwise.remainder
    round = elementwise.round
    sigmoid = elementwise.sigmoid
    sign = elementwise.sign
    sin = elementwise.sin
    sinh = elementwise.sinh
    sqrt = elementwise.sqrt
    sub = elementwise.sub
    tan = elementwise.tan
    tanh = elementwise.tanh
    trunc = elementwise.trunc

    addcdiv = composite.addcdiv
    allclose = composite.allclose
    bitwise_not = composite.bitwise_not
    clamp = clip = composite.clamp
    equal = composite.equal
    isclose = composite.isclose
    isfinite = composite.isfinite
    isinf = composite.isinf
    isnan = composite.isnan
    lerp = composite.lerp
    log_softmax = composite.log_softmax
    logical_and = composite.logical_and
    logical_not = composite.logical_not
    logical_or = composite.logical_or
    logsumexp = composite.logsumexp
    masked_fill = composite.masked_fill
    mean = composite.mean
    norm = composite.norm
    reciprocal = composite.reciprocal
    rsqrt = composite.rsqrt
    softmax = composite.softmax
    square = composite.square
    std = composite.std
    tril = composite.tril
    triu = composite.triu
    var = composite.var

    all = reduction.all
    amax = reduction.amax
    amin = reduction.amin
    any = reduction.any
    argmax = reduction.argmax
    argmin = reduction.argmin
    cumprod = reduction.cumprod
    cumsum = reduction.cumsum
    max = reduction.max
    min = reduction.min
    prod = reduction.prod
    sum = reduction.sum
    sum_to_size = reduction.sum_to_size

    chunk = views.chunk
    detach = views.detach
    expand = views.expand
    expand_as = views.expand_as
    flatten = views.flatten
    narrow = views.narrow
    permute = views.permute
    reshape = views.reshape
    select = views.select
    split = views.split
    squeeze = views.squeeze
    t = views.t
    transpose = views.transpose
    unbind = views.unbind
    unsqueeze = views.unsqueeze
    view = views.view
    view_as = views.view_as

    flip = indexing.flip
    gather = indexing.gather
    index_select = indexing.index_select
    nonzero = indexing.nonzero
    scatter = indexing.scatter
    scatter_add = indexing.scatter_add

    argsort = sorting.argsort
    sort = sorting.sort
    topk = sorting.topk

    clone = copying.clone
    contiguous = copying.contiguous
    copy_ = copying.copy_
    is_contiguous = copying.is_contiguous
    to = type_as = copying.to
    zero_ = copying.zero_

    empty_like = creation.empty_like
    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros
    zeros_like = creation.zeros_like

    item = exchange.item
    numpy = exchange.numpy
    tolist = exchange.tolist

    bernoulli_ = random.bernoulli_
    normal_ = random.normal_
    uniform_ = random.uniform_

    bmm = products.bmm
    dot = products.dot
    matmul = products.matmul
    mm = products.mm

    backward = autograd.backward
    fill_ = copying.copy_
    repeat = joining.repeat
    repeat_interleave = joining.repeat_interleave
    roll = joining.roll

    abs_ = in_place(abs)
    add_ = in_place(add)
    addcdiv_ = in_place(addcdiv)
    addcmul_ = in_place(addcmul)
    clamp_ = clip_ = in_place(clamp)
    div_ = in_place(div)
    exp_ = in_place(exp)
    lerp_ = in_place(lerp)
    masked_fill_ = in_place(masked_fill)
    mul_ = in_place(mul)
    neg_ = in_place(neg)
    pow_ = in_place(pow)
    relu_ = in_place(relu)
    scatter_ = in_place(scatter)
    scatter_add_ = in_place(scatter_add)
    sigmoid_ = in_place(sigmoid)
    sqrt_ = in_place(sqrt)
    sub_ = in_place(sub)
    tanh_ = in_place(tanh)

    __hash__ = object.__hash__
    __dlpack__ = exchange.to_dlpack
    __dlpack_device__ = exchange.dlpack_device
    __index__ = exchange.to_index
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __matmul__ = matmul
    __neg__ = neg
    __abs__ = abs
    __invert__ = bitwise_not
    __lt__ = lt
    __le__ = le
    __gt__ = gt
    __ge__ = ge
    __add__ = __radd__ = add
    __sub__ = sub
    __mul__ = __rmul__ = mul
    __truediv__ = div
    __floordiv__ = floor_divide
    __mod__ = remainder
    __pow__ = pow
    __and__ = __rand__ = elementwise.bitwise_and
    __or__ = __ror__ = elementwise.bitwise_or
    __xor__ = __rxor__ = elementwise.bitwise_xor
    __rsub__ = _reflected(sub)
    __rtruediv__ = _reflected(div)
    __rfloordiv__ = _reflected(floor_divide)
    __rmod__ = _reflected(remainder)
    __rpow__ = _reflected(pow)
    __iadd__ = add_
    __isub__ = sub_
    __imul__ = mul_
    __itruediv__ = div_
    __ifloordiv__ = in_place(floor_divide)
    __imod__ = in_place(remainder)
    __ipow__ = pow_
    __iand__ = in_place(__and__)
    __ior__ = in_place(__or__)
    __ixor__ = in_place(__xor__)

    float = _converter(dtypes.float32)
    bfloat16 = _converter(dtypes.bfloat16)
    half = _converter(dtypes.float16)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    byte = _converter(dtypes.uint8)
    bool = _converter(dtypes.boolean)


_core.set_classes(Tensor, View, Buffer)

# The ops are the functions that the class names, but does not define.
_OPS = [
    name
    for name, member in vars(Tensor).items()
    if isinstance(member, FunctionType) and not member.__qualname__.startswith("Tensor.")
    if member is not autograd.backward
]
for _name, _op in published(vars(Tensor), _OPS).items():
    setattr(Tensor, _name, _op)

Operand: TypeAlias = Tensor | float


def _is_operand(value: object) -> bool:
    return isinstance(value, (Tensor, int, float, np.number, np.bool_))
