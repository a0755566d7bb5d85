"""Build the packages and install them as a user would. `make packages` runs this; it takes minutes.

The sdist comes from the work tree, and the git install from the last commit. PYTHONS lists the
interpreters to try.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from functools import cache
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHONS = os.environ.get("PYTHONS", "").split() or [sys.executable]
EXTRAS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
# Each part of first_use.py that needs an extra, and that extra.
EXTRA_OF = {"cli": "cli", "dask": "dask", "onnx": "onnx", "plot": "plot", "chart": "plot"}
COMPILERS = {
    "clang": "clang",
    "arm": "aarch64-linux-gnu-gcc",
    # The branches that MSVC takes. It has neither GNU's extensions nor arrays of variable length.
    "plain C": "clang -fgnuc-version=0 -pedantic -Wvla -Wno-braced-scalar-init",
}


def run(*command, folder, check=True, **variables):
    """Run a command that cannot import from the checkout, and return its exit status and what it said."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(
        command, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert not (check and done.returncode), done.stdout
    return done


def pip(python, *arguments, folder, **variables):
    # Ours works on the other interpreter, whose environment can so be empty even of pip.
    return run(sys.executable, "-m", "pip", "--python", python, *arguments, folder=folder, **variables)


def empty_environment(python, folder):
    run(Path(shutil.which(python)).absolute(), "-m", "venv", "--without-pip", "venv", folder=folder)
    return folder / "venv" / "bin" / "python"


def install(python, url, folder, extra=None):
    installed = empty_environment(python, folder)
    requirement = f"fastforest-trees[{extra}] @ {url}" if extra else url
    pip(installed, "install", "--no-compile", requirement, folder=folder)
    return installed


def use(python, *parts, folder, check=True):
    script = CHECKOUT / "release" / "first_use.py"
    return run(python, script, *parts, folder=folder, check=check, MPLBACKEND="Agg")


def source_files(*folders):
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", *folders, folder=CHECKOUT)
    return {name for name in listing.stdout.splitlines() if (CHECKOUT / name).exists()}


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, CHECKOUT, folder=folder)
    [archive] = folder.glob("*.tar.gz")
    return archive


@pytest.fixture(scope="session")
def wheel_for(sdist, tmp_path_factory):
    @cache
    def build(python):
        folder = tmp_path_factory.mktemp("wheel")
        pip(empty_environment(python, folder), "wheel", "--no-deps", sdist, folder=folder)
        [wheel] = folder.glob("*.whl")
        return wheel

    return build


@pytest.fixture(scope="session", params=PYTHONS)
def without_extras(request, wheel_for, tmp_path_factory):
    return install(request.param, wheel_for(request.param).as_uri(), tmp_path_factory.mktemp("bare"))


def test_the_sdist_holds_every_source_and_nothing_generated(sdist):
    with tarfile.open(sdist) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    metadata = {name for name in held if ".egg-info/" in name} | {"PKG-INFO", "setup.cfg"}
    assert held - metadata == {name for name in source_files() if not name.startswith(".")}


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheel_holds_the_modules_and_their_types_and_nothing_else(python, wheel_for):
    with zipfile.ZipFile(wheel_for(python)) as archive:
        held = {name for name in archive.namelist() if not name.endswith("/")}
    metadata = {name for name in held if ".dist-info/" in name}
    compiled = {name for name in held if name.endswith(".so")}
    sources = source_files("fastforest")
    assert held - metadata - compiled == {
        name for name in sources if name.endswith((".py", ".pyi", ".typed"))
    }
    assert {name.partition(".")[0] + ".pyx" for name in compiled} == {
        name for name in sources if name.endswith(".pyx")
    }
    assert "LICENSE" in {Path(name).name for name in metadata}


def test_a_forest_needs_no_extra(without_extras, tmp_path):
    assert "pandas: not installed" in use(without_extras, "forest", folder=tmp_path).stdout


@pytest.mark.parametrize("part", EXTRA_OF)
def test_a_missing_extra_is_named_with_a_path(part, without_extras, tmp_path):
    done = use(without_extras, part, folder=tmp_path, check=False)
    assert done.returncode
    assert f'pip install ".[{EXTRA_OF[part]}]"' in done.stdout


@pytest.mark.parametrize("kind", ["wheel", "sdist"])
@pytest.mark.parametrize("python", PYTHONS)
def test_a_package_fits_a_forest_and_runs_the_command(python, kind, sdist, wheel_for, tmp_path):
    url = (sdist if kind == "sdist" else wheel_for(python)).as_uri()
    use(install(python, url, tmp_path, "cli"), "forest", "openmp", "cli", folder=tmp_path)


@pytest.mark.parametrize("python", PYTHONS)
def test_an_install_from_git_fits_a_forest(python, tmp_path):
    # It names no extra, since an older pip refuses `name[extra] @ git+file:///path`.
    use(install(python, f"git+{CHECKOUT.as_uri()}", tmp_path), "forest", "openmp", folder=tmp_path)


@pytest.mark.parametrize("extra", ["dask", "onnx", "plot"])
def test_an_extra_needs_no_other(extra, wheel_for, tmp_path):
    installed = install(PYTHONS[0], wheel_for(PYTHONS[0]).as_uri(), tmp_path, extra)
    use(installed, *(part for part in EXTRA_OF if EXTRA_OF[part] == extra), folder=tmp_path)


@pytest.mark.parametrize("extra", sorted(set(EXTRA_OF.values())))
def test_make_lowest_tries_the_versions_that_an_extra_declares(extra):
    assert set(EXTRAS[extra]) <= set(EXTRAS["dev"])


def test_a_build_without_openmp_warns_and_passes_the_thread_and_process_tests(sdist, tmp_path):
    target = tmp_path / "site"
    options = ("--verbose", "--no-deps", "--no-cache-dir", "--target", target)
    log = pip(sys.executable, "install", *options, sdist, folder=tmp_path, FASTFOREST_NO_OPENMP="1")
    assert "fastforest will run on one thread" in log.stdout

    def python(*arguments):
        return run(sys.executable, *arguments, folder=tmp_path, PYTHONPATH=str(target)).stdout

    assert "OpenMP: no" in python("-c", "import fastforest; fastforest.show_versions()")
    tests = [CHECKOUT / "tests" / f"test_{name}.py" for name in ("threads", "process", "progress")]
    print(python("-m", "pytest", "--quiet", "-o", f"pythonpath={target}", *tests))


@pytest.mark.parametrize("openmp", ["-fopenmp", "-fno-openmp"])
@pytest.mark.parametrize("command", COMPILERS.values(), ids=list(COMPILERS))
def test_the_c_headers_compile_elsewhere(command, openmp, tmp_path):
    compiler, *dialect = command.split()
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    package = CHECKOUT / "fastforest"
    cython = "".join(source.read_text() for source in package.rglob("*.p[xy][dx]"))
    # The other headers are parts of these.
    headers = [header for header in package.rglob("*.h") if f'extern from "{header.name}"' in cython]
    assert headers
    options = (openmp, "-fsyntax-only", "-Wall", "-Wno-unused", "-Werror", "-x", "c")
    run(compiler, *dialect, *options, *headers, folder=tmp_path)
