"""Batches of sequences that differ in length."""

from collections.abc import Sequence
from typing import NamedTuple

from zoo.engine import dtypes, ops, tracing
from zoo.engine.ops.sequences import checked_lengths
from zoo.engine.tensors import Tensor

Lengths = Tensor | Sequence[int]


class PackedSequence(NamedTuple):
    """Sequences with their lengths. They stay padded, so that one plan serves any lengths."""

    padded: Tensor  # (steps, batch, ...)
    lengths: Tensor


def lengths_tensor(lengths: Lengths, like: Tensor) -> Tensor:
    if isinstance(lengths, Tensor):
        return lengths.to(device=like.device)
    return ops.tensor(lengths, dtype=None if len(lengths) else dtypes.int64, device=like.device)


def _lengthened(sequence: Tensor, steps: int, value: float) -> Tensor:
    return ops.pad(sequence, [0, 0] * (sequence.ndim - 1) + [0, steps - len(sequence)], value)


def pad_sequence(
    sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    steps = max(map(len, sequences), default=0)
    padded = [_lengthened(sequence, steps, padding_value) for sequence in sequences]
    return ops.stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """The lengths may be in any order, whatever `enforce_sorted` says."""
    if input.ndim < 2:
        raise ValueError(f"pack_padded_sequence: shape {input.shape} is not a batch of sequences")
    padded = input.transpose(0, 1) if batch_first else input
    ends = lengths_tensor(lengths, input)
    return PackedSequence(padded, checked_lengths("pack_padded_sequence", ends, *padded.shape[:2]))


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), [len(item) for item in sequences])


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """A trace cannot read the longest length, so there the default is the number of steps given."""
    padded, lengths = sequence
    if not tracing.is_tracing():
        longest = max(lengths.tolist(), default=0)
        if total_length is not None and total_length < longest:
            raise ValueError(f"pad_packed_sequence: total_length is below the longest, {longest}")
        total_length = longest if total_length is None else total_length
    if total_length is not None:
        padded = _lengthened(padded, total_length, padding_value)
    is_padding = ops.arange(len(padded), device=padded.device)[:, None] >= lengths
    padded = padded.masked_fill(is_padding[(..., *[None] * (padded.ndim - 2))], padding_value)
    return padded.transpose(0, 1) if batch_first else padded, lengths
