"""Sums of products in Einstein's notation, as matrix products from left to right."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from zoo.engine.ops import creation, formula

if TYPE_CHECKING:
    from zoo.engine.tensors import Tensor

    # A tensor, and a label for each dimension. An ellipsis counts down to -1.
    Labels = list[str | int]
    Term = tuple[Tensor, Labels]

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    if not isinstance(equation, str):
        raise TypeError(f"einsum: expected an equation such as 'ij,jk->ik', not {equation!r}")
    given = operands[0] if len(operands) == 1 and isinstance(operands[0], Sequence) else operands
    tensors = [formula.tensor_argument("einsum", operand) for operand in given]
    problem = f"einsum: {equation!r} does not suit shapes {[tensor.shape for tensor in tensors]}"
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(left.split(",")) != len(tensors):
        raise ValueError(f"{problem}: it needs a term for each")
    terms = []
    sizes: dict[str | int, int] = {}
    for text, tensor in zip(left.split(","), tensors, strict=True):
        labels = _labels(problem, text, tensor.ndim - len(text.replace(".", "")))
        if len(labels) != tensor.ndim:
            raise ValueError(f"{problem}: {text!r} is not {tensor.ndim} dimensions")
        for label, size in zip(labels, tensor.shape, strict=True):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ValueError(f"{problem}: {label!r} is both {sizes[label]} and {size}")
        terms.append((tensor, labels))
    once = sorted(label for label, n in Counter(left).items() if n == 1 and label.isalpha())
    unnamed = sum(isinstance(label, int) for label in sizes)
    output = _labels(problem, right if arrow else "..." + "".join(once), unnamed)
    if len(sizes.keys() & output) != len(output):
        raise ValueError(f"{problem}: the result repeats a letter, or has a new one")

    terms = [_diagonals(x.expand([sizes[label] for label in own]), own) for x, own in terms]
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        result = _contracted(result, other, {*output, *(a for _, own in terms for a in own)})
    return _arranged(_summed(result, set(output)), output)


def _labels(problem: str, text: str, unnamed: int) -> Labels:
    if not (match := _TERM.fullmatch(text)):
        raise ValueError(f"{problem}: {text!r} is not letters with at most one '...'")
    return [*match[1], *range(-unnamed if match[2] else 0, 0), *match[3]]


def _diagonals(tensor: Tensor, labels: Labels) -> Term:
    """Keep the diagonal of dimensions that share a label."""
    for dim in reversed(range(len(labels))):
        if (first := labels.index(labels[dim])) < dim:
            size, rest = tensor.shape[dim], [d for d in range(len(labels)) if d not in (first, dim)]
            places = creation.arange(size, device=tensor.device) * (size + 1)
            tensor = tensor.permute(first, dim, *rest).flatten(0, 1).index_select(0, places)
            return _diagonals(tensor, [labels[d] for d in (dim, *rest)])
    return tensor, labels


def _summed(term: Term, needed: Set[str | int]) -> Term:
    tensor, labels = term
    if dims := [dim for dim, label in enumerate(labels) if label not in needed]:
        tensor = tensor.sum(dims).to(tensor.dtype)
    return tensor, [label for label in labels if label in needed]


def _arranged(term: Term, order: Labels) -> Tensor:
    return term[0].permute([term[1].index(label) for label in order])


def _contracted(first: Term, second: Term, needed: Set[str | int]) -> Term:
    first, second = _summed(first, {*needed, *second[1]}), _summed(second, {*needed, *first[1]})
    sizes = dict(zip(first[1] + second[1], first[0].shape + second[0].shape, strict=True))
    batch = [label for label in first[1] if label in second[1] and label in needed]
    depth = [label for label in first[1] if label not in needed]
    rows = [label for label in first[1] if label not in second[1]]
    columns = [label for label in second[1] if label not in first[1]]

    def matrices(term: Term, *parts: Labels) -> Tensor:
        shape = [math.prod(sizes[label] for label in part) for part in parts]
        return _arranged(term, [label for part in parts for label in part]).reshape(shape)

    product = matrices(first, batch, rows, depth) @ matrices(second, batch, depth, columns)
    labels = batch + rows + columns
    return product.reshape([sizes[label] for label in labels]), labels
