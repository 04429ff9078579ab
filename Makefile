# The project's commands. CMake does the building, in build/.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
VENV ?= .venv
VENV_PYTHON = $(VENV)/bin/python
MODELS_VENV ?= $(VENV)/models
LLM_VENV ?= $(VENV)/llm
QUANTIZE_VENV ?= $(VENV)/quantize
CLIENTS_VENV ?= $(VENV)/clients
QUICK_CLIENTS_VENV ?= $(VENV)/clients-quick
TORCH_CLIENTS_VENV ?= $(VENV)/clients-torch
MAKERS_VENV ?= $(VENV)/makers
C_SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.c')
C_HEADERS = $(shell git ls-files --cached --others --exclude-standard '*.h')
# The files for other processors and systems, which the build leaves out.
FOREIGN_SOURCES = $(shell for f in $(C_SOURCES); do grep -q $$f build/compile_commands.json || echo $$f; done)
SEEDS = build/seeds
# A pattern for the C tests that `make test-arm` runs.
ARM_TESTS ?= .
FUZZERS = model compiled npy pb
# Seconds for each, which make an hour.
FUZZ_model = 2400
FUZZ_compiled = 900
FUZZ_npy = 120
FUZZ_pb = 180
# The best instruction set that this CPU runs.
NATIVE_ISA = $(shell build/lonnx bench examples/digits/digits_int8.onnx --json --seconds 0 | sed -n 's/.*"isa": *"\([^"]*\)".*/\1/p')
# Each line of progress costs a process.
SILENT = -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF
COMMA = ,
export PYTHONPATH = $(CURDIR)/build/python
export ORT_DISABLE_TELEMETRY = 1

.PHONY: all demo python asan test test-sanitized fuzzers fuzz test-clients test-clients-quick test-makers test-arm lint format docs bench bench-operators bench-clients bench-llm bench-quantize models clean

all: build/CMakeCache.txt
	@cmake --build build -j $(JOBS) -- --no-print-directory

build/CMakeCache.txt:
	cmake -S . -B build

demo: all
	cd examples/digits && ../../build/classify digits_int8.onnx images.npy labels.npy
	@echo "The same network in the Ascend dialect, which other runtimes refuse:"
	cd examples/digits && ../../build/classify digits_ascend.onnx images.npy labels.npy
	@echo "Converted to standard ONNX, which they accept:"
	build/lonnx export examples/digits/digits_ascend.onnx -o build/digits_standard.onnx
	build/lonnx check build/digits_standard.onnx

$(VENV)/%.installed: requirements/%.txt requirements/test.txt
	test -x $(VENV_PYTHON) || $(PYTHON) -m venv $(VENV)
	$(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

# Adds the C tests, and the Python package in build/python.
python: $(VENV)/test.installed
	@cmake -S . -B build -DLONNX_TESTS=ON -DLONNX_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV_PYTHON)) >/dev/null
	@$(MAKE) --no-print-directory all

