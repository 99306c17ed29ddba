import pytest

from synthouse import InputError
from synthouse.pipeline.config.warehouse import load_config

TABLE = "tables:\n  t:\n    source: in\n    target: out\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "my shop.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "my shop.yaml")

    return load


def test_only_source_and_target_are_needed_and_paths_start_at_the_config(load, tmp_path):
    config = load(TABLE)
    assert (config.name, config.workdir) == ("my_shop", tmp_path / ".synthouse")
    assert (config.tables["t"].source, config.tables["t"].target) == (tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_reads_the_same_as_windows_saves_it(load, encoding):
    text = TABLE + "    label: größe\n"
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)


def test_names_stay_text_and_numbers_are_numbers(load):
    table = load(
        TABLE + "    rows: 1_000\n    label: NO\n    partition_by: [007, 2024-01-01]\n    model:\n"
        "    columns: {1.10: {special_values: [0, -1.50], long_tail: no}}\n"
    ).tables["t"]
    assert (table.rows, table.label, table.partition_by) == (1000, "NO", ["007", "2024-01-01"])
    assert (table.column("1.10").special_values, table.column("1.10").long_tail) == (["0", "-1.50"], False)


def test_a_key_with_no_value_has_its_default(load):
    assert load("name:\nseed:\nspark:\n  conf:\n" + TABLE + "    columns:\n      # x: {kind: drop}\n") == load(TABLE)


def test_tables_can_share_settings_by_anchor(load):
    config = load("tables:\n  a: &base {source: in, target: a, rows: 5}\n  b: {<<: *base, target: b}\n")
    assert config.tables["b"].rows == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a config"),
        ("tables: [", "is not valid YAML.*line 1"),
        ("tables: {}", "tables: .*at least 1"),
        ("tables:\n  t: {source: in}", "tables.t.target: Field required"),
        (TABLE + "    modle: {}", "tables.t: unknown key 'modle'. Did you mean 'model'"),
        (TABLE + "    model: {epocs: 3}", "tables.t.model: unknown key 'epocs'. Did you mean 'epochs'"),
        (TABLE + "    model: {backbone: rnn}", "'cnn' or 'mlp'"),
        (TABLE + "    source: again", "'source' is given twice.*line 5"),
        (TABLE + "    rows: 0", "rows: .*greater than 0"),
        (TABLE + "    scale: nan", "scale: .*finite"),
        (TABLE + "    rows: 5\n    scale: 2", "rows or scale, not both"),
        (TABLE + "    columns: {x: {kind: categorical, long_tail: true}}", "different kinds"),
        (TABLE.replace("t:\n", "../t:\n"), "letters, digits"),
        (TABLE.replace(": in", ": s3://bucket/in").replace(": out", ": s3a://bucket/in/x"), "overlaps the source"),
        (TABLE.replace(": out", ": in/synthetic"), "overlaps the source"),
        (TABLE.replace(": out", ": ."), "overlaps the source"),
        (TABLE + "  u: {source: in, target: out/u}", "targets of t and u overlap"),
        (TABLE + "workdir: out/work", "overlaps the workdir"),
        (TABLE + "workdir: in/work", "would be read as data"),
    ],
)
def test_a_bad_config_names_the_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "#" * 2**21, "over 2 MiB"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "over 500,000 values"),
        ("a: &a [*a]", "over 500,000 values"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=["bytes", "aliases", "circle", "depth"],
)
def test_a_config_beyond_the_limits_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_link_does_not_hide_an_overlap(load, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "out").symlink_to("in")
    with pytest.raises(InputError, match="overlaps the source"):
        load(TABLE)
