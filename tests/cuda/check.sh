#!/usr/bin/env bash
# The proof of the CUDA back end on a real GPU. Every part runs, whatever failed before it.
# Usage: [PARTS="tests memcheck"] [WORKERS=4] [MINUTES=30] check.sh [PYTHON]
cd "$(dirname "$0")/../.."
python=${1:-python3}
parts=${PARTS:-doctor tests memcheck racecheck benchmark}
failed=() skipped=()

# A part that hangs is stopped, so that the others still run.
part() {
  printf '\n== %s\n' "$1"
  timeout --foreground --kill-after=10 "${MINUTES:-30}m" "${@:2}" || failed+=("$1")
}

# The project checks each status itself, and NVIDIA's libraries probe with calls that fail.
sanitize() {
  if command -v compute-sanitizer >/dev/null; then
    part "$1" compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no "${@:2}"
  else
    skipped+=("$1")
  fi
}

# Without a GPU the tests would skip, and so pass.
if ! "$python" -c 'import zoo.engine; zoo.engine.cuda.synchronize()' 2>/dev/null; then
  part doctor "$python" -m zoo doctor
  printf '\nFAILED: there is no GPU to use.\n'
  exit 1
fi

pytest=("$python" -m pytest -q --tb=short --continue-on-collection-errors)
for name in $parts; do
  case $name in
    doctor) part doctor "$python" -m zoo doctor ;;
    # A worker whose GPU has faulted or hung is replaced, so one fault does not hide the others.
    tests)
      part tests "${pytest[@]}" -m cuda -n "${WORKERS:-4}" --max-worker-restart=1000 \
        -o faulthandler_timeout=180 -o faulthandler_exit_on_timeout=true
      ;;
    memcheck) sanitize memcheck "${pytest[@]}" tests/cuda/test_{tensors,graphs,passes}.py ;;
    racecheck)
      sanitize racecheck --kernel-name kns=run_kernel --kernel-name kne=map "${pytest[@]}" tests/cuda/test_tensors.py \
        -k 'span_blocks or may_move'
      ;;
    benchmark)
      peer=()
      "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null && peer=(--against torch)
      part benchmark "$python" -m zoo bench --device cuda "${peer[@]}"
      ;;
    *) failed+=("$name (there is no such part)") ;;
  esac
done

((${#skipped[@]})) && printf '\nNOT RUN, for want of compute-sanitizer: %s\n' "${skipped[*]}"
if ((${#failed[@]})); then
  printf '\nFAILED: %s\n' "${failed[*]}"
  exit 1
fi
printf '\nAll that ran passed.\n'
