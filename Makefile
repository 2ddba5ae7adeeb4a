# Everything goes into .venv and build/. Nothing is installed outside the checkout.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Which builds of the kernels to compile: see ZOO_ISAS in CMakeLists.txt.
ISAS ?= native
EXTRAS ?=
CMAKE_ARGS ?=

# Which GPUs to compile for: see ZOO_CUDA_ARCHS in csrc/cuda/CMakeLists.txt.
CUDA_ARCHS ?= all
# The build needs these before pip would install the extra that lists them.
CUDA_WHEELS = $$($(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["cuda"])')

.PHONY: demo install test lint cuda test-cuda check-cuda

demo: install
	@printf '\nTo put zoo on your PATH:\n  export PATH="%s:$$PATH"\n\n' "$(abspath $(BIN))"
	$(BIN)/zoo train resnet --data digits

# An editable install without build isolation keeps build/ valid, so rebuilds are incremental.
install: $(VENV)/.build-tools
	PATH="$(abspath $(BIN)):$$PATH" CMAKE_ARGS="-DZOO_ISAS=$(ISAS) $(CMAKE_ARGS)" \
		$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".$(EXTRAS)"

test: ISAS = all,emulated
test: EXTRAS = [test]
test: install
	$(BIN)/python -m pytest -n 2

cuda: $(VENV)/.build-tools
	@command -v nvcc >/dev/null || { echo "make cuda needs nvcc, from CUDA 13, on the PATH."; exit 1; }
	$(BIN)/python -m pip install --quiet $(CUDA_WHEELS)
	$(MAKE) install CMAKE_ARGS="$(CMAKE_ARGS) -DZOO_CUDA=ON -DZOO_CUDA_ARCHS=$(CUDA_ARCHS)"
	$(BIN)/python -c 'import zoo.engine._cuda'

# The GPU's tests without a GPU: see "The emulator" in docs/gpu.md.
test-cuda:
	$(MAKE) cuda EXTRAS=[test] CMAKE_ARGS="$(CMAKE_ARGS) -DZOO_CUDA_EMULATOR=ON"
	$(BIN)/python -m pytest -n 2 tests/cuda/test_errors.py
	ZOO_CUDA=emulated $(BIN)/python -c 'import zoo.engine; zoo.engine.cuda.synchronize()'
	ZOO_CUDA=emulated $(BIN)/python -m pytest -n 2 -m cuda

check-cuda:
	$(MAKE) cuda EXTRAS=[test]
	tests/cuda/check.sh $(abspath $(BIN))/python

lint: $(VENV)/.build-tools
	$(MAKE) install EXTRAS=[lint]
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find csrc tests \( -name '*.h' -o -name '*.cpp' -o -name '*.cu' \) \
		-exec $(BIN)/clang-format --dry-run --Werror {} +

$(VENV)/.build-tools:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"zoo needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.10" "pybind11>=2.13" cmake ninja
	touch $@
