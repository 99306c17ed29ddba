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
    return (np.datetime64("1940-01-01") + rng.integers(0, 24_000, count)).astype(object)


def spelled(rng, layout, count):
    """Different codes, in which each 9 of the layout is any digit and each A any capital."""
    alphabets = [list({"9": string.digits, "A": string.ascii_uppercase}.get(char, char)) for char in layout]
    codes = pd.unique(pd.DataFrame([rng.choice(each, 2 * count) for each in alphabets]).sum())
    return codes[:count]


def with_visits(rng, people, fewest=6, most=14):
    """Several rows for each of these people, in random order, and two columns that vary within a person."""
    people = pd.DataFrame(people)
    rows = people.take(rng.permutation(np.repeat(np.arange(len(people)), rng.integers(fewest, most + 1, len(people)))))
    varying = {"minutes": rng.gamma(2, 20, len(rows)).round(1), "desk": rng.choice(["east", "west", "post"], len(rows))}
    return rows.reset_index(drop=True).assign(**varying)


def pensions(seed=0, people=900):
    """Everybody once in each of six months. `polis` says who, under a name that tells nothing."""
    rng = np.random.default_rng([1, seed])
    members = {
        "polis": spelled(rng, "99-AA-9999", people),
        "geboren": birthdays(rng, people),
        "uitkering": rng.lognormal(7.3, 0.4, people).round(2),
        "fonds": rng.choice(["bouw", "zorg", "metaal", "onderwijs"], people),
    }
    return pd.DataFrame(members).merge(pd.DataFrame({"maand": np.arange(1, 7)}), how="cross")


def loans(seed=0, people=600):
    """A library's loans, each with the reader's details. `polis` is their card."""
    rng, districts = np.random.default_rng([2, seed]), [f"District {letter}" for letter in string.ascii_uppercase]
    fake = faker_of(rng, "nl_NL")
    readers = {
        "polis": spelled(rng, "L9999999", people),
        "rekening": [fake.iban() for _ in range(people)],
        "geboren": birthdays(rng, people),
        "wijk": rng.choice(districts, people),
    }
    return with_visits(rng, readers)


def with_real_people(fresh, real, share=0.05):
    """The fresh people's rows, of which this share of people give way to real ones."""
    count = round(share * real["polis"].nunique())
    left_out, let_in = (rows["polis"].isin(rows["polis"].unique()[:count]) for rows in (fresh, real))
    return pd.concat([fresh[~left_out], real[let_in]], ignore_index=True)


def real_share(real, synthetic, *columns):
    """The share of synthetic rows that equal some real row in all of these columns."""
    known, made = (pd.MultiIndex.from_frame(rows[list(columns)].dropna()) for rows in (real, synthetic))
    return made.isin(known).mean()


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)
