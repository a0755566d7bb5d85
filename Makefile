# Each target sets up what it needs. VENV=/path uses an existing environment in place of .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The package is built in place and never installed, so one environment can serve several clones.
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
# cython-lint looks for pycodestyle on the path.
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint bench build clean

demo: build
	$(BIN)/python examples/demo.py

test: $(VENV)/requirements-dev.txt build
	$(BIN)/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/requirements-dev.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	find fastforest \( -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' \) -exec $(BIN)/cython-lint {} +
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/requirements-dev.txt $(VENV)/requirements-bench.txt build
	$(BIN)/python -m pytest bench --benchmark-columns=median,min,max,rounds --benchmark-name=short $(ARGS)

# setup.py knows which files depend on which, and rebuilds only those.
build: $(VENV)/requirements-base.txt
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist *.egg-info .hypothesis .*_cache
	find fastforest \( -name '*.so' -o -name '*.pyd' \) -delete
	find bench examples fastforest tests -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# What building and running need, plus the extra of the given name if there is one.
LIST_REQUIREMENTS := import sys, tomllib; \
	toml = tomllib.load(sys.stdin.buffer); \
	project = toml["project"]; \
	extra = project["optional-dependencies"].get(sys.argv[1], []); \
	print(*toml["build-system"]["requires"], *project["dependencies"], *extra, sep="\n")

.DELETE_ON_ERROR:
.NOTPARALLEL:
$(VENV)/requirements-%.txt: pyproject.toml | $(BIN)/python
	$(BIN)/python -c '$(LIST_REQUIREMENTS)' $* < $< > $@
	$(BIN)/python -m pip --version > /dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement $@
