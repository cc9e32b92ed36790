import time

import pytest

from garnet_edge.config import Config, ImportSettings
from garnet_edge.errors import ConfigError
from garnet_edge.settings import load_settings
from garnet_edge.simulation.settings import Clusters


def nest_aliases(first, template, level_count=12, alias_count=9):
    aliases = (",".join([f"*a{level}"] * alias_count) for level in range(level_count))
    return f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {template % text}\n" for n, text in enumerate(aliases, 1))


TEXTS = {
    "lists": nest_aliases("[1, 1]", "[%s]") + "model: {layers: [{type: *a12}]}",
    "empty lists": nest_aliases("[]", "[%s]"),
    "merges": nest_aliases("{a: 1}", "{<<: [%s]}"),
    "keys": nest_aliases("[1]", "[%s]") + "? *a12\n: 1",
    "long text": nest_aliases("x" * 5000, "[%s]", level_count=3),
    "depth": nest_aliases("[1]", "[%s]", level_count=200, alias_count=1),
}


@pytest.mark.parametrize("schema", [Config, ImportSettings, Clusters])
@pytest.mark.parametrize("name", TEXTS)
def test_aliases_that_expand_too_far_are_refused_within_a_second(tmp_path, name, schema):
    (tmp_path / "settings.yaml").write_text(TEXTS[name])
    start = time.process_time()
    with pytest.raises(ConfigError, match="its aliases"):
        load_settings(schema, tmp_path / "settings.yaml")
    assert time.process_time() - start < 1


@pytest.mark.parametrize("text", ["&a {<<: *a}", "model: &a {layers: [{type: *a}]}", "precision: {weights: &a [*a]}"])
def test_recursive_aliases_are_refused(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"config\.yaml"):
        load_settings(Config, tmp_path / "config.yaml")
