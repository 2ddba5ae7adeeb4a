#!/usr/bin/env bash
# Usage: install_nvcc.sh FOLDER PYTHON. Gives FOLDER/nvidia/cu13/bin/nvcc, from NVIDIA's wheels.
set -euo pipefail
"$2" -m pip install --quiet --target "$1" "cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]==13.0.*"
# nvcc looks for its libraries where the full toolkit keeps them.
ln -s lib "$1/nvidia/cu13/lib64"
