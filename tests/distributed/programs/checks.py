"""Runs every check. Its four ranks also form jobs of two and three, which spares starting more."""

import check_collectives
import check_exactness
import check_strategies

from zoo.engine import distributed as dist

SIZES = (2, 3, 4)
CHECKS = [
    function
    for module in (check_collectives, check_exactness, check_strategies)
    for name, function in vars(module).items()
    if name.startswith("check_")
]

dist.init_process_group()
for size in SIZES:
    # The last ranks, so that a rank's number differs from its number in the whole job.
    with dist.subset(range(4 - size, 4)) as is_member:
        for check in CHECKS:
            if is_member and size in getattr(check, "sizes", SIZES):
                check(dist.get_rank(), size)
if dist.get_rank() == 0:
    print(f"passed {len(CHECKS)} checks")
