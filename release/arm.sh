#!/usr/bin/env bash
# Cross-compile the package for 64-bit Arm, and run the engine's tests under qemu. `make arm` runs this.
# Usage: arm.sh FOLDER [pytest's arguments], where FOLDER/source holds the unpacked sdist.
set -euo pipefail
cd "$1" && shift
work=$PWD
root=$work/root

for program in apt-get aarch64-linux-gnu-gcc qemu-aarch64; do
    command -v $program > /dev/null || {
        echo "$program is missing. This needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user." >&2
        exit 1
    }
done

# Debian's Python for Arm is unpacked here. With lists of its own, apt leaves the system as it is.
mkdir -p apt/lists/partial apt/archives/partial && touch apt/status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$work/apt"
    -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
for package in apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
version=$(readlink "$root/usr/bin/python3")

# Some tests start sys.executable, which must therefore be a program that this machine can run.
cat > "$root/usr/bin/emulated" << SCRIPT
#!/bin/sh
exec qemu-aarch64 -cpu neoverse-n1 -L "$root" -0 "\$0" "$root/usr/bin/python3" "\$@"
SCRIPT
chmod +x "$root/usr/bin/emulated"

python -m uv pip install --quiet --target site --only-binary :all: \
    --python-platform aarch64-manylinux_2_28 --python-version "${version#python}" \
    --requirement source/pyproject.toml hypothesis pandas pytest pytest-xdist

cd source
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" SETUPTOOLS_EXT_SUFFIX=.so \
    CFLAGS="-fwrapv -DNDEBUG -I$root/usr/include/$version -idirafter $root/usr/include" \
    python setup.py --quiet build_ext --inplace

export PYTHONPATH=$PWD:$work/site
"$root/usr/bin/emulated" -c "
import platform, fastforest
fastforest.show_versions()
assert platform.machine() == 'aarch64' and fastforest._engine.parallel.HAS_OPENMP"
"$root/usr/bin/emulated" -m pytest tests/engine/test_{oracle,splitter,prediction,threads}.py tests/storage/test_kept_models.py "$@"
