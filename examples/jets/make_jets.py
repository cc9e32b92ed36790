"""Makes an event file of top and QCD jets with Pythia 8. See docs/jets.md."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Annotated

import numpy as np
import pythia8mc
import typer

from garnet_edge.data.events import SHOWER, Events
from garnet_edge.data.files import write_events

CAPACITY = 32
RADIUS = 0.8
PT_LOW, PT_HIGH, PT_STEP = 550, 650, 10  # GeV
LARGEST_ETA = 2.0
ANTI_KT, TOP_QUARK = -1, 6

COLLISIONS = [
    "Print:quiet = on",
    "Random:setSeed = on",
    "Beams:eCM = 14000",
    "PartonLevel:MPI = off",  # The underlying event would take most of the time.
    # Wider than the jets' window, since radiation moves a jet's pT away from its parton's.
    f"PhaseSpace:pTHatMin = {PT_LOW - 50}",
    f"PhaseSpace:pTHatMax = {PT_HIGH + 50}",
]
TOP = ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on", "24:onMode = off", "24:onIfAny = 1 2 3 4 5"]
QCD = ["HardQCD:all = on"]


@dataclass(frozen=True)
class Jet:
    particles: np.ndarray
    pt: float
    mass: float
    is_top: bool
    collision: int

    @property
    def pt_bin(self) -> int:
        return int((self.pt - PT_LOW) // PT_STEP)


def features(particles: list[pythia8mc.Particle], axis: pythia8mc.Vec4) -> np.ndarray:
    """Delta eta, delta phi and the log of the pT share, for the hardest particles."""
    hardest = sorted(particles, key=lambda particle: -particle.pT())[:CAPACITY]
    eta, phi, pt = np.array([(particle.eta(), particle.phi(), particle.pT()) for particle in hardest]).T
    return np.column_stack([eta - axis.eta(), (phi - axis.phi() + np.pi) % (2 * np.pi) - np.pi, np.log(pt / axis.pT())])


def generate(is_top: bool, seed: int) -> Iterator[Jet]:
    """Of each collision's two leading jets, those in the window; without end."""
    pythia = pythia8mc.Pythia("", False)
    settings = [*COLLISIONS, *(TOP if is_top else QCD), f"Random:seed = {2 * seed + is_top + 1}"]
    if not (all(pythia.readString(setting) for setting in settings) and pythia.init()):
        raise RuntimeError("Pythia refused its settings.")
    finder = pythia8mc.SlowJet(ANTI_KT, RADIUS, PT_LOW, LARGEST_ETA + 2 * RADIUS)
    for collision in count():
        if not pythia.next():
            continue
        event = pythia.event
        finder.analyze(event)
        # Rows 5 and 6 are what the hard process made.
        tops = [event[event[row].iBotCopyId()].p() for row in (5, 6) if event[row].idAbs() == TOP_QUARK]
        for index in range(min(finder.sizeJet(), 2)):
            axis = finder.p(index)
            if axis.pT() >= PT_HIGH or abs(axis.eta()) > LARGEST_ETA:
                continue
            if is_top and not any(pythia8mc.REtaPhi(axis, top) < RADIUS / 2 for top in tops):
                continue
            particles = features([event[row] for row in finder.constituents(index)], axis)
            yield Jet(particles, axis.pT(), axis.mCalc(), is_top, 2 * collision + is_top)


def with_spectrum_of(model: list[Jet], candidates: Iterator[Jet]) -> Iterator[Jet]:
    """As many candidates in each pT bin as `model` has, so that pT says nothing of the class."""
    wanted = Counter(jet.pt_bin for jet in model)
    while wanted.total():
        jet = next(candidates)
        if wanted[jet.pt_bin]:
            wanted[jet.pt_bin] -= 1
            yield jet


def main(
    out: Annotated[Path, typer.Option(help="The .npz file to write.", dir_okay=False)],
    per_class: Annotated[int, typer.Option(help="Top jets, and as many QCD jets.", min=1)] = 5000,
    seed: Annotated[int, typer.Option(min=0, max=10**8)] = 0,
) -> None:
    """Make top and QCD jets with the same pT spectrum."""
    out.parent.mkdir(parents=True, exist_ok=True)
    tops = list(islice(generate(True, seed), per_class))
    jets = [*tops, *with_spectrum_of(tops, generate(False, seed))]
    hits = np.array([np.pad(jet.particles, [(0, CAPACITY - len(jet.particles)), (0, 0)]) for jet in jets], np.float32)
    columns = {name: np.array([getattr(jet, name) for jet in jets]) for name in ("is_top", "pt", "mass")}
    columns[SHOWER] = np.array([jet.collision for jet in jets])
    write_events(out, Events(hits, np.array([len(jet.particles) for jet in jets]), columns))
    print(f"Wrote {len(jets)} jets to {out}.")


if __name__ == "__main__":
    typer.run(main)
