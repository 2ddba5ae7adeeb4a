"""An imported graph as a module."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from zoo import engine
from zoo.convert.graph import OnnxFile, tensor_header
from zoo.convert.metadata import PREFIX
from zoo.convert.onnx_import import checks, deploying, feeding, heads, patterns, stored
from zoo.convert.onnx_import.graph import Array, Graph, Port
from zoo.convert.onnx_import.loading import malformed
from zoo.convert.onnx_import.naming import Scope, state_keys
from zoo.convert.onnx_import.program import Program
from zoo.convert.onnx_import.registry import Context
from zoo.convert.onnx_import.state import Imported
from zoo.convert.onnx_import.values import blank, engine_type, to_array, to_tensor
from zoo.convert.onnx_import.writing import write_model
from zoo.engine import Tensor, nn
from zoo.engine.ops.normalization import Peers
from zoo.errors import ZooError


class OnnxModel(nn.Module):
    """Call it with the graph's inputs, by position or by name.

    It returns a tensor, or a tuple if the graph has several outputs.
    """

    # Declared here so that `state_keys` knows them to be taken.
    origin = ""
    metadata: dict[str, str] = {}  # noqa: RUF012
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    eager_only: tuple[str, ...] = ()
    # `distributed.convert_sync_batchnorm` sets it, as it does a batch-norm layer's.
    peers: Callable[[Tensor], Peers | None] | None = None

    def __init__(
        self,
        imported: Imported,
        origin: str,
        values: Mapping[str, Array] | None = None,
        *,
        share: bool = False,
    ) -> None:
        """`values` stand in for the weights of `imported`, which then give only their types.

        With `share`, the model may use their memory, not a copy.
        """
        super().__init__()
        self.origin, self.metadata = origin, dict(imported.metadata)
        arrays = imported.parameters | imported.statistics
        # A 16-bit model keeps float32 weights, which small updates can change.
        self._types = {name: array.dtype.name for name, array in arrays.items()}
        state = {
            name: _weight(imported.graph, name, array, share)
            for name, array in (values or arrays).items()
        }
        state.update({name: nn.Parameter(state[name]) for name in imported.parameters})
        self._adopt(imported.graph, state)
        self._follows_nodes = any(_asks_for_training(imported.graph))
        self.train(self._follows_nodes)

    def _adopt(self, graph: Graph, state: dict[str, Tensor]) -> None:
        """Take a graph, and register those of the tensors that it reads."""
        for name in [*self._parameters, *self._buffers, *self._modules]:
            delattr(self, name)
        self._keys = state_keys(graph.captured, OnnxModel)
        self._places: dict[str, tuple[nn.Module, str]] = {}
        for name, key in self._keys.items():
            *path, last = key.split(".")
            owner: nn.Module = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, Scope().train(self.training))
                owner = getattr(owner, part)
            if isinstance(state[name], nn.Parameter):
                setattr(owner, last, state[name])
            else:
                owner.register_buffer(last, state[name])
            self._places[name] = owner, last
        self._graph, self._program = graph, self._prepare(graph)
        self._batch_norms = [n.inputs for n in graph.nodes if n.op == "BatchNormalization"]
        self.inputs, self.outputs = tuple(graph.inputs), tuple(graph.outputs)
        self.eager_only = checks.eager_only(graph)
        self._head = heads.find_head(graph)

    def _tensors(self) -> dict[str, Tensor]:
        """The weights and statistics, by their names in the graph."""
        return {name: getattr(*place) for name, place in self._places.items()}

    def _prepare(self, graph: Graph) -> Program:
        shapes = {name: tensor.shape for name, tensor in self._tensors().items()}
        return Program(patterns.fused(graph, shapes))

    def _ending_in(self, *names: str) -> Graph:
        return replace(self._graph, outputs=[Port(name, "", None) for name in names]).pruned()

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        results = self._evaluate(self._program, inputs, named)
        return results[0] if len(results) == 1 else tuple(results)

    def forward_features(self, /, *inputs: Any, **named: Any) -> Tensor:
        """What the head takes."""
        program = self._prepare(self._ending_in(self._found_head().features))
        return self._evaluate(program, inputs, named)[0]

    def _evaluate(
        self, program: Program, inputs: tuple[Any, ...], named: dict[str, Any]
    ) -> list[Tensor]:
        state = self._tensors()
        given = [*state.values(), *inputs, *named.values()]
        device = next((x.device for x in given if isinstance(x, Tensor)), "cpu")
        try:
            tensors = feeding.arguments(self.inputs, inputs, named, device)
            runs = feeding.count_runs(self.inputs, tensors)
            context = self._context(state, device, runs)
            for name, tensor in state.items():
                if self._types[name] != "float32" and isinstance(tensor, nn.Parameter):
                    state[name] = tensor.to(engine_type(self._types[name]))
            if not runs:
                return [_result(value, device) for value in program.run(state, context, tensors)]
            samples = [
                feeding.as_samples(port, tensor, runs)
                for port, tensor in zip(self.inputs, tensors, strict=True)
            ]
            sizes = samples[0].shape[0], len(tensors[0])
            return [
                feeding.as_batch(x, *sizes, context) for x in program.run(state, context, samples)
            ]
        except ValueError as error:
            raise ZooError(f"Cannot run {self.origin}: {str(error).rstrip('.')}.") from error

    def _context(self, state: dict[str, Tensor], device: str, runs: int) -> Context:
        learning, frozen = set[Tensor](), set[Tensor]()
        for _, scale, _, mean, _ in self._batch_norms if self.training else ():
            if mean in state:
                learns = self._places[mean][0].training
                learns = learns and (scale not in state or state[scale].requires_grad)
                (learning if learns else frozen).add(state[mean])
        return Context(
            device, self.training, runs, self._follows_nodes, learning, frozen, self.peers
        )

    def operator_counts(self) -> Counter[str]:
        return Counter(node.op for node in self._graph.walk())

    def extra_repr(self) -> str:
        return f"{'; '.join(map(str, self.inputs))} -> {'; '.join(map(str, self.outputs))}"

    def graph_bytes(self) -> bytes:
        """The graph without its weights, as a weights file embeds it."""
        state = self._tensors()
        blanks = {name: blank(tensor.shape, self._types[name]) for name, tensor in state.items()}
        parameters = {n: blanks.pop(n) for n in state if isinstance(state[n], nn.Parameter)}
        return stored.graph_bytes(Imported(self._graph, parameters, blanks, self.metadata))

    def to_proto(self) -> onnx.ModelProto:
        """The model as it is now, with its present weights and head."""
        return self._as_file(self._graph).to_proto()

    def exported(self) -> OnnxFile:
        """The same in eval mode, and for any batch size if its graph allows."""
        graph = deploying.in_eval_mode(self._graph).pruned()
        return self._as_file(deploying.with_free_batch(graph, self._tensors(), self._device()))

    def _as_file(self, graph: Graph) -> OnnxFile:
        arrays = {
            name: to_array(tensor).astype(self._types[name], copy=False)
            for name, tensor in self._tensors().items()
        }
        headers = [tensor_header(name, array) for name, array in arrays.items()]
        return OnnxFile(write_model(graph, headers, self.metadata), arrays)

    @property
    def outputs_probabilities(self) -> bool:
        """Whether the first output comes from a softmax."""
        return heads.gives_probabilities(self._graph)

    def _found_head(self) -> heads.Head:
        rank = len(self._shape_of(self._head.weight)) if self._head else 0
        if self._head is None or (rank < 3 if self._head.product.op == "Conv" else rank != 2):
            raise ZooError(
                f"{self.origin} is not a classifier: none of its outputs "
                f"({'; '.join(map(str, self.outputs))}) comes from a last Gemm, MatMul or Conv. "
                "Use `zoo predict --raw`, or train it from Python with a head of your own."
            )
        return self._head

    def _shape_of(self, name: str) -> tuple[int, ...]:
        """Of a value that follows from the weights alone."""
        program = Program(replace(self._ending_in(name), inputs=[]))
        with engine.no_grad(), malformed(self.origin):
            return tuple(program.run(self._tensors(), Context(self._device()), [])[0].shape)

    def _device(self) -> str:
        return next((tensor.device for tensor in self._tensors().values()), "cpu")

    @property
    def classes(self) -> int:
        head = self._found_head()
        return self._shape_of(head.weight)[head.class_axis]

    @property
    def head_names(self) -> tuple[str, ...]:
        """The `state_dict` keys of the head's tensors. Empty if the model is no classifier."""
        names = [self._head.weight, *self._head.per_class] if self._head else []
        return tuple(self._keys[name] for name in self._ending_in(*names).captured)

    def keep_logits(self) -> None:
        """Leave one output: the head's scores before any softmax, as (batch, classes)."""
        graph = heads.with_logits(self._graph, self._found_head(), self.classes, {})
        self._adopt(graph, self._tensors())
        self.metadata.pop(f"{PREFIX}output", None)

    def take_channels_first(self) -> None:
        """If the input is images as (batch, height, width, channels), take zoo's order instead."""
        self._adopt(heads.with_channels_first(self._graph), self._tensors())

    def replace_head(self, classes: int) -> None:
        """Like `keep_logits`, with a new head for this many classes."""
        if classes < 1:
            raise ValueError(f"replace_head: needs at least one class, not {classes}")
        head, old, state = self._found_head(), self.classes, self._tensors()
        shape = list(self._shape_of(head.weight))
        shape[head.class_axis] = classes
        bound = math.sqrt(classes / math.prod(shape))  # As `nn.Linear` starts.
        fresh = {head.weight: engine.empty(shape).uniform_(-bound, bound).numpy()}
        for name, start in head.per_class.items():
            if old in (shape := list(self._shape_of(name))):
                shape[shape.index(old)] = classes
                fresh[name] = np.full(shape, start, np.float32)
        # A weight that is shared with other layers, or computed, gives way to one of a new name.
        renamed = {
            name: self._graph.unused_name(f"head.{place}")
            for place, name in enumerate(fresh)
            if name not in state or len(self._graph.readers[name]) > 1
        }
        graph = heads.with_logits(self._graph, head, classes, renamed)
        dtype = next((self._types[n] for n in self._ending_in(head.weight).captured), "float32")
        for old_name, array in fresh.items():
            name = renamed.get(old_name, old_name)
            is_statistic = old_name in state and not isinstance(state[old_name], nn.Parameter)
            tensor = _weight(graph, name, array, share=False).to(self._device())
            state[name] = tensor if is_statistic else nn.Parameter(tensor)
            self._types.setdefault(name, dtype)
        self._adopt(graph, state)
        for fact in ("output", "classes"):
            self.metadata.pop(PREFIX + fact, None)


def _weight(graph: Graph, name: str, array: Array, share: bool) -> Tensor:
    """In float32, and laid out as its kernel reads it."""
    order = list(range(array.ndim))
    if array.ndim > 2 and any(
        node.op.startswith("Conv") for node, _ in graph.readers.get(name, ())
    ):
        order = [0, *order[2:], 1]
    if share and array.dtype == np.float32 and array.transpose(order).flags.carray:
        return engine.from_numpy(array)
    tensor = engine.empty([array.shape[dim] for dim in order]).permute(np.argsort(order).tolist())
    return tensor.copy_(to_tensor(array, "cpu"))


def _result(value: Any, device: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list) or value.dtype.name not in engine.dtypes.BY_NAME:
        kind = "sequence" if isinstance(value, list) else value.dtype.name
        raise ValueError(f"the engine has no type {kind} for its output")
    return to_tensor(value, device).clone()


def _asks_for_training(graph: Graph) -> Iterator[bool]:
    for node in graph.walk():
        if node.op == "BatchNormalization":
            yield bool(node.attributes.get("training_mode")) or len(node.outputs) > 1
        elif node.op == "Dropout" and len(node.inputs) > 2:
            yield bool(np.any(graph.constants.get(node.inputs[2], True)))
