import os
from pathlib import Path

import pytest

import pointprior
from support.clouds import clear_labels
from support.environment import REPOSITORY_ROOT, skip_or_fail


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real point clouds."""
    default_directory = REPOSITORY_ROOT.parent / "shared" / "data"
    directory = Path(os.environ.get("POINTPRIOR_DATA", default_directory)).resolve()
    if not directory.is_dir():
        skip_or_fail(f"{directory} does not exist; set POINTPRIOR_DATA to the directory of real data")
    return directory


@pytest.fixture(scope="session")
def simulated_truth():
    """A simulated cloud with its true labels and the probabilities of a simulated classifier."""
    return pointprior.simulate(30_000, seed=5, probabilities=True)


@pytest.fixture(scope="session")
def unlabelled_cloud(simulated_truth):
    """`simulated_truth` with every label set to 0."""
    return clear_labels(simulated_truth)


@pytest.fixture(scope="session")
def tile_path(unlabelled_cloud, tmp_path_factory):
    """A LAZ file of `unlabelled_cloud`."""
    path = tmp_path_factory.mktemp("tile") / "tile.laz"
    pointprior.write(unlabelled_cloud, path)
    return path


@pytest.fixture
def run_cli(capsys):
    """A function that runs the command line in this process, and returns its exit code, stdout and stderr."""
    from pointprior import cli

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            cli.main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return exit_info.value.code, captured.out, captured.err

    return run_command
