"""How values lie in the words that enter and leave the Verilog."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Self

import numpy as np
from pydantic import BaseModel

from garnet_edge.fixed_point import FixedPoint
from garnet_edge.hardware.netlist import InputScaling, Port
from garnet_edge.hardware.schedule import TAG_BITS
from garnet_edge.hardware.stages import Design
from garnet_edge.saturation import Saturation


def whole_bytes(bits: int) -> int:
    return -(-bits // 8) * 8


def _digits(numbers: np.ndarray, width: int) -> np.ndarray:
    """Adds a last axis of bits, the lowest first."""
    octets = numbers.astype("<i8")[..., None].view(np.uint8)[..., : whole_bytes(width) // 8]
    return np.unpackbits(octets, axis=-1, count=width, bitorder="little")


def _number(digits: np.ndarray, signed: bool = False) -> np.ndarray:
    weights = 1 << np.arange(digits.shape[-1], dtype=np.int64)
    weights[-1] *= -1 if signed else 1
    return digits @ weights


def hex_lines(*columns: np.ndarray) -> bytes:
    """Each column is [words, bits]."""
    octets = (np.packbits(column, axis=-1, bitorder="little")[:, ::-1] for column in columns)
    texts = [np.frombuffer(it.tobytes().hex().encode(), np.uint8).reshape(len(it), 2 * it.shape[1]) for it in octets]
    lines = np.hstack([np.pad(text, [(0, 0), (0, 1)], constant_values=ord(" ")) for text in texts])
    lines[:, -1] = ord("\n")
    return lines.tobytes()


def read_hex_lines(text: str) -> np.ndarray:
    lines = text.split()
    octets = np.frombuffer(bytes.fromhex("".join(line.zfill(len(line) + len(line) % 2) for line in lines)), np.uint8)
    return np.unpackbits(octets.reshape(len(lines), -1)[:, ::-1], axis=-1, bitorder="little")


class Row(BaseModel):
    """One hit's values or one event's, the first in the lowest bits."""

    per_hit: bool
    formats: list[FixedPoint]

    @classmethod
    def of(cls, port: Port) -> Self:
        return cls(per_hit=port.per_hit, formats=[wire.format for wire in port.wires])

    @property
    def offsets(self) -> list[int]:
        return [0, *accumulate(form.width for form in self.formats)]

    @property
    def width(self) -> int:
        return self.offsets[-1]

    def pack(self, values: np.ndarray) -> np.ndarray:
        parts = [_digits(values[..., n] / form.step, form.width) for n, form in enumerate(self.formats)]
        return np.concatenate(parts, axis=-1)

    def unpack(self, digits: np.ndarray) -> np.ndarray:
        parts = np.split(digits, self.offsets[1:-1], axis=-1)
        return np.stack([_number(x, form.signed) * form.step for x, form in zip(parts, self.formats, strict=True)], -1)


class Interface(BaseModel):
    """The wrapper's words are {tuser, tdata} going in, and {tlast, tuser, tdata} coming out."""

    capacity: int
    lanes: int
    beats: int
    count_bits: int
    scaling: InputScaling
    input: Row
    outputs: dict[str, Row]
    # False in projects that were written when `out_saturated` covered only the inputs.
    flags_outputs: bool = False

    @classmethod
    def of(cls, design: Design) -> Self:
        netlist = design.netlist
        return cls(
            capacity=netlist.capacity,
            lanes=design.lanes,
            beats=design.beats,
            count_bits=netlist.count.format.width,
            scaling=netlist.scaling,
            input=Row.of(netlist.input),
            outputs={port.name: Row.of(port) for port in netlist.outputs},
            flags_outputs=True,
        )

    def port_bits(self, row: Row) -> int:
        return row.width * (self.lanes if row.per_hit else 1)

    def shape_of(self, row: Row) -> tuple[int, ...]:
        return (self.capacity, len(row.formats)) if row.per_hit else (len(row.formats),)

    @property
    def input_bits(self) -> int:
        return self.port_bits(self.input) + self.lanes + self.count_bits

    @property
    def output_offsets(self) -> list[int]:
        return [0, *accumulate(self.port_bits(row) for row in self.outputs.values())]

    @property
    def output_bits(self) -> int:
        return self.output_offsets[-1]

    @property
    def output_beats(self) -> int:
        return self.beats if any(row.per_hit for row in self.outputs.values()) else 1

    def _in_beats(self, digits: np.ndarray) -> np.ndarray:
        """[events, capacity, bits] as [events, beats, bits of all lanes]."""
        padded = np.pad(digits, [(0, 0), (0, self.beats * self.lanes - self.capacity), (0, 0)])
        return padded.reshape(len(digits), self.beats, -1)

    def input_words(
        self, hits: np.ndarray, counts: np.ndarray, first: int = 0, marks_inputs: bool = True
    ) -> np.ndarray:
        """An event's tag is its number, from `first`. Padding is sent as it is: the firmware must ignore it.

        Unless `marks_inputs`, `in_saturated` is tied low.
        """
        words = np.zeros((len(hits), self.beats, whole_bytes(self.input_bits) + TAG_BITS), np.uint8)
        formats = self.input.formats
        values = self.scaling.steps(hits, formats) * [form.step for form in formats]
        marked = self.scaling.saturated(hits, formats) & marks_inputs
        rows = np.concatenate([self._in_beats(self.input.pack(values)), self._in_beats(marked[..., None])], axis=-1)
        words[..., : rows.shape[-1]] = rows
        words[:, 0, rows.shape[-1] : self.input_bits] = _digits(counts, self.count_bits)
        words[:, 0, -TAG_BITS:] = _digits(first + np.arange(len(hits)), TAG_BITS)
        return words.reshape(-1, words.shape[-1])

    def compute_expected_flag(self, counts: np.ndarray, saturation: Saturation) -> np.ndarray:
        """Return each event's `out_saturated`."""
        return saturation.inputs | (counts > self.capacity) | (saturation.outputs & self.flags_outputs)

    def output_words(
        self, outputs: Mapping[str, np.ndarray], saturated: np.ndarray, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The words that must come out, and which of their bits count."""
        data_bits = whole_bytes(self.output_bits)
        words = np.zeros((len(saturated), self.output_beats, data_bits + TAG_BITS + 2), np.uint8)
        counted = np.zeros_like(words)
        for (name, row), start in zip(self.outputs.items(), self.output_offsets, strict=False):
            digits = row.pack(outputs[name])
            for target, source in ((words, digits), (counted, np.ones_like(digits))):
                field = target[..., start : start + self.port_bits(row)]
                if row.per_hit:
                    field[...] = self._in_beats(source)
                else:
                    field[:, -1] = source
        words[:, -1, data_bits:-2] = _digits(first + np.arange(len(saturated)), TAG_BITS)
        words[:, -1, -2], words[:, -1, -1] = saturated, 1
        counted[:, -1, data_bits:] = counted[..., -1] = 1
        return words.reshape(-1, words.shape[-1]), counted.reshape(-1, words.shape[-1])

    def read_words(self, digits: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """The outputs, the tags and the saturation flags."""
        words = digits.reshape(-1, self.output_beats, digits.shape[-1])
        outputs = {}
        for (name, row), start in zip(self.outputs.items(), self.output_offsets, strict=False):
            field = words[..., start : start + self.port_bits(row)]
            rows = field.reshape(len(words), -1, row.width)[:, : self.capacity] if row.per_hit else field[:, -1]
            outputs[name] = row.unpack(rows)
        user = words[:, -1, whole_bytes(self.output_bits) :]
        return outputs, _number(user[:, :TAG_BITS]), user[:, TAG_BITS].astype(bool)
