"""Collectives on tensors, eager or compiled. MPI carries CPU tensors, and NCCL those of a GPU."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from zoo.engine import dispatch, dtypes, ops, tracing
from zoo.engine.autograd import no_grad
from zoo.engine.distributed import group
from zoo.engine.distributed.transport import TRAFFIC, Collective, ReduceOp, Transport
from zoo.engine.memory import View
from zoo.engine.tensors import Tensor


@dataclass(frozen=True)
class Transfer:
    """What a profile gives as the layer of the calls that start a collective and wait for it."""

    kind: str
    bytes: int
    is_start: bool

    def __str__(self) -> str:
        return f"{self.kind} of {self.bytes:,} bytes" + ("" if self.is_start else " (wait)")


class Work:
    """A collective that has begun. Its tensors must be left alone until `wait` returns."""

    def __init__(self, *steps: Callable[[], object]) -> None:
        self._steps = list(steps)

    def then(self, step: Callable[[], object]) -> "Work":
        self._steps.append(step)
        return self

    def wait(self) -> bool:
        with no_grad():
            while self._steps:
                self._steps.pop(0)()
        return True


def after_each_call(effect: Callable[[], object]) -> None:
    """Run `effect` now or, in a compiled function, after each replay and outside the plan."""
    if tracing.is_tracing():
        tracing.repeat(effect)
    else:
        effect()


def issue(collective: Collective, tensors: Sequence[Tensor], in_background: bool) -> Work:
    """Run a collective on contiguous tensors, of which the last is written."""
    *reads, written = [tensor._view for tensor in tensors]
    nbytes = tensors[0].numel() * tensors[0].element_size()
    transport = _transport(collective, tensors[0], nbytes)
    written.buffer.mark_changed(collective.kind)
    waits: list[Callable[[], object]] = []

    def start(*views: View) -> None:
        if transport and in_background:
            waits.append(transport.start(collective, views))
        elif transport:
            transport.run(collective, views)

    def finish(*views: View) -> None:
        while waits:
            waits.pop()()

    def record(action: Callable[..., None]) -> None:
        with tracing.scope(layer=Transfer(collective.kind, nbytes, action is start)):
            dispatch.call(
                action,
                reads=tuple(reads),
                writes=(written,),
                early=in_background and action is start,
                name=collective.kind if action is start else "wait",
            )

    def check_waited() -> None:
        if waits:
            finish()
            raise RuntimeError(f"{collective.kind}: call wait() inside the compiled function")

    if nbytes == 0:
        return Work()
    record(start)
    if not in_background:
        return Work()
    tracing.repeat(check_waited)
    return Work(partial(record, finish))


def _transport(collective: Collective, tensor: Tensor, nbytes: int) -> Transport | None:
    ranks = group.current()
    if tensor.device == "cpu" or not ranks.mpi:
        return ranks.mpi
    if not (nccl := ranks.nccl):
        raise RuntimeError(f'{collective.kind}: a GPU\'s tensors need init_process_group("nccl")')

    # A CUDA graph repeats the NCCL calls, but none of the Python around them.
    def account() -> None:
        TRAFFIC.bytes_sent += collective.bytes_sent(nbytes, ranks.rank, ranks.size)

    after_each_call(account)
    return nccl


def _in_place(collective: Collective, tensor: Tensor, async_op: bool) -> Work | None:
    kind, op, root = collective
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{kind}: needs a tensor, not {type(tensor).__name__}")
    group.check_rank(kind, root)
    if op is ReduceOp.AVG and not tensor.is_floating_point():
        raise TypeError(f"{kind}: an average needs a floating-point tensor, not {tensor.dtype}")
    tensor = tensor.detach()
    is_logical = tensor.dtype is dtypes.boolean and kind != "broadcast"
    dense = (tensor.int() if is_logical else tensor).contiguous()
    if op is ReduceOp.AVG:
        collective = collective._replace(op=ReduceOp.SUM)
    work = issue(collective, [dense], async_op)
    if op is ReduceOp.AVG and (kind == "all_reduce" or group.get_rank() == root):
        work.then(lambda: dense.div_(group.get_world_size()))
    if dense._view != tensor._view:
        work.then(lambda: tensor.copy_(dense))
    return _finished(work, async_op)


def _finished(work: Work, async_op: bool) -> Work | None:
    if async_op:
        return work
    work.wait()
    return None


def all_reduce(tensor: Tensor, op: str = ReduceOp.SUM, *, async_op: bool = False) -> Work | None:
    return _in_place(Collective("all_reduce", ReduceOp(op)), tensor, async_op)


def reduce(
    tensor: Tensor, dst: int = 0, op: str = ReduceOp.SUM, *, async_op: bool = False
) -> Work | None:
    """The result is on `dst`. The other ranks' tensors are left undefined."""
    return _in_place(Collective("reduce", ReduceOp(op), dst), tensor, async_op)


def broadcast(tensor: Tensor, src: int = 0, *, async_op: bool = False) -> Work | None:
    return _in_place(Collective("broadcast", root=src), tensor, async_op)


def start_gather(part: Tensor, used: Tensor | None = None) -> tuple[Tensor, Work]:
    """The ranks' tensors, stacked. Elements past the first `used` are zero, and may go unsent."""
    part = part.detach().contiguous()
    whole = part.new_empty((group.get_world_size(), *part.shape))
    if group.get_world_size() == 1:
        whole.copy_(part)
    lengths = [] if used is None else [used]
    return whole, issue(Collective("all_gather"), [part, *lengths, whole], in_background=True)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, *, async_op: bool = False
) -> Work | None:
    if output_tensor.numel() != input_tensor.numel() * group.get_world_size():
        raise ValueError(
            f"all_gather_into_tensor: shape {output_tensor.shape} does not hold "
            f"{group.get_world_size()} tensors of shape {input_tensor.shape}"
        )
    whole, work = start_gather(input_tensor)
    work.then(lambda: output_tensor.copy_(whole.reshape(output_tensor.shape)))
    return _finished(work, async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, *, async_op: bool = False
) -> Work | None:
    if [each.shape for each in tensor_list] != [tensor.shape] * group.get_world_size():
        raise ValueError(
            f"all_gather: needs a list of {group.get_world_size()} tensors of shape {tensor.shape}"
        )
    whole, work = start_gather(tensor)
    work.then(lambda: [each.copy_(whole[rank]) for rank, each in enumerate(tensor_list)])
    return _finished(work, async_op)


def gather_state(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """On rank 0, CPU copies of every rank's tensors, as `rank1/name`. On the others, nothing."""
    listings = group.all_gather_object([[n, t.dtype.name, t.shape] for n, t in tensors.items()])
    data, mpi = b"".join(host_bytes(tensors.values())), group.current().mpi
    parts: Sequence[Any] = mpi.call(lambda: mpi.gather_bytes(data, root=0)) if mpi else [data]
    gathered = {}
    for rank, part in enumerate(parts):
        stream = io.BytesIO(part)
        for name, dtype, shape in listings[rank]:
            array = np.empty(shape, dtypes.BY_NAME[dtype].numpy)
            stream.readinto(array.reshape(-1).view(np.uint8).data)
            gathered[f"rank{rank}/{name}"] = ops.from_numpy(array)
    return gathered


def host_bytes(tensors: Iterable[Tensor]) -> Iterable[bytes]:
    return (tensor.detach().cpu().numpy().tobytes() for tensor in tensors)
