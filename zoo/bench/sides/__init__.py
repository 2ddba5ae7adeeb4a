"""A workload's step in zoo and in each peer. A worker imports only its own side."""
