"""What can go wrong on a GPU."""


class CudaError(RuntimeError):
    """There is no GPU to use, or one of NVIDIA's libraries reported a failure."""


class OutOfMemoryError(MemoryError):
    """The GPU has `free` bytes, and `needed` were asked for in one piece."""

    def __init__(self, needed: int, free: int) -> None:
        super().__init__(
            f"the GPU is out of memory: {needed:,} bytes are needed, and {free:,} are free. "
            "Try a smaller batch."
        )
        self.needed, self.free = needed, free
