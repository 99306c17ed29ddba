from synthouse.jobs.cli.demo import set_up_demo


def test_the_demo_has_four_tables_every_flight_and_a_valid_config(synthouse, tmp_path):
    printed = synthouse("validate", set_up_demo(tmp_path / "demo")).stdout
    assert "flights: 336,776 rows" in printed and printed.count(" -> ") == 4
