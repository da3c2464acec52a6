# The everyday commands. CMake and CTest do the work.
BUILD ?= build
PREFIX ?= /usr/local
WERROR ?= OFF
# With ON, the tests build the packages for glibc 2.28, and run them on it. That needs micromamba.
export OLD_GLIBC ?= OFF
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 1800
SEED ?= 1
ifneq ($(shell command -v ninja),)
export CMAKE_GENERATOR ?= Ninja
endif
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
# Tests spend much of their time waiting, and none minds another.
export CTEST_PARALLEL_LEVEL ?= 3

# $(call build,DIRECTORY,CMAKE OPTIONS[,TARGET])
build = cmake -S . -B $1 --log-level=NOTICE -DVIADUCT_WERROR=$(WERROR) $2 && cmake --build $1 $(if $3,--target $3)
# CMake names whatever else is missing.
needs_cmake = command -v cmake >/dev/null || scripts/install-packages --check minimal
with_tests = -DVIADUCT_TESTS=ON
# Debug keeps the assertions, and -g1 is enough for a report's stack traces. gcc warns falsely about instrumented code,
# so here a warning is never an error.
sanitized = $(with_tests) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-O1 -g1' -DVIADUCT_WERROR=OFF -DVIADUCT_SANITIZE
asan = $(sanitized)=address,undefined
tsan = $(sanitized)=thread
fuzzing = $(sanitized)=fuzzer-no-link,address,undefined -DCMAKE_C_COMPILER=clang

.PHONY: all demo install package test test-plain test-asan test-tsan test-fuzz fuzz lint compare sweep soak clean
.NOTPARALLEL:

all:
	@$(needs_cmake)
	$(call build,$(BUILD),-DVIADUCT_TESTS=OFF)

demo:
	@scripts/install-packages build demo || scripts/install-packages minimal demo
	$(call build,$(BUILD),-DVIADUCT_TESTS=OFF)
	@scripts/demo $(BUILD)

# Takes DESTDIR too. In another user's source, as under sudo, it builds apart, and so leaves no files of root's there.
install:
	@$(needs_cmake)
	if [ -O . ]; then directory=$(BUILD); else directory=$$(mktemp -d) && trap 'rm -rf "$$directory"' EXIT; fi && \
	$(call build,"$$directory",-DVIADUCT_TESTS=OFF -DVIADUCT_INSTALL=ON) && \
	cmake --install "$$directory" --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

# SYSROOT holds the glibc to build against. With -pthread, what CMake has learnt of one serves for any other.
package:
	@scripts/install-packages build package
	flags=$$(packaging/sysroot $(BUILD)/sysroot $(SYSROOT)) && \
	$(call build,$(BUILD)/standalone,-DVIADUCT_INSTALL=ON -DVIADUCT_STANDALONE=ON -DCMAKE_C_FLAGS="$$flags -pthread $(CFLAGS)")
	cpack --config $(BUILD)/standalone/CPackConfig.cmake -G 'TGZ;DEB' -B $(BUILD)/package

test: test-plain test-asan test-tsan test-fuzz

test-plain:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests))
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error $(if $(filter 0,$(shell id -u)),,--label-exclude root)

test-asan test-tsan: test-%:
	@scripts/install-packages build test
	$(call build,$(BUILD)/$*,$($*))
	scripts/test-sanitized $(BUILD)/$*

# test-fuzz is a short run from a fixed seed. fuzz runs each fuzzer for FUZZ_SECONDS, and keeps what it learns.
test-fuzz fuzz:
	@scripts/install-packages build test fuzz
	$(call build,$(BUILD)/fuzz,$(fuzzing),fuzzers)
	scripts/fuzz $(BUILD)/fuzz $(if $(filter fuzz,$@),$(FUZZ_SECONDS))

soak:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests),test_soak viaduct-cli)
	tests/abuse/soak $(BUILD) $(SOAK_SECONDS) $(SEED)

# clang builds only the product. clang-tidy gives clang's warnings for every file, with the flags that CMake records.
lint:
	@scripts/install-packages build test lint
	$(call build,$(BUILD)/clang,$(with_tests) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=clang -DVIADUCT_WERROR=ON,viaduct-cli vipl)
	scripts/lint $(BUILD)/clang

compare:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests))
	BUILD=$(abspath $(BUILD)) bench/compare $(ARGS)

sweep:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests))
	BUILD=$(abspath $(BUILD)) bench/sweep/run $(ARGS)

clean:
	rm -rf $(BUILD)
