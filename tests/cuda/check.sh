#!/usr/bin/env bash
# The proof of the CUDA back end on a real GPU. Every part runs, whatever failed before it.
# Usage: check.sh [PYTHON]
cd "$(dirname "$0")/../.."
python=${1:-python3}
failed=()

part() {
  printf '\n== %s\n' "$1"
  "${@:2}" || failed+=("$1")
}

part doctor "$python" -m zoo doctor
# Without a GPU the tests would skip, and so pass.
"$python" -c 'import sys, zoo.engine; sys.exit(not zoo.engine.cuda.is_available())' || exit 1

# A worker whose GPU has faulted is replaced, so one fault does not hide the other failures.
part tests "$python" -m pytest -m cuda -q -n "${WORKERS:-4}" --max-worker-restart=1000 --tb=short
peer=()
"$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null && peer=(--against torch)
part benchmark "$python" -m zoo bench --device cuda "${peer[@]}"
if command -v compute-sanitizer >/dev/null; then
  part sanitizer compute-sanitizer --error-exitcode 1 \
    "$python" -m pytest -q --tb=short tests/cuda/test_tensors.py tests/cuda/test_graphs.py \
    -k 'not nothing_falls_back'
fi

if ((${#failed[@]})); then
  printf '\nFAILED: %s\n' "${failed[*]}"
  exit 1
fi
printf '\nAll parts passed.\n'
