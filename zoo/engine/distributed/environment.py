"""What a launcher has told this process, before MPI is asked."""

import os

# MPICH's and Intel's mpiexec, Open MPI's, then srun: an mpiexec may itself run inside a Slurm step.
# SLURM_NTASKS is no sign of a job, since a batch script has it too.
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


class DistributedError(RuntimeError):
    """The job cannot start as asked. The message gives the cause and the remedy."""


def launcher_size() -> tuple[str, int] | None:
    """The variable in which a launcher gave the number of ranks, and that number."""
    for name in SIZE_VARIABLES:
        if os.environ.get(name, "").isdecimal():
            return name, int(os.environ[name])
    return None


def is_launched() -> bool:
    """Whether this process was started as one of several ranks."""
    found = launcher_size()
    return found is not None and found[1] > 1
