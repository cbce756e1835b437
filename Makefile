# Every target installs what it lacks, on Debian or Ubuntu. Elsewhere, install the equivalents of
# the packages below first.

BUILD_PACKAGES := g++ cmake ninja-build flatbuffers-compiler libflatbuffers-dev libfmt-dev \
	libgemmlowp-dev libcli11-dev nlohmann-json3-dev zlib1g-dev libminizip-dev libjpeg-dev \
	libpng-dev libstb-dev libexif-dev libcsv-dev libprotozero-dev
TEST_PACKAGES := libgtest-dev libgmock-dev libbenchmark-dev libsimde-dev python3-dev python3-venv
LINT_PACKAGES := clang-format clang-tidy

JOBS ?= $(shell nproc)
# For example -DOCTAVO_WERROR=ON.
CMAKE_FLAGS ?=

VENV := build/venv
DEMO := examples/fashion_mnist
DEMO_INT8 := build/fashion_int8.tflite
DEMO_TEST_SET := --data $(DEMO)/test_images.npy --labels $(DEMO)/test_labels.npy
ALL_PARTS = -DOCTAVO_BENCHMARKS=ON -DOCTAVO_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(VENV)/bin/python"
CXX_FILES = $(shell find $(wildcard include src python tests tools benchmarks) -name '*.h' -o -name '*.cc')

.PHONY: build demo test lint format sanitize deps deps-build deps-test deps-lint configure clean
.NOTPARALLEL:

# Only the command, which needs neither Python nor the test libraries.
build: deps-build
	test -f build/build.ninja || cmake --preset release -DOCTAVO_TESTS=OFF $(CMAKE_FLAGS)
	cmake --build build -j $(JOBS) --target octavo_command

demo: build
	build/octavo quantize $(DEMO)/model.tflite --data $(DEMO)/calibration_images.npy -o $(DEMO_INT8)
	@printf '\nThe float model, on the test images:\n'
	@build/octavo eval $(DEMO)/model.tflite $(DEMO_TEST_SET)
	@printf '\nThe int8 model:\n'
	@build/octavo eval $(DEMO_INT8) $(DEMO_TEST_SET)

configure: deps-test
	cmake --preset release $(ALL_PARTS) $(CMAKE_FLAGS)

test: configure
	cmake --build build -j $(JOBS)
	ctest --test-dir build -j $(JOBS) --output-on-failure
	$(VENV)/bin/python -m pytest

# clang-tidy reads each layer as one file, since most of its time goes to the standard headers. Two
# kernel sets cover all of the x86 code.
lint: deps
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --ignore-missing-imports examples benchmarks
	cmake --preset unity $(ALL_PARTS) > /dev/null
	sed -n 's/ *"file": "\(.*\)".*/\1/p' build/unity/compile_commands.json | \
		grep -Ev 'nanobind|set_(avxvnni|emulated)' | \
		xargs -d '\n' -P $(JOBS) -n 1 clang-tidy -p build/unity --config-file=.clang-tidy --quiet

format: deps
	@clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format

sanitize: deps-test
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build build/sanitize -j $(JOBS)
	ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure

deps: deps-test deps-lint

deps-build:
	@scripts/install-packages $(BUILD_PACKAGES)

deps-test: deps-build
	@scripts/install-packages $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory --silent $(VENV)/requirements-dev.txt

deps-lint:
	@scripts/install-packages $(LINT_PACKAGES)

# The copy records what was installed.
$(VENV)/requirements-dev.txt: requirements-dev.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	cp $< $@

clean:
	rm -rf build dist
