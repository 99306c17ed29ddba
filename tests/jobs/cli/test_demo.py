from synthouse.jobs.cli.demo import set_up_demo


def test_the_demo_has_every_flight_and_a_valid_config(synthouse, tmp_path):
    assert "336,776 rows of 19 columns" in synthouse("validate", set_up_demo(tmp_path / "demo")).stdout
