"""Output in any encoding, and without control characters."""

import io
import json
import logging
import sys
import tomllib
import warnings

import pytest

import pointprior
from pointprior import cli
from pointprior.cli import console
from pointprior.cli.application import create_application

ESCAPE = "\x1b"


@pytest.fixture
def run_with_encoding(monkeypatch):
    """A function that runs a command with strict streams in an encoding, and returns the exit code and the bytes."""

    def run_command(encoding, *arguments):
        stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            with pytest.raises(SystemExit) as exit_info:
                cli.main([str(argument) for argument in arguments])
        return exit_info.value.code, stream.buffer.getvalue()

    return run_command


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_help_of_every_command_prints_in_any_encoding(encoding, run_with_encoding):
    for command in create_application().registered_commands:
        exit_code, output = run_with_encoding(encoding, command.name, "--help")
        assert exit_code == 0
        assert output.startswith(f"Usage: pointprior {command.name}".encode())


def test_file_name_outside_the_encoding_is_escaped(unlabelled_cloud, run_with_encoding, tmp_path):
    source = tmp_path / "Łódź.las"
    pointprior.write(unlabelled_cloud.select(slice(2000)), source)
    exit_code, output = run_with_encoding("cp1252", "refine", source, tmp_path / "Łódź.laz")
    assert exit_code == 0
    assert r"\u0141ód\u017a.laz" in output.decode("cp1252")

    exit_code, output = run_with_encoding("cp1252", "refine", source, tmp_path / "Łódź.laz", "--overwrite", "--json")
    assert json.loads(output[output.index(b"{") :])["input"] == str(source)

    exit_code, output = run_with_encoding("cp1252", "refine", source, source)
    assert exit_code == 2
    assert r"\u0141ód\u017a.las" in output.decode("cp1252")


def test_redirected_knowledge_file_is_utf8(run_with_encoding):
    _, output = run_with_encoding("cp1252", "models", "hessigheim-simulated", "--knowledge")
    assert "points/m²" in tomllib.loads(output.decode("utf-8"))["description"]


def test_control_characters_in_class_names_are_not_printed(tile_path, run_cli, tmp_path):
    scheme_path = tmp_path / "scheme.toml"
    scheme_path.write_text(r'classes = [{ code = 0, name = "[bold]a\u001b[2J\u009b" }]')
    exit_code, stdout, _ = run_cli("evaluate", tile_path, "--truth", tile_path, "--scheme", scheme_path)
    assert exit_code == 0
    assert "[bold]a" in stdout
    assert not {ESCAPE, "\x9b"} & set(stdout)


@pytest.mark.parametrize("arguments", [[f"{ESCAPE}[2J.laz", "out.laz"], [f"--{ESCAPE}[2J"]], ids=["file", "option"])
def test_control_characters_in_arguments_are_escaped(arguments, run_cli):
    exit_code, _, stderr = run_cli("refine", *arguments)
    assert exit_code == 2
    assert r"\x1b[2J" in stderr
    assert ESCAPE not in stderr


@pytest.mark.filterwarnings("default")
def test_every_print_function_escapes_control_characters(capsys):
    text = f"{ESCAPE}[2J"
    with console.print_warnings():
        console.print_text(text)
        console.print_toml(text)
        console.print_table([text], [[text]])
        console.print_error(text)
        console.print_note(text)
        warnings.warn(text, stacklevel=1)
    stdout, stderr = capsys.readouterr()
    assert stdout.count(r"\x1b[2J") == 4
    assert stderr.count(r"\x1b[2J") == 3
    assert ESCAPE not in stdout + stderr


def test_logged_warning_and_equal_note_print_once(capsys):
    with console.print_warnings():
        logging.getLogger("pointprior.io").warning("%s: skipped", "a.txt")
        console.print_note("a.txt: skipped")
    assert capsys.readouterr().err == "note: a.txt: skipped\n"
