"""On GPUs, NCCL gives what MPI gives on the same ranks' CPUs."""

import numpy as np
from harness import Run, assert_same_everywhere

from zoo import engine
from zoo.engine import distributed as dist

dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
assert engine.cuda.current_device() == (rank if engine.cuda.device_count() > 1 else 0)

for dtype in (engine.float32, engine.bfloat16, engine.float16, engine.int32, engine.int64):
    for op in ("sum", "product", "min", "max"):
        on_cpu = engine.tensor([rank + 2, 1, 3 - rank]).to(dtype)
        on_gpu = on_cpu.cuda()
        dist.all_reduce(on_gpu, op)
        found = on_gpu.float().tolist()
        dist.all_reduce(on_cpu, op)
        assert found == on_cpu.float().tolist()

for name in dist.STRATEGIES:
    options = {"batch_norm": "synchronised", "clip": 2.0, "staleness": 0, "bucket_mb": 0.001}
    # At its cap, a GPU may choose another of two values that are nearly tied.
    options["density"] = 1 if name == "threshold" else None
    run = Run(name, device="cuda", **options)
    found = run.train([7] * 3)
    expected = Run(name, eager=True, **options).train([7] * 3)
    np.testing.assert_allclose(found, expected, rtol=1e-2 if name == "half" else 1e-3, err_msg=name)
    run.strategy.state_dict()
    with run.strategy.consensus():
        assert_same_everywhere(run.model.state_dict())

with dist.subset([1, 0]) as is_member:
    if is_member:
        first = engine.tensor([rank]).cuda()
        dist.broadcast(first)
        assert first.tolist() == [1]
if rank == 0:
    print("passed")
