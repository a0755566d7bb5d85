#!/usr/bin/env bash
# Build a manylinux wheel without Docker, and try it where there is no compiler. `make wheel` runs this.
# Usage: manylinux.sh FOLDER PYTHON, where FOLDER holds the sdist and PYTHON is a conda requirement.
set -euo pipefail
release=$(cd "$(dirname "$0")" && pwd)
cd "$1"
work=$PWD
python=$2
glibc=2.28
unset PYTHONPATH

create() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

# This compiler links against the old C library in its sysroot, and not against the machine's.
create "$work/builder" "$python" pip gcc_impl_linux-64 "sysroot_linux-64=$glibc" patchelf
(
    export PATH=$work/builder/bin:$PATH CC=x86_64-conda-linux-gnu-gcc
    python -m pip install --quiet auditwheel
    python -m pip wheel --quiet --no-deps --no-cache-dir --wheel-dir plain ./*.tar.gz
    auditwheel repair --plat "manylinux_${glibc/./_}_x86_64" --only-plat --wheel-dir . plain/*.whl
)
# The wheel must bring its own OpenMP runtime, so leave it nothing of the build's to find.
rm -r builder plain

create "$work/user" "$python" pip
wheel=$(echo "$work"/*.whl)
mkdir trial && cd trial
export PATH=$work/user/bin
if command -v cc gcc clang; then
    echo "The trial environment has a compiler." >&2
    exit 1
fi
python -m pip install --quiet --no-compile --only-binary :all: "${wheel}[cli,dask,onnx,plot]"
MPLBACKEND=Agg python "$release/first_use.py" forest openmp cli dask onnx plot chart
echo "Built and tried $wheel"
