"""A table gives the same circles however it was saved."""

import csv
import gzip
import io
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eccdnamamba.errors import InputError
from eccdnamamba.io import Circle, Fragment, read_circles
from eccdnamamba.io.cells import position

GENOME = "".join(random.Random(1).choices("ACGT", k=130_000))
LOCI = [("e1", "cancer", 1_200, 1_230), ("e 2", "healthy, young", 123_456, 123_470), ("3", "cancer", 7, 19)]
EXPECTED = [Circle(name, GENOME[a:b], label, (Fragment("chr1", a, b),)) for name, label, a, b in LOCI]
COORDINATES = [["id", "label", "chrom", "start", "end"], *([name, label, "chr1", a, b] for name, label, a, b in LOCI)]
SEQUENCES = [[*COORDINATES[0], "sequence"], *([*row, GENOME[row[3] : row[4]]] for row in COORDINATES[1:])]


def cells(change):
    return lambda rows: [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def numbers(spell):
    return cells(lambda cell: spell(cell) if isinstance(cell, int) else cell)


LAYOUTS = {
    "clean": lambda rows: rows,
    "upper-case header": lambda rows: [[name.upper() for name in rows[0]], *rows[1:]],
    "other names": lambda rows: [
        ["eccDNA ID", " Class", "Chromosome", "Start (bp)", "Stop", "Seq"][: len(rows[0])],
        *rows[1:],
    ],
    "commented header": lambda rows: [["#id", *rows[0][1:]], *rows[1:]],
    "title": lambda rows: [["Table S1. Sequence, start and end of each circle"], [], ["Lab", "Year 2"], *rows],
    "empty rows": lambda rows: [[], rows[0], [""] * len(rows[0]), *rows[1:3], [], rows[3], [""] * len(rows[0])],
    "empty columns": lambda rows: [["", *row, "", ""] for row in rows],
    "reordered": lambda rows: [row[::-1] for row in rows],
    "notes": lambda rows: [
        [*row, note] for row, note in zip(rows, ["note", 'a "b"; c', "two\nlines", ""], strict=True)
    ],
    "repeated header": lambda rows: [*rows[:2], rows[0], *rows[2:], ["# the end"]],
    "pandas index": lambda rows: [["", *rows[0]], *([i, *row] for i, row in enumerate(rows[1:]))],
    "R row names": lambda rows: [rows[0], *([i, *row] for i, row in enumerate(rows[1:], 1))],
    "padded": cells(lambda cell: f" {cell}\xa0"),
    "lower-case bases": cells(lambda cell: cell.lower() if isinstance(cell, str) else cell),
    "floats": numbers(float),
    "decimal commas": numbers(lambda n: f"{n},0"),
    "thousands": numbers(lambda n: f"{n:,}"),
    "thousands with points": numbers(lambda n: f"{n:,}".replace(",", ".")),
}


def as_text(delimiter, newline="\n", encoding="utf-8", quoting=csv.QUOTE_MINIMAL, first=""):
    def save(rows):
        text = io.StringIO(first)
        text.seek(0, io.SEEK_END)
        csv.writer(text, delimiter=delimiter, lineterminator="\r\n", quoting=quoting).writerows(rows)
        return text.getvalue().replace("\r\n", newline).encode(encoding)

    return save


def as_workbook(rows, **other_sheets):
    book = openpyxl.Workbook()
    book.active.append(["Supplementary tables"])
    for title, content in {"Circles": rows, **other_sheets}.items():
        sheet = book.create_sheet(title)
        for row in content:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAVERS = {
    "tsv": as_text("\t"),
    "csv": as_text(","),
    "Excel CSV UTF-8": as_text(",", "\r\n", "utf-8-sig"),
    "European Excel": as_text(";", "\r\n", first="sep=;\r\n"),
    "old Mac": as_text(",", "\r"),
    "all quoted": as_text("\t", quoting=csv.QUOTE_ALL),
    "gzip": lambda rows: gzip.compress(as_text(",")(rows)),
    "Excel Unicode Text": as_text("\t", "\r\n", "utf-16"),
    "xlsx": as_workbook,
}


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    path.write_text(f">chr1\n{GENOME}\n")
    return path


@pytest.fixture
def read(tmp_path, genome):
    def read(data, labelled=True, coordinates="0-based", **options):
        (tmp_path / "table").write_bytes(data)
        return list(
            read_circles(tmp_path / "table", labelled=labelled, genome=genome, coordinates=coordinates, **options)
        )

    return read


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_saved_tables_give_the_clean_result(read, layout, saver):
    for rows in (SEQUENCES, COORDINATES):
        assert read(SAVERS[saver](LAYOUTS[layout](rows))) == EXPECTED


def test_parquet(read):
    for header, *rows in (SEQUENCES, numbers(float)(COORDINATES)):
        pq.write_table(pa.table(list(zip(*rows, strict=True)), names=header), data := io.BytesIO())
        assert read(data.getvalue()) == EXPECTED


def test_columns_lined_up_with_spaces(read):
    assert read(b"id   label    chrom  start  end\ne1   cancer   chr1   1200   1230\n") == EXPECTED[:1]


def test_spaces_in_names_do_not_separate(read):
    (circle,) = read(b"sequence\tlabel\tstart codon\nACGT\tstage 2\tATG\n")
    assert (circle.sequence, circle.label) == ("ACGT", "stage 2")


def test_windows_encoding_in_a_column_that_is_not_read(read):
    rows = [[*row, "5 \xb5l"] for row in SEQUENCES]
    assert read(as_text(";", "\r\n", "cp1252")(rows)) == EXPECTED


def test_columns_named_by_flag(read):
    rows = [["key", "dx", "c", "from", "to", "bases"], *SEQUENCES[1:]]
    flags = {"id_column": "KEY", "label_column": "dx", "chrom_column": "c", "start_column": "from", "end_column": "to"}
    assert read(as_text(",")(rows), **flags) == read(as_text(",")(rows), sequence_column="bases", **flags) == EXPECTED
    with pytest.raises(InputError, match=r"no column 'dna' for --sequence-column; the columns are: key, dx"):
        read(as_text(",")(rows), sequence_column="dna")


def test_where_filters_rows(read):
    data = as_text(",")(SEQUENCES)
    assert read(data, where="Label=Cancer") == EXPECTED[::2]
    assert read(data, where=["label!=cancer"]) == EXPECTED[1:2]
    assert read(data, where=["id=e1", "id=e 2", "label=cancer"]) == EXPECTED[:1]
    with pytest.raises(InputError, match="no records that --where allows"):
        read(data, where=["label=other"])


def test_other_sheets_are_named_and_can_be_chosen(read, caplog):
    data = as_workbook(SEQUENCES[:2], More=[SEQUENCES[0], *SEQUENCES[2:]])
    assert read(data) == EXPECTED[:1]
    assert "reading sheet 'Circles', and not More" in caplog.text
    assert read(data, sheet="more") == EXPECTED[1:]
    with pytest.raises(InputError, match="the sheets are: Sheet, Circles, More"):
        read(data, sheet="Less")


@pytest.mark.parametrize("saver", ["xlsx", "csv"])
def test_a_sequence_that_excel_cut_short_is_refused(read, saver):
    with pytest.raises(InputError, match=r"line 2: .* probably cut short"):
        read(SAVERS[saver]([["label", "sequence"], ["x", GENOME[:32_767]]]))
    (whole,) = read(SAVERS[saver]([["label", "sequence", "length"], ["x", GENOME[:32_767], 32_767]]))
    assert whole.sequence == GENOME[:32_767]


def test_a_sequence_shows_the_convention_of_its_coordinates(read, caplog):
    data = b"chr,start,end,seq\n1,10,14,ACGT\n1,11,14,ACGT\n1,10,99,ACGT\n1,,,ACGT\n1,1.23E+08,1.23E+08,ACGT\n"
    found = [circle.fragments for circle in read(data, labelled=False, coordinates=None)]
    assert found == [(Fragment("1", 10, 14),), (Fragment("1", 10, 14),), (), (), ()]
    assert "line 4: the coordinates do not span" in caplog.text


@pytest.mark.parametrize(
    "cell", ["1200000", "1200000.0", "1,200,000", "1.200.000", "1 200 000", "12,00,000", "1.200000E+06"]
)
def test_spellings_of_a_position(cell):
    assert position(cell) == 1_200_000


def test_positions_that_cannot_be_trusted(read):
    assert position("1e+05") == 100_000  # as R writes it
    assert [position(cell) for cell in ("12.5", "-3", "NA", "inf", "")] == [None] * 5
    for cell in ("12.000", "1.23E+05", "1.2346e+05"):
        with pytest.raises(InputError, match=r"table, line 2: the position .* plain digits"):
            read(f"chrom\tstart\tend\nchr1\t5\t{cell}\n".encode(), labelled=False)
