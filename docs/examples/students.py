"""Writes students.parquet, a made-up register whose columns are tied in many ways, beside this file or to a folder."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from faker import Faker

SUBJECTS = {
    "Arts": ["History", "Music", "Philosophy", "Languages"],
    "Science": ["Biology", "Chemistry", "Mathematics", "Physics"],
    "Engineering": ["Civil", "Electrical", "Mechanical", "Software"],
    "Business": ["Accounting", "Finance", "Marketing"],
}
ADMISSIONS = {"01": "Examination", "02": "Application", "03": "Transfer", "09": "Exchange"}
NATIONS = {"TW": "Taiwan", "JP": "Japan", "MY": "Malaysia", "NO": "Norway", "US": "United States"}
SIGNS = "Capricorn Aquarius Pisces Aries Taurus Gemini Cancer Leo Virgo Libra Scorpio Sagittarius Capricorn".split()  # noqa: SIM905
SIGN_STARTS = [120, 219, 321, 420, 521, 621, 723, 823, 923, 1023, 1122, 1222]  # as 100 * month + day


def zodiac(month, day):
    return np.array(SIGNS)[np.searchsorted(SIGN_STARTS, 100 * month + day, side="right")]


def students(rows=10_000):
    rng, faker = np.random.default_rng(0), Faker()
    faker.seed_instance(0)
    departments = pd.DataFrame(
        [
            (f"{college[0]}{place}0", name, college)
            for college, names in SUBJECTS.items()
            for place, name in enumerate(names, 1)
        ],
        columns=["department_code", "department_name", "college"],
    )
    born = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(6 * 365, size=rows), "D")
    admission = rng.choice(list(ADMISSIONS), rows, p=[0.55, 0.35, 0.07, 0.03])
    nation = np.where(admission == "09", rng.choice(list(NATIONS)[1:], rows), "TW")
    return pd.DataFrame(
        {
            "student_id": [f"S{number:07}" for number in range(rows)],
            "name": [faker.name() for _ in range(rows)],
            "birth_year": born.year,
            "birth_month": born.month,
            "birth_day": born.day,
            "zodiac": zodiac(born.month, born.day),
            **departments.sample(rows, replace=True, weights=np.arange(15, 0, -1), random_state=0).reset_index(
                drop=True
            ),
            "admission_code": admission,
            "admission_name": pd.Series(admission).map(ADMISSIONS),
            "nationality_code": nation,
            "nationality_name": pd.Series(nation).map(NATIONS),
        }
    )


if __name__ == "__main__":
    students().to_parquet(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent) / "students.parquet")
