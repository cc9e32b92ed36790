"""The core's area and longest path by Yosys: each distinct module once, times its copies, or all in one flat run."""

import re
from pathlib import Path
from typing import Any

from garnet_edge.codegen import read_sources, templates
from garnet_edge.rtl.manifest import CORE, DELAYS, RtlManifest
from garnet_edge.rtl.yosys import Job, Synthesized, Yosys


class Synthesis:
    def __init__(self, project: Path) -> None:
        self.manifest = manifest = RtlManifest.read(project)
        texts = read_sources(project, manifest.sources)
        self.texts = {module: texts[manifest.source_of(module)] for module in (*manifest.modules, DELAYS)}
        self.yosys = Yosys(manifest.target, self.texts[DELAYS])
        self.surroundings = templates("garnet_edge.rtl").get_template("surroundings.v.jinja")

    def _job(self, module: str, flat: bool) -> Job:
        """The module behind registers, as in the whole design, so that its paths begin at a clock edge."""
        modules, prefix = self.manifest.modules, f"{self.manifest.project_name}_"
        text = "".join(self.texts[name] for name in (modules if flat else [module]))
        # Black boxes have names of their own, since the real modules may be in the same run.
        boxes = {} if flat else {f"box_{child}_in_{module}": child for child in modules[module].children}
        for box, child in boxes.items():
            text = re.sub(rf"\b{prefix}{child}\b", box, text)
        entries = {box: modules[child] for box, child in boxes.items()}
        top = f"around_{module}"
        text += self.surroundings.render(top=top, module=prefix + module, entry=modules[module], boxes=entries)
        return Job(top, text, frozenset(boxes))

    def _measure(self, modules: list[str], flat: bool) -> dict[str, Synthesized]:
        jobs = [self._job(module, flat) for module in modules]
        results = dict(zip(modules, self.yosys.synthesize(jobs, "Synthesizing" + " flat" * flat), strict=True))
        for module, result in results.items():
            result.usage["ff"] -= sum(self.manifest.modules[module].inputs.values())
        return results

    def modules(self) -> dict[str, Synthesized]:
        return self._measure(list(self.manifest.modules), flat=False)

    def entry(self, flat: bool = False) -> dict[str, Any]:
        """The `yosys` entry of a report. With `flat` it also has the figures of one run over the whole core."""
        results = self.modules()
        entry = {
            "source": "yosys",
            "tool": self.yosys.tool.release,
            "clock_ns": self.manifest.target.clock_ns,
            **self.manifest.hierarchy.totals({module: result.figures for module, result in results.items()}),
        }
        if "logic_ns" in entry:
            entry["slowest_module"] = max(results, key=lambda module: results[module].logic_ns or 0)
        entry["untimed_cells"] = sorted({kind for result in results.values() for kind in result.untimed})
        return entry | ({"flat": self._measure([CORE], flat=True)[CORE].figures} if flat else {})
