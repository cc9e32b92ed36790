"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft beside `path`, with the same suffix, which takes its place if the block succeeds."""
    draft = path.with_name(f".{path.stem}.{os.getpid()}.{threading.get_native_id()}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_temporary_file(path: Path) -> bool:
    """Whether `path` is named like a temporary file of `replacing`."""
    return bool(re.fullmatch(r"\..+\.\d+\.\d+(\.\w+)?", path.name))


@contextmanager
def replacing_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Drafts that take their places, in this order, only once all are written."""
    with ExitStack() as stack:
        yield [stack.enter_context(replacing(path)) for path in reversed(paths)][::-1]


def write_texts(texts: Mapping[Path, str]) -> None:
    with replacing_together(list(texts)) as drafts:
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.write_text(text, encoding="utf-8")


def write_text(path: Path, text: str) -> None:
    write_texts({path: text})


def write_tree(folder: Path, files: Mapping[Path, bytes]) -> None:
    """In their order. The names may come from another machine, and must stay inside the folder."""
    for name, content in files.items():
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"{name} does not lie inside its folder.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], compress: bool = False) -> None:
    """An npz file. Unlike `np.savez`, it keeps the path as given and takes any names, even `file`."""
    with (
        replacing(path) as draft,
        ZipFile(draft, "w", ZIP_DEFLATED if compress else ZIP_STORED, compresslevel=1) as archive,
    ):
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asanyarray(values), allow_pickle=False)
