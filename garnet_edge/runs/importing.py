"""Making a run folder from a model that was trained elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from garnet_edge.config import Config, ImportSettings
from garnet_edge.data.files import Files
from garnet_edge.data.splits import load_splits
from garnet_edge.digests import hash_text
from garnet_edge.errors import ConfigError, ModelError
from garnet_edge.options import Precision
from garnet_edge.runs.creation import RunInputs, create_run
from garnet_edge.runs.folder import CHECKPOINTS, MODEL_FILES, RunFolder, read_record
from garnet_edge.settings import describe, format_yaml, load_settings

if TYPE_CHECKING:
    from garnet_edge.models.graph import ModelGraph

# Release 0.1.0 wrote these into the config wherever the settings stated no width.
RELEASED_PRECISION = Precision(inputs=16, activations=16, weights=14, tables=10)


def _float_graph(model: Path, weights: Path | None, divisors: Sequence[float] | None) -> "ModelGraph":
    from garnet_edge.models.graph import ModelGraph
    from garnet_edge.models.keras2 import read_keras2
    from garnet_edge.models.loading import load_model

    return ModelGraph(read_keras2(model, weights, divisors or (1.0,)) if weights else load_model(model))


def _config(settings: ImportSettings, graph: "ModelGraph", epochs: int | None) -> dict[str, Any]:
    content = settings.model_dump(mode="json", exclude_unset=True, exclude={"layers", "outputs"})
    phase = content.setdefault("training", {}).setdefault("quantized", {})
    phase["epochs"] = phase.get("epochs", 0) if epochs is None else epochs
    outputs = settings.model_dump(mode="json", exclude_unset=True).get("outputs", {})
    for name, output in settings.outputs.items():
        if name not in graph.outputs:
            raise ConfigError(f"The model has no output '{name}'. It has: {', '.join(graph.outputs)}.")
        shape = graph.outputs[name].shape
        if (shape[-1] > 1) != (output.task == "fractions") or (output.task == "fractions" and len(shape) == 2):
            raise ConfigError(f"The output '{name}' has shape {shape}, which is not that of a {output.task} task.")
        outputs[name]["per_hit"] = len(shape) == 3
    return {"model": {"imported": True, "capacity": graph.capacity, "outputs": outputs}, **content}


def _build_released_content(content: dict[str, Any], settings: ImportSettings) -> dict[str, Any]:
    """`content` as release 0.1.0 made it, down to the order of its keys, on which `origin` depends."""
    stated = {key: value for key, value in content.items() if key == "model" or key in settings.model_fields_set}
    precision = RELEASED_PRECISION.with_changes(settings.precision).model_dump(exclude_unset=True)
    return stated | {"precision": precision, "training": content["training"]}


def import_model(
    model: Path,
    weights: Path | None,
    data: Files,
    out: Path,
    *,
    settings: Path | None = None,
    epochs: int | None = None,
    divisors: Sequence[float] | None = None,
    overwrite: bool = False,
) -> RunFolder:
    """From a `.keras` file, or a Keras 2 description and its weights. An interrupted fine-tuning goes on."""
    for file in filter(None, (model, weights)):
        if not file.is_file():
            raise ModelError(f"{file}: there is no such file.")
    if (model.suffix.lower() == ".keras") == bool(weights):
        raise ModelError("Give a .keras file alone, or a Keras 2 .json file and its .h5 weights.")
    if divisors and not (weights and np.all(divisors)):
        raise ConfigError(
            "Divisors are for Keras 2 models, and must not be zero. Others are scaled in their Hits layer."
        )
    chosen = load_settings(ImportSettings, settings) if settings else ImportSettings()
    graph = _float_graph(model, weights, divisors)
    content = _config(chosen, graph, epochs)
    try:
        config = Config.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f"{model} cannot be imported with these settings:\n{describe(error)}") from None
    splits = load_splits(config, data, graph.features)
    inputs_digest = f"{chosen.layers} {graph.digest()} {splits.digest()}"
    released_content, record = _build_released_content(content, chosen), read_record(out)
    is_finished = (out / MODEL_FILES[-1]).exists()
    if record and not is_finished and record.origin == hash_text(f"{released_content} {inputs_digest}"):
        content, config = released_content, Config.model_validate(released_content)

    from garnet_edge.training.imitation import calibrated_twin, imitate

    twin = calibrated_twin(config, splits, graph, chosen.layers)
    origin = hash_text(f"{content} {inputs_digest}")
    inputs = RunInputs(config, format_yaml(content).encode(), splits, origin)
    with create_run(out, inputs, overwrite, MODEL_FILES[-1]) as run:
        run.save_model("float", graph.model)
        if config.training.quantized.epochs:
            (run.path / CHECKPOINTS).mkdir(exist_ok=True)
            imitate(config, splits, graph, twin, run.path / CHECKPOINTS / "quantized.npz")
        run.save_model("quantized", twin.model)
        run.remove_checkpoints()
    return RunFolder.open(out)
