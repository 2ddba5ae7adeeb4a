"""Benchmarks and profiles.

Nothing is imported here, because whatever a worker process imports counts towards its memory.
"""
