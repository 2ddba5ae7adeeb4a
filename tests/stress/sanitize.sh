#!/bin/sh
# The tests of the C++ code, with a Python whose zoo was built with ZOO_SANITIZE=ON by GCC on Linux.
set -eu
python=$1
shift
if [ $# -eq 0 ]; then
  set -- -n 2 tests/ops tests/engine tests/datasets/test_augmentation.py \
    tests/datasets/test_decode.py tests/datasets/test_loader.py
fi

# Python itself is not instrumented, so the runtime must load first. It needs libstdc++ at its
# start, or it cannot follow exceptions.
library() { "${CXX:-c++}" -print-file-name="$1"; }
preload="$(library libasan.so) $(library libstdc++.so)"

# Python leaves much unfreed at exit. A report must bypass pytest's capture, as it ends the process.
ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=8 \
  UBSAN_OPTIONS=print_stacktrace=1 LD_PRELOAD=$preload \
  exec "$python" -m pytest --capture=sys -m "not cuda and not stress" "$@"
