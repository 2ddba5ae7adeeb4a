"""Data-parallel training, with one process a device. MPI is imported only for several ranks."""

from zoo.engine.distributed.buckets import BucketTime, bucket_timeline
from zoo.engine.distributed.collectives import (
    Transfer,
    Work,
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    broadcast,
    gather_state,
    reduce,
)
from zoo.engine.distributed.environment import DEFAULT_TIMEOUT, DistributedError, is_launched
from zoo.engine.distributed.group import (
    abort,
    all_gather_object,
    barrier,
    broadcast_object,
    destroy_process_group,
    first_on_machine,
    get_local_rank,
    get_machines,
    get_rank,
    get_world_size,
    init_process_group,
    is_initialized,
    subset,
    sum_numbers,
    traffic,
    untimed,
)
from zoo.engine.distributed.launcher import launch
from zoo.engine.distributed.share import Share, SyncBatchNorm, convert_sync_batchnorm
from zoo.engine.distributed.strategies import STRATEGIES, Strategy, make_strategy
from zoo.engine.distributed.transport import ReduceOp, Traffic

__all__ = [
    "DEFAULT_TIMEOUT",
    "STRATEGIES",
    "BucketTime",
    "DistributedError",
    "ReduceOp",
    "Share",
    "Strategy",
    "SyncBatchNorm",
    "Traffic",
    "Transfer",
    "Work",
    "abort",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object",
    "bucket_timeline",
    "convert_sync_batchnorm",
    "destroy_process_group",
    "first_on_machine",
    "gather_state",
    "get_local_rank",
    "get_machines",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_initialized",
    "is_launched",
    "launch",
    "make_strategy",
    "reduce",
    "subset",
    "sum_numbers",
    "traffic",
    "untimed",
]
