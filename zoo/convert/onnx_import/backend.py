"""ONNX's backend interface, for `onnx.backend.test.BackendTest` and programs written against it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from zoo import engine
from zoo.convert.onnx_import import OnnxModel, from_onnx, loading
from zoo.convert.onnx_import.values import to_array
from zoo.errors import ZooError


class Prepared(base.BackendRep):
    def __init__(self, model: OnnxModel, device: str) -> None:
        self.model, self._device = model.to(device), device
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take an array, a list of arrays or a dict of them, and give arrays by place or name."""

        def tensor(value: Any) -> engine.Tensor:
            return engine.tensor(np.asarray(value), device=self._device)

        with engine.no_grad():
            if isinstance(inputs, Mapping):
                results = self.model(**{name: tensor(value) for name, value in inputs.items()})
            else:
                results = self.model(
                    *map(tensor, inputs if isinstance(inputs, Sequence) else [inputs])
                )
        results = results if isinstance(results, tuple) else (results,)
        # Copies, since a result may be a view of a weight.
        return self._outputs(*(np.array(to_array(result), order="C") for result in results))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, index = device.upper().partition(":")
        if kind == "CUDA":
            return engine.cuda.is_available() and int(index or 0) < engine.cuda.device_count()
        return kind == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            loading.load(model)
        except ZooError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        kind, _, index = device.lower().partition(":")
        if kind == "cuda" and index:
            engine.cuda.set_device(int(index))
        return Prepared(from_onnx(model), kind)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape
                )
                for name, a in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.prepare(model, device).run(arrays)


# The module itself serves as a backend too.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
