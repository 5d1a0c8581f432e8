PYTHON ?= python3
BIN := .venv/bin
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)
HAS_JAVA = "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(2[5-9]|[3-9][0-9])'
IN_TWO := --numprocesses 2 --dist
LONG_RUN := $(BIN)/python -m tests.operations
export PATH := $(PATH):$(CURDIR)/build/seaweedfs/bin
# Without bytecode, each of the tests' many processes would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\):.*\#\#.*/\1/p' Makefile)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' Makefile

install: .venv/installed java ## Build .venv, with the command .venv/bin/mfi

demo: install ## Stream a week of a small shop's baskets on Spark, and show the result
	rm -rf build/demo
	$(BIN)/mfi run conf/demo build/demo --config conf/demo.toml --master 'local[*]'
	$(BIN)/mfi show build/demo

test: install ## Run the tests that need no server
	$(BIN)/pytest $(IN_TWO) loadgroup -m 'not (thorough or servers or slow or yarn or installs)'

# Two versions of Numba would overwrite each other's kernels.
test-lowest: export NUMBA_CACHE_DIR := $(CURDIR)/build/lowest-kernels
test-lowest: .venv-lowest/installed java ## Run the job on both runners, on the lowest declared versions
	.venv-lowest/bin/pytest tests/job/test_runners.py tests/test_frames.py tests/store/test_format.py

test-installs: install ## Install in each way, and run
	$(BIN)/pytest -m installs

test-bounds: install ## Run the kernels' tests with every index checked
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked-kernels $(BIN)/pytest tests/algorithms tests/search

# The tests of limits measure memory, which a neighbour's load would change.
test-servers: install seaweedfs build/java-11 ## Test a cluster, Connect, Delta, S3, Kafka and all that takes long (needs Maven)
	$(BIN)/pytest $(IN_TWO) loadfile --no-loadscope-reorder -m '(servers or thorough) and not long' --ignore tests/test_limits.py
	$(BIN)/pytest -m servers tests/test_limits.py

test-yarn: install dist ## Run the job on YARN and HDFS, on Hadoop's mini cluster (needs Maven)
	$(BIN)/pytest -m yarn

test-slow: install ## Check the answers on the public data sets in MFI_DATA
	$(BIN)/pytest -m slow

lint: .venv/installed ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench java ## Measure speed against Polars, PyFIM and MLlib
	$(BIN)/python -m tests.benchmarks.speed

papers: .venv/bench java ## Repeat the papers' experiments
	$(BIN)/python -m tests.benchmarks.papers

kills: install ## Kill each runner 50 times, and in each mode kill a worker and fill a disk
	$(LONG_RUN).kills
	$(BIN)/pytest -m long

soak: install ## Run 1,000 windows in one process, watching time and memory
	$(LONG_RUN).soak

scale: install ## Mine 10 million baskets and 5 million log records with 1 GB of heap
	$(LONG_RUN).scale

wheel-without-spark: ## Build a wheel that leaves a platform's own PySpark alone, in dist/without-spark
	rm -rf build/without-spark dist/without-spark
	mkdir -p build/without-spark
	cp -R .gitignore README.md mfi_core build/without-spark
	grep -v '^    "pyspark' pyproject.toml > build/without-spark/pyproject.toml
	$(PYTHON) -m venv build/without-spark/tools
	build/without-spark/tools/bin/pip wheel --quiet --no-deps --wheel-dir dist/without-spark build/without-spark

dist: wheel-without-spark ## Build dist/: the wheels, the job and an environment for spark-submit
	rm -rf dist/*.whl build/environment
	$(PYTHON) -m venv build/environment
	build/environment/bin/pip wheel --quiet --no-deps --wheel-dir dist .
	build/environment/bin/pip install --quiet dist/without-spark/*.whl
	tar -c -C build/environment . | gzip -1 > dist/environment.tar.gz
	cp jobs/stream_mfi.py dist/

java: ## Install Java, unless version 25 or later is there
	@$(HAS_JAVA) || { \
		if command -v apt-get >/dev/null; then $(SUDO) apt-get update && $(SUDO) apt-get install -y openjdk-25-jre-headless; \
		elif command -v dnf >/dev/null; then $(SUDO) dnf install -y java-25-openjdk-headless; \
		elif command -v brew >/dev/null; then brew install --cask temurin@25; fi; \
		$(HAS_JAVA); } || { \
		echo "Java 25 is needed: install OpenJDK, and put it on PATH or in JAVA_HOME" >&2; exit 1; }

seaweedfs: ## Install the S3 server of the tests from conda-forge, unless `weed` is there
	@command -v weed >/dev/null || micromamba create -y -q -p $(CURDIR)/build/seaweedfs -c conda-forge seaweedfs

# A Java that the Spark under test cannot use. Without micromamba its test is skipped.
build/java-%:
	@! command -v micromamba >/dev/null || micromamba create -y -q --no-deps -p $(CURDIR)/$@ -c conda-forge openjdk=$*

clean: ## Remove the environments and all that was built
	rm -rf .venv .venv-lowest build dist

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
		echo "Python 3.15 or later is needed: try make PYTHON=python3.15" >&2; exit 1; }
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[dev]'
	@echo "Compiling the kernels"
	@rm -rf build/first-run && $(BIN)/mfi run conf/demo build/first-run --config conf/demo.toml
	@touch $@

# Each dependency is held at its floor. The tools of the tests are the newest that allow that.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^]/s/^ *"\([^>]*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(@D)/floors.txt
	$(@D)/bin/pip install --quiet --no-compile --constraint $(@D)/floors.txt --editable '.[dev]'
	@touch $@

.venv/bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@
