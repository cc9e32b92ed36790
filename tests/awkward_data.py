"""Event files with the properties that defeat fixed bit widths."""

import numpy as np

CAPACITY = 8
# Each maps a generator and the hits' energies to the values of one more feature.
FEATURES = {
    "normal": lambda random, energy: random.normal(size=energy.shape),
    "offset": lambda random, energy: random.normal(5000, 3, energy.shape),
    "tiny": lambda random, energy: random.normal(0, 1e-9, energy.shape),
    "constant": lambda random, energy: np.full(energy.shape, 0.1),
    "integer": lambda random, energy: random.integers(0, 4096, energy.shape),
    "sentinel": lambda random, energy: np.where(
        random.random(energy.shape) < 0.1, -999, random.normal(size=energy.shape)
    ),
    "heavy tail": lambda random, energy: random.standard_cauchy(energy.shape),
}
TARGETS = ("energy", "offset", "signed", "balanced class", "rare class")


def draw_awkward_events(seed, event_count, decades, feature, outlier_count, target):
    """The target follows the sum of the hits' energies, which spans `decades`, or their mean position."""
    random = np.random.default_rng(seed)
    counts = random.integers(CAPACITY // 2, CAPACITY + 1, event_count)
    real = np.arange(CAPACITY) < counts[:, None]
    total, shares = 10 ** random.uniform(0, decades, event_count), random.gamma(4, size=real.shape) * real
    energy = shares / shares.sum(axis=1, keepdims=True) * total[:, None]
    labels = (random.random(event_count) < (0.02 if target == "rare class" else 0.5)).astype(int)
    centre = random.normal(1.5 * labels, 1)
    position = random.normal(centre[:, None], 0.5, real.shape)
    hits = np.stack([position, FEATURES[feature](random, energy), energy], axis=-1) * real[..., None]
    hits[random.integers(event_count, size=outlier_count), 0, 2] = 65535 * 10**decades
    truth = {"energy": total, "offset": 320 + 2 * centre, "signed": 1e-6 * centre}.get(target, labels)
    return {"hits": hits.astype(np.float32), "n_hits": counts, "truth": truth}
