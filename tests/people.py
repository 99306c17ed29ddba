"""Made-up tables in which people repeat. The benchmarks use them too."""

import string

import numpy as np
import pandas as pd
import pyarrow as pa
from faker import Faker


def faker_of(rng, locale="en_US"):
    fake = Faker(locale)
    fake.seed_instance(int(rng.integers(2**31)))
    return fake


def birthdays(rng, count):
    """Return `count` random birth dates from 1940 on."""
    return (np.datetime64("1940-01-01") + rng.integers(0, 24_000, count)).astype(object)


def random_codes(rng, layout, count):
    """Return `count` distinct codes, with a random digit for each 9 in the layout and a random capital for each A."""
    alphabets = [list({"9": string.digits, "A": string.ascii_uppercase}.get(char, char)) for char in layout]
    codes = pd.unique(pd.DataFrame([rng.choice(each, 2 * count) for each in alphabets]).sum())
    return codes[:count]


def with_visits(rng, people, min_rows=6, max_rows=14):
    """Return several rows for each of these people in random order, with two columns that vary within a person."""
    people = pd.DataFrame(people)
    rows = people.take(
        rng.permutation(np.repeat(np.arange(len(people)), rng.integers(min_rows, max_rows + 1, len(people))))
    )
    varying = {"minutes": rng.gamma(2, 20, len(rows)).round(1), "desk": rng.choice(["east", "west", "post"], len(rows))}
    return rows.reset_index(drop=True).assign(**varying)


def pensions(seed=0, people=900):
    """Return one row for each person in each of six months. `polis` is the identifier, whose name gives no hint."""
    rng = np.random.default_rng([1, seed])
    members = {
        "polis": random_codes(rng, "99-AA-9999", people),
        "geboren": birthdays(rng, people),
        "uitkering": rng.lognormal(7.3, 0.4, people).round(2),
        "fonds": rng.choice(["bouw", "zorg", "metaal", "onderwijs"], people),
    }
    return pd.DataFrame(members).merge(pd.DataFrame({"maand": np.arange(1, 7)}), how="cross")


def loans(seed=0, people=600):
    """Return a library's loans, each with the reader's details. `polis` is the number of the reader's card."""
    rng, districts = np.random.default_rng([2, seed]), [f"District {letter}" for letter in string.ascii_uppercase]
    fake = faker_of(rng, "nl_NL")
    readers = {
        "polis": random_codes(rng, "L9999999", people),
        "rekening": [fake.iban() for _ in range(people)],
        "geboren": birthdays(rng, people),
        "wijk": rng.choice(districts, people),
    }
    return with_visits(rng, readers)


def with_real_people(fresh, real, share=0.05):
    """Return the `fresh` rows, in which `share` of the people are replaced by people from the `real` rows."""
    count = round(share * real["polis"].nunique())
    left_out, let_in = (rows["polis"].isin(rows["polis"].unique()[:count]) for rows in (fresh, real))
    return pd.concat([fresh[~left_out], real[let_in]], ignore_index=True)


def real_share(real, synthetic, *columns):
    """Return the share of synthetic rows that equal some real row in all of these columns."""
    known, made = (pd.MultiIndex.from_frame(rows[list(columns)].dropna()) for rows in (real, synthetic))
    return made.isin(known).mean()


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)
