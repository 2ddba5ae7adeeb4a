"""The process that runs one side of a benchmark: `python -m zoo.bench.worker`.

Each line on standard input is JSON: `["load", job]`, or a method of that job's `Runner` and its
arguments. Each is answered by a line of JSON.
"""

import gc
import json
import os
import sys
from pkgutil import resolve_name
from typing import Any

from zoo.bench.job import Job
from zoo.bench.workloads import Workload

RUNNERS = {
    "zoo": "own:ZooRunner",
    "torch": "pytorch:TorchRunner",
    "onnxruntime": "onnx_runtime:OnnxRuntimeRunner",
}


def load(fields: dict[str, Any]) -> Any:
    job = Job(workload=Workload(**fields.pop("workload")), **fields)
    return resolve_name(f"zoo.bench.sides.{RUNNERS[job.side.split()[0]]}")(job)


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What libraries print is no answer.
        runner = None
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            if method == "load":
                runner = answer = None
                gc.collect()
                runner = load(*arguments)
            else:
                answer = getattr(runner, method)(*arguments)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
