# Everything goes into .venv, build/ and dist/. Nothing is installed outside the checkout.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
DIST ?= dist
BIN := $(VENV)/bin
WITH_TOOLS := PATH="$(abspath $(BIN)):$$PATH"

# Which builds of the kernels to compile: see ZOO_ISAS in CMakeLists.txt.
ISAS ?= native
# Which GPUs to compile for: see ZOO_CUDA_ARCHS in csrc/cuda/CMakeLists.txt.
CUDA_ARCHS ?= all
EXTRAS ?=
CMAKE_ARGS ?=

# $(call require,LISTS) installs those lists of pyproject.toml, without the project.
require = $(BIN)/python release/requirements.py $(1) > $(VENV)/requirements.txt && \
	$(BIN)/python -m pip install --quiet --requirement $(VENV)/requirements.txt
need_nvcc = command -v nvcc >/dev/null || { echo "make $@ needs nvcc, from CUDA 13, on the PATH."; exit 1; }

.NOTPARALLEL:
.PHONY: demo install test lint stress sanitize test-lowest cuda test-cuda check-cuda \
	dev-number wheels sdist wheel-cpu wheel-cu130 index test-install

demo: install
	@printf '\nTo put zoo on your PATH:\n  export PATH="%s:$$PATH"\n\n' "$(abspath $(BIN))"
	$(BIN)/zoo train resnet --data digits

# Without build isolation the build folder stays valid, so rebuilds are incremental.
install: $(VENV)/.build-tools
	$(WITH_TOOLS) CMAKE_ARGS="-DZOO_ISAS=$(ISAS) $(CMAKE_ARGS)" \
		SKBUILD_BUILD_DIR="$(BUILD)/{wheel_tag}" \
		$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".$(EXTRAS)"

$(VENV)/.build-tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"zoo needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(call require,build-system) cmake ninja
	touch $@

$(VENV)/.release-tools: $(VENV)/.build-tools
	$(call require,release)
	touch $@

# Checks

test: ISAS = all,emulated
test: EXTRAS = [test]
test: install
	$(BIN)/python -m pytest -n 2

lint: EXTRAS = [lint]
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find csrc tests \( -name '*.h' -o -name '*.cpp' -o -name '*.cu' \) \
		-exec $(BIN)/clang-format --dry-run --Werror {} +

# Random kills, full disks, mutated files, huge tensors and long runs: see docs/limits.md.
stress: EXTRAS = [test]
stress: install
	$(BIN)/python -m pytest -m stress tests/stress

# In an environment of its own, since these modules load only under the sanitizers' runtime.
sanitize:
	SKBUILD_CMAKE_BUILD_TYPE=RelWithDebInfo SKBUILD_INSTALL_STRIP=false \
		$(MAKE) install VENV=$(BUILD)/sanitize/venv BUILD=$(BUILD)/sanitize EXTRAS=[test] \
		CMAKE_ARGS="$(CMAKE_ARGS) -DZOO_SANITIZE=ON"
	tests/stress/sanitize.sh $(BUILD)/sanitize/venv/bin/python

# Builds and tests with the oldest version that pyproject.toml allows of each requirement.
LOWEST := $(BUILD)/lowest
test-lowest: $(VENV)/.release-tools
	$(BIN)/python release/requirements.py build-system dependencies lmdb mpi tensorboard | \
		$(BIN)/uv pip compile - --quiet --python $(BIN)/python --resolution lowest-direct \
		--only-binary :all: --no-deps --upgrade --output-file $(LOWEST)/versions.txt
	PIP_CONSTRAINT=$(LOWEST)/versions.txt \
		$(MAKE) install VENV=$(LOWEST)/venv BUILD=$(LOWEST) EXTRAS=[test]
	$(LOWEST)/venv/bin/python -m pytest -n 2

# GPUs

cuda: $(VENV)/.build-tools
	@$(need_nvcc)
	$(call require,cuda)
	$(MAKE) install CMAKE_ARGS="$(CMAKE_ARGS) -DZOO_CUDA=ON -DZOO_CUDA_ARCHS=$(CUDA_ARCHS)"
	$(BIN)/python -c 'import zoo.engine; zoo.engine.cuda.runtime.library()'

# The GPU's tests without a GPU: see "The emulator" in docs/gpu.md.
test-cuda:
	$(MAKE) cuda EXTRAS=[test] CMAKE_ARGS="$(CMAKE_ARGS) -DZOO_CUDA_EMULATOR=ON"
	$(BIN)/python -m pytest -n 2 tests/cuda/test_errors.py
	ZOO_CUDA=emulated $(BIN)/python -c 'import zoo.engine; zoo.engine.cuda.synchronize()'
	ZOO_CUDA=emulated $(BIN)/python -m pytest -n 2 -m cuda

check-cuda:
	$(MAKE) cuda EXTRAS=[test]
	tests/cuda/check.sh "$(abspath $(BIN))/python"

# Releases: see docs/releasing.md.

INDEX ?= $(DIST)/index
INDEX_URL ?=
# DEV=1 makes development builds, numbered by the time of the last commit.
DEV_NUMBER = $(shell TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d%H%M%S)
dev-number:
	@echo $(DEV_NUMBER)

wheels: $(if $(DEV),,sdist) wheel-cpu $(if $(shell command -v nvcc),wheel-cu130)

sdist: $(VENV)/.release-tools
	$(BIN)/python -m build --sdist --no-isolation --outdir $(DIST)

# Both wheels share a build folder, so the CPU's code is compiled once.
define build_wheel
	rm -f $(BUILD)/unrepaired/*.whl
	$(WITH_TOOLS) CMAKE_ARGS="-DZOO_ISAS=$(ISAS) $(2) $(CMAKE_ARGS)" \
		ZOO_CHANNEL=$(1) ZOO_DEV=$(if $(DEV),$(DEV_NUMBER)) \
		SKBUILD_BUILD_DIR="$(BUILD)/wheel-{wheel_tag}" \
		$(BIN)/python -m build --wheel --no-isolation --outdir $(BUILD)/unrepaired
	$(WITH_TOOLS) release/repair.sh $(BUILD)/unrepaired/*.whl $(DIST)
endef

wheel-cpu wheel-cu130: ISAS = all
wheel-cpu: $(VENV)/.release-tools
	$(call build_wheel,cpu)

wheel-cu130: $(VENV)/.release-tools
	@$(need_nvcc)
	$(call require,cuda)
	$(call build_wheel,cu130,-DZOO_CUDA_ARCHS=$(CUDA_ARCHS))

index: $(VENV)/.release-tools $(if $(wildcard $(DIST)/zoo_engine-*.whl),,wheels)
	$(BIN)/python release/index.py $(INDEX) $(DIST)/zoo_engine-* --url "$(INDEX_URL)"

# Installs what `make wheels` built in each way that docs/install.md gives, and trains with it.
test-install: $(VENV)/.release-tools
	$(BIN)/python -m pip install --quiet pytest pytest-xdist
	ZOO_DIST=$(DIST) $(BIN)/python -m pytest -n 2 release