test: python
	ctest --test-dir build --output-on-failure -j $(JOBS)
	rm -rf $(SEEDS)
	PYTHONPATH=$(PYTHONPATH):tests/fuzz $(VENV_PYTHON) -m pytest -q -n $(JOBS) --dist worksteal -p record_seeds --seeds=$(SEEDS)
	ls $(SEEDS)/sample/* | xargs -n 8 -P $(JOBS) build/tests/c/test_allocations

$(SEEDS):
	$(MAKE) --no-print-directory test

# $(call build_sanitized,FOLDER,SANITIZERS,OPTIONS,TARGETS). Needs clang and its runtime libraries.
define build_sanitized
	cmake -S . -B $(1) -DCMAKE_C_COMPILER=clang -DLONNX_TESTS=ON -DLONNX_SANITIZE=$(2) -DLONNX_BEST_ISA=$(NATIVE_ISA) $(SILENT) $(3) >/dev/null
	@cmake --build $(1) -j $(JOBS) --target $(4) -- --no-print-directory --quiet
endef

# Python is not built with the sanitizer, so it has the runtime preloaded, and its leaks ignored.
SANITIZED_PYTHON = PYTHONPATH=$(CURDIR)/build-asan/python ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$(shell clang -print-file-name=libclang_rt.asan-$(shell uname -m).so) libstdc++.so.6" \
	$(VENV_PYTHON)

asan: python
	$(call build_sanitized,build-asan,address$(COMMA)undefined,-DLONNX_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV_PYTHON)),all fuzzers)

# test_fork starts threads in a forked child, which ThreadSanitizer only allows on request.
test-sanitized: asan $(SEEDS)
	ctest --test-dir build-asan --output-on-failure -j $(JOBS)
	TRIALS=2000 build-asan/tests/c/test_crafted_nodes $(SEEDS)/sample/*
	$(SANITIZED_PYTHON) -m pytest -q --capture=sys tests/python/test_onnx_suite.py
	$(foreach name,$(FUZZERS),build-asan/tests/fuzz/$(name) -runs=0 -verbosity=0 -artifact_prefix=build-asan/ \
		$(SEEDS)/$(name) $(wildcard tests/fuzz/findings/$(name)) &&) true
	$(call build_sanitized,build-tsan,thread,-DCMAKE_BUILD_TYPE=Quick,test_threads test_fork test_concurrent_runs)
	TSAN_OPTIONS=die_after_fork=0 ctest --test-dir build-tsan --output-on-failure -R 'test_threads|test_fork|test_concurrent_runs'
	build-tsan/tests/c/test_concurrent_runs $(SEEDS)/sample/*

fuzzers: all
	$(call build_sanitized,build-fuzz,address$(COMMA)undefined$(COMMA)fuzzer-no-link,,fuzzers)

# Each stops at its first finding, which it leaves in build-fuzz, and goes on from its corpus later.
fuzz: $(FUZZERS:%=fuzz-%)
fuzz-%: fuzzers $(SEEDS)
	mkdir -p build-fuzz/corpus/$*
	build-fuzz/tests/fuzz/$* -max_total_time=$(FUZZ_$*) -timeout=10 -max_len=20000 -entropic=0 \
		-artifact_prefix=build-fuzz/$*- $(ARGS) build-fuzz/corpus/$* $(SEEDS)/$*

# These sets of packages need different versions of libraries, so each has its own environment.
define install_apart
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --no-compile --quiet --disable-pip-version-check -r $<
	touch $@
endef

$(CLIENTS_VENV)/installed: requirements/clients.txt requirements/test.txt
	$(install_apart)
# This one borrows the main environment's pip, which is quicker than installing another.
$(QUICK_CLIENTS_VENV)/installed: requirements/clients-quick.txt $(VENV)/test.installed
	$(PYTHON) -m venv --without-pip $(@D)
	$(VENV_PYTHON) -m pip --python $(@D)/bin/python install --no-compile --quiet --disable-pip-version-check -r $<
	touch $@
# ultralytics goes in without its dependencies, since its OpenCV would overwrite the headless one.
$(TORCH_CLIENTS_VENV)/installed: requirements/clients-torch.txt requirements/clients-quick.txt requirements/test.txt
	$(install_apart)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps ultralytics==8.4.190 || { rm $@; false; }
# The tests only read files from these wheels, whose dependencies would conflict with ours.
$(MAKERS_VENV)/installed: requirements/makers.txt requirements/test.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --no-deps --quiet --disable-pip-version-check mmdeploy==1.3.1 nudenet==3.4.2 amd-quark==0.13
	$(install_apart)
$(MODELS_VENV)/installed: requirements/models.txt requirements/test.txt
	$(install_apart)
$(LLM_VENV)/installed: requirements/llm.txt requirements/test.txt
	$(install_apart)
# NNCF goes in without its dependencies, one of which sends telemetry.
$(QUANTIZE_VENV)/installed: requirements/quantize.txt requirements/models.txt requirements/test.txt
	$(install_apart)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps nncf==3.4.0 || { rm $@; false; }

SWAP_TESTS = tests/python/test_swapping.py tests/python/test_sherpa_onnx.py tests/python/test_ort_library.py

# Runs other people's packages on lonnx and on onnxruntime: those that are quick to install.
test-clients-quick: python $(QUICK_CLIENTS_VENV)/installed
	$(QUICK_CLIENTS_VENV)/bin/python -m pytest -q -m quick $(SWAP_TESTS)

# Adds the other packages, installs lonnx's own, and tries models from the Hugging Face hub.
test-clients: test-clients-quick $(TORCH_CLIENTS_VENV)/installed $(CLIENTS_VENV)/installed
	$(TORCH_CLIENTS_VENV)/bin/python -m pytest -q -m 'clients and not quick' $(SWAP_TESTS)
	$(CLIENTS_VENV)/bin/python -m pytest -q -m clients $(SWAP_TESTS:%=--ignore=%)

# Compares vendors' operators with their makers' own packages.
test-makers: python $(MAKERS_VENV)/installed
	$(MAKERS_VENV)/bin/python -m pytest -q -m makers tests/python/test_makers_*.py

# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. test_fork is left
# out, since qemu-user aborts when a forked child starts a thread, test_allocations, which is
# slow there, and test_stopping, whose huge mappings get it killed.
test-arm: python
	cmake -S . -B build-arm --toolchain tests/arm64.cmake -DLONNX_TESTS=ON $(SILENT) >/dev/null
	@cmake --build build-arm -j $(JOBS) -- --no-print-directory
	ctest --test-dir build-arm --output-on-failure -j $(JOBS) -R '$(ARM_TESTS)' -E 'test_fork|test_allocations|test_stopping'
	LONNX_ARM_COMMAND=$(CURDIR)/tests/arm64-lonnx $(VENV_PYTHON) -m pytest -q tests/python/test_same_bytes.py

include cmake/ports.mk

# clang-tidy gets one file at a time, since its va_list check misfires from the second on.
lint: python
	clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)
	echo $(filter-out $(FOREIGN_SOURCES),$(C_SOURCES)) | xargs -n 1 -P $(JOBS) clang-tidy -p build --quiet
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

format: $(VENV)/test.installed
	clang-format -i $(C_SOURCES) $(C_HEADERS)
	$(VENV)/bin/ruff format

# Rewrites the table at the end of the page.
docs: all
	{ sed '/^| Domain/,$$d' docs/operators.md && build/lonnx ops --format markdown; } >build/operators.md
	mv build/operators.md docs/operators.md

bench: python $(VENV)/bench.installed
	$(VENV_PYTHON) -m bench.accuracy
	$(VENV_PYTHON) -m bench.race
	$(VENV_PYTHON) -m bench.race --variants
	$(VENV_PYTHON) -m bench.startup
	$(VENV_PYTHON) -m bench.scaling

bench-operators: python
	$(VENV_PYTHON) -m bench.operators $(ARGS)

bench-clients: python $(TORCH_CLIENTS_VENV)/installed
	$(TORCH_CLIENTS_VENV)/bin/python -m bench.clients $(ARGS)

bench-llm: python $(LLM_VENV)/installed
	$(LLM_VENV)/bin/python -m bench.llm $(ARGS)

bench-quantize: all $(QUANTIZE_VENV)/installed
	$(QUANTIZE_VENV)/bin/python -m bench.quantizing $(ARGS)

models: python $(MODELS_VENV)/installed
	$(MODELS_VENV)/bin/python -m bench.suite $(ARGS)

clean:
	rm -rf build build-*
