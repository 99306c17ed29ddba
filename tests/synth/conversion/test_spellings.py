"""Dates and numbers in the ways that people write them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import InputError, Synthesizer
from synthouse.synth.arrow import values
from synthouse.synth.conversion.spelling import as_texts
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.profiling.spellings import SampledColumn
from synthouse.synth.settings import ColumnSettings
from tests.tables import QUICK, profile_of, valid

ROWS = 1500
RNG = np.random.default_rng(0)
MOMENTS = pd.Timestamp("2014-01-01") + pd.to_timedelta(RNG.integers(0, 4 * 365 * 86_400 * 10**6, ROWS), "us")
BIRTHS = pd.Timestamp("1935-01-01") + pd.to_timedelta(RNG.integers(0, 70 * 365, ROWS), "D")
AMOUNTS = (RNG.lognormal(7, 1.5, ROWS) * RNG.choice([1, -1], ROWS, p=[0.9, 0.1])).round(2)
GERMAN = dict(zip(["March", "May", "June", "July", "October"], ["März", "Mai", "Juni", "Juli", "Oktober"], strict=True))
GERMAN |= {"January": "Januar", "February": "Februar", "December": "Dezember"}


def spelling_of(column, name="x", **config):
    return SampledColumn(name, pa.array(column), ColumnSettings(**config), Policy()).spelling()


def read_and_written_alike(column, **keys):
    """Return the values that the column is read as, once they are shown to be written back as they were."""
    array, spelling = pa.array(column), spelling_of(column, **keys)
    read = spelling.read(array)
    assert as_texts(spelling.write(read).cast(array.type)) == as_texts(array)
    assert not spelling.misspelled(array).any()
    return read


@pytest.mark.parametrize(
    ("format", "unit"),
    [
        ("%Y-%m-%d", "D"),
        ("%-m/%-d/%Y", "D"),
        ("%d/%m/%Y", "D"),
        ("%d.%m.%y", "D"),
        ("%y-%m-%d", "D"),
        ("%Y/%m/%d", "D"),
        ("%Y%m%d", "D"),
        ("%-d-%b-%y", "D"),
        ("%b %-d, %Y", "D"),
        ("%A, %-d %B %Y", "D"),
        ("%Y年%-m月%-d日", "D"),
        ("%-m/%-d/%Y %-H:%M", "min"),
        ("%m/%d/%Y %I:%M:%S %p", "s"),
        ("%a %b %d %H:%M:%S %Y", "s"),
        ("%Y-%m-%dT%H:%M:%SZ", "s"),
        ("%Y-%m-%d %H:%M:%S UTC", "s"),
        ("%Y%m%dT%H%M%SZ", "s"),
        ("%Y-%m-%d %H:%M:%S.%f", "us"),
    ],
)
def test_dates_in_text_are_read_as_what_they_mean(format, unit):
    read = read_and_written_alike(list(MOMENTS.strftime(format)))
    assert values.to_comparable(read) == pytest.approx(MOMENTS.floor(unit).asi8 / 1e9, abs=1e-5, rel=0)


@pytest.mark.parametrize(
    "write",
    [
        lambda moment: moment.strftime("%d-%b-%y").upper(),
        lambda moment: f"{moment.day}. {GERMAN.get(moment.month_name(), moment.month_name())} {moment.year}",
        lambda moment: moment.strftime("%Y-%m-%d %-I:%M %p").lower(),
        lambda moment: moment.strftime("%Y-%m-%dT%H:%M:%S.%f0"),
    ],
)
def test_dates_keep_their_words_and_decimals(write):
    read = read_and_written_alike(list(map(write, MOMENTS)))
    assert (values.to_comparable(read) // 86_400 == MOMENTS.asi8 // (86_400 * 10**9)).all()


@pytest.mark.parametrize("zone", ["Etc/GMT-2", "Europe/Berlin", "Asia/Kolkata"])
def test_an_offset_follows_its_time_zone(zone):
    instants = MOMENTS.floor("s").tz_localize("UTC")
    read = read_and_written_alike([each.isoformat() for each in instants.tz_convert(zone)])
    assert (values.to_comparable(read) == instants.asi8 / 1e9).all()


def test_offsets_of_many_zones_keep_their_instants_and_shares():
    instants, zones = MOMENTS.floor("s").tz_localize("UTC"), RNG.choice(["Etc/GMT+5", "Etc/GMT-9"], ROWS, p=[0.8, 0.2])
    texts = pa.array([each.tz_convert(zone).isoformat() for each, zone in zip(instants, zones, strict=True)])
    written = pd.Series(spelling_of(texts).write(spelling_of(texts).read(texts)))
    assert (pd.to_datetime(written, utc=True) == instants).all()
    assert written.str.endswith("+09:00").mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("format", ["%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%y"])
@pytest.mark.parametrize("type", [int, float])
def test_dates_in_digits_get_their_century(format, type):
    assert read_and_written_alike(list(map(type, BIRTHS.strftime(format)))).to_pylist() == list(BIRTHS.date)


@pytest.mark.parametrize(
    "write", [lambda x: x.strftime("%H:%M"), lambda x: x.strftime("%-I:%M %p"), lambda x: int(f"{x:%H%M}") or 2400]
)
def test_times_of_day(write):
    moments = MOMENTS.floor("min").append(pd.DatetimeIndex(["2020-01-01"] * 3))
    assert read_and_written_alike(list(map(write, moments))).to_pylist() == list(moments.time)


def test_a_month_is_a_count_of_months():
    read = read_and_written_alike(list(MOMENTS.strftime("%b-%Y")))
    assert read.to_pylist() == list(MOMENTS.to_period("M").asi8)


@pytest.mark.parametrize(
    "write",
    [
        "{:.2f}".format,
        "{}".format,
        lambda x: f"{x:.2f}".rstrip("0").rstrip("."),
        lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
        lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
        lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.", "\u00a0,")),
        lambda x: f"CHF {x:,.2f}".replace(",", "'"),
        "{:+.2f}%".format,
        "{:.2f} sq ft".format,
        "{:012.2f}".format,
        "{:12.2f}".format,
    ],
)
def test_numbers_in_text_are_read_as_what_they_mean(write):
    assert read_and_written_alike([write(float(each)) for each in AMOUNTS]).to_pylist() == pytest.approx(AMOUNTS)


@pytest.mark.parametrize("write", ["{}".format, "{:,}".format, " {} months".format])
def test_whole_numbers_in_text(write):
    whole = np.abs(AMOUNTS).astype(int)
    assert read_and_written_alike(list(map(write, whole))).to_pylist() == list(whole)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("version", RNG.choice(["1.1", "1.2", "1.9", "1.10", "2.0"], ROWS)),
        ("release", [f"{a}.{b}.{c}" for a, b, c in RNG.integers([1, 1, 10], [9, 12, 30], (ROWS, 3))]),
        ("size", RNG.choice(["1/2", "3/4", "3/16", "5/16"], ROWS)),
        ("engine", RNG.choice(["Turbo-fan", "Turbo-jet", "4 Cycle"], ROWS)),
        ("diagnosis", [f"{each:.1f}" for each in RNG.choice(RNG.uniform(100, 999, 60), ROWS)]),
        ("branch", [f"{each:05}" for each in RNG.integers(1, 90_000, ROWS)]),
        ("nameless", [str(each) for each in RNG.integers(10**8, 10**9, ROWS)]),
        ("customer_id", [str(each) for each in RNG.integers(1, 10**5, ROWS)]),
        ("phone", [f"{a} {b} {c}" for a, b, c in RNG.integers(100, 999, (ROWS, 3))]),
        ("contact", [f"+49{each}" for each in RNG.integers(10**9, 10**10, ROWS)]),
        ("document", [f"INV {each}" for each in RNG.integers(10**5, 10**6, ROWS)]),
        ("holder", [f"{each}V" for each in RNG.integers(10**8, 10**9, ROWS)]),
        ("year", RNG.integers(1901, 1959, ROWS)),
        ("room", 100 * RNG.integers(1, 12, ROWS) + RNG.integers(1, 28, ROWS)),
        ("rent", 50 * RNG.integers(4, 47, ROWS)),
    ],
)
def test_labels_codes_and_plain_numbers_have_no_spelling(name, column):
    assert spelling_of(list(column), name) is None


def test_a_twin_keeps_spellings_placeholders_and_the_order_of_its_dates(tmp_path):
    shipped = MOMENTS + pd.to_timedelta(RNG.integers(0, 9, ROWS), "D")
    kind = RNG.choice(4, ROWS, p=[0.7, 0.1, 0.15, 0.05])
    real = pd.DataFrame(
        {
            "ordered": MOMENTS.strftime("%-m/%-d/%Y"),
            "shipped": np.choose(kind, [shipped.strftime("%d.%m.%Y"), "", "not yet", None]),
            "born": np.where(kind == 1, -1, BIRTHS.strftime("%Y%m%d").astype(int)),
            "paid": np.where(kind == 2, "N/A", [f"${abs(each):,.2f}" for each in AMOUNTS]),
        }
    )
    real.loc[0, "paid"] = "ask Anna Nowak"
    valid(Synthesizer.fit(real, model=QUICK)).save(tmp_path)
    twin = Synthesizer.load(tmp_path).sample(4000)
    assert "Nowak" not in (tmp_path / "model.json").read_text()
    for name, placeholder in ("shipped", ""), ("shipped", "not yet"), ("born", -1), ("paid", "N/A"):
        assert (twin[name] == placeholder).mean() == pytest.approx((real[name] == placeholder).mean(), abs=0.02)
    assert twin["shipped"].isna().mean() == pytest.approx(0.05, abs=0.02)
    assert twin["paid"].str.fullmatch(r"N/A|\$\d{1,3}(,\d{3})*\.\d\d").all()
    assert pd.to_datetime(twin["born"][twin["born"] > 0], format="%Y%m%d").dt.year.between(1935, 2005).all()
    waits = pd.to_datetime(twin["shipped"], format="%d.%m.%Y", errors="coerce") - pd.to_datetime(twin["ordered"])
    assert waits.dropna().dt.days.between(0, 8).all()


def test_day_and_month_that_cannot_be_told_apart_are_pointed_out():
    real = pd.DataFrame({"due": MOMENTS[MOMENTS.day <= 12].strftime("%d/%m/%Y")})
    with pytest.warns(UserWarning, match=r"cannot be told apart in column 'due'.*columns\.due\.format"):
        Synthesizer.fit(real, model=QUICK)
    conversions = profile_of(pa.table(real), columns={"due": {"format": "%d/%m/%Y"}}).conversions
    assert (conversions.spellings["due"].pattern, conversions.warnings()) == ("%d/%m/%Y", [])


def test_sql_sees_a_column_as_it_is_declared():
    real = pd.DataFrame({"day": MOMENTS.strftime("%d.%m.%Y"), "paid": [f"${each:.2f}" for each in abs(AMOUNTS)]})
    real["due"] = real["day"]
    columns = {
        "day": {"format": "%d.%m.%Y"},
        "due": {"format": "%d.%m.%Y", "derive": "day + 30"},
        "paid": {"kind": "continuous"},
    }
    model = Synthesizer.fit(real, columns=columns, constraints=["paid > 100", "year(day) > 2014"], model=QUICK)
    twin = valid(model).sample(500)
    day, due = (pd.to_datetime(twin[name], format="%d.%m.%Y") for name in ("day", "due"))
    assert (day.dt.year.min(), set((due - day).dt.days)) == (2015, {30})
    assert twin["paid"].str[1:].astype(float).min() > 100


def test_a_declared_kind_works_on_text():
    table = pa.table({"grade": RNG.choice(["1.5", "2.5", "3.5", "n/a"], ROWS)})
    assert profile_of(table).encoders["grade"].field.type == pa.string()
    encoder = profile_of(table, columns={"grade": {"kind": "mixed", "special_values": ["n/a"]}}).encoders["grade"]
    assert (encoder.kind, encoder.lows) == ("mixed", [1.5, 2.5, 3.5])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": {"day": {"format": "%d.%m.%Y"}}}, "do not fit '%d.%m.%Y'"),
        ({"columns": {"day": {"format": "dd.mm.yyyy"}}}, "give the format of a date"),
        ({"columns": {"day": {"format": "%Y-%Q"}}}, "%Q is not a code"),
        ({"columns": {"word": {"kind": "continuous"}}}, "neither numbers nor dates"),
    ],
)
def test_a_format_or_kind_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        profile_of(pa.table({"day": list(MOMENTS.strftime("%Y-%m-%d")), "word": ["a", "b"] * (ROWS // 2)}), **settings)
