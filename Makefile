# `make` only builds. The other targets first install what they lack, and say so.

PREFIX ?= /usr/local
PYTHON ?= python3
CMAKE_FLAGS ?=
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

VENV := .venv
BUILD := cmake --build build --parallel $(JOBS) --target
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --requirement
PYTEST := $(VENV)/bin/python -m pytest
MAKEFLAGS += --no-print-directory

.PHONY: all demo install wheel runner test test-arm test-models test-browser test-installs test-vendors bench fuzz lint format clean
.NOTPARALLEL:

all:
	@command -v cmake >/dev/null || { echo "tenon needs CMake; 'make demo' installs it" >&2; exit 1; }
	@test -f build/Makefile -o -f build/build.ninja && test -z "$(CMAKE_FLAGS)" || \
		cmake -S . -B build $(CMAKE_FLAGS)
	@$(BUILD) all

demo: packages-build all
	@scripts/demo

install: all
	@$(BUILD) tenon_runtime
	cmake --install build --prefix "$(PREFIX)"

wheel: packages-build build/wheel/venv/.ready
	build/wheel/venv/bin/python scripts/build_wheel.py

runner: all
	@$(BUILD) tenon-run

test: packages-test all $(VENV)/.ready
	@$(BUILD) unit_tests tenon_runtime $(if $(filter Linux,$(shell uname)),tenon-run)
	cd build && ctest --output-on-failure --parallel $(JOBS)
	ruby -I bindings/ruby/lib tests/ruby/test_onnx.rb
	$(PYTEST) --numprocesses $(JOBS)

test-arm: packages-test packages-cross $(VENV)/.ready
	tests/kernels/run-on-arm

test-models: packages-test all $(VENV)/.ready
	$(VENV)/bin/python $(PIP_INSTALL) tests/models/requirements.txt
	$(PYTEST) tests/models

test-browser: packages-browser all $(VENV)/.ready
	cd tests/browser && npm ci
	$(PYTEST) tests/browser

# The wheel, the git URL and the gem in fresh environments, and the Ray example.
test-installs: packages-test wheel all $(VENV)/.ready
	$(VENV)/bin/python $(PIP_INSTALL) tests/installs/requirements.txt
	$(PYTEST) tests/installs

# Holds the proved targets against their vendors' tools, each in an environment of its own.
test-vendors: packages-test all $(VENV)/.ready
	PYTHON=$(PYTHON) tests/vendors/run $(RECORDS)

# The peers are newer than the tests' pinned ONNX Runtime, so they get an environment of their own.
bench: packages-test packages-bench all build/bench/venv/.ready
	build/bench/venv/bin/python bench/run.py
	PYTHONPATH=$(CURDIR)/bindings/python build/bench/venv/bin/python bench/record.py \
		published decoding trees operators serving
	build/bench/venv/bin/python bench/check_speed.py

fuzz: packages-fuzz all $(VENV)/.ready
	tests/fuzz/run

lint: packages-lint all $(VENV)/.ready
	scripts/lint

format: packages-lint $(VENV)/.ready
	scripts/lint --fix

clean:
	rm -rf build build-*/ dist

packages-%:
	@scripts/install-packages build $*

$(VENV)/.ready: requirements-dev.txt
build/bench/venv/.ready: bench/requirements.txt
build/wheel/venv/.ready: scripts/wheel-requirements.txt
$(VENV)/.ready build/bench/venv/.ready build/wheel/venv/.ready:
	@echo "Installing the Python packages of $^ into $(@D)"
	@! grep -q '^torch' $^ || echo "PyTorch is among them, and takes a few GB."
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) $^
	@touch $@
