"""ONNX Runtime's side: inference on a CPU, with all of its graph optimisations."""

from importlib import import_module
from itertools import repeat

from zoo.bench.job import Job
from zoo.bench.sides.runner import Runner


class OnnxRuntimeRunner(Runner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        onnxruntime = import_module("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = job.threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")  # As zoo does.
        options.add_free_dimension_override_by_name("batch", job.batch_size)
        session = onnxruntime.InferenceSession(job.file, options, ["CPUExecutionProvider"])
        names = [port.name for port in session.get_inputs()]
        feed = dict(zip(names, job.workload.arrays(job.batch_size), strict=True))
        self.batches, self.step = repeat((None, feed)), session.run
