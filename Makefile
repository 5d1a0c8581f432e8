PYTHON ?= python3
BIN := .venv/bin
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)
HAS_JAVA = "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'
LONG_RUN := $(BIN)/python -m tests.operations
export PATH := $(PATH):$(CURDIR)/build/seaweedfs/bin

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
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-spark35: .venv35/installed java ## Run the Spark tests on Spark 3.5
	.venv35/bin/pytest -m 'spark and not servers and not slow'

test-bounds: install ## Run the kernels' tests with every index checked
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked-kernels $(BIN)/pytest --numprocesses 2 --dist loadgroup tests/algorithms tests/search

test-servers: install seaweedfs ## Test installs, a standalone cluster, S3, Kafka and logrotate (needs Maven)
	$(BIN)/pytest -m 'servers and not long'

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

# The cluster brings its own PySpark, so the environment holds every dependency but that one.
dist: ## Build dist/: the wheel, the job and an environment for spark-submit
	rm -rf dist build/environment
	$(PYTHON) -m venv build/environment
	build/environment/bin/pip wheel --quiet --no-deps --wheel-dir dist .
	$(PYTHON) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
		| grep -v '^pyspark' > build/environment/requirements.txt
	build/environment/bin/pip install --quiet --requirement build/environment/requirements.txt
	build/environment/bin/pip install --quiet --no-deps dist/*.whl
	tar -c -C build/environment . | gzip -1 > dist/environment.tar.gz
	cp jobs/stream_mfi.py dist/

java: ## Install Java, unless version 17 or later is there
	@$(HAS_JAVA) || { \
		if command -v apt-get >/dev/null; then $(SUDO) apt-get update && $(SUDO) apt-get install -y default-jre-headless; \
		elif command -v dnf >/dev/null; then $(SUDO) dnf install -y java-21-openjdk-headless; \
		elif command -v brew >/dev/null; then brew install --cask temurin@21; fi; \
		$(HAS_JAVA); } || { \
		echo "Spark needs Java 17 or later: install OpenJDK, and put it on PATH or in JAVA_HOME" >&2; exit 1; }

seaweedfs: ## Install the S3 server of the tests from conda-forge, unless `weed` is there
	@command -v weed >/dev/null || micromamba create -y -q -p $(CURDIR)/build/seaweedfs -c conda-forge seaweedfs

clean: ## Remove the environments and all that was built
	rm -rf .venv .venv35 build dist

.venv/installed .venv35/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Python 3.11 or later is needed: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[dev]' $(if $(findstring 35,$(@D)),'pyspark==3.5.*' setuptools)
	@touch $@

.venv/bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@
