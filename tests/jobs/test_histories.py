"""Histories through the command line: under a main parent, in a flat table, and night after night."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.histories import SIGNED, invoice_lines, ledger, most_values, running_balance
from tests.jobs.published import manifest, published, report_of
from tests.tables import ON_SPARK
from tests.warehouse import database, orphans, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
PERSON = ["email", "born", "country"]


def arrow(rows):
    return pa.Table.from_pandas(rows, preserve_index=False)


def test_no_history_is_cut_between_chunks_and_a_customer_goes_back_to_their_shop(synthouse, tmp_path):
    rows, shops = ledger(), pd.DataFrame({"shop_id": 30_000 + np.arange(200), "floors": np.arange(200) % 4})
    tables = {
        "customers": rows.drop_duplicates("customer_id")[["customer_id", *PERSON]],
        "shops": shops,
        "entries": rows.drop(columns=PERSON).assign(shop_id=30_000 + rows["customer_id"] * 7 % 200),
    }
    references = [{"columns": "customer_id", "references": "customers"}, {"columns": "shop_id", "references": "shops"}]
    keys = {
        "customers": {"primary_key": "customer_id"},
        "shops": {"primary_key": "shop_id"},
        "entries": {
            "primary_key": "entry_id",
            "foreign_keys": references,
            "rows_per_file": 1400,
            "model": {"epochs": 6},
        },
    }
    result = synthouse(
        "run",
        "--verbose",
        write_warehouse(tmp_path, {name: arrow(each) for name, each in tables.items()}, keys, spark=ON_SPARK),
    )
    assert "balance is the running total of CASE WHEN kind IN ('salary') THEN amount ELSE -amount END" in result.stdout
    listed = manifest(tmp_path / "out/entries")
    fake = published(tmp_path / "out/entries").to_pandas().sort_values(["day", "entry_id"])
    assert (len(listed["files"]), listed["left_out"], len(fake)) == (4, 0, pytest.approx(len(rows), rel=0.02))
    assert np.allclose(fake["balance"], running_balance(fake), atol=0.011)
    assert orphans(tmp_path / "out", "entries", "shop_id", "shops", "shop_id") == 0
    assert fake.groupby("customer_id")["shop_id"].nunique().mean() < 2
    assert {"history_copies", "history_detector"} <= {check["name"] for check in report_of(listed)["verdict"]["checks"]}


def test_a_flat_table_stays_one_table_with_exact_partitions_in_any_number_of_chunks(synthouse, shop, tmp_path):
    real = invoice_lines()
    config = shop(
        arrow(real),
        {"spark": ON_SPARK},
        partition_by=["month"],
        scale=2,
        rows_per_file=2500,
        unique=[["invoice_no", "line"]],
    )
    assert "each invoice_no keeps one sold_at, month" in synthouse("run", "--verbose", config).stdout
    synthouse("generate", manifest(tmp_path / "out/customers")["model"], "--target", "again", "--rows", 500)
    fake, again = (published(tmp_path / name).to_pandas() for name in ("out/customers", "again"))
    assert (fake["month"].value_counts().to_dict(), len(again)) == ((2 * real["month"].value_counts()).to_dict(), 500)
    for rows in fake, again:
        assert most_values(rows, "customer_id", PERSON) == most_values(rows, "employee_id", ["desk"]) == 1
        assert most_values(rows, "invoice_no", ["customer_id", "sold_at"]) == 1


def test_the_audit_command_refuses_copied_histories_under_new_keys(synthouse, tmp_path):
    real, strangers = ledger(600), ledger(600, seed=1)
    copied = real["customer_id"] % 20 == 0
    fake = pd.concat([strangers[strangers["customer_id"] % 20 != 0], real[copied]])
    for name, rows in {"real": real, "fake": fake.assign(customer_id=fake["customer_id"] + 5000)}.items():
        pq.write_table(arrow(rows.drop(columns=[*PERSON, "payee", "entry_id"])), tmp_path / f"{name}.parquet")
    assert "history_copies" in synthouse("audit", "real.parquet", "fake.parquet", code=3).output


def test_subjects_and_a_declared_total_go_on_from_night_to_night(synthouse, shop, tmp_path):
    rng, customers = np.random.default_rng(0), ledger(150).drop_duplicates("customer_id")[["customer_id", *PERSON]]
    dates = [datetime.date(2026, 3, day) for day in range(1, 8)]
    seconds = np.sort(rng.integers(0, 7 * 86_400, 2800))
    real = (
        customers.iloc[rng.integers(0, 150, 2800)]
        .reset_index(drop=True)
        .assign(
            booked=pd.Timestamp(dates[0]) + pd.to_timedelta(seconds, "s"),
            kind=rng.choice(["salary", "card"], 2800),
            amount=rng.gamma(3, 30, 2800).round(2),
        )
    )
    real = real.assign(balance=running_balance(real), ds=real["booked"].dt.date)
    keys = {"window": {"column": "ds", "lookback_days": 4}, "columns": {"balance": {"running_total": SIGNED}}}
    config = shop(arrow(real), retrain="always", **keys)

    def assert_goes_on():
        fake = database(tmp_path / "out").sql("FROM customers").df().sort_values("booked", kind="stable")
        assert most_values(fake, "customer_id", PERSON) == 1
        assert (fake.groupby("customer_id")["ds"].nunique() > 1).mean() > 0.6
        assert (fake["balance"] - running_balance(fake)).groupby(fake["customer_id"]).std().max() < 0.02

    synthouse("run", config, "--from", dates[4], "--to", dates[5])
    assert_goes_on()
    assert (
        f"until they are run again: --from {dates[4]} --to {dates[5]}"
        in synthouse("run", "--verbose", config, "--date", dates[3]).stdout
    )
    assert synthouse("run", config, "--from", dates[3], "--to", dates[5]).stderr.count("is up to date") == 1
    assert_goes_on()
    assert (
        "until they are run again" in synthouse("rollback", config, "--table", "customers", "--date", dates[4]).stdout
    )
    assert (
        "no declared rule can read it"
        in synthouse("validate", shop(constraints=["balance > 0"], **keys), code=2).stderr
    )


def test_a_salary_falls_in_a_season_that_was_played_and_follows_a_new_batch_of_seasons(synthouse, tmp_path):
    rng, players = np.random.default_rng(0), pd.DataFrame({"player_id": 4000 + np.arange(300)})

    def seasons_of():
        years = 1990 + rng.integers(0, 20, 300)[:, None] + rng.integers(1, 3, (300, 6)).cumsum(1)
        rows = pd.DataFrame({"player_id": np.repeat(players["player_id"].to_numpy(), 6), "year": years.ravel()})
        return rows.assign(team=rng.choice(list("ABCDEF"), len(rows)), games=rng.integers(0, 160, len(rows)))

    def write(seasons, salaries):
        child = {
            "primary_key": ["player_id", "year"],
            "foreign_keys": [{"columns": "player_id", "references": "players"}],
        }
        tables = {"players": arrow(players), "seasons": arrow(seasons), "salaries": arrow(salaries)}
        return write_warehouse(
            tmp_path, tables, {"players": {"primary_key": "player_id"}, "seasons": child, "salaries": child}
        )

    def played():
        found = "SELECT count(s.year) / count(*) FROM salaries LEFT JOIN seasons s USING (player_id, year, team)"
        return database(tmp_path / "out").sql(found).fetchall()[0][0]

    seasons = seasons_of()
    salaries = seasons.drop(columns="games")[seasons.index % 6 >= 3].assign(pay=rng.integers(10**4, 10**6, 900))
    assert (
        "rows fall on those of seasons (found; by year, team"
        in synthouse("run", "--verbose", write(seasons, salaries)).stdout
    )
    assert played() > 0.99
    pq.write_table(arrow(seasons.assign(games=seasons["games"] + 1)), tmp_path / "lake/seasons")
    assert "salaries is up to date" not in synthouse("run", tmp_path / "shop.yaml").stdout
    assert played() > 0.99
