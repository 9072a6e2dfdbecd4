import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmscope.cli.tables import read_table
from llmscope.cli.text_files import TextFile
from llmscope.errors import Error

ROWS = [("007", "Hello, world; again", "1,50"), ("008", 'She said "no"\nand left', "")]
CLEAN = 'item,sentence,rt\n007,"Hello, world; again","1,50"\n008,"She said ""no""\nand left",\n'


def read(folder, content, column="sentence", name="table"):
    (folder / name).write_bytes(content.encode())
    table = read_table(TextFile(str(folder / name), "utf-8"), column)
    at = table.index_of(column, name)
    rows = list(table.rows)
    return table.columns, at, [row.problem or row.cells for row in rows]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.removesuffix("\n"),
        "\ufeff" + CLEAN,
        "Stimuli, version 2\nEach sentence was read once,,\n\n" + CLEAN,
        CLEAN.replace("\n008", "\n\n,,\n008") + ",,\n\n",
        CLEAN.replace("item,sentence,rt", "item, Sentence ,rt,,"),
        'item, sentence, rt\n007, "Hello, world; again", "1,50"\n008, "She said ""no""\nand left",\n',
        "sep=;\r\n" + written([("item", "sentence", "rt"), *ROWS], delimiter=";"),
        written([("item", "sentence", "rt"), *ROWS], delimiter="\t"),
        written([("item", "sentence", "rt"), *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
        "\n".join(json.dumps(dict(zip(("item", "sentence", "rt"), row, strict=True))) for row in ROWS),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    columns, at, rows = read(tmp_path, content)
    assert ([column.lower() for column in columns], at, rows) == (["item", "sentence", "rt"], 1, ROWS)


@given(
    rows=st.lists(st.tuples(st.just("1"), *[st.text(st.sampled_from('ab ,;"\n\r|é'), max_size=8)] * 2), max_size=4),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    content = written([("item", "sentence", "rt"), *rows], delimiter=delimiter, quoting=quoting)
    assert read(tmp_path_factory.getbasetemp(), content)[2] == rows


def test_quotes_that_are_part_of_the_text_are_kept(tmp_path):
    content = 'n\tsentence\n1\t"Stop," she said.\n2\t"Unclosed\n3\tA 5" nail\n'
    assert read(tmp_path, content.replace('5" ', "5 "))[2] == [
        ("1", '"Stop," she said.'),
        ("2", '"Unclosed'),
        ("3", "A 5 nail"),
    ]
    assert read(tmp_path, content)[2][1:] == [("2", '"Unclosed'), ("3", 'A 5" nail')]


def test_a_single_column_may_hold_commas(tmp_path):
    assert read(tmp_path, 'sentence\nYes, he did; twice\n"No, never"\n""\n')[2] == [
        ("Yes, he did; twice",),
        ("No, never",),
        ("",),
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a,b\n1,2\n", "no column 'sentence'. Its columns are: a, b"),
        ("Sentence,SENTENCE\n1,2\n", "2 columns named"),
        ("Sentence\nitem,sentence\n1,Go\n", "could be the header"),
        ('n\tsentence\n1\t"Go\n2\taway"\n', "one row or 2"),
        ('n,sentence\n1,"Go, now\n2,Stay\n', "line 2: a quote is not closed"),
        ("n,sentence\n1," + "x" * 1_000_001, "longer than"),
        ('{\n"sentence": "a"\n}', "not JSON Lines"),
        ("", "is empty"),
        ("n,word\n1,a\n2,sentence\n3,ends\n", "no column 'sentence' if line 1 is its header: n, word"),
    ],
    ids=range(9),
)
def test_what_is_ambiguous_names_its_cause(tmp_path, content, said):
    with pytest.raises(Error, match=said):
        read(tmp_path, content)


def test_columns_are_carried_and_no_row_is_lost(cli, tiny_model):
    table = "item,Sentence,word,in_word\n007,the cat,x,y\n008,,1.50,\n009,a, b,c,d\n010,sat,=1,z\n"
    run = cli("loss", "-m", tiny_model(), "--column", "sentence", "--by", "word", "-f", "jsonl", stdin=table, status=2)
    rows = [json.loads(line) for line in run.out.splitlines()]
    assert list(rows[0])[-4:] == ["item", "Sentence", "in_in_word", "in_word"]
    assert [(row["input"], row["item"], row["word"], row["in_in_word"]) for row in rows] == [
        (1, "007", "the", "x"),
        (1, "007", "cat", "x"),
        (2, "008", None, "1.50"),
        (3, "009", None, " b"),
        (4, "010", "sat", "=1"),
    ]
    assert run.err.startswith("error: line 4: the row has 5 cells")


def test_json_values_come_through_as_written(cli, tiny_model, tmp_path):
    (tmp_path / "t.jsonl").write_text(
        '{"s": "a b", "x": 1.10}\n{"s": null, "y": {"deep": [12345678901234567890123]}}\n'
    )
    out = cli("loss", "-m", tiny_model(), "-i", tmp_path / "t.jsonl", "--column", "s", "--get", "x,y").out
    assert out == '1.10\t\n\t{"deep": [12345678901234567890123]}\n'


def test_a_context_column_is_each_rows_context(cli, tiny_model):
    loss = ("loss", "-m", tiny_model(), "--get", "total")
    out = cli(*loss, "--column", "next", "--context-column", "before", stdin="before;next\nthe cat;sat\n;sat on\n").out
    expected = cli(*loss, "sat", "--context", "the cat").out + cli(*loss, "sat on").out
    assert list(map(float, out.split())) == pytest.approx(list(map(float, expected.split())), abs=1e-4)


def test_our_own_tsv_can_be_read_again(cli, tiny_model):
    text = '"a\\n\tb\nc'
    first = cli("loss", text, "-m", tiny_model()).out
    [row] = cli.rows("loss", "-m", tiny_model(), "--column", "text", stdin=first)
    assert (row["text"], row["in_text"], float(row["in_loss"])) == (text, text, row["loss"])


def test_a_table_without_a_column_lists_them(cli, tmp_path):
    (tmp_path / "s.csv").write_text("Title\n" + CLEAN)
    assert "--column: item, sentence, rt." in cli.error("loss", "-i", tmp_path / "s.csv")
