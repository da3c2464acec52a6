# The everyday commands. CMake and CTest do the work.
BUILD ?= build
WERROR ?= OFF
export CMAKE_GENERATOR ?= Ninja

# $(call build,DIRECTORY,CMAKE OPTIONS)
build = cmake -S . -B $1 --log-level=WARNING -DVIADUCT_WERROR=$(WERROR) $2 && cmake --build $1
with_tests = -DVIADUCT_TESTS=ON
# Debug keeps the assertions. gcc warns falsely about instrumented code, so here a warning is never an error.
sanitized = $(with_tests) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 -DVIADUCT_WERROR=OFF -DVIADUCT_SANITIZE
asan = $(sanitized)=address,undefined
tsan = $(sanitized)=thread

.PHONY: all demo test test-plain test-asan test-tsan lint compare clean
.NOTPARALLEL:

all:
	@scripts/install-packages --check build
	$(call build,$(BUILD),-DVIADUCT_TESTS=OFF)

demo:
	@scripts/install-packages build demo
	$(call build,$(BUILD),-DVIADUCT_TESTS=OFF)
	@scripts/demo $(BUILD)

test: test-plain test-asan test-tsan

test-plain:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests))
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

test-asan test-tsan: test-%:
	@scripts/install-packages build test
	$(call build,$(BUILD)/$*,$($*))
	scripts/test-sanitized $(BUILD)/$*

# clang's own warnings are part of the lint, and its build tells clang-tidy how each file is compiled.
lint:
	@scripts/install-packages build test lint
	$(call build,$(BUILD)/clang,$(with_tests) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=clang -DVIADUCT_WERROR=ON)
	scripts/lint $(BUILD)/clang

compare:
	@scripts/install-packages build test
	$(call build,$(BUILD),$(with_tests))
	BUILD=$(abspath $(BUILD)) bench/compare $(ARGS)

clean:
	rm -rf $(BUILD)
