import pyarrow.parquet as pq

from synthouse.jobs.cli.demo import set_up_demo


def test_the_demo_has_four_tables_a_valid_config_and_the_source_of_its_dags(synthouse, tmp_path):
    printed = synthouse("validate", set_up_demo(tmp_path / "demo")).stdout
    assert "flights: 80,789 rows" in printed and printed.count(" -> ") == 4
    assert pq.read_metadata(tmp_path / "demo/flights.parquet").num_rows == 336_776
