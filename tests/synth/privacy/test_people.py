"""Without any config, no real person appears in a model or in its rows, and ordinary values are kept."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from stdnum import iban
from stdnum.gb import nhs

import synthouse
from synthouse import InputError, Synthesizer
from tests.people import birthdays, faker_of, loans, pensions, random_codes, real_share, with_visits
from tests.tables import QUICK

PEOPLE = 350


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def twin(tmp_path):
    """Return a function that fits a model and gives as many synthetic rows as real ones, and the model files' text."""

    def make(real, **keys):
        model = Synthesizer.fit(real, model=QUICK, **keys)
        model.save(tmp_path / "model")
        stored = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir()).decode(errors="ignore")
        return model.sample(len(real)), stored

    return make


def test_nobody_in_monthly_snapshots_comes_out(twin):
    real = pensions()
    fake, stored = twin(real)
    assert real_share(real, fake, "polis") == real_share(real, fake, "geboren", "uitkering") == 0
    assert set(fake["fonds"]) == set(real["fonds"])
    assert not any(str(value) in stored for value in real["polis"].unique())
    assert (
        np.mean([re.search(rf"(?<![\d.]){value}(?!\d)", stored) is not None for value in set(real["uitkering"])]) < 0.02
    )


@pytest.mark.parametrize("dropped", [[], ["polis"], ["polis", "rekening"]], ids=["card", "account", "no identifier"])
def test_nobody_in_flat_transactions_comes_out(twin, dropped):
    real = loans().drop(columns=dropped)
    fake, stored = twin(real)
    assert real_share(real, fake, "geboren", "wijk") < 0.01
    assert set(fake["wijk"]) == set(real["wijk"])
    for name in {"polis", "rekening"} - set(dropped):
        assert real_share(real, fake, name) == 0
        assert not any(value in stored for value in real[name].unique())


def test_a_group_of_numbers_that_repeat_together_is_a_person(twin, rng):
    body = {"a": rng.normal(172, 9, PEOPLE).round(1), "b": rng.normal(75, 12, PEOPLE).round(1)}
    real = with_visits(rng, body | {"c": rng.integers(18_000, 90_000, PEOPLE)})
    assert real_share(real, twin(real)[0], "a", "b", "c") == 0


def test_one_caller_with_a_third_of_the_rows_does_not_shape_the_twin(twin, rng):
    callers = {"line": random_codes(rng, "AA99999", PEOPLE), "topic": rng.choice(["bill", "fault", "move"], PEOPLE)}
    real = with_visits(rng, callers)
    real = pd.concat([real, real[:1800].assign(line="ZZ00001", topic="martians", desk="post", minutes=1.5)])
    fake, stored = twin(real)
    assert "martians" not in stored + fake.to_csv()
    assert (fake["desk"] == "post").mean() == pytest.approx(1 / 3, abs=0.06)
    assert fake["line"].value_counts(normalize=True).max() < 0.1


def test_rows_without_a_subject_keep_their_share(twin, rng):
    members = with_visits(rng, {"member_no": random_codes(rng, "M999999", PEOPLE)})
    real = pd.concat([members, members.assign(member_no=None, desk="kiosk")], ignore_index=True)
    fake, _ = twin(real)
    assert [fake["member_no"].isna().mean(), (fake["desk"] == "kiosk").mean()] == pytest.approx([0.5, 0.5], abs=0.04)


def test_each_of_two_kinds_of_subject_is_protected(twin, rng):
    real = with_visits(rng, {"patient_ref": random_codes(rng, "P99999", PEOPLE)})
    doctors = rng.integers(80, size=len(real))
    real = real.assign(employee_no=70_000 + 13 * doctors, ward=np.where(doctors == 3, "leprosy", "general"))
    real.loc[real["patient_ref"] == real["patient_ref"][0], "desk"] = "morgue"
    fake, stored = twin(real)
    assert not re.search("leprosy|morgue", stored + fake.to_csv())


