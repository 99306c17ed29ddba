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
        ("tables:\n  t: {source: in}", "tables.t: target is required"),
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
        (TABLE + "    iceberg: {source: shop.orders}", "give source or iceberg.source, not both"),
        (TABLE + "    iceberg: {target: orders}", "such as shop.customers"),
        (TABLE + "    iceberg: {target: a.b}\n    target_format: delta", "does not go with target_format: delta"),
        ("tables:\n  t: {iceberg: {source: a.b, target: a.b}}", r"target of t \(a.b\) is the source of t"),
        (TABLE + "defaults: {iceberg: {target: a.b}}", "a target of its own"),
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


def test_an_iceberg_table_needs_no_path(load):
    tables = "tables:\n  t: {iceberg: {source: shop.t, target: twin.t}}\n  u: {source: in, target: out}\n"
    config = load(tables + "defaults: {iceberg: {catalog: lake}, target_format: delta}")
    assert [(each.origin.rpartition("/")[2], each.target_format) for each in config.tables.values()] == [
        ("shop.t", "iceberg"),
        ("in", "delta"),
    ]
    assert (config.tables["t"].iceberg.catalog, config.tables["t"].destination) == ("lake", "twin.t")


@pytest.mark.parametrize(
    "url",
    [
        "jdbc:mysql://db/shop?allowPublicKeyRetrieval=true&passwordCharacterEncoding=UTF-8",
        "jdbc:mysql://db/shop?trustCertificateKeyStoreUrl=file:/keys.jks&trustCertificateKeyStoreType=JKS",
        "jdbc:postgresql://db:5432/shop?user=reader@example&sslkey=/keys/reader.pk8",
        "jdbc:snowflake://db/?private_key_file=/keys/reader.p8",
        "jdbc:sqlite:shop.db?foreign_keys=on",
        "jdbc:oracle:thin:@//db:1521/shop",
    ],
)
def test_harmless_options_in_a_jdbc_url_are_taken(load, url):
    assert load(f"tables:\n  t: {{table: t, target: out, jdbc: {{url: '{url}'}}}}").tables["t"].jdbc.url == url


@pytest.mark.parametrize(
    "keys",
    [
        "table: t, jdbc: {url: 'jdbc:mysql://db/shop?trustCertificateKeyStorePassword=hunter2'}",
        "table: t, jdbc: {url: 'jdbc:databricks://db:443;PWD=hunter2'}",
        "table: t, jdbc: {url: 'jdbc:mysql://reader:hunter2/x@db/shop'}",
        "table: t, jdbc: {url: 'jdbc:oracle:thin:reader/hunter2@db:1521:shop'}",
        "source: 'abfs://account:hunter2/ab+c==@account.dfs.core.windows.net/lake'",
        "source: 's3://KEY:12/hunter2@lake/t'",
    ],
)
def test_a_secret_in_a_url_is_refused_and_not_repeated(load, keys):
    with pytest.raises(InputError, match="credentials") as error:
        load(f"tables:\n  t: {{target: out, {keys}}}")
    assert "hunter2" not in str(error.value)
