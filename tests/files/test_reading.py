import csv
import datetime
import gzip
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import rieszlib as rl

rng, n = np.random.default_rng(0), 40
CLEAN = pd.DataFrame(
    {
        "treated": pd.Categorical(rng.choice(["no", "yes"], n), ordered=True),
        "net income": rng.lognormal(8, 1, n).round(2),
        "durée": np.where(np.arange(n) % 9 == 4, np.nan, rng.normal(size=n).round(3)),
        "visits": rng.integers(5_000, size=n),
        "region": rng.choice(["Île, Nord", "South", "none"], n),
    }
)
PLAIN = CLEAN.to_csv(index=False, lineterminator="\n")
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
HEADER, BODY = EUROPEAN.split("\n", 1)
TEXTS = {
    "plain": PLAIN,
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "thousands": CLEAN.assign(visits=CLEAN.visits.map("{:,}".format)).to_csv(index=False),
    "money": CLEAN.assign(**{"net income": CLEAN["net income"].map("${:,.2f}".format)}).to_csv(index=False),
    "signs after the number": CLEAN.assign(
        visits=CLEAN.visits.map("{}%".format),
        **{"net income": [f"{v}\xa0€".replace(".", ",") for v in CLEAN["net income"]]},
    ).to_csv(index=False, sep=";", decimal=","),
    "single quotes": CLEAN.to_csv(index=False, quotechar="'", quoting=csv.QUOTE_NONNUMERIC),
    "an index column": CLEAN.to_csv(),
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "titles": f"Our trial, 2024\n\nExported;today\n{EUROPEAN}",
    "padded titles": f"Our trial;;;;\n;;;;\n{EUROPEAN}",
    "empty rows": EUROPEAN.replace("\nyes", "\n\n;;;;\n  \nyes"),
    "spaces": EUROPEAN.replace(";", " ; "),
    "a separator after each row": f"{HEADER}\n" + BODY.replace("\n", ";\n"),
    "letter case": f"{HEADER.upper()}\n" + BODY.replace("yes", "YES", 3).replace("no;", "No;", 3),
    **{f"{gap} for a gap": CLEAN.to_csv(index=False, na_rep=gap) for gap in ("NA", "n/a", ".", "NULL", "-", "#N/A")},
}


