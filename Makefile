# Each target sets up what it needs in .venv. To use an environment that holds the dependencies
# already, name it: make test VENV=/path/to/env INSTALL_DEPENDENCIES=no
PYTHON ?= python3
VENV ?= .venv
INSTALL_DEPENDENCIES ?= yes
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint buildsys/constraints.txt

# Without a GPU, the CUDA kernels would only make the build longer.
export FUZZYEXT_CUDA ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep ^GPU),AUTO,OFF)

EDITABLE := --no-build-isolation --config-settings=build-dir=build/editable --editable
NATIVE := $(shell find csrc tests/simulator -name '*.h' -o -name '*.cpp' -o -name '*.cu')

.PHONY: help demo test lint format sanitize gpu-check clean install-series install-dev

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-10s %s\n", $$1, $$2}'

demo: install-series ## cluster a real set of time series
	$(BIN)/fuzzyext demo

test: install-dev ## run the tests, then those of the ops on the CUDA sources in the host simulator
	$(BIN)/python -m pytest -q
	$(BIN)/python -m tests.instrumented simulator

sanitize: install-dev ## run the tests of the ops on the CPU kernels under ASan and UBSan
	$(BIN)/python -m tests.instrumented sanitizers

lint: install-dev ## check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: install-dev ## format the Python and the C++
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(NATIVE)

gpu-check: install-dev ## on a GPU: the tests, compute-sanitizer and the benchmarks
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/gpu-check

clean: ## remove what was built
	rm -rf build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The build is incremental, so this takes a few seconds when nothing has changed.
install-series install-dev: install-%: $(BIN)/python
ifeq ($(INSTALL_DEPENDENCIES),yes)
	@echo "Installing into $(VENV). The first run downloads torch and compiles the kernels."
	@$(PIP) --quiet torch scikit-build-core pybind11 cmake ninja
	@PATH="$(abspath $(BIN)):$$PATH" $(PIP) --quiet $(EDITABLE) ".[$*]"
else
	@$(PIP) --quiet --no-index --no-deps $(EDITABLE) .
endif
