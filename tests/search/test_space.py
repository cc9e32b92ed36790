import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from garnet_edge.config import Config, load_config, preset_names
from garnet_edge.errors import ConfigError
from garnet_edge.search.proposals import propose
from garnet_edge.search.record import Outcome, Record, Trial
from garnet_edge.search.settings import Search
from garnet_edge.search.space import choices_of, config_of, own_design
from tests.examples import separating_config, small_config


def outcome(loss, latency=1, area=1.0, state="fits"):
    estimate = {"latency_cycles": latency, "clock_ns": 5}
    return Outcome(state=state, validation_loss=loss, estimate=estimate, area=area, excess=state != "fits")


@pytest.mark.parametrize("preset", preset_names())
def test_the_first_trial_is_the_config_itself(preset):
    config = load_config(preset)
    design = propose(choices_of(config), own_design(config), [], config.search)
    assert Config.model_validate(config_of(config, design)) == config


@pytest.mark.parametrize("preset", ["garnet-trigger", "gravnet-trigger"])
@settings(max_examples=25)
@given(st.data())
def test_a_design_is_what_its_config_says(preset, data):
    config = load_config(preset)
    design = {name: data.draw(st.sampled_from(values)) for name, values in choices_of(config).items()}
    assert {"width", "depth", "potential", "activation_bits", "weight_bits", "lanes", "max_lut"} < set(design)
    changed = Config.model_validate(config_of(config, design))
    assert own_design(changed) == design | {"width": 1.0}
    graph_layers = [node for _, node, _ in changed.model.wiring() if hasattr(node, "features")]
    assert [(it.features, it.units) for it in graph_layers] == [(8 * design["width"], 16 * design["width"])] * design[
        "depth"
    ]


@pytest.mark.parametrize(
    ("base", "search", "message"),
    [
        (small_config, {"depth": [1, 2], "neighbours": 0}, "search.neighbours"),
        (separating_config, {"depth": [1, 2]}, "would move 'garnet_4'"),
        (separating_config, {"lanes": [2]}, "search.lanes cannot be 2: .*lanes.*fold"),
        (lambda: load_config("garnet-tiny").model_dump(), {"neighbours": 4}, "no layer of the model has that"),
    ],
)
def test_impossible_choices_are_named(base, search, message):
    with pytest.raises(ValueError, match=message):
        choices_of(Config.model_validate(base() | {"search": search}))


def test_choices_that_would_break_the_wiring_are_left_out_of_the_usual_ones():
    config = Config.model_validate(separating_config())
    assert choices_of(config)["depth"] == [2]
    with pytest.raises(ConfigError):
        config_of(config, {"depth": 3})


def explore(choices, judge, trials, seed=0):
    tried = []
    for number in range(trials):
        design = propose(choices, dict.fromkeys(choices), tried, Search(at_once=2, seed=seed))
        tried.append(Trial(number=number, design=design, outcome=judge(**design)))
    return tried


def test_no_design_is_tried_twice():
    tried = explore(
        {"width": [1, 2, 3], "potential": ["exp", "exp2", "gaussian"]}, lambda width, **_: outcome(width), 9
    )
    assert len({str(trial.design) for trial in tried}) == 9


def test_proposals_learn_to_keep_the_budget():
    def judge(width, depth):
        return outcome(-depth, depth) if width < 30 else Outcome(state="dropped", excess=width / 29 - 1)

    later = explore({"width": list(range(100)), "depth": list(range(100))}, judge, 50)[20:]
    assert sum(trial.outcome.state == "fits" for trial in later) > 18  # By chance, 9.


def test_a_proposal_ignores_results_that_might_not_have_come_yet():
    choices = {"width": list(range(50)), "depth": list(range(50))}
    tried = explore(choices, lambda width, depth: outcome(width, depth), 12)
    waiting = [*tried[:-1], tried[-1].model_copy(update={"outcome": None})]
    assert propose(choices, {}, tried, Search(at_once=2)) == propose(choices, {}, waiting, Search(at_once=2))


def test_the_front_has_what_fits_and_is_not_beaten():
    outcomes = [
        outcome(2, 5),
        outcome(1, 9),
        outcome(2, 6),
        outcome(0, 1, state="over budget"),
        outcome(3, 9, 0.5),
        None,
    ]
    record = Record(origin="", trials=[Trial(number=n, design={}, outcome=it) for n, it in enumerate(outcomes)])
    assert [trial.number for trial in record.front()] == [1, 0, 4]
