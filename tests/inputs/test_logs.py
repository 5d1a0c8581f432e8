"""`--log-format`: each format's columns and times, and what is refused."""

import os
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mfi_core
from mfi_core.errors import MfiError
from mfi_core.flow.runner import Chunk
from mfi_core.inputs import logs
from mfi_core.inputs.messages import MessageReader
from mfi_core.settings import Settings
from tests import oracle
from tests.jobs import mfi

STAMP = "[01/Mar/2025:10:30:00 +0100]"
NOON = "2025-03-01 09:30:00"
TRACE = [
    "2025-03-01 09:30:00,123 ERROR [main] shop.Pay: order 17 failed",
    "java.lang.IllegalStateException: no card",
    "\tat shop.Pay.charge(Pay.java:42)",
    "2025-03-01 09:30:01,123 INFO [main] shop.Pay: order 18 paid",
]


def records(inputs, lines, log_format, name="app.log", **given):
    path = inputs.write(name, "".join(f"{line}\n" for line in lines))
    rows = inputs.rows(path, **{"log_format": log_format, "fields": "*", **given})
    return [
        dict(item.split("=", 1) for item in row["items"]) | {"time": str(row.get("time"))}
        for row in rows
    ]


def test_access_logs_are_common_or_combined_with_or_without_a_vhost(inputs):
    lines = [
        f'10.0.0.1 - - {STAMP} "GET /a?b=1 HTTP/1.1" 200 512',
        f'::1 - ann lee {STAMP} "POST /a b HTTP/2.0" 404 - "http://x/" "curl \\"7\\" [a]" 0.25',
        f'shop.example:443 10.0.0.1 - - {STAMP} "GET /" 503 0 "-" "-"',
        f'10.0.0.1, 10.0.0.2 - bo {STAMP} "\\x16\\x03" 400 0',
    ]
    get = {"time": NOON, "client": "10.0.0.1", "method": "GET"}
    assert records(inputs, lines, "access", "access_log", ignore_column="message") == [
        get
        | {
            "path": "/a",
            "query": "b=1",
            "protocol": "HTTP/1.1",
            "status": "200",
            "bytes": "512",
            "level": "INFO",
        },
        {
            "time": NOON,
            "client": "::1",
            "user": "ann lee",
            "method": "POST",
            "path": "/a b",
            "status": "404",
        }
        | {
            "protocol": "HTTP/2.0",
            "referrer": "http://x/",
            "agent": 'curl \\"7\\" [a]',
            "rest": "0.25",
        }
        | {"level": "WARN"},
        get
        | {
            "vhost": "shop.example:443",
            "path": "/",
            "status": "503",
            "bytes": "0",
            "level": "ERROR",
        },
        {
            "time": NOON,
            "client": "10.0.0.1",
            "user": "bo",
            "status": "400",
            "bytes": "0",
            "level": "WARN",
        },
    ]


def test_an_access_line_that_is_cut_anywhere_before_its_size_or_in_quotes_is_a_bad_row(inputs):
    line = f'10.0.0.1 - - {STAMP} "GET / HTTP/1.1" 200 5 "-" "curl"'
    cuts = [*range(8, line.index(" 5 ") + 2), len(line) - 1]
    lines = [line, *(line[:cut] for cut in cuts), line.replace("01/Mar", "31/Apr")]
    inputs.write("access.log", "\n".join(lines) + "\n")
    bad = inputs.bad_rows(log_format="access")
    assert list(bad) == list(range(2, len(lines) + 1))
    assert "not whole" in bad[2] and "31/Apr/2025:10:30:00 +0100' cannot be read" in bad[len(lines)]


def test_syslog_is_either_rfc_or_as_rsyslog_writes_it(inputs):
    lines = [
        "2025-03-01T10:30:00.123456+01:00 web1 postfix/smtpd[7]: lost: connection",
        "<38>Mar  1 2025 09:30:00 kernel: [0.1] up",
        '<165>1 2025-03-01T09:30:00.003Z web1 shop - ID47 [a@1 b="\\"]"][c] \ufeffpaid',
        "<11>1 2025-03-01T09:30:00Z - - 9 - -",
        "2025-03-01T09:30:00Z web1 last message repeated 2 times",
    ]
    assert records(inputs, lines, "syslog", "messages") == [
        {
            "time": NOON,
            "host": "web1",
            "program": "postfix/smtpd",
            "pid": "7",
            "message": "lost: connection",
        },
        {
            "time": NOON,
            "facility": "auth",
            "level": "info",
            "program": "kernel",
            "message": "[0.1] up",
        },
        {"time": NOON, "facility": "local4", "level": "notice", "host": "web1", "program": "shop"}
        | {"msgid": "ID47", "data": '[a@1 b="\\"]"][c]', "message": "paid"},
        {"time": NOON, "facility": "user", "level": "err", "pid": "9"},
        {"time": NOON, "host": "web1", "message": "last message repeated 2 times"},
    ]


