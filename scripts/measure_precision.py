"""Measures automatic precision on the trigger presets' float models: `python -m scripts.measure_precision`.

Each preset is quantized with no stated width, no hardware budget and no fine-tuning.
"""

import time

from garnet_edge.budget import estimate_model
from garnet_edge.config import Config, find_config, load_config
from garnet_edge.data.splits import load_splits
from garnet_edge.models.graph import ModelGraph
from garnet_edge.models.loading import load_model
from garnet_edge.training.phases import quantize
from garnet_edge.verify.accuracy import check_accuracy, find_saturated_events

PRESETS = ("garnet-trigger", "gravnet-trigger")


def load_automatic_config(preset: str) -> Config:
    content = load_config(preset).model_dump(exclude_unset=True, exclude={"precision", "budget"})
    for output in content["model"]["outputs"].values():
        output.pop("precision", None)
    return Config.model_validate(content)


def measure_preset(preset: str) -> None:
    config, float_model = load_automatic_config(preset), load_model(find_config(preset).with_name("float.keras"))
    splits = load_splits(config, None)
    start = time.perf_counter()
    quantized = ModelGraph(quantize(config, splits, float_model))
    seconds, test = time.perf_counter() - start, splits.test
    outputs = [graph.predict(test.hits, test.counts) for graph in (ModelGraph(float_model), quantized)]
    widths = [bits for call in quantized.calls for bits in getattr(call.layer, "widths", {}).values()]
    luts = estimate_model(quantized, config.hardware)["lut"]
    print(f"{preset}: {len(widths)} tensors in {seconds:.0f} s; {luts:,} LUT at {config.hardware.lanes} lanes")
    for check in check_accuracy(config, quantized.outputs, test, find_saturated_events(quantized, test), *outputs):
        print(f"  {check.setting} of {check.output}: {check.value:.4f} ± {check.error:.4f}")


if __name__ == "__main__":
    for name in PRESETS:
        measure_preset(name)
