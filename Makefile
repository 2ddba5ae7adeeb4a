# Everything goes into .venv and build/. Nothing is installed outside the checkout.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Which builds of the kernels to compile: see ZOO_ISAS in CMakeLists.txt.
ISAS ?= native
EXTRAS ?=
CMAKE_ARGS ?=

.PHONY: demo install test lint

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
	$(BIN)/python -m pytest

lint: $(VENV)/.build-tools
	$(MAKE) install EXTRAS=[lint]
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find csrc -type f -exec $(BIN)/clang-format --dry-run --Werror {} +

$(VENV)/.build-tools:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"zoo needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "scikit-build-core>=0.10" "pybind11>=2.13" cmake ninja
	touch $@
