import csv
from collections import Counter
from statistics import mean

import pyarrow as pa
import pytest

import mfi_core
from mfi_core.inputs.templates import templates
from mfi_core.inputs.values import distinct
from tests import oracle
from tests.public_data import DATA, needs_data

KINDS = {
    "Connection from <*> closed after <*>": [
        "Connection from 10.0.0.1:5432 closed after 3 ms",
        "Connection from  db.example.org closed after 1.5 s",
        "Connection from fe80::a:b closed after 2h\n\tat Pool.java",
        "Connection from db:5432 closed after 1,200 seconds",
    ],
    "cannot open <*>: no such file": [
        "cannot open /etc/hosts: no such file",
        "cannot open ./a: no such file",
        "cannot open notes.txt: no such file",
        "cannot open s3://bucket/key?a=b: no such file",
    ],
    "job <*> isn't ready, state=<*>": [
        "job 550e8400-e29b-41d4-a716-446655440000 isn't ready, state=new",
        "job deadbeef isn't ready, state=-1",
        "\x1b[31mjob\x1b[0m api-7d9f-xk2 isn't ready, state=a/b",
    ],
    "no table '<*>' for <*>": ["no table 'a b' for ann@example.org", "no table '' for u1"],
    "user <*> logged in at <*>.": [
        "user ann logged in at Sun Jul 17 15:09:16 2005.",
        "user bo logged in at 2025-03-01T09:30:00Z.",
    ],
    "removed [<*>]": ["removed [1]", "removed [1, 2, 3]"],
    # What says what happened is kept.
    "<*> GET <*> status: <*>": ['10.0.0.1 "GET /v2/servers HTTP/1.1" status: 200'],
    "caught SocketException in I/O": ["caught java.net.SocketException in I/O"],
    "action: SCREEN_ON": ["action: android.intent.action.SCREEN_ON"],
    "check enable ... <*>": ["check enable......0", "check enable...1"],
    "Größe <*>": ["Größe 12"],
    None: [None],
}


def of(texts):
    return templates(distinct(pa.array(texts, pa.string()))).to_pylist()


def test_texts_of_one_kind_have_one_template_whatever_stands_beside_them():
    wanted = {text: kind for kind, texts in KINDS.items() for text in texts}
    assert dict(zip(wanted, of(list(wanted)), strict=True)) == wanted
    assert [of([text])[0] for text in list(wanted)[::5]] == list(wanted.values())[::5]


def test_any_inputs_column_has_a_template_which_sql_can_make_and_use(inputs):
    inputs.write("a.csv", "host,Text\na,took 5 ms\nb,\n")
    assert inputs.baskets(template="text") == [[], ["template=took <*>"]]
    assert inputs.baskets(template="text", fields="*")[0] == ["host=a", "template=took <*>"]
    column = ["both=concat(host, ' ', text)", "loud=upper(template)"]
    given = {"template": "both", "column": column, "where": "template LIKE 'a%'"}
    assert inputs.baskets(fields="loud", **given) == [["loud=A TOOK <*>"]]
    rows = [{"m": "took 5 ms"}, {"m": "took 6 ms"}]
    assert oracle.as_dict(mfi_core.mine(rows, 1.0, template="m")) == {("template=took <*>",): 2}


@pytest.mark.slow
@needs_data
def test_templates_group_lines_as_loghubs_authors_did():
    """A line is right when the lines of its template are exactly those of its label."""
    shares = {}
    for path in (DATA / "real/logs").glob("*_structured.csv"):
        with open(path, encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        labels, ours = [row["EventId"] for row in rows], of([row["Content"] for row in rows])
        by_label, by_ours = Counter(labels), Counter(ours)
        pairs = Counter(zip(labels, ours, strict=True)).items()
        right = sum(n for (label, our), n in pairs if n == by_label[label] == by_ours[our])
        shares[path.name] = right / len(rows)
    assert len(shares) == 8 and mean(shares.values()) >= 0.85, shares
