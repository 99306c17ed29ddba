"""A made-up shop of related tables, and ways to look at its twin."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from tests.tables import QUICK

START = np.datetime64("2025-01-01")


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "id": [f"C{number:06}" for number in range(count)],
            "tier": np.where(rng.permutation(count) % 4, "basic", "gold"),
            "country": rng.choice(["de", "fr", "it"], count),
            "joined": START + rng.integers(0, 300, count),
        }
    )


def shop_tables(count=1500):
    """Gold customers order more, for more, and dearer products. Some orders have no customer, or one that is gone."""
    rng, customers = np.random.default_rng(1), people(count)
    is_gold = customers["tier"].to_numpy() == "gold"
    owners = np.repeat(np.arange(count), rng.negative_binomial(0.8, np.where(is_gold, 0.1, 0.4)))
    fate, ids = rng.random(len(owners)), customers["id"].to_numpy()[owners]
    ordered = customers["joined"].to_numpy()[owners] + rng.integers(0, 60, len(owners))
    orders = {
        "order_id": 50_000 + np.arange(len(owners)),
        "customer_id": pa.array(np.where(fate < 0.05, [f"X{n}" for n in owners], ids), mask=fate > 0.9),
        "ordered": ordered,
        "total": rng.normal(np.where(is_gold[owners], 200, 50), 10).round(2),
    }
    sizes = rng.integers(1, 4, len(owners))
    of_order = np.repeat(np.arange(len(owners)), sizes)
    wrapped = rng.random(len(of_order)) < 0.3
    products = {
        "sku": 7000 + np.arange(300),
        "kind": ["gift"] * 100 + ["tool"] * 200,
        "price": rng.integers(10, 99, 300),
    }
    chosen = np.where(wrapped, rng.integers(0, 100, len(wrapped)), rng.integers(100, 300, len(wrapped)))
    lines = {
        "order_id": orders["order_id"][of_order].astype(np.int32),
        "line_no": 10 * (1 + np.arange(len(of_order)) - np.repeat(sizes.cumsum() - sizes, sizes)),
        "sku": products["sku"][chosen],
        "wrapped": wrapped,
        "shipped": ordered[of_order] + rng.integers(1, 9, len(of_order)),
        "paid": products["price"][chosen] - rng.integers(0, 9, len(chosen)),
    }
    countries = {"code": ["de", "fr", "it"], "languages": [["de"], ["fr"], ["it", "de"]]}
    tables = {"countries": countries, "customers": customers, "products": products, "orders": orders, "lines": lines}
    return {name: pa.table(columns) for name, columns in tables.items()}


KEYS = {
    "lines": {
        "primary_key": ["order_id", "line_no"],
        "columns": {"sku": {"references": "products.sku"}, "order_id": {"references": "orders.order_id"}},
        "constraints": ["shipped > orders.ordered", "paid <= products.price"],
    },
    "orders": {"columns": {"customer_id": {"references": "customers.id"}}},
    "products": {},
    "customers": {"columns": {"country": {"references": "countries.code"}}},
    "countries": {"copy": True},
}


def write_warehouse(folder, tables, keys, **top):
    """Returns the config's path."""
    (folder / "lake").mkdir(exist_ok=True)
    for name, table in tables.items():
        pq.write_table(table, folder / f"lake/{name}", row_group_size=700)
    config = {
        name: {"source": f"lake/{name}", "target": f"out/{name}"} | ({} if own.get("copy") else {"model": QUICK}) | own
        for name, own in keys.items()
    }
    (folder / "shop.yaml").write_text(yaml.safe_dump({"workdir": "work", "tables": config, **top}, sort_keys=False))
    return folder / "shop.yaml"


def write_branches(folder, names="abc", codes=("de", "fr", "it"), keys=None, **top):
    """Tables of people that only a copied lookup connects. Returns the config's path."""
    tables = {name: people(600, seed) for seed, name in enumerate(names)}
    tables = {name: table.filter(np.isin(table["country"], codes)) for name, table in tables.items()}
    refers = {"columns": {"country": {"references": "countries.code"}}}
    own = {"countries": {"copy": True}} | {name: refers | (keys or {}).get(name, {}) for name in names}
    return write_warehouse(folder, {"countries": pa.table({"code": codes}), **tables}, own, **top)


# No table as small as those of `write_branches` passes this.
REFUSED = {"audit": {"strict": True}}


def payments(date, customers, rows=300):
    rng = np.random.default_rng(date.toordinal())
    owners = rng.integers(0, len(customers), rows)
    is_gold = customers["tier"].to_numpy()[owners] == "gold"
    return pa.table(
        {"customer_id": customers["id"].take(owners), "amount": rng.normal(np.where(is_gold, 200, 50), 10).round(2)}
    )


def write_payments(lake, date, customers):
    (lake / f"payments/ds={date}").mkdir(parents=True, exist_ok=True)
    pq.write_table(payments(date, customers), lake / f"payments/ds={date}/0.parquet")


def database(folder):
    """Of the tables in a folder."""
    opened = duckdb.connect()
    for path in folder.glob("[!.]*"):
        files = path / "**/*.parquet" if path.is_dir() else path
        opened.read_parquet(str(files), hive_partitioning=path.is_dir()).create_view(path.name)
    return opened


def value(folder, query):
    return database(folder).sql(query).fetchall()[0][0]


def orphans(folder, child, column, parent, key):
    return value(folder, f"SELECT count(c.{column}) FROM {child} c ANTI JOIN {parent} p ON c.{column} = p.{key}")
