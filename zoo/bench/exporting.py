"""The file that ONNX Runtime gets for a workload."""

from pathlib import Path

from zoo import engine
from zoo.bench.objectives import deployed
from zoo.bench.workloads import Workload


def onnx_file(workload: Workload, folder: Path) -> Path:
    """The user's own file if it takes this batch size, or else zoo's export, in `folder`."""
    from zoo.convert.export.model import trace

    model, path = workload.build_model(), folder / "model.onnx"
    if not workload.imported:
        module = deployed(workload.task, model, engine)
        trace(module, workload.arrays(1))[0].save(path)
        return path
    first = next(iter(model.inputs[0].shape), None)
    fits = not isinstance(first, int) or first == workload.batch_size
    if fits and workload.model.lower().endswith(".onnx"):
        return Path(workload.model)
    model.exported().save(path)
    return path