def test_a_time_with_no_year_is_dated_by_its_file_and_not_by_the_day_of_the_run(inputs):
    days = ["Feb 29", "Dec 31", "Jan  1"]
    path = inputs.write("syslog", "".join(f"{day} 09:30:00 web1 cron: ran\n" for day in days))
    os.utime(path, (datetime(2021, 1, 1, 10, tzinfo=UTC).timestamp(),) * 2)
    found = [str(row["time"])[:10] for row in inputs.rows(log_format="syslog")]
    assert found == ["2020-02-29", "2020-12-31", "2021-01-01"]


LAYOUTS = {
    f"{NOON},123 INFO [IPC handler 1] a.b.C: x: y": {"thread": "IPC handler 1", "logger": "a.b.C"},
    f"{NOON}.123 [main] INFO  a.b.C - x: y": {"thread": "main", "logger": "a.b.C"},
    f"\x1b[2m{NOON}\x1b[0;39m \x1b[32m INFO\x1b[0m C: x: y": {"logger": "C"},
    f"{NOON} INFO  C:42 - x: y": {"logger": "C"},
    "25/03/01 09:30:00 INFO SparkContext: x: y": {"logger": "SparkContext"},
    "250301 093000 148 INFO dfs.Node$Inner: x: y": {"logger": "dfs.Node$Inner"},
    f"{NOON},123 - shop.pay - INFO - x: y": {"logger": "shop.pay"},
    f"{NOON},123 - INFO - x: y": {},
    f"{NOON},123 - INFO - shop - x: y": {"logger": "shop"},
    f"{NOON},123 [INFO] shop: x: y": {"logger": "shop"},
    f"{NOON},123:INFO:shop:x: y": {"logger": "shop"},
    f"{NOON},123 shop         INFO     x: y": {"logger": "shop"},
    f"[{NOON},123] {{task.py:12}} INFO - x: y": {},
    f"{NOON}.123 | INFO     | shop:pay:12 - x: y": {"logger": "shop"},
    f"{NOON}.1Z  INFO 7 --- [  main] a.C   : x: y": {"thread": "main", "logger": "a.C"},
    f"{NOON},123 - INFO  [Peer[id=1]/0:Vote@774] - x: y": {"thread": "Peer[id=1]/0:Vote@774"},
    f"INFO  [main] {NOON},123 C.java:12 - x: y": {"thread": "main", "logger": "C.java"},
    "[2025-03-01T09:30:00,123][INFO ][o.e.Node   ] x: y": {"logger": "o.e.Node"},
    "01-Mar-2025 09:30:00.123 INFO [main] a.b.C.f x: y": {"thread": "main", "logger": "a.b.C.f"},
    "[Sat Mar 01 09:30:00.123456 2025] [core:INFO] [pid 7] - x: y": {"thread": "pid 7"},
}  # fmt: skip


def test_the_usual_layouts_of_log4j_and_its_kin_need_no_option(inputs):
    common = {"time": NOON, "level": "INFO", "message": "x: y"}
    found = dict(zip(LAYOUTS, records(inputs, LAYOUTS, "log4j"), strict=True))
    assert found == {line: common | cells for line, cells in LAYOUTS.items()}


def test_records_with_no_date_take_their_files_unless_time_is_asked_for(inputs):
    path = inputs.write("app.log", "WARNING:root:low\n09:30:00.123 [main] INFO a.C - up\n")
    os.utime(path, (datetime(2025, 3, 1, 12, tzinfo=UTC).timestamp(),) * 2)
    shown = mfi("preview", path, "--log-format=log4j")
    assert shown.out.count("2025-03-01 12:00:00") == 2 and "logger=root" in shown.out
    assert "records that have no date, and take that of their file or of this run: 2" in shown.err
    for asked in {"time": "time"}, {"last": "1h"}:
        with pytest.raises(MfiError, match="row 1: it has no time"):
            inputs.rows(log_format="log4j", **asked)


