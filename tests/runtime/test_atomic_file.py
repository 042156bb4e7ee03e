import errno
import os
import platform
import subprocess
import sys

import pytest

from pointprior.runtime.atomic_file import (
    check_output_path,
    check_output_paths,
    create_temporary_path,
    open_atomic_output,
    remove_stale_temporary_files,
    translate_write_errors,
    write_text_atomically,
)
from pointprior.runtime.errors import OutputError, StorageError

WRITER_SCRIPT = """
import sys
from pathlib import Path
from pointprior.runtime.atomic_file import open_atomic_output

with open_atomic_output(Path(sys.argv[1]), False) as stream:
    stream.write(b"complete")
    print("writing", flush=True)
    sys.stdin.readline()
"""


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def start_writer(path):
    """Start a process that holds `path`'s temporary file open until it receives a line."""
    command = [sys.executable, "-c", WRITER_SCRIPT, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "writing\n"
    return process


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "input.laz"
    path.write_bytes(b"points")
    return path


@pytest.mark.parametrize("name", ["output.txt", "Ł" * 120 + ".txt"], ids=["short name", "long name"])
def test_output_appears_only_after_success(tmp_path, name):
    with open_atomic_output(tmp_path / name, False) as stream:
        stream.write(b"content")
        assert not (tmp_path / name).exists()
    assert (tmp_path / name).read_bytes() == b"content"
    assert list_file_names(tmp_path) == [name]


def test_failed_write_keeps_existing_file(input_path):
    with pytest.raises(ZeroDivisionError), open_atomic_output(input_path, True) as stream:
        stream.write(b"partial" * (1 // 0))
    assert input_path.read_bytes() == b"points"
    assert list_file_names(input_path.parent) == ["input.laz"]


def test_existing_file_is_replaced_only_with_overwrite(input_path):
    with pytest.raises(OutputError, match="--overwrite"):
        write_text_atomically(input_path, "new", overwrite=False)
    write_text_atomically(input_path, "new", overwrite=True)
    assert input_path.read_text() == "new"


def test_file_created_during_write_is_not_replaced(tmp_path):
    path = tmp_path / "output.txt"
    with pytest.raises(OutputError, match="already exists"), open_atomic_output(path, False):
        path.write_text("other run")
    assert path.read_text() == "other run"


@pytest.mark.parametrize("alias_kind", ["same", "relative", "symbolic link", "hard link", "directory link"])
def test_output_cannot_replace_input(input_path, tmp_path, monkeypatch, alias_kind):
    monkeypatch.chdir(tmp_path)
    alias = tmp_path / "alias.laz"
    match alias_kind:
        case "same":
            alias = input_path
        case "relative":
            alias = input_path.relative_to(tmp_path)
        case "symbolic link":
            alias.symlink_to(input_path)
        case "hard link":
            alias.hardlink_to(input_path)
        case "directory link":
            (tmp_path / "link").symlink_to(tmp_path, target_is_directory=True)
            alias = tmp_path / "link" / input_path.name
    with pytest.raises(OutputError, match="is the input"):
        check_output_path(alias, True, [None, object(), "default", str(input_path)])
    with pytest.raises(OutputError, match="is the input"):
        check_output_path(input_path, True, [alias])


def test_case_variant_is_rejected_only_if_it_is_same_file(input_path):
    variant = input_path.with_name("INPUT.LAZ")
    if variant.exists():  # The file system ignores case.
        with pytest.raises(OutputError, match="is the input"):
            check_output_path(variant, True, [input_path])
    else:
        check_output_path(variant, True, [input_path])
    assert list_file_names(input_path.parent) == ["input.laz"]


def test_two_outputs_must_be_distinct(tmp_path):
    with pytest.raises(OutputError, match="two outputs"):
        check_output_paths([tmp_path / "report", None, str(tmp_path / "report")], overwrite=True)


def test_invalid_output_path_is_usage_error(tmp_path):
    for path, message in {tmp_path: "is a directory", tmp_path / "missing" / "a.laz": "does not exist"}.items():
        with pytest.raises(OutputError, match=message) as error_info:
            check_output_path(path, True)
        assert error_info.value.exit_code == 2


def test_full_disk_has_exit_code_1(tmp_path):
    with pytest.raises(StorageError, match="free space") as error_info, translate_write_errors(tmp_path / "a.laz"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert error_info.value.exit_code == 1


def test_write_error_wrapped_by_encoder_is_storage_error(tmp_path):
    resource = pytest.importorskip("resource")

    def encode_to_stream(stream):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, original_limits[1]))
        try:
            stream.write(bytes(1 << 20))
        except OSError:
            raise RuntimeError("the encoder failed") from None
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    with pytest.raises(StorageError, match="free space"), open_atomic_output(tmp_path / "a.laz", False) as stream:
        encode_to_stream(stream)
    assert list_file_names(tmp_path) == []


def test_cleanup_keeps_temporary_file_of_running_process(tmp_path):
    with start_writer(tmp_path / "a.laz") as process:
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        remove_stale_temporary_files(tmp_path)
        process.communicate("finish\n")
    assert (tmp_path / "a.laz").read_bytes() == b"complete"
    assert list_file_names(tmp_path) == ["a.laz"]


def test_cleanup_keeps_temporary_file_of_own_process(tmp_path):
    with open_atomic_output(tmp_path / "a.laz", False) as stream:
        stream.write(b"complete")
        remove_stale_temporary_files(tmp_path)
    assert (tmp_path / "a.laz").read_bytes() == b"complete"


def test_cleanup_removes_files_of_killed_process(tmp_path):
    with start_writer(tmp_path / "a.laz") as process:
        process.kill()
    leftover_names = list_file_names(tmp_path)
    assert leftover_names
    remove_stale_temporary_files(tmp_path, "a.la")
    assert list_file_names(tmp_path) == leftover_names
    remove_stale_temporary_files(tmp_path, "a.laz")
    assert list_file_names(tmp_path) == []


def test_cleanup_keeps_recent_file_of_other_host_and_unrelated_files(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "node", lambda: "another host")
        remote_path = create_temporary_path(tmp_path / "a.laz")
    remote_path.touch()
    (tmp_path / ".download.partial").touch()
    remove_stale_temporary_files(tmp_path)
    assert remote_path.exists()
    os.utime(remote_path, (0, 0))
    remove_stale_temporary_files(tmp_path)
    assert list_file_names(tmp_path) == [".download.partial"]
