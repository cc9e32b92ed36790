"""A model that gives each hit's share of two showers, from training to the report."""

import re

import numpy as np
import pytest

from garnet_edge.errors import DataError
from garnet_edge.runs.predict import predict
from garnet_edge.runs.report import report, run
from garnet_edge.runs.verify import verify
from tests.examples import separating_config, single_showers, two_shower_arrays, write_config, write_events


def test_the_whole_job_on_a_folded_design(tmp_path):
    config, showers = write_config(tmp_path, separating_config()), write_events(tmp_path, single_showers())
    folder, content = run(config, tmp_path / "run", showers)
    assert content.passed
    # Always one half has a loss of 0.37 here.
    assert content.physics["firmware"]["fractions"]["loss"].value < 0.25
    estimate, simulated = content.hardware
    assert estimate["interval_cycles"] == simulated["interval_cycles"] == 4 * 18
    assert estimate["latency_cycles"] == simulated["latency_cycles"]
    captions = re.findall("<figcaption>(.*?)[:<]", (folder.path / "report.html").read_text())
    assert captions[1:] == ["True fractions", "Firmware", "The space of gravnet_3", "The space of garnet_4"]

    arrays = two_shower_arrays(20)
    events = write_events(tmp_path, arrays)
    expected, *others = (predict(folder, events, engine)["fractions"] for engine in ("quantized", "csim", "rtl"))
    assert all(np.array_equal(expected, other) for other in others)
    assert np.abs(expected[:, :16].sum(axis=2) - 1).max() < 0.02
    assert not expected[:, 16:].any()

    verify(folder, write_events(tmp_path, {name: arrays[name] for name in ("hits", "n_hits")}), rtl=False)
    assert report(folder).passed
    three = write_events(tmp_path, arrays | {"fractions": np.pad(arrays["fractions"], [(0, 0), (0, 0), (0, 1)])})
    with pytest.raises(DataError, match="has 3 showers, and the model 2"):
        verify(folder, three, rtl=False)
