# The Makefile's commands for other systems. docs/platforms.md lists the packages that they need.
BUILD_TYPE ?= Release
SYSROOTS ?= $(CURDIR)/build-sysroots
ZIG = $(shell $(VENV_PYTHON) -c 'import ziglang; print(ziglang.__path__[0])')/zig
MACOS = macos-aarch64 macos-x86_64
WHEELS = wheel-manylinux_2_28_x86_64 wheel-manylinux_2_28_aarch64 wheel-musllinux_1_2_x86_64
export WINEPREFIX ?= $(CURDIR)/build-wine
export WINEDEBUG ?= -all
export WINEDLLOVERRIDES ?= mscoree,mshtml=

.PHONY: windows windows-clang musl macos $(MACOS) test-windows test-windows-clang test-musl \
	test-ports wheels $(WHEELS)

# $(call cross_build,TOOLCHAIN,OPTIONS) builds TARGETS, or all, in a folder named for the target.
define cross_build
	cmake -S . -B build-$@ --toolchain cmake/toolchains/$(1).cmake --no-warn-unused-cli $(SILENT) \
		-DLONNX_TESTS=ON -DCMAKE_BUILD_TYPE=$(BUILD_TYPE) -DLONNX_BEST_ISA=$(BEST_ISA) $(2) >/dev/null
	@cmake --build build-$@ -j $(JOBS) --target $(or $(TARGETS),all) -- --quiet
endef

windows:
	$(call cross_build,mingw)

windows-clang: $(VENV)/ports.installed
	$(call cross_build,zig,-DZIG=$(ZIG) -DZIG_TARGET=x86_64-windows)

musl:
	$(call cross_build,musl,-DLONNX_STATIC=ON)

macos: $(MACOS)
$(MACOS): macos-%: $(VENV)/ports.installed
	$(call cross_build,zig,-DZIG=$(ZIG) -DZIG_TARGET=$*-macos)

# $(call test_port,NAME,C TESTS,PYTHON TESTS). Wine takes the names of files to be in the locale's
# encoding. Its server is started apart, since it would hold the first test's output open.
define test_port
	export LC_ALL=C.UTF-8 LONNX_PORT=$(CURDIR)/build-$(1) && \
	$(if $(filter windows%,$(1)),{ mkdir -p $(WINEPREFIX); wineserver -p20; wineboot; } >/dev/null 2>&1 &&) \
	ctest --test-dir build-$(1) --output-on-failure -j $(JOBS) -R '$(2)' && \
	$(VENV_PYTHON) -m pytest -q tests/python/test_ports.py $(3)
endef

test-windows test-windows-clang test-musl: test-%: % python
	$(call test_port,$*,.,tests/python/test_same_bytes.py -k 'ported or test_ports')

# The cheapest builds that show that each port compiles, links and starts. Few of the kernels depend
# on the system, so only Arm has all of its sets.
QUICK = $(MAKE) --no-print-directory BUILD_TYPE=Quick
PRODUCTS = lonnx lonnx_shared lonnx_onnxruntime swish
test-ports: python
	$(QUICK) windows BEST_ISA=avx2 TARGETS='$(PRODUCTS) ort_tour test_files test_text test_threads'
	$(call test_port,windows,test_(files|text|threads)$$)
	$(QUICK) macos-aarch64 TARGETS='$(PRODUCTS)'
	$(QUICK) macos-x86_64 BEST_ISA=avx2 TARGETS='$(PRODUCTS)'

# glibc 2.28 for both processors, and a Python whose headers do not depend on the system's.
$(SYSROOTS):
	micromamba create -q -y -p $@ -c conda-forge sysroot_linux-64=2.28 sysroot_linux-aarch64=2.28 \
		python=3.11 pip

wheels: $(WHEELS) python
	LONNX_SYSROOTS=$(SYSROOTS) $(VENV_PYTHON) -m pytest -q tests/python/test_wheels.py

wheel-%: PROCESSOR = $(if $(filter %aarch64,$@),aarch64,x86_64)
wheel-%: TOOLCHAIN = $(if $(filter wheel-musl%,$@),musl,manylinux)
$(WHEELS): wheel-%: $(VENV)/ports.installed | $(SYSROOTS)
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(SYSROOTS)/bin/python -m pip wheel . --quiet --no-deps -w dist \
		-Cbuild-dir=build-$@ -Cwheel.tags=cp311-abi3-$* -Ccmake.define.PROCESSOR=$(PROCESSOR) \
		-Ccmake.define.CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/toolchains/$(TOOLCHAIN).cmake \
		-Ccmake.define.SYSROOT=$(SYSROOTS)/$(PROCESSOR)-conda-linux-gnu/sysroot

# A musllinux wheel must ask for musl by Alpine's name for it, so it links to a copy with that name.
wheel-musllinux_1_2_x86_64: export LDFLAGS = -L$(CURDIR)/build-musl-libc
wheel-musllinux_1_2_x86_64: build-musl-libc/libc.so
build-musl-libc/libc.so: | $(VENV)/ports.installed
	mkdir -p $(@D)
	$(VENV)/bin/patchelf --set-soname libc.musl-x86_64.so.1 --output $@ /lib/ld-musl-x86_64.so.1
