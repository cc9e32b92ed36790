import shutil

import pytest


@pytest.fixture
def run_directory(smallest_run, tmp_path):
    """A copy of a trained run."""
    return shutil.copytree(smallest_run.path, tmp_path / "run")