def in_groups(text, size):
    return " ".join(re.findall(f".{{1,{size}}}", text))


def nhs_numbers(rng):
    return [each for each in random_codes(rng, "499 999 9999", 14 * PEOPLE) if nhs.is_valid(each)][:PEOPLE]


def many(locale, make):
    """Return a function that makes one value for each person with a Faker of this locale."""

    def values(rng):
        fake = faker_of(rng, locale)
        return [make(fake) for _ in range(PEOPLE)]

    return values


# A column's name, its values, and the share of rows that may equal a real value by chance.
IDENTIFYING = {
    "Turkish names": ("ad_soyad", many("tr_TR", lambda fake: fake.name()), 0.01),
    "Greek names": ("πελάτης", many("el_GR", lambda fake: fake.name()), 0),
    "Japanese names": ("氏名", many("ja_JP", lambda fake: fake.name()), 0),
    "Finnish streets": ("osoite", many("fi_FI", lambda fake: fake.street_address()), 0),
    "number plates": ("targa", lambda rng: random_codes(rng, "AA 999 AA", PEOPLE), 0),
    "printed IBANs": ("c7", many("fr_FR", lambda fake: in_groups(fake.iban(), 4)), 0),
    "health numbers": ("ref", nhs_numbers, 0),
    "logins": ("opened_by", many("sv_SE", lambda fake: fake.user_name()), 0.01),
    "host names": ("origin", many("en_US", lambda fake: f"{fake.last_name().lower()}s-macbook.{fake.word()}.lan"), 0),
    "foreign numbers": ("asiakasnumero", lambda rng: rng.choice(8_000_000, PEOPLE, replace=False) + 10**6, 0.005),
}


@pytest.mark.parametrize(("name", "values", "chance"), IDENTIFYING.values(), ids=IDENTIFYING)
def test_what_identifies_somebody_is_made_up_under_any_name(twin, rng, name, values, chance):
    real = with_visits(rng, {name: values(rng)})
    fake, stored = twin(real)
    assert real_share(real, fake, name) <= chance
    assert fake[name].nunique() == pytest.approx(PEOPLE, rel=0.25)
    assert not any(str(value) in stored or json.dumps(str(value)) in stored for value in real[name].unique())


@pytest.mark.parametrize(("kind", "is_valid"), [("printed IBANs", iban.is_valid), ("health numbers", nhs.is_valid)])
def test_made_up_numbers_have_right_check_digits_and_the_same_layout(twin, rng, kind, is_valid):
    real = with_visits(rng, {"x": IDENTIFYING[kind][1](rng)})
    made = twin(real)[0]["x"]
    assert made.map(is_valid).all()
    assert set(made.str.replace(r"\w", "x", regex=True)) == set(real["x"].str.replace(r"\w", "x", regex=True))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda secret: json.dumps({"device": {"os": "ios"}, "owner": secret}),
        lambda secret: json.dumps([{"to": secret}]),
        lambda secret: f"['{secret}', 'newsletter']",
        lambda secret: f"sales;{secret};archive",
    ],
    ids=["object", "array", "Python list", "separated"],
)
def test_nothing_comes_out_of_structured_text(twin, rng, wrap):
    secrets = many("it_IT", lambda fake: fake.free_email())(rng)
    fake, stored = twin(with_visits(rng, {"extra": list(map(wrap, secrets))}))
    shown = stored + " ".join(fake["extra"])
    assert not any(secret in shown for secret in secrets)


def test_json_stays_json_with_its_keys(twin, rng):
    texts = [json.dumps({"phone": f"0{number}", "verified": True}) for number in random_codes(rng, "999999999", PEOPLE)]
    made = twin(with_visits(rng, {"extra": texts}))[0]["extra"]
    assert {tuple(json.loads(text)) for text in made} == {("phone", "verified")}