def read(path, **settings):
    return rl.read_table(path, columns=list(CLEAN), **settings)


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    pd.testing.assert_frame_equal(read(written(tmp_path, TEXTS[name])), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    pd.testing.assert_frame_equal(read(written(tmp_path, EUROPEAN, encoding)), CLEAN)


WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(PLAIN.encode())),
    "XLSX": lambda path: CLEAN.to_excel(path.open("wb", buffering=0), index=False, startrow=3, startcol=1),
    "parquet": CLEAN.to_parquet,
    "dta": lambda path: CLEAN.rename(columns={"net income": "net_income"}).to_stata(path, version=118),
    "sav": lambda path: pyreadstat.write_sav(
        CLEAN.assign(treated=2 - CLEAN.treated.cat.codes).rename(columns={"net income": "net_income"}),
        path,
        variable_value_labels={"treated": {1: "Yes", 2: "No"}},
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_formats(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"data.{kind}")
    pd.testing.assert_frame_equal(read(path), CLEAN, check_dtype=False)


def test_sas(tmp_path):
    pyreadstat.write_xport(table := CLEAN[["visits"]].astype(float), path := tmp_path / "data.xpt")
    pd.testing.assert_frame_equal(rl.read_table(path), table)


@pytest.mark.parametrize(
    ("text", "message", "settings", "values"),
    [
        ("x;y\n1,234;a\n5,678;b\n", "decimal=", {"decimal": ","}, [1.234, 5.678]),
        ("x;y\n1.234;a\n5.678;b\n", "decimal=", {"decimal": ","}, [1234, 5678]),
        (
            "x,y\n01/02/2024,a\n03/04/2024,b\n",
            "day_first=",
            {"day_first": True},
            list(pd.to_datetime(["2024-02-01", "2024-04-03"])),
        ),
        ("x,y\n1,a\n2,b\n3,a\nrefused,b\n", "row 4 holds 'refused'.*missing=", {"missing": "refused"}, [1, 2, 3]),
        ("x,y\n1,a\n2,b\n3,a\n4+,b\n", "categories=", {"categories": "x"}, ["1", "2", "3", "4+"]),
        ("y,x\na,1\nb,2\nTotal,3\n", "total.*footer=1", {"footer": 1}, [1, 2]),
        ("x,y,z\n1,a,b\n2,b,c\n3,b,c\nSource: us\n", "Line 5.*footer=", {"footer": 1}, [1, 2, 3]),
        ("x,2019,2020\n1,2,3\n4,5,6\n", "header=", {"header": 1}, [1, 4]),
        ("x,y,z\nkg,cm,who\n1,2,a\n3,4,b\n5,6,c\n", "skip=1", {"skip": 1}, [1, 3, 5]),
        ('x,y\n"How\nold?",Tall?\n\nQ1,Q2\n1,2\n3,4\n5,6\n', "skip=2.*empty", {"skip": 3}, [1, 3, 5]),
        ("x,y\n1,a\n3,b\n2,Mean\n1,SD\n", "footer=2", {"footer": 2}, [1, 3]),
        ("x,y\n1,good\n3,average\n", "footer=0", {"footer": 0}, [1, 3]),
        ("x,y\n" + "1,a\n2,b\n" * 5 + "15,Yhteensä\n", "footer=1", {"footer": 1}, [1, 2] * 5),
        ("x,y\n" + "1,10\n2,15\n9,20\n9,40\n" * 3 + "5.25,21.25\n", "footer=1", {"footer": 1}, [1, 2, 9, 9] * 3),
        ('x,y\n1,0.5\n"2,3",1.5\n', "row 2 holds '2,3'.*categories=", {"categories": "x"}, ["1", "2,3"]),
        ("x y\n1 2\n3 4\n", "separator=", {"separator": " "}, [1, 3]),
    ],
)
def test_an_ambiguous_file_names_what_settles_it(tmp_path, text, message, settings, values):
    with pytest.raises(ValueError, match=message):
        rl.read_table(written(tmp_path, text))
    assert rl.read_table(written(tmp_path, text), **settings).x.dropna().tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,north\n2,so\0uth\n3,north\n", "not text"),
        ("x,y\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3"),
        ('x,y\n1,a\n2,"b\n3,c\n4,d\n', "quotation mark"),
        ("x,x\n1,2\n3,4\n", "2 columns named"),
        ("x,y\n(1.5),a\n2.5,b\n(3.5),c\n", r"'\(1.5\)'"),
        ("x,y\n$1,a\n£2,b\n$3,c\n", "mostly numbers"),
        ("x,y\n0.5,a\n12%,b\n0.3,c\n", "row 2 holds '12%'"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        rl.read_table(written(tmp_path, text))


@pytest.mark.parametrize(
    ("town", "encoding"), [("Москва", "cp1251"), ("東京都と大阪府", "cp932"), ("Oslo", "utf-16-le")]
)
def test_another_code_page_is_named(tmp_path, town, encoding):
    path = written(tmp_path, "x;town\n" + f"1;{town}\n" * 9, encoding)
    with pytest.raises(ValueError, match="encoding=") as error:
        rl.read_table(path)
    assert rl.read_table(path, encoding=re.search("encoding='(.*?)'", str(error.value))[1]).town[0] == town


def test_labels_that_look_like_gaps_or_numbers_can_be_kept(tmp_path):
    table = rl.read_table(written(tmp_path, "zip,area,x\n01234,NA,-99\n20001,EU,2\n"), missing=[-99])
    assert table.to_dict("list") | {"x": None} == {"zip": ["01234", "20001"], "area": ["NA", "EU"], "x": None}
    assert table.x.isna().tolist() == [True, False]


def test_a_code_for_no_answer_is_not_read_as_an_amount(tmp_path):
    labels = {"age": {-9: "Refused"}}
    pyreadstat.write_sav(pd.DataFrame({"age": [30, -9, 41]}), path := tmp_path / "a.sav", variable_value_labels=labels)
    with pytest.raises(ValueError, match=r"missing=\{'age': \[-9\]\}"):
        rl.read_table(path)
    assert rl.read_table(path, missing=[-9]).age.dropna().tolist() == [30, 41]


def labelled(tmp_path, values, labels):
    pyreadstat.write_sav(pd.DataFrame({"x": values}), path := tmp_path / "a.sav", variable_value_labels={"x": labels})
    return path


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([*range(20, 60), 98, 99], {98: "Weiß nicht", 99: "Keine Angabe"}),
        ([*range(20, 60), 98, 99], {98: "98. Ne sait pas", 99: "99. Refus"}),
        (list(range(1, 10)), {1: "Nunca", 7: "Siempre", 8: "No sabe", 9: "No contesta"}),
    ],
)
def test_each_labelled_code_among_amounts_must_be_settled(tmp_path, values, labels):
    path = labelled(tmp_path, values, labels)
    for some in (None, values[-1:]):
        with pytest.raises(ValueError, match="would count as an amount"):
            rl.read_table(path, missing=some)
    for both in (values[-2:], {"X": [values[-2], labels[values[-1]].upper()]}):
        assert rl.read_table(path, missing=both).x.dropna().tolist() == values[:-2]
    assert rl.read_table(path, numbers="x").x.tolist() == values


