"""The training loop, its tasks, and the run folder.

Nothing is imported here: the benchmark measures the memory of a process that needs only a task.
"""