def test_logfmt_has_quoted_values_and_several_names_for_the_usual_keys(inputs):
    lines = [
        r'ts=2025-03-01T09:30:00Z lvl=warn msg="a \"b\" c=d\\n" dir=C:\new empty= bare url=/a?b=1',
        'time=1740821400.5 Level=info message=up n=1 N=2 line=7 exception=E who="é"',
    ]
    assert records(inputs, lines, "logfmt") == [
        {
            "time": NOON,
            "level": "warn",
            "message": 'a "b" c=d\\n',
            "dir": "C:\\new",
            "url": "/a?b=1",
        },
        {"time": NOON, "level": "info", "message": "up", "n": "2", "who": "é"},
    ]
    assert records(inputs, lines, "logfmt", fields="msg,who")[1] == {"time": NOON, "who": "é"}
    whole = {"time": NOON, "line": lines[1], "exception": "E"}
    assert records(inputs, lines, "logfmt", fields="line,exception")[1] == whole
    with pytest.raises(MfiError, match="no column 'woh'"):
        records(inputs, lines, "logfmt", fields="woh")
    with pytest.raises(MfiError, match="row 1: a quote is opened"):
        records(inputs, ['a=1 msg="cut'], "logfmt")


def test_a_regular_expression_gives_its_named_groups(inputs):
    lines = ["> 01.03.2025 10:30 (a|b) up", "  > 01.03.2025 10:30 (a|c) below"]
    regex = r"(?<time>[\d.]+ [\d:]+) \((a|x)[|(](?P<who>\w)\) (?P<text>.*)$"
    given = {"time_format": "dd.MM.yyyy HH:mm", "time_zone": "Europe/Paris"}
    assert records(inputs, lines, regex, **given) == [
        {"time": "2025-03-01 10:30:00", "who": "b", "text": f"up\n{lines[1]}"}
    ]
    with pytest.raises(MfiError, match="2025 10:30' cannot be read; give its --time-format"):
        records(inputs, lines, regex)


@pytest.mark.parametrize(
    ("log_format", "line", "items"),
    [
        (
            "access",
            f'::1 - - {STAMP} "GET /a HTTP/1.1" 200 5',
            "client=::1,method=GET,path=/a,status=200",
        ),
        ("syslog", "Mar  1 09:30:00 a cron[1]: ran 2", "host=a,program=cron,template=ran <*>"),
        ("log4j", TRACE[0], "level=ERROR,logger=shop.Pay,template=order <*> failed"),
        ("logfmt", f'ts="{NOON}" lvl=info msg="ran 2" a=1', "a=1,level=info,template=ran <*>"),
        (r"(?P<a>\d) (?P<message>.*)", "1 ran 2", "a=1,template=ran <*>"),
    ],
)
def test_each_format_has_its_own_items_by_default(inputs, log_format, line, items):
    inputs.write("app.txt", f"{line}\r\n")
    assert inputs.baskets(log_format=log_format) == [items.split(",")]


def test_a_stack_trace_is_part_of_its_records_message(inputs):
    first, second = records(inputs, TRACE, "log4j", fields="message,exception,template")
    assert first["message"] == "\n".join(["order 17 failed", *TRACE[1:3]])
    assert first["exception"] == "java.lang.IllegalStateException"
    assert first["template"] == "order <*> failed"
    assert "exception" not in second
    assert len(records(inputs, TRACE, "log4j", where="line LIKE '%Pay.java%'")) == 1


def test_lines_that_are_neither_records_nor_traces_are_reported(inputs):
    inputs.write("app.log", "\n".join(["banner", *TRACE, '{"level": "INFO"}', ""]))
    inputs.write("app.log.1", TRACE[2] + "\n")  # cut off by rotation
    shown = mfi("preview", inputs.folder, "--log-format=log4j")
    assert shown.err == "lines that start no record, and are no stack trace: 2\n"


def test_a_stack_trace_excuses_only_the_lines_near_it(inputs):
    inputs.write("app.log", "\n".join([*TRACE[:3], *["I0301 09:30:00.1 7 a.go:1] x"] * 50, ""]))
    assert mfi("preview", inputs.folder, "--log-format=log4j").err.endswith("no stack trace: 47\n")


def test_a_level_in_small_letters_and_an_exception_of_any_name(inputs):
    lines = [f"{NOON} error: no reply", '  File "a.py", line 1', "web.exceptions.ReadTimeout: 3 s"]
    (record,) = records(inputs, lines, "log4j", fields="level,exception,template")
    assert record["level"].lower() == "error" and record["template"] == "no reply"
    assert record["exception"] == "web.exceptions.ReadTimeout"