@pytest.mark.parametrize(
    ("values", "labels"),
    [(list(range(2, 8)), {1: "Never", 4: "Often", 7: "Always"}), (list(range(18, 91)), {90: "90 or older"})],
)
def test_a_scale_s_anchors_and_a_cap_are_amounts(tmp_path, values, labels):
    assert rl.read_table(labelled(tmp_path, values, labels)).x.tolist() == values


@pytest.mark.parametrize("codes", ["123", "NYU"])
def test_text_codes_have_their_labels(tmp_path, codes):
    path = labelled(tmp_path, [*codes, ""], dict(zip(codes, ["North", "York", "Unsure"], strict=True)))
    assert rl.read_table(path, missing="unsure").x.dropna().tolist() == ["North", "York"]


def test_a_code_is_a_gap_only_in_its_own_column(tmp_path):
    table = rl.read_table(written(tmp_path, "visits,pain,area\n9,9,NA\n1,2,EU\n"), missing={"Pain": 9})
    assert table.isna().iloc[0].tolist() == [False, True, True]


def test_a_fault_in_another_column_does_no_harm(tmp_path):
    table = pd.DataFrame({"seen": [9e12, 1e10], "x": [1.0, 2.0]})
    pyreadstat.write_sav(table, path := tmp_path / "a.sav", variable_format={"seen": "DATE11"})
    assert rl.read_table(path, columns="X").X.tolist() == [1, 2]
    pq.write_table(pa.table({"seen": pa.array([2**30, 0], pa.date32()), "x": [1, 2]}), path := tmp_path / "a.parquet")
    assert rl.read_table(path, columns="X").X.tolist() == [1, 2]


@pytest.mark.parametrize("cell", [datetime.datetime(2021, 8, 1), "2021-08-01", "1,3"])
def test_a_stray_cell_in_a_sheet_is_named(tmp_path, cell):
    pd.DataFrame({"x": [1, 2, cell, 4, 5], "y": 0.5}).to_excel(path := tmp_path / "a.xlsx", index=False)
    with pytest.raises(ValueError, match=r"'x'.*row 3"):
        rl.read_table(path)
    assert len(rl.read_table(path, columns="y")) == 5


def test_a_workbook_with_two_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "two.xlsx") as book:
        CLEAN[:5].to_excel(book, sheet_name="Pilot", index=False)
        CLEAN.to_excel(book, sheet_name="Main", index=False)
    with pytest.raises(ValueError, match=r"'Pilot', 'Main'.*sheet="):
        read(path)
    assert len(read(path, sheet="Main")) == n


def test_each_merged_cell_has_the_value(tmp_path):
    table = pd.DataFrame({"site": np.repeat(["Oslo", "Bergen"], 4), "visit": [1, 2, 3, 4] * 2, "y": np.arange(8) / 4})
    table.set_index(["site", "visit"]).to_excel(path := tmp_path / "merged.xlsx", merge_cells=True)
    assert rl.read_table(path).to_dict("list") == table.to_dict("list")


def test_yes_and_no_serve_as_treatment_and_outcome(tmp_path, binary):
    data, answers = binary.data.assign(y=(binary.data.y > 0) * 1), {0: "No", 1: "Yes"}
    data.assign(a=data.a.map(answers), y=data.y.map(answers)).to_csv(path := tmp_path / "a.csv")
    roles = {"outcome": "y", "estimand": rl.ATE("a"), "covariates": binary.covariates}
    assert rl.dml(rl.read_table(path), **roles).estimate == pytest.approx(rl.dml(data, **roles).estimate)
