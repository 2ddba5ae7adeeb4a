#!/usr/bin/env bash
# Usage: repair.sh WHEEL FOLDER. Writes the wheel there with the widest manylinux tag that it earns.
# NVIDIA's libraries stay out: the CUDA wheel depends on the wheels that hold them.
set -euo pipefail
if [ "$(uname)" = Linux ]; then
  auditwheel repair --exclude 'libcu*' --exclude 'libnccl*' --exclude 'libnv*' --wheel-dir "$2" "$1"
else
  mkdir -p "$2"
  cp "$1" "$2"
fi
