import pytest

from garnet_edge.config import find_config, load_config
from garnet_edge.errors import ConfigError

TEXT = """\
model:
  capacity: 128
  layers:
    - &garnet {type: garnet, aggregators: 4, features: 8, units: 8, potential: gaussian, activation: relu}
    - *garnet
    - {<<: *garnet, features: 16}
    - {type: pool, aggregations: mean}
    - {type: dense, units: 8, activation: relu}
  outputs:
    energy: {task: regression}
precision: {activations: 8, weights: 6}
training:
  seed: 0
  quantized: {learning_rate: 0.0005}
hardware: {part: xcku115, clock_ns: 5, lanes: 8}
budget: {max_lut: 80000}
"""


def load(folder, content):
    path = folder / "config.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("type: garnet", "Type: GarNet").replace("relu", "ReLU").replace("hardware:", "Hardware:"),
        TEXT.replace("xcku115", "XCKU115").replace("0.0005", "5e-4").replace("lanes: 8", "lanes: '8'"),
        "---\n\n" + TEXT + "\n\n",
    ],
    ids=["CRLF", "byte order mark", "UTF-16", "letter case", "numbers", "blank lines"],
)
def test_a_config_typed_otherwise_is_the_same(content, tmp_path):
    assert load(tmp_path, content) == load(tmp_path, TEXT)


def test_presets_are_found_in_any_letter_case():
    assert load_config("GarNet-Trigger") == load_config(find_config("garnet-trigger"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("aggregators: 4", "agregators: 4", "agregators: unknown setting"),
        ("units: 8", "units: 0", r"model.layers.0.garnet.units: .* \(got 0\)"),
        ("type: pool", "type: lstm", "'lstm'.*expected tags"),
        ("potential: gaussian", "potential: coulomb", "'exp', 'gaussian'"),
        ("weights: 6", "weights: open('x')", "QKeras weight quantizer"),
        ("xcku115", "'x [exit]'", "hardware.part: give a full name"),
        ("lanes: 8", "lanes: 8, lanes: 4", "duplicate key"),
        ("lanes: 8", "lanes: 8, Lanes: 4", "given twice"),
        ("lanes: 8", "lanes: 8, lanez: ", "lanez: unknown setting"),
        ("max_lut: 80000", "max_lut: 0", "budget.max_lut"),
        ("clock_ns: 5", "clock_ns: .nan", "finite"),
        ("  capacity: 128", "\tcapacity: 128", "not valid YAML"),
        ("type: pool", "type: exchange", "must follow a 'pool'"),
        ("type: dense, units: 8, activation: relu", "type: pool", "already pooled"),
        ("type: pool", "type: pool, inputs: later", "reads 'later', which is not an earlier layer"),
        ("type: pool", "type: pool, inputs: hits", "no layer reads 'garnet_3'"),
        ("type: pool", "type: pool, name: energy", "'energy' is already taken"),
        ("task: regression", "task: fractions", "values for each hit, but what it reads is already pooled"),
        ("task: regression", "task: regression, inputs: nowhere", "output 'energy' reads 'nowhere'"),
        ("- *garnet", "- {type: block, repeat: 99, layers: [*garnet, *garnet]}", "at most 200 layers"),
        ("- *garnet", "- &loop {type: block, layers: [*loop]}", "at most 200 layers"),
        ("lanes: 8", "lanes: 8, fold: 4", "but not both"),
        ("type: pool", "type: pool, name: my pool", "letters, digits"),
        ("seed: 0", "seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("seed: 0", "seed: " + "[" * 500 + "]" * 500, "depth"),
        ("seed: 0", "#" * 200_000, "larger than"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_config_names_its_cause(old, new, message, tmp_path):
    assert old in TEXT
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, TEXT.replace(old, new))


def test_blocks_are_written_out_and_a_name_means_its_latest_repeat(tmp_path):
    block = """- type: block
      repeat: 2
      concatenate: true
      layers: [{type: dense, name: a, units: 2}, {type: exchange}, {type: dense, inputs: [a, hits], units: 2}]"""
    with pytest.raises(ConfigError, match="no layer reads 'exchange_3'"):
        load(tmp_path, TEXT.replace("- *garnet", block))
    wiring = load(tmp_path, TEXT.replace("- *garnet", block.replace("{type: exchange}, ", ""))).model.wiring()
    assert [(name, inputs) for name, _, inputs in wiring[1:6]] == [
        ("a_1", ("garnet_1",)),
        ("dense_3", ("a_1", "hits")),
        ("a_2", ("dense_3",)),
        ("dense_5", ("a_2", "hits")),
        ("garnet_6", ("dense_3", "dense_5")),
    ]


def test_things_that_are_no_config(tmp_path):
    for content in ("", "- a list", b"\x89PNG\x00\xff"):
        with pytest.raises(ConfigError, match=r"config\.yaml"):
            load(tmp_path, content)
    with pytest.raises(ConfigError, match=r"nor a preset \(garnet-paper, garnet-tiny, garnet-trigger, grav"):
        load_config("garnet")