@pytest.mark.parametrize(
    "make",
    [
        many("th_TH", lambda fake: fake.name()),
        many("en_US", lambda fake: fake.mac_address()),
        many("en_US", lambda fake: fake.user_name()),
    ],
    ids=["Thai names", "devices", "logins"],
)
def test_a_few_people_with_many_rows_are_not_taken_for_categories(twin, rng, make):
    real = with_visits(rng, {"x": make(rng)[:45]}, 50, 90)
    assert real_share(real, twin(real)[0], "x") == 0


@pytest.mark.parametrize("homes", [60, PEOPLE])
def test_no_real_home_keeps_its_coordinates(twin, rng, homes):
    real = with_visits(rng, {"y": rng.normal(59.33, 0.05, homes).round(6), "x": rng.normal(18.06, 0.1, homes).round(6)})
    fake, _ = twin(real)
    assert np.mean(KDTree(real[["y", "x"]]).query(fake[["y", "x"]])[0] < 1e-4) < 0.01
    assert fake["y"].median() == pytest.approx(59.33, abs=0.02)


def test_short_ids_stay_unique_and_take_an_unused_range(twin, rng):
    real = pd.DataFrame({"locker": rng.permutation(np.arange(62_000, 66_000)), "fee": rng.gamma(2, 9, 4000)})
    made = twin(real)[0]["locker"]
    assert made.is_unique
    assert made.between(10_000, 99_999).all()
    assert not made.isin(real["locker"]).any()


def test_an_id_that_few_rows_have_stays_unique(twin, rng):
    real = pd.DataFrame({"permit": random_codes(rng, "A9999999", 4000), "fee": rng.gamma(2, 9, 4000)})
    real.loc[rng.random(4000) < 0.9, "permit"] = None
    made = twin(real)[0]["permit"]
    assert made.dropna().is_unique
    assert made.isna().mean() == pytest.approx(0.9, abs=0.03)
    assert not made.dropna().isin(real["permit"]).any()


def test_ordinary_categories_and_public_codes_keep_their_values(twin, rng):
    real = with_visits(rng, {"client_id": random_codes(rng, "C999999", 1500), "born": birthdays(rng, 1500)}, 3, 6)
    goods = random_codes(rng, "AAA-999", 200)
    chosen = rng.integers(200, size=len(real))
    towns = rng.choice([faker_of(rng, "pt_PT").city() for _ in range(40)], len(real))
    real = real.assign(article=goods[chosen], price=rng.integers(100, 9000, 200)[chosen], cidade=towns)
    fake, _ = twin(real, columns={"article": {"public": True}})
    assert set(fake["cidade"]) == set(real["cidade"])
    assert real_share(real, fake, "article", "price") == 1


def test_coarse_rows_identify_nobody_and_are_kept(twin, rng):
    real = pd.DataFrame(rng.integers(1, 5, (5000, 3)), columns=["q1", "q2", "q3"])
    assert real_share(real, twin(real)[0], "q1", "q2", "q3") == 1


def test_the_locale_chooses_the_language_of_names_and_addresses(twin, rng):
    fake = faker_of(rng)
    real = pd.DataFrame(
        [(fake.name(), fake.street_address(), n % 3) for n in range(300)], columns=["name", "address", "n"]
    )
    made = twin(real, locale="ru_RU")[0]
    assert made["name"].str.fullmatch("[А-Яа-яЁё -]+").all()  # noqa: RUF001
    assert made["address"].str.contains("[а-я]").all()  # noqa: RUF001
    with pytest.raises(InputError, match="de_DE"):
        twin(real, locale="de_DEE")


def test_only_the_privacy_package_reads_the_threshold():
    root = Path(synthouse.__file__).parent
    readers = {path for path in root.rglob("*.py") if re.search(r"(?<!privacy)\.min_count\b", path.read_text())}
    assert {path.parent for path in readers} == {root / "synth/privacy"}
