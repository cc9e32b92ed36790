"""Test vectors for a board's links."""

from pathlib import Path

import numpy as np

from garnet_edge.atomic import replacing_together
from garnet_edge.data.files import Files
from garnet_edge.digests import DIGEST_RECORD, DigestRecord, hash_file
from garnet_edge.errors import ConfigError, RunError
from garnet_edge.progress import progress
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.rtl.ports import hex_lines
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.outputs import require_replaceable
from garnet_edge.runs.predict import list_input_files, load_predictor

FILES = ("input.hex", "expected.hex", "mask.hex")


def _on_links(words: np.ndarray, link_bits: int) -> bytes:
    links = -(-words.shape[1] // link_bits)
    return hex_lines(*np.split(np.pad(words, [(0, 0), (0, links * link_bits - words.shape[1])]), links, axis=1))


def _is_pattern_file(path: Path) -> bool:
    return DigestRecord.load(path.parent).is_unmodified(path.parent, path.name)


def write_patterns(
    run: RunFolder, data: Files | None, out: Path, link_bits: int = 64, most: int | None = None, overwrite: bool = False
) -> int:
    """The wrapper's words for some events, by default the test events. Returns their number.

    A file in `out` is replaced only if `write_patterns` wrote it, or with `overwrite`; never if it is a run's.
    """
    if link_bits % 8 or link_bits < 8:
        raise ConfigError(f"A link word must be whole bytes; got {link_bits} bits.")
    if out.exists() and not out.is_dir():
        raise RunError(f"{out} exists and is not a directory. Choose another --out.")
    if DigestRecord.load(out).project_name:
        raise RunError(f"{out} is a firmware project. Choose another --out.")
    for name in FILES:
        require_replaceable(out / name, overwrite, list_input_files(run, data), _is_pattern_file)
    events = run.events(data, with_targets=False).take(slice(most))
    simulate, io = load_predictor(run, "csim"), RtlManifest.read(run.rtl).interface
    run.require_unreplaced()
    out.mkdir(parents=True, exist_ok=True)
    with (
        replacing_together([out / name for name in (*FILES, DIGEST_RECORD)]) as (*drafts, record_path),
        progress("Writing", len(events)) as advance,
    ):
        for draft in drafts:
            draft.write_bytes(b"")
        for rows in events.steps() if len(events) else ():
            hits, counts = events.hits[rows], events.counts[rows]
            outputs, saturation = simulate(hits, counts)
            results = io.output_words(outputs, io.compute_expected_flag(counts, saturation), rows.start)
            for draft, words in zip(drafts, (io.input_words(hits, counts, rows.start), *results), strict=True):
                with draft.open("ab") as file:
                    file.write(_on_links(words, link_bits))
            advance(len(hits))
        record = DigestRecord(digests=dict(zip(FILES, map(hash_file, drafts), strict=True)))
        record_path.write_text(record.serialize(), encoding="utf-8")
    return len(events)
