"""`design.json`: what simulation and synthesis need to know of the Verilog, without converting it again."""

from pathlib import Path

from pydantic import BaseModel

from garnet_edge.codegen import MANIFEST, ProjectManifest, digest_of
from garnet_edge.hardware.estimate import Hierarchy
from garnet_edge.rtl.ports import Interface

DELAYS = "delays"
CORE, WRAPPER = "core", "axis"


class ModuleEntry(BaseModel):
    """The width of each port but the clock, and the modules that it instantiates."""

    inputs: dict[str, int]
    outputs: dict[str, int]
    children: list[str]


class RtlManifest(ProjectManifest):
    """`modules` and `hierarchy` describe the core. A module's name in Verilog begins with the project's."""

    model_hash: str
    latency_cycles: int
    interval_cycles: int
    interface: Interface
    modules: dict[str, ModuleEntry]
    hierarchy: Hierarchy

    def source_of(self, module: str) -> str:
        return f"src/{self.project_name}_{module}.v"

    @property
    def sources(self) -> list[str]:
        return [self.source_of(module) for module in (WRAPPER, *self.modules, DELAYS)]

    @property
    def testbench(self) -> str:
        return f"sim/{self.project_name}_testbench.sv"


def project_digest(project: Path) -> str:
    return digest_of(project, [MANIFEST, *RtlManifest.read(project).sources])
