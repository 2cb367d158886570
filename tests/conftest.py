import os

import pytest
from hypothesis import settings

from jaxkd import cli
from jaxkd import train
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["JAXKD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def tiles(tmp_path):
    return support.write_tiles(tmp_path / "tiles")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished run, for tests that only read it: its tiles and its workdir."""
    folder = tmp_path_factory.mktemp("finished")
    tiles = support.write_tiles(folder / "tiles")
    train(support.config(tiles), folder / "run")
    return tiles, folder / "run"


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail with one line, and gives that line."""

    def run(*arguments):
        capsys.readouterr()
        assert cli.main([str(each) for each in arguments]) == 1
        error = capsys.readouterr().err
        assert "Traceback" not in error
        assert error.splitlines()[-1].startswith("jaxkd: error: ")
        return error.splitlines()[-1]

    return run
