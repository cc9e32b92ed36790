import pytest

from tests.compatibility.archive import extract_released_directories


@pytest.fixture
def released(tmp_path):
    return extract_released_directories(tmp_path)
