"""A job in which rank 1 goes wrong, in the way that the argument names."""

import os
import signal
import sys
import time

from zoo import engine
from zoo.engine import distributed as dist
from zoo.engine.distributed import group

fault = sys.argv[1]
if fault == "never joins" and os.environ["PMI_RANK"] == "1":
    time.sleep(200)
dist.init_process_group(timeout=0.1 if fault == "never joins" else 100)
dist.barrier()
# Only now, since on a busy machine the ranks may start seconds apart.
group.current().mpi.watch.timeout = float(sys.argv[2])
print("joined", flush=True)
if fault == "all raise" or (fault == "raises" and dist.get_rank() == 1):
    raise ValueError("a mistake")
if fault == "is slow to download":
    with dist.first_on_machine():
        time.sleep(float(sys.argv[2]) + 1 if dist.get_rank() == 0 else 0)
if dist.get_rank() == 1:
    if fault == "is killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "is frozen":
        os.kill(os.getpid(), signal.SIGSTOP)
    if fault in ("hangs", "waits"):
        time.sleep(200)
    if fault == "exits":
        sys.exit()
dist.all_reduce(engine.ones(100_000), async_op=True).wait()
