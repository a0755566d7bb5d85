# Each target sets up what it needs. VENV=/path uses an existing environment in place of .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The package is built in place and never installed, so one environment can serve several clones.
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
# cython-lint looks for pycodestyle on the path.
export PATH := $(abspath $(BIN)):$(PATH)

# A file stays with one worker, so that its Dask cluster is started only once.
# In pytest's own settings, this would switch the benchmarks off.
WORKERS := -n 2 --dist=loadfile

.PHONY: demo test lowest newest wheel arm micromamba packages sanitize lint docs bench build clean

demo: build
	$(BIN)/python examples/demo.py

test: $(VENV)/requirements-dev.txt build
	$(BIN)/python -m pytest $(WORKERS) $(ARGS)

# The sdist, built and tested with the oldest release of everything that pyproject.toml names.
LOWEST := $(CURDIR)/build/lowest
lowest: $(VENV)/requirements-dev.txt
	rm -rf "$(LOWEST)" && mkdir -p "$(LOWEST)/source"
	$(BIN)/python -m venv --without-pip "$(LOWEST)/venv"
	$(BIN)/python -m uv pip install --python "$(LOWEST)/venv" --resolution lowest-direct --requirement $<
	"$(LOWEST)/venv/bin/python" -m build --sdist --no-isolation --outdir "$(LOWEST)" > "$(LOWEST)/sdist.log"
	tar -xzf "$(LOWEST)"/*.tar.gz --strip-components=1 -C "$(LOWEST)/source"
	cd "$(LOWEST)/source" && export PYTHONPATH="$$PWD" && \
		../venv/bin/python setup.py --quiet build_ext --inplace && ../venv/bin/python -m pytest $(WORKERS) $(ARGS)

# Empty the folder $(1), and put the sdist there, both as an archive and unpacked in source/.
define unpack_sdist
rm -rf "$(1)" && mkdir -p "$(1)/source"
$(BIN)/python -m build --sdist --no-isolation --outdir "$(1)" > "$(1)/sdist.log"
tar -xzf "$(1)"/*.tar.gz --strip-components=1 -C "$(1)/source"
endef

micromamba:
	@command -v micromamba > /dev/null || { \
		echo "This target gets its Python and compiler from conda-forge. Put micromamba on the PATH." >&2; exit 1; }

# The sdist, built with clang and libomp, and tested with the newest Python and the newest of every dependency.
NEWEST := $(CURDIR)/build/newest
NEWEST_PYTHON ?= python
newest: micromamba $(VENV)/requirements-dev.txt
	$(call unpack_sdist,$(NEWEST))
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$(NEWEST)/env" \
		"$(NEWEST_PYTHON)" clang llvm-openmp
	$(BIN)/python -m uv pip install --python "$(NEWEST)/env/bin/python" --upgrade --only-binary :all: \
		--requirement $(VENV)/requirements-dev.txt
	cd "$(NEWEST)/source" && export PYTHONPATH="$$PWD" PATH="$(NEWEST)/env/bin:$$PATH" CC=clang && \
		python setup.py --quiet build_ext --inplace && python release/built_with_clang.py && \
		python -m pytest $(WORKERS) $(ARGS)

# A manylinux wheel for the newest Python, in build/wheel. It needs Linux on x86-64.
wheel: micromamba $(VENV)/requirements-dev.txt
	$(call unpack_sdist,build/wheel)
	bash release/manylinux.sh build/wheel "$(NEWEST_PYTHON)"

# The engine's tests on an emulated 64-bit Arm. It needs Debian.
arm: $(VENV)/requirements-dev.txt
	$(call unpack_sdist,build/arm)
	bash release/arm.sh build/arm $(ARGS)

# Build each kind of package and install it into an empty environment, for each of these interpreters.
PYTHONS ?= $(BIN)/python
packages: $(VENV)/requirements-dev.txt
	PYTHONS="$(PYTHONS)" $(BIN)/python -m pytest release --verbose $(ARGS)

# The tests under AddressSanitizer, UBSan and Cython's bounds checks. It needs Linux and gcc.
SANITIZED := $(CURDIR)/build/sanitize/lib
# Python is not built with ASan, so the runtime must be loaded first, and C++'s with it for SciPy's exceptions.
# Python never frees some of its memory, so leaks are left to tests/test_process.py.
SANITIZER_ENVIRONMENT = \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:abort_on_error=1 \
	UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1 \
	PYTHONMALLOC=malloc PYTHONSAFEPATH=1 PYTHONPATH="$(SANITIZED)"

# pytest's usual capture would swallow a sanitizer's report. A noexcept function's IndexError is "unraisable".
sanitize: $(VENV)/requirements-dev.txt
	mkdir -p "$(SANITIZED)" && find "$(SANITIZED)" -name '*.py' -delete
	FASTFOREST_SANITIZE=1 $(BIN)/python setup.py --quiet build --build-lib "$(SANITIZED)"
	$(SANITIZER_ENVIRONMENT) $(BIN)/python -m pytest $(WORKERS) -o pythonpath="'$(SANITIZED)' ." --capture=sys \
		-W error::pytest.PytestUnraisableExceptionWarning $(ARGS)

lint: $(VENV)/requirements-dev.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	find fastforest \( -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' \) -exec $(BIN)/cython-lint {} +
	$(BIN)/mypy
	$(BIN)/python .ci/layers.py

# The API pages import the package, so it must be built.
docs: $(VENV)/requirements-docs.txt build
	$(BIN)/python -m mkdocs build --strict

bench: $(VENV)/requirements-dev.txt $(VENV)/requirements-bench.txt build
	$(BIN)/python -m pytest bench --benchmark-columns=median,min,max,rounds --benchmark-name=short $(ARGS)

# setup.py knows which files depend on which, and rebuilds only those.
build: $(VENV)/requirements-base.txt
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist *.egg-info .hypothesis .*_cache
	find fastforest \( -name '*.so' -o -name '*.pyd' \) -delete
	find bench examples fastforest release tests -name __pycache__ -prune -exec rm -rf {} +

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
