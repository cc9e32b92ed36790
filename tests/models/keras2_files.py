"""The smallest GarNet that Keras 2 could have saved."""

import json

import h5py


def keras2_files(folder, **changes):
    def entry(kind, name, sources, **config):
        nodes = [[[source, 0, 0, {}] for source in sources]] if sources else []
        return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": nodes}

    garnet = {"simplified": True, "collapse": "sum", "input_format": "xn", "output_activation": "relu"}
    garnet |= {"quantize_transforms": True, "mean_by_nvert": True, "n_aggregators": 1, "n_filters": 1, "n_propagate": 1}
    layers = [
        entry("InputLayer", "x", [], batch_input_shape=[None, 3, 1]),
        entry("InputLayer", "n", [], batch_input_shape=[None, 1]),
        entry("GarNet", "gar", ["x", "n"], **garnet | changes),
        entry("Dense", "out", ["gar"], units=1, activation="linear", use_bias=False),
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0], ["n", 0, 0]], "output_layers": [["out", 0, 0]]}
    (folder / "model.json").write_text(json.dumps({"config": config}))
    with h5py.File(folder / "weights.h5", "w") as file:
        for name, kernel, bias in (("S", 0.5, 0.0), ("FLR", 0.7, 0.4), ("Fout", 0.5, 0.25)):
            file[f"gar/gar/{name}/kernel:0"], file[f"gar/gar/{name}/bias:0"] = [[kernel]], [bias]
        file["out/out/kernel:0"] = [[3.0]]
    return folder / "model.json", folder / "weights.h5"
