import gc
import os
from pathlib import Path

import pytest
from support import planted_counts

from anypca._cli.main import run


def pytest_collection():
    """Nearly all that the imports make lasts, so a search for garbage would find little."""
    gc.disable()


def pytest_collection_finish():
    """Spares the garbage collector from visiting every library and test again and again."""
    gc.freeze()
    # Full passes still visit what is imported later, such as numba and PyTorch, so they are rare.
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    gc.enable()


def pytest_sessionfinish():
    """Triton reports what is still frozen at exit as leaked."""
    gc.unfreeze()


@pytest.fixture(scope="session")
def public():
    """The folder that holds data/ and reference/."""
    folder = os.environ.get("ANYPCA_DATA")
    if not folder:
        pytest.skip("ANYPCA_DATA is not set")
    return Path(folder)


@pytest.fixture
def counts():
    return planted_counts()


@pytest.fixture
def command(capsys):
    """Runs anypca in this process, and returns its status, output and errors."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call
