"""Trains a small two-shower GarNet in float, aggregating by mean, by max and by both, with several seeds.

uv run python -m scripts.compare_aggregations
"""

from pathlib import Path

from garnet_edge.cli.tables import print_physics
from garnet_edge.config import Config, load_config
from scripts.train_yardsticks import SEEDS, median, train_once

SHAPE = Path(__file__).with_suffix(".yaml")
CHOICES = {"mean": ["mean"], "max": ["max"], "both": ["mean", "max"]}


def aggregating(shape: Config, aggregations: list[str]) -> Config:
    settings = shape.model_dump()
    settings["model"]["layers"][1]["layers"][-1]["aggregations"] = aggregations
    return Config.model_validate(settings)


if __name__ == "__main__":
    for label, chosen in CHOICES.items():
        results = {f"seed {seed}": train_once(aggregating(load_config(SHAPE), chosen), seed) for seed in SEEDS}
        print_physics({**results, f"{label}: median": median(list(results.values()))})
