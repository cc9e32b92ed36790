"""`inspect`, then `run`, with nothing changed in between."""

import json

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from garnet_edge.runs import verify
from tests.awkward_data import FEATURES, TARGETS, draw_awkward_events
from tests.examples import EVERY_MODEL_IN_RTL, write_events


def run_with_defaults(cli, directory, arrays):
    """Return the exit status, the output, and the report if there is one."""
    data, config, run = write_events(directory, arrays), directory / "config.yaml", directory / "run"
    assert cli("inspect", data, "--out", config)[0] == 0
    status, output = cli("run", config, "--data", data, "--out", run)
    return status, output, json.loads((run / "report.json").read_text()) if status != 2 else None


@pytest.fixture(autouse=True)
def skip_verilator(monkeypatch):
    if not EVERY_MODEL_IN_RTL:
        monkeypatch.setattr(verify, "look_for", lambda _: None)


@pytest.mark.parametrize(
    ("decades", "outlier_count", "target", "metric", "float_limit"),
    [
        (2.7, 0, "energy", "response_rms", 0.2),
        (5, 0, "energy", "response_rms", 0.2),
        (1, 3, "energy", "response_rms", 0.1),
        (1, 0, "offset", "response_rms", 0.002),
    ],
    ids=["1 to 500 GeV", "five decades", "outlier hits", "320 +- 2"],
)
def test_firmware_is_within_five_percent_of_a_good_float_model(
    cli, tmp_path, decades, outlier_count, target, metric, float_limit
):
    arrays = draw_awkward_events(0, 2000, decades, "normal", outlier_count, target)
    status, output, report = run_with_defaults(cli, tmp_path, arrays)
    assert status == 0, output
    reference, firmware = (report["physics"][engine]["truth"][metric]["value"] for engine in ("float", "firmware"))
    assert firmware <= 1.05 * reference <= 1.05 * float_limit


@settings(max_examples=25 if EVERY_MODEL_IN_RTL else 3, phases=[Phase.explicit, Phase.generate])
@given(
    seed=st.integers(0, 1000),
    event_count=st.sampled_from([400, 40, 1000]),
    decades=st.sampled_from([5, 0.3, 2]),
    feature=st.sampled_from(list(FEATURES)[::-1]),
    outlier_count=st.sampled_from([1, 0, 5]),
    target=st.sampled_from(TARGETS),
)
@example(seed=0, event_count=40, decades=1, feature="constant", outlier_count=0, target="rare class")
@example(seed=0, event_count=400, decades=1, feature="sentinel", outlier_count=0, target="signed")
def test_awkward_data_passes_or_names_the_cause(cli, tmp_path_factory, **traits):
    arrays = draw_awkward_events(**traits)
    status, output, report = run_with_defaults(cli, tmp_path_factory.mktemp("awkward"), arrays)
    if traits["target"] == "rare class" and np.count_nonzero(arrays["truth"]) < 3:
        assert (status, "Float training" in output) == (2, False), output
        return
    assert status == 0, output
    (check,) = (check for check in report["checks"] if check["name"].endswith("of truth"))
    assert check["value"] <= check["limit"] + 2 * check["error"]
