import tarfile
from pathlib import Path

from garnet_edge.hls.project import with_headers


def extract_released_directories(directory):
    """Unpack `released.tar.xz`, which `make_fixtures.py` describes, and restore AMD's headers."""
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    for name, text in with_headers({}).items():
        header = directory / "run/hls" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(text, encoding="utf-8")
    return directory
