"""`save` replaces a file in one step, and otherwise treats it as `open` would."""

import errno
import os
import stat

import pytest

import fastforest
from fastforest import DecisionTreeRegressor

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and limits")


def model_of(value):
    return DecisionTreeRegressor().fit([[0]], [value])


def value_in(path):
    return fastforest.load(path).predict([[0]])[0]


@pytest.fixture
def path(tmp_path):
    model_of(1).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_second_save_replaces_the_first_and_leaves_nothing_else(path):
    model_of(2).save(str(path))
    assert value_in(str(path)) == 2
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("step", ["fastforest._storage.container.Writer.finish", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError(), OSError(errno.ENOSPC, "No space")])
def test_a_save_that_fails_leaves_the_earlier_file(path, step, error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(step, fail)
    with pytest.raises(type(error)):
        model_of(2).save(path)
    assert value_in(path) == 1
    assert list(path.parent.iterdir()) == [path]


def test_the_whole_file_is_on_the_disk_before_it_takes_the_name(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, value_in(path))))
    model_of(2).save(path)
    assert synced[0] == (path.stat().st_size, 1)


def test_a_bad_path_gives_the_usual_error_with_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        model_of(1).save(tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError, match="absent"):
        fastforest.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        model_of(1).save(tmp_path)


@posix
def test_the_longest_name_can_be_used(tmp_path):
    model_of(1).save(tmp_path / ("m" * os.pathconf(tmp_path, "PC_NAME_MAX")))


@posix
def test_a_new_file_has_the_usual_permissions_and_an_earlier_one_keeps_its_own(path):
    (path.parent / "plain").touch()
    assert path.stat().st_mode == (path.parent / "plain").stat().st_mode
    path.chmod(0o640)
    model_of(2).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_read_only_file_is_not_replaced(path):
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        model_of(2).save(path)


@posix
def test_a_symbolic_link_is_followed(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    model_of(2).save(link)
    assert link.is_symlink()
    assert value_in(path) == 2


@posix
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="ordinary file"):
        model_of(1).save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
