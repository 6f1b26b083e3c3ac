"""`--samples`."""

from pathlib import Path

import pytest

from eccdnamamba import InputError, extract, read_circles

SHEET = "sample,condition\nS1,tumour\nS10,normal\nS1_b,normal\n"
EXPECTED = [("S1", "tumour"), ("S10", "normal"), ("S1_b", "normal")]


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("calls").mkdir()
    for name in ("S1.circles.fa", "S10_circles.fa", "S1_b_circles.fa"):
        Path("calls", name).write_text(">a\nACGT\n")


def read(sheet=SHEET, source="calls", name="sheet.csv", **options):
    Path(name).write_text(sheet, encoding="utf-8")
    return list(read_circles(source, samples=name, labelled=True, **options))


def labels(*arguments, **options):
    return [(circle.sample, circle.label) for circle in read(*arguments, **options)]


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        "\ufeffOur cohort\n\nSample ID;Group;\r\nS1;tumour;\r\n;;\r\n S10 ;normal;\r\nS1_b;Normal;\r\n",
        "outcome\tsample_name\ntumour\tS1\nnormal\tS10\n# a remark\nnormal\tS1_b\n",
        "sample age label\nS1 4 tumour\nS10 5 normal\nS1_b 6 normal\n",
    ],
)
def test_the_longest_name_wins_however_the_sheet_is_saved(sheet):
    assert labels(sheet) == EXPECTED == labels(sheet, name="calls/sheet.csv")


def test_a_mismatch_names_both_sides_before_any_circle_is_read():
    Path("sheet.csv").write_text("sample,condition\nS1,tumour\nS1_b,normal\nS2,normal\n")
    with pytest.raises(InputError, match=r"not in the sheet: calls/S10_circles\.fa\. .* not in the input: S2$"):
        next(read_circles("calls", samples="sheet.csv"))
    with pytest.raises(InputError, match=r"not in the sheet: none\. .* not in the input: S2$"):
        read(SHEET + "S2,normal\n")


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("sample,condition\nS1,tumour\nS10,normal\n", "all named like the sample S1"),
        (SHEET + "s1,normal\n", "line 5: S1 is listed as both 'tumour' and 'normal'"),
        (SHEET.replace("S10,normal", "S10,NA"), "no label for S10"),
        ("sample,condition,group\nS1,a,b\n", "any of condition, group; choose one with --label-column"),
        ("who,condition\nS1,a\n", "no column is called sample"),
        ("sample,condition\n", "lists no samples"),
    ],
)
def test_a_doubtful_sheet_is_refused(sheet, cause):
    with pytest.raises(InputError, match=cause):
        read(sheet)


def test_a_file_column_and_patients():
    rows = ["A,calls/S1.circles.fa,x,1,P1", "B,/moved/S10_circles.fa,y,2,P1", "B,calls\\S1_b_circles.fa,y,2,P1"]
    sheet = "\n".join(["sample,file,condition,batch,patient", *rows])
    assert [(c.sample, c.label, c.group) for c in read(sheet)] == [("A", "x", "P1"), *[("B", "y", "P1")] * 2]
    assert [(c.label, c.group) for c in read(sheet, label_column="batch", group_by="sample")][:2] == [
        ("1", "A"),
        ("2", "B"),
    ]


def test_samples_in_a_column_or_in_folders():
    read()
    extract("calls", "all.tsv", samples="sheet.csv")
    assert labels(source="all.tsv") == EXPECTED
    with pytest.raises(InputError, match=r"its label is 'tumour', and sheet\.csv says 'other'"):
        read(SHEET.replace("tumour", "other"), "all.tsv")
    with pytest.raises(InputError, match=r"the sample 'S10' of all\.tsv"):
        read("sample,condition\nS1,tumour\nS1_b,normal\n", "all.tsv")
    for name, _ in EXPECTED:
        Path(name).mkdir()
        Path(name, "final.fa").write_text(">a\nACGT\n")
    assert labels(source=[name for name, _ in EXPECTED]) == EXPECTED


def test_files_of_one_name_deep_in_folders_are_different_samples():
    for name in ("A", "B"):
        Path(name, "results").mkdir(parents=True)
        Path(name, "results/final.fa").write_text(">a\nACGT\n")
    assert [circle.sample for circle in read_circles(["A/results", "B/results"])] == [
        "A/results/final",
        "B/results/final",
    ]
    assert labels("sample,label\nA,x\nB,y\n", ["A/results", "B/results"]) == [("A", "x"), ("B", "y")]


def test_a_listed_file_that_is_absent_and_a_blank_patient_are_refused():
    with pytest.raises(InputError, match=r"not in the input: lane2\.fa$"):
        read("sample,file,label\nA,S1.circles.fa,x\nA,lane2.fa,x\n", "calls/S1.circles.fa")
    with pytest.raises(InputError, match="the column donor is blank for S10"):
        read("sample,label,donor\nS1,x,P1\nS10,y,\n")
