"""What a launcher has told this process, before MPI is asked."""

import os

# MPICH's and Intel's mpiexec, Open MPI's, then srun: an mpiexec may itself run inside a Slurm step.
# SLURM_NTASKS is no sign of a job, since a batch script has it too.
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
DEFAULT_TIMEOUT = 120.0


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


def wrong_launcher(symptom: str, library: str) -> DistributedError:
    variable, size = launcher_size() or ("", 1)
    return DistributedError(
        f"The launcher started {size} ranks ({variable}), but {symptom}: the launcher does not "
        f"belong to the MPI library in use, {library}. Use that library's mpiexec, or srun with "
        "--mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI). To use a cluster's own library, run "
        "`pip uninstall mpich`."
    )


def check_library() -> None:
    """Under a launcher that speaks only PMIx, the mpich wheel would abort before it could count."""
    is_pmix = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
    if is_pmix and "MPI4PY_LIBMPI" not in os.environ:
        from importlib import metadata  # It is slow to import.

        if any(metadata.distributions(name="mpich")):
            raise wrong_launcher("MPI cannot join them", "the mpich wheel")