def test_bytes_that_are_not_text_matter_only_in_a_column_that_is_used(inputs):
    inputs.write("app.log", TRACE[0].encode() + b" \xff\n")
    assert inputs.baskets(log_format="log4j", fields="level") == [["level=ERROR"]]
    assert "--encoding" in inputs.bad_rows(log_format="log4j")[1]


@pytest.mark.parametrize(
    ("line", "log_format", "cure"),
    [
        (TRACE[0], "access", "Give --log-format log4j"),
        (TRACE[0], "syslog", "Give --log-format log4j"),
        ("2025-03-01T09:30:00Z web1 cron: ran", "log4j", "Give --log-format syslog"),
        (f'::1 - - {STAMP} "GET / HTTP/1.1" 200 5', "logfmt", "Give --log-format access"),
        ('{"a": 1}', "log4j", "--format json"),
        ("a,b", r"(?P<n>\d)", "Give a regular expression that fits"),
    ],
)
def test_a_file_in_another_format_is_refused_with_the_cure(inputs, line, log_format, cure):
    with pytest.raises(MfiError, match=f"(?s)app.log does not fit --log-format.*It reads.*{cure}"):
        records(inputs, [line], log_format)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"log_format": "nginx"}, "'nginx' is none of access, syslog, log4j, logfmt"),
        ({"log_format": "(?P<a>x)(?=y)"}, "no look-around"),
        ({"log_format": "access", "baskets": True}, "give --fields instead"),
    ],
)
def test_a_format_that_cannot_work_is_refused_at_once(given, cause):
    with pytest.raises(MfiError, match=cause):
        Settings.of(min_count=1, **given)


def test_a_dataframes_text_column_is_read_as_a_log():
    def mined(lines, **given):
        frame = pd.DataFrame({"raw" if "wrong" in given else "value": lines, "host": "a"})
        given.pop("wrong", None)
        return oracle.as_dict(mfi_core.mine(frame, min_count=1, log_format="log4j", **given))

    assert mined([*TRACE, None], fields="level,host") == {
        ("host=a", "level=ERROR"): 1,
        ("host=a", "level=INFO"): 1,
    }
    whole = ["\n".join(TRACE[:3])]
    assert mined(whole, fields="exception") == {("exception=java.lang.IllegalStateException",): 1}
    with pytest.raises(MfiError, match="only a file's lines are joined"):
        mined(TRACE, fields="exception")
    with pytest.raises(MfiError, match="does not fit"):
        mined(["a b"])
    with pytest.raises(MfiError, match="a text column named line or value"):
        mined(TRACE, wrong=True)


def test_a_parquet_files_column_is_read_as_a_log(inputs):
    pq.write_table(pa.table({"line": TRACE}), inputs.folder / "a.parquet")
    assert inputs.baskets(log_format="log4j", fields="level") == [["level=ERROR"], ["level=INFO"]]


def test_the_only_column_of_a_table_may_have_any_name():
    found = mfi_core.mine(pa.table({"raw": TRACE}), 1.0, log_format="log4j")
    assert oracle.as_dict(found) == {("logger=shop.Pay",): 2}


def test_a_kafka_value_is_one_record():
    values = [line.encode() for line in ("\n".join(TRACE[:3]), TRACE[3])]
    settings = Settings.of(min_count=1, log_format="log4j", fields="message,kafka_offset")
    batch = pa.record_batch(
        {"value": values, "topic": ["t", "t"], "partition": [0, 0], "offset": [4, 5]}
    )
    (chunk,) = MessageReader.of(values, "t", settings).tables(iter([Chunk(0, batch)]))
    logs.parse(chunk.body, settings)
    assert [text.count("\n") for text in chunk.body.cell("message").values.to_pylist()] == [2, 0]
    assert chunk.body.cell("kafka_offset").values.to_pylist() == [4, 5]


@pytest.mark.servers
def test_a_spark_dataframes_lines_are_read_as_a_log(spark):
    from mfi_core.spark import mine

    lines = spark.createDataFrame([(line,) for line in TRACE], "value string")
    found = mine(lines, min_count=1, log_format="log4j", fields="template").collect()
    assert sorted(row["items"] for row in found) == [
        ["template=order <*> failed"],
        ["template=order <*> paid"],
    ]
