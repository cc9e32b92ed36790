"""Renders a design as the files of an hls4ml project. Writing them is a separate step."""

import io
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from garnet_edge.codegen import MANIFEST, Vectors, identifier, templates
from garnet_edge.digests import hash_text
from garnet_edge.errors import ConfigError
from garnet_edge.fixed_point import FixedPoint, index_bits
from garnet_edge.hardware.estimate import estimate
from garnet_edge.hardware.names import validate_identifier
from garnet_edge.hardware.netlist import Gather, Matvec, Search, key_format, neutral
from garnet_edge.hardware.schedule import Schedule
from garnet_edge.hardware.target import Target
from garnet_edge.hls.dataflow import Dataflow
from garnet_edge.hls.kernels import cut, kernel_source
from garnet_edge.hls.manifest import Manifest, probes
from garnet_edge.sorting_network import merging_network, selection_network

# Stands for the design's digest until all sources are rendered.
DIGEST_PLACEHOLDER = "@DIGEST@"
DIGEST_LENGTH = 12

# In a folded search: more than the cycles that merging with the nearest so far can take.
HITS_IN_TURN = 8

FILES = {
    "firmware/{name}.cpp": "top.cpp",
    "firmware/{name}.h": "top.h",
    "firmware/bits.h": "bits.h",
    "firmware/kernels.h": "kernels.h",
    "firmware/weights.h": "weights.h",
    "{name}_host.h": "host.h",
    "{name}_bridge.cpp": "bridge.cpp",
    "{name}_test.cpp": "test.cpp",
    "build_prj.tcl": "build_prj.tcl",
    "project.tcl": "project.tcl",
    "vivado_synth.tcl": "vivado_synth.tcl",
}


@dataclass(frozen=True)
class ProjectSettings:
    name: str
    target: Target
    clock_uncertainty: str = "27%"
    version: str = "1.0.0"
    namespace: str | None = None

    def __post_init__(self) -> None:
        # All of these are written into Tcl or C++.
        for argument, value in (("project_name", self.name), ("namespace", self.namespace)):
            try:
                if value is not None:
                    validate_identifier(str(value))
            except ValueError as error:
                raise ConfigError(f"{argument} {error}; got {value!r}.") from None
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?(%|ns)?", self.clock_uncertainty):
            raise ConfigError(f"clock_uncertainty must be like '27%' or '1.2ns'; got {self.clock_uncertainty!r}.")
        if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", self.version):
            raise ConfigError(f"version must be like '1.0.0'; got {self.version!r}.")

    @property
    def public_namespace(self) -> str:
        """The default has a prefix, because C++ does not allow a namespace and the top function to share a name."""
        return self.namespace or f"garnet_edge_{self.name}"


def _ap_type(form: FixedPoint) -> str:
    return f"ap_{'' if form.signed else 'u'}int<{form.width}>"


def _narrowest_holding(values: np.ndarray) -> FixedPoint:
    return FixedPoint.covering(min(int(values.min()), -1), int(values.max()), 1)


def testbench_rows(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A row for each event: all its hits, then the count."""
    return np.column_stack([hits.reshape(len(hits), -1), counts])


def _table_text(rows: np.ndarray) -> str:
    text = io.StringIO()
    np.savetxt(text, rows + 0.0, fmt="%.17g")
    return text.getvalue()


def render(plan: Schedule, settings: ProjectSettings, vectors: Vectors) -> dict[str, str]:
    """Each file's text by its path in the project."""
    design, netlist = plan.design, plan.design.netlist
    # The digest keeps the symbols of two designs apart even if both have the same name.
    namespace = f"{settings.public_namespace}_{DIGEST_PLACEHOLDER}"
    manifest = Manifest.of(netlist, settings.name, namespace, settings.target, estimate(plan, settings.target))
    environment = templates("garnet_edge.hls")
    environment.filters |= {"ap_type": _ap_type, "lookup": lambda key, names: names[key]}
    for test, kind in (("search", Search), ("gather", Gather), ("matvec", Matvec)):
        environment.tests[test] = lambda step, kind=kind: isinstance(step, kind)
    environment.globals |= {
        "settings": settings,
        "namespace": namespace,
        "design": design,
        "netlist": netlist,
        "dataflow": Dataflow(plan),
        "manifest": manifest,
        "probes": probes(netlist),
        "step_names": {step: f"k{number}_{identifier(step.layer)}" for number, step in enumerate(netlist.steps)},
        "channel_names": {channel: f"channel{number}" for number, channel in enumerate(design.channels)},
        "port_names": {port: f"out{number}_{identifier(port.name)}" for number, port in enumerate(netlist.outputs)},
        "cut": cut,
        "hits_in_turn": HITS_IN_TURN,
        "index_bits": index_bits,
        "kernel_source": kernel_source,
        "key_format": key_format,
        "merging_network": merging_network,
        "narrowest_holding": _narrowest_holding,
        "neutral": neutral,
        "selection_network": selection_network,
    }
    files = {
        path.format(name=settings.name): environment.get_template(f"{template}.jinja").render()
        for path, template in FILES.items()
        if template != "weights.h" or design.fold > 1
    }
    digest = hash_text("".join(text for path, text in files.items() if not path.endswith(".tcl")))[:DIGEST_LENGTH]
    files[MANIFEST] = manifest.model_dump_json() + "\n"
    files = {path: text.replace(namespace, f"{settings.public_namespace}_{digest}") for path, text in files.items()}
    return files | {
        "tb_data/tb_input_features.dat": _table_text(testbench_rows(vectors.hits, vectors.counts)),
        "tb_data/tb_output_predictions.dat": _table_text(vectors.expected),
        "tb_data/tb_output_saturation.dat": _table_text(np.column_stack(vectors.saturation)),
    }


def with_headers(files: dict[str, str]) -> dict[str, str]:
    """Adds AMD's open headers, which hls4ml carries."""
    hls4ml = find_spec("hls4ml")
    assert hls4ml and hls4ml.origin
    folder = Path(hls4ml.origin).parent / "templates" / "vivado"
    headers = (path for path in (folder / "ap_types").rglob("*") if path.is_file())
    return files | {f"firmware/{path.relative_to(folder)}": path.read_text(encoding="utf-8") for path in headers}
