"""Optuna's choice of the next design. It follows from the seed and earlier trials alone, and not from their timing."""

import math
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from garnet_edge.search.record import Trial
from garnet_edge.search.settings import Search
from garnet_edge.search.space import Choices, Design

RANDOM_TRIALS = 6
DRAWS_OF_A_NEW_DESIGN = 8
OBJECTIVES = 3


def _study(
    choices: Choices, trials: Sequence[Trial], settings: Search
) -> tuple[optuna.Study, dict[str, BaseDistribution]]:
    """Optuna sees each value's place among its choices, so that neighbours count as alike."""
    axes: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(range(len(values)))
        if name == "potential"
        else IntDistribution(0, len(values) - 1)
        for name, values in choices.items()
    }
    seed = int(np.random.default_rng([settings.seed, len(trials)]).integers(2**32))
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed, multivariate=True)
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * OBJECTIVES)
    for trial in trials:
        places = {name: choices[name].index(value) for name, value in trial.design.items()}
        if trial.outcome and trial.number <= len(trials) - settings.at_once:
            values, limits = trial.outcome.objectives or [math.inf] * OBJECTIVES, {"budget": trial.outcome.excess}
            study.add_trial(create_trial(values=values, params=places, distributions=axes, constraints=limits))
        else:
            study.add_trial(create_trial(state=TrialState.RUNNING, params=places, distributions=axes))
    return study, axes


def propose(choices: Choices, own: Design, trials: Sequence[Trial], settings: Search) -> Design:
    """A design that is not among the `trials`: one must be left. The first is the config's own, where it can be."""
    if not trials:
        return {name: own[name] if own[name] in values else values[0] for name, values in choices.items()}
    verbosity, tried = optuna.logging.get_verbosity(), [trial.design for trial in trials]
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study, axes = _study(choices, trials, settings)
        random = np.random.default_rng([settings.seed, len(trials), 1])
        drawn = chain(
            (study.ask(axes).params for _ in range(DRAWS_OF_A_NEW_DESIGN)),
            ({name: random.integers(len(values)) for name, values in choices.items()} for _ in count()),
        )
        designs = ({name: values[places[name]] for name, values in choices.items()} for places in drawn)
        return next(design for design in designs if design not in tried)
    finally:
        optuna.logging.set_verbosity(verbosity)
