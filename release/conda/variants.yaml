# Not the newest Python, which conda-forge offers before it has built the dependencies for it.
python:
  - "3.12"
