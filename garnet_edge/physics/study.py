"""Turn-on curves, resolutions, and the decisions on which float and firmware disagree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from garnet_edge.data.events import SHOWER
from garnet_edge.physics.bootstrap import Bootstrap, Measurement
from garnet_edge.physics.classification import Ranking
from garnet_edge.physics.curves import Bins, Curve
from garnet_edge.physics.figures import Outputs, response
from garnet_edge.physics.settings import Trigger

TURN_ON_BINS = 15
RESOLUTION_BINS = 6
MOST_LISTED_FLIPS = 1000


class Flip(BaseModel):
    event: int
    shower: str
    truth: float
    float_output: float
    firmware_output: float


class Flips(BaseModel):
    """`events` are those on which the two outputs lie furthest apart."""

    cut: str
    lost: int
    gained: int
    share: Measurement
    events: list[Flip]


class Panel(BaseModel):
    """Curves against the true value of output `against`: by label, then by engine."""

    title: str
    against: str
    quantity: str
    curves: dict[str, dict[str, Curve]]


class Study(BaseModel):
    turn_on: list[Panel]
    resolution: list[Panel]
    flips: list[Flips]


@dataclass(frozen=True)
class _Cut:
    """One decision, taken by every engine at the same value."""

    output: str
    label: str
    passes: dict[str, np.ndarray]


def _cuts(name: str, task: str, trigger: Trigger, engines: Outputs, truth: np.ndarray) -> Iterator[_Cut]:
    if task == "regression":
        quartiles = (float(f"{value:.2g}") for value in np.quantile(truth, [0.25, 0.5, 0.75]))
        for threshold in dict.fromkeys(trigger.thresholds or quartiles):
            yield _Cut(name, f"{name} > {threshold:g}", {engine: x > threshold for engine, x in engines.items()})
    elif len(np.unique(truth)) == 2:
        ranking = Ranking(engines["float"], truth, trigger.signal)
        for rejection in trigger.rejections:
            cut = ranking.cut(rejection)
            label = f"{name} {'>' if trigger.signal else '<'} {cut:.3g} (rejection {rejection:g})"
            yield _Cut(name, label, {engine: ranking.passes(x, cut) for engine, x in engines.items()})


def _flips(cut: _Cut, engines: Outputs, truth: Outputs, bootstrap: Bootstrap) -> Flips:
    before, after = cut.passes["float"], cut.passes["firmware"]
    flipped = np.flatnonzero(before != after)
    gaps = np.abs(engines["firmware"] - engines["float"])[flipped]
    events = [
        Flip(
            event=event,
            shower=str(truth[SHOWER][event]),
            truth=float(truth[cut.output][event]),
            float_output=engines["float"][event],
            firmware_output=engines["firmware"][event],
        )
        for event in flipped[np.argsort(-gaps, kind="stable")[:MOST_LISTED_FLIPS]]
    ]
    (share,) = bootstrap.measure(partial(np.average, before != after, None))
    share = share.add_binomial_interval(bootstrap.count_independent_events())
    lost = int(before[flipped].sum())
    return Flips(cut=cut.label, lost=lost, gained=len(flipped) - lost, share=share, events=events)


def _turn_on(title: str, against: str, bins: Bins, cuts: list[_Cut]) -> Panel:
    curves = {cut.label: {engine: bins.efficiency(passes) for engine, passes in cut.passes.items()} for cut in cuts}
    return Panel(title=title, against=against, quantity="efficiency", curves=curves)


def _resolution(name: str, selections: Mapping[str, Bins], engines: Outputs, truth: np.ndarray) -> Iterator[Panel]:
    pairs = {
        label: {engine: bins.scale_and_resolution(response(x, truth)) for engine, x in engines.items()}
        for label, bins in selections.items()
    }
    for part, (title, quantity) in enumerate((("Scale", "median response"), ("Resolution", "68% half-width / median"))):
        curves = {label: {engine: pair[part] for engine, pair in each.items()} for label, each in pairs.items()}
        yield Panel(title=f"{title} of {name}", against=name, quantity=quantity, curves=curves)


def study(tasks: Mapping[str, str], trigger: Trigger, predictions: Mapping[str, Outputs], truth: Outputs) -> Study:
    """`predictions` has the engines `float` and `firmware` among its keys."""
    bootstrap = Bootstrap(truth[SHOWER])
    engines = {
        name: {engine: outputs[name].reshape(-1) for engine, outputs in predictions.items()}
        for name in tasks
        if name in truth and tasks[name] in ("regression", "classification")
    }
    cuts = {name: list(_cuts(name, tasks[name], trigger, engines[name], truth[name])) for name in engines}
    classifiers = [name for name in engines if tasks[name] == "classification" and cuts[name]]
    everything = np.ones(len(truth[SHOWER]), bool)

    flips = [_flips(cut, engines[name], truth, bootstrap) for name in engines for cut in cuts[name]]
    result = Study(turn_on=[], resolution=[], flips=flips)
    for name in (name for name in engines if tasks[name] == "regression"):
        bins = partial(Bins, truth[name], bootstrap=bootstrap)
        result.turn_on.append(_turn_on(f"Turn-on of cuts on {name}", name, bins(everything, TURN_ON_BINS), cuts[name]))
        for other in classifiers:
            signal = bins(truth[other] == trigger.signal, RESOLUTION_BINS)
            result.turn_on.append(_turn_on(f"Efficiency for {other} = {trigger.signal}", name, signal, cuts[other]))
        # Particles of different kinds have very different resolutions, which one curve would hide.
        kinds = {f"{other} = {label}": truth[other] == label for other in classifiers[:1] for label in (0, 1)}
        selections = {label: bins(chosen, RESOLUTION_BINS) for label, chosen in (kinds or {"all": everything}).items()}
        result.resolution += _resolution(name, selections, engines[name], truth[name])
    return result
