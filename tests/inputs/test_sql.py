"""The user's SQL: what it gives, what it refuses, and that Spark gives the same."""

import math
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from mfi_core.errors import MfiError
from mfi_core.inputs.sql import Expression, declared_schema
from mfi_core.inputs.sql_functions import FUNCTIONS

ZONE = "America/New_York"


def evaluated(sql, columns, option="--column z"):
    table = pa.table(columns)

    def column(path):
        name, *fields = path.split(".")
        names = {known.lower(): known for known in table.column_names}
        if name.lower() not in names:
            raise MfiError("there is no such column")
        values = table[names[name.lower()]].combine_chunks()
        return pc.struct_field(values, fields) if fields and values.type != pa.null() else values

    return Expression(sql, option, ZONE).evaluate(column, len(table))


def values(sql, **columns):
    return evaluated(sql, columns).values.to_pylist()


def bad_rows(sql, option="--where", **columns):
    problems = evaluated(sql, columns, option).problems
    return {row: why for row, why in enumerate(problems.to_pylist() if problems else []) if why}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("`unit price` > 0 AND substr(x, 1, 1) != '> 1'", "ace"),
        ("0 < `Unit Price` and `Unit Price` between 0 and 9", "ae"),
        ("`Unit Price` IN (9, 10)", "ce"),
        ("`Unit Price` NOT IN (0.5, '10')", "be"),
    ],
)
def test_text_compares_with_numbers_as_decimals(where, kept):
    table = {"x": list("abcde"), "Unit Price": ["0.5", "0", "10", None, "9.0"]}
    keep, problems = evaluated(where, table, "--where")
    assert "".join(pc.filter(table["x"], keep).to_pylist()) == kept
    assert problems is None


@pytest.mark.parametrize("start", ["123456789012345678", "12345678901234567890123"])
def test_long_ids_do_not_merge(start):
    ids = [f"{start}{last}" for last in "012"]
    assert values(f"id = {ids[1]}", id=ids) == [False, True, False]
    assert values(f"id IN (1, {ids[1]})", id=ids) == [False, True, False]
    assert values("id > other", id=ids, other=ids[1:2] * 3) == [False, False, True]


def test_two_cells_are_ordered_as_numbers_where_both_are_numbers():
    price, cost = ["10", "9", "100", "b", "10", None], ["9", "10", "20", "a", "9 kg", "1"]
    assert values("Price > Cost", price=price, cost=cost) == [True, False, True, True, False, None]
    assert values("a = b OR a > '5'", a=["007"], b=["7"]) == [False]
    assert bad_rows("Price > Cost", price=price, cost=cost) == {}


@pytest.mark.parametrize(
    "where", ["0 < price", "2 * price > 0", "price > (0)", "price IN (1, 2)", "abs(price) > 1"]
)
def test_text_that_is_no_number_makes_a_bad_row(where):
    assert bad_rows(where, price=["0.5", "2,55", " ", None]) == {
        1: "price '2,55' is not a number; to let --where drop such rows, "
        "write try_cast(price AS double)"
    }


@pytest.mark.parametrize("sql", ["Price * 2", "IF(Price > 1, 'a', 'b')", "coalesce(-Price, 0)"])
def test_so_it_does_in_a_column(sql):
    assert bad_rows(sql, "--column z", price=["1", "2,55"]) == {
        1: "Price '2,55' is not a number; to let --column take it as null, "
        "write try_cast(Price AS double)"
    }


@pytest.mark.parametrize("option", ["--where", "--column z"])
@pytest.mark.parametrize(
    "sql",
    [
        "try_cast(price AS double) > 0",
        "price > 0 AND price != 'n/a'",
        "price = 'n/a' OR price > 0",
        "CASE WHEN price = 'n/a' THEN NULL WHEN price > 5 THEN true ELSE price * 2 > 1 END",
        "IF(price != 'n/a', price > 0, NULL)",
    ],
)
def test_text_that_is_provided_for_is_no_problem(sql, option):
    assert bad_rows(sql, option, price=["n/a", "1"]) == {}


@pytest.mark.parametrize("pattern", [r"'\b(\d+)$'", r"'\\b(\\d+)$'", r"r'\b(\d+)$'"])
def test_a_backslash_reaches_the_regex(pattern):
    assert values(f"regexp_extract(line, {pattern}, 1)", line=["GET 200", "d"]) == ["200", ""]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([[{"Qty": 1}], [{"Qty": 3}], [], None], [True, False, None, None]),
        ([[{"qty": "2.0"}]], [True]),
        *(([lacking], [None]) for lacking in ([{"sku": "a"}], [{}], [], None)),
    ],
)
def test_a_field_that_a_batch_lacks_is_null(lines, expected):
    assert values("lines[0].qty IN (1,2)", lines=lines) == expected
    found = values("exists(lines, l -> L.qty < 3)", lines=lines)
    assert [bool(value) for value in found] == [bool(value) for value in expected]


def test_a_dictionary_gives_what_its_values_give():
    cells = pa.array(["1", "x", None, "1", "2", "1"])
    for sql in ("coalesce(a * 2, 0)", "a || b"):
        for rows in (slice(None), slice(2, None)):
            coded = evaluated(sql, {"a": cells.dictionary_encode()[rows], "b": cells[rows]})
            assert coded == evaluated(sql, {"a": cells[rows], "b": cells[rows]})


@pytest.mark.parametrize("kind", [pa.large_string(), pa.uint8(), pa.uint64(), pa.float32()])
def test_types_that_spark_lacks(kind):
    assert values("a - 3 = -2", a=pa.array([1]).cast(kind)) == [True]


def test_times_are_on_the_clock_of_the_time_zone():
    noon = [datetime(2020, 6, 1, 12)]
    assert values("hour(t)", t=pa.array(noon, pa.timestamp("ns"))) == [12]
    assert values("hour(t)", t=pa.array(noon, pa.timestamp("ns", "Asia/Tokyo"))) == [8]
    assert values("t > '2020-06-01 09:00'", t=pa.array(noon, pa.timestamp("s", "UTC"))) == [False]


def test_constants_no_rows_and_many_rows():
    assert values("'a'", x=[1, 2]) == ["a", "a"]
    assert values("hour(x)", x=pa.array([], pa.string())) == []
    assert values("x + 1", x=list(range(300_000))) == list(range(1, 300_001))


def test_a_pickled_expression_runs_on_many_threads():
    expression = pickle.loads(pickle.dumps(Expression("hour(t)", "--column z", ZONE)))

    def hour(number):
        return expression.evaluate(lambda _: pa.array([f"2020-01-01 {number}:00"]), 1).values[0]

    with ThreadPoolExecutor(3) as pool:
        assert [found.as_py() for found in pool.map(hour, range(24))] == list(range(24))


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        *((sql, "Syntax error") for sql in ("y >", "", "'a", "Unit Price", "a; b", "f(")),
        *(("x IN (SELECT 1)", "subquery"), ("lag(x) OVER (ORDER BY x)", "window")),
        ("count(*) > 1", "function count .*one row"),
        ("explode(x)", "function explode .*--items"),
        ("xxhash64(x) = 1", "function xxhash64 .*crc32"),
        ("read_text('a')", "function read_text .*docs/sql.md"),
        ("current_user = 'a'", "not supported"),
        ("upper(x, y) = 'A'", "upper cannot take"),
        *(("x rlike '('", r"pattern '\('"), ("x rlike y", "y must be a literal")),
        ("x rlike 'a(?=b)'", "lookaround"),
        (r"x rlike '(a)\1'", "backreferences"),
        ("x rlike '[a-z&&[^b]]'", "nests classes"),
        ("regexp_extract(x, 'a') = ''", "group 1"),
        ("regexp_replace(x, 'a', '$1') = ''", "group 1"),
        ("regexp_replace(x, 'a*', '-') = ''", "empty text"),
        ("split(x, '|')[0] = ''", "empty text"),
        ("get_json_object(x, '$.a[*]') = ''", "JSON path"),
        ("date_format(x, 'QQ') = ''", "QQ"),
        ("from_utc_timestamp(x, 'Mars') > x", "zone 'Mars'"),
        *(("length(x)", "not true or false"), ("x | 2 & 1 = 0", "parentheses")),
    ],
)
def test_what_cannot_be_carried_over_is_refused_at_once(sql, said):
    with pytest.raises(MfiError, match=f"^--where: .*{said}"):
        Expression(sql, "--where", "UTC")


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("upper(nope)", "cannot resolve `nope`: there is no such column"),
        ("x[0]", "x is string, not an array"),
        ("size(x)", r"size cannot take \(string\)"),
        ("sha2(x, 512)", ".*256"),
    ],
)
def test_what_does_not_fit_the_columns_is_blamed_on_the_option(sql, said):
    with pytest.raises(MfiError, match=f"^--column z: {said}"):
        values(sql, x=["a"])


def test_a_declared_schema():
    ddl = "at string, `a b` array<int>, r struct<x: long, date date>, m map<string, decimal(5, 2)>"
    fields = {"at": pa.string(), "a b": pa.list_(pa.int32())}
    fields["r"] = pa.struct({"x": pa.int64(), "date": pa.date32()})
    fields["m"] = pa.map_(pa.string(), pa.decimal128(5, 2))
    fields |= {"t": pa.timestamp("us", "UTC"), "d": pa.decimal128(10, 0)}
    assert declared_schema(ddl + ", t timestamp NOT NULL, d decimal") == pa.schema(fields)


@pytest.mark.parametrize("ddl", ["", "a", "a b", "a array", "a int, A int", "a<", "a decimal(99)"])
def test_a_wrong_schema_is_refused(ddl):
    with pytest.raises(MfiError, match=r"^--record-schema: .*write it like"):
        declared_schema(ddl)


def test_a_schema_needs_no_duckdb():
    code = "from mfi_core.inputs.sql import *; import sys; declared_schema('a int')"
    code += "; assert 'duckdb' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


INSTANTS = (
    "2021-03-14 07Z, 2021-11-07 05:30Z, 2021-11-07 06:30:01.12Z, 2021-01-01 00Z, 1969-12-31 23Z, "
    "2020-02-29 17:00:00.000001Z, 2021-03-13 07:30Z, 2050-07-01 00Z"
)
MONEY = pa.decimal128(6, 2)
AWKWARD = {
    "s": ["a.b.c", "", " Straße é😀 ", "a,b,,c,", "x_1%\t", "hello WORLD 42 7", "aaa", "n" * 60],
    "n": ["1", " 2.5 ", "-0.5", "1e3", "2,55", "", "1_0", "+007"],
    "yes": ["true", " T ", "no", "0", "1", "maybe", "Y", ""],
    "i": [0, 1, -1, 2, -3, 7, 25, 300],
    "d": [0.0, 2.5, -2.5, 1.005, 1e7, 1.25e-4, -123456789.125, 0.1],
    "odd": [math.nan, math.inf, -math.inf, -0.0, 1e21, 1.5e-300, 0.001, 9999999.5],
    "m": pa.array(["0", "0.5", "-0.05", "2.55", "10", "-7.5", "99.99", "1"]).cast(MONEY),
    "b": [True, False] * 4,
    "w": [
        *("2021-03-14 02:30:00", "2021-11-07 01:30:00", "2020-02-29", "2021-02-30", "2021-3"),
        *("2021-01-03T23:59:59.120Z", " 2021-1-5 1:02:03+05:30 ", "soon"),
    ],
    "dmy": [
        *("14/03/2021 02:30", "07/11/2021 01:30", "30/02/2021 00:00", "1/2/2021 3:04"),
        *("31/12/1999 23:59", "", "31/12/1999", "01/01/2000 24:00"),
    ],
    "t": pa.array(INSTANTS.split(", "), pa.string()).cast(pa.timestamp("us", "UTC")),
    "ntz": [datetime(2021, 3, 14, 2, 30), datetime(2021, 11, 7, 1, 30, 0, 500)] * 4,
    "day": [date(2020, 1, 31), date(2021, 1, 3), date(1969, 12, 31), date(2020, 2, 29)] * 2,
    "a": [["b", "a", "b"], [], [None], ["a", None, "c", None], ["a"], ["c", "B"], [""], ["é"]],
    "ints": [[3, 1, 2], [], [None, 1], [2, 2]] * 2,
    "kv": pa.array([[("a", 1), ("b", None)], []] * 4, pa.map_(pa.string(), pa.int64())),
    "lines": [[{"sku": "a", "qty": 1}, {"sku": None, "qty": 5}], [], [None], [{"qty": 2}]] * 2,
    "r": [{"path": "/", "code": 200}, {"path": None}] * 4,
    "j": [
        *('{"a": {"b": [1, "x"]}, "c d": 1.50}', '{"a": "é\\n"}', '{"a": null}', "[1, [2]]"),
        *('{"a": true', "", "7", '{"A": 1, "a": [{"b": 2}]}'),
    ],
    "u": [
        *("https://me:pw@a.example:80/p/a%20b?q=1&r=&qq=2#top", "http://a.example", "/p?r=3"),
        *(
            "p/q?q=a+b",
            "mailto:me@a.example",
            "http://a_b.example/?",
            "file:///x#",
            "http://[::1]/",
        ),
    ],
}
# Semicolons part the expressions.
AS_IN_SPARK = r"""
length(s); len(i); char_length(s); character_length(d); octet_length(s); lower(s); lcase(s)
upper(s); ucase(s); initcap(s); trim(s); btrim(s); btrim(s, 'ac'); ltrim(s); rtrim(s)
ltrim('a.', s); rtrim('c,', s); trim(BOTH 'a' FROM s); trim(LEADING 'a' FROM s)
trim(TRAILING 'c' FROM s); substr(s, i); substr(s, i, 2); substring(s, 2, i); substr(s, -7, 4)
substring(s FROM 2 FOR 3); left(s, i); right(s, i); lpad(s, i, 'xy'); rpad(s, i); lpad(s, 3, '')
lpad(i, 3, '0'); repeat('ab', i); replace(s, 'a'); replace(s, '', 'x'); translate(s, 'aba.', 'XY')
reverse(s); concat(s, i, d); s || '-' || n; concat_ws('-', s, a, i, NULL); contains(s, 'b')
startswith(s, 'a'); endswith(s, ''); instr(s, 'é'); locate('a', s, i); locate('b', s)
position('b' IN s); ascii(s); chr(i + 64); char(i); split_part(s, ',', 2); split_part(s, '.', -1)
substring_index(s, '.', i); substring_index(s, ',', -2); 'a\tb\'\u00e9' "c"; s LIKE 'a%'
s NOT LIKE '_._%'; s LIKE '%\_1\%_'; s LIKE '%!%_' ESCAPE '!'; s ILIKE '%world%'
s LIKE ANY ('a%', '%7'); s NOT LIKE ALL ('a%', '%7'); s NOT LIKE ANY ('a%', '%c'); like(s, 'a%')
s RLIKE '\\d+$'; s NOT RLIKE '^a'; regexp(s, 'b'); regexp_like(s, '(?i)world'); rlike(s, r'\s')
regexp_extract(s, '(\\d+) (\\d)', 2); regexp_extract(s, '(x)?a'); regexp_extract(s, '\\w+', 0)
regexp_extract_all(s, '(a)|b'); regexp_substr(s, '[b-e]+'); regexp_count(s, 'a')
regexp_replace(s, '(\\w)\\.', '$1\\$\\\\'); regexp_replace(s, '\\d*', '')
regexp_replace(s, '^', '>'); regexp_replace(u, '\\b\\w', '_'); regexp_replace(s, '^a', '')
split(s, ','); split(s, '\\s+')[1]; split(s, '[.,]', 2); split(s, ',', -1); split(n, '')
get_json_object(j, '$.a'); get_json_object(j, '$.a.b[1]'); get_json_object(j, "$['c d']")
get_json_object(j, '$[1]'); get_json_object(j, '$.a.b'); json_array_length(j); json_object_keys(j)
parse_url(u, 'HOST'); parse_url(u, 'PATH'); parse_url(u, 'QUERY'); parse_url(u, 'REF')
parse_url(u, 'PROTOCOL'); parse_url(u, 'FILE'); parse_url(u, 'AUTHORITY'); parse_url(u, 'USERINFO')
parse_url(u, 'QUERY', 'q'); parse_url(u, 'QUERY', 'r'); parse_url(s, 'PATH'); url_decode(u)
url_encode(s || '*~'); md5(s); sha(s); sha1(s); sha2(s, 256); crc32(s); base64(s); hex(s); hex(i)
i + 1; i - d; n * 2; m * i; m + 0.125; i / 2; d / i; n / i; i % 3; d % i; 7 DIV i; m DIV 2; -i; -n
i & 6; i | 1; i ^ 3; 2L * 1.5D; abs(i); abs(n); sign(odd); signum(i); ceil(d); ceiling(m); floor(n)
floor(i); round(d); round(d, 2); round(odd, 1); round(m, 1); round(i, -1); round(n); sqrt(d)
cbrt(i); exp(i); pow(d, 2); power(i, 0.5); ln(d); log(i); log(2, d); log10(d); log2(i); log1p(i)
mod(i, -2); pmod(i, 3); pmod(d, i); try_divide(i, i); width_bucket(d, 0, 10, 4)
width_bucket(i, 25, 0, 5); width_bucket(odd, 0, 1, i); isnan(odd); nanvl(odd, d); greatest(i, d, 1)
least(s, n); i = d; m > 0.5; m = d; i <=> NULL; s < 'b'; i BETWEEN 0 AND 2; i NOT IN (1, NULL)
s IN ('', 'aaa'); i IN (1.0, 2); b = 'true'; b = 1; odd > 1; b AND i > 0; b OR NULL; NOT b
b IS NOT TRUE; s IS NULL; i IS DISTINCT FROM 1; isnull(a); isnotnull(s); if(b, i, 'x'); if(b, d, s)
nvl(i, d); ifnull(s, 0); coalesce(NULL, m, 1); nvl2(s, 1, 2); nullif(i, 1)
CASE i WHEN 1 THEN 'a' WHEN 2 THEN 'b' END; CASE WHEN i > 2 THEN 1.5 WHEN b THEN i ELSE 0 END
string(d); string(odd); string(float(m) * 2); string(m); string(b); string(t); string(ntz)
string(day); string(a); string(0.5); string(m * 1.5); string(round(m, 1)); string(i / 4)
string(floor(d)); int(n); try_cast(n AS int); bigint(d); smallint(m); tinyint(b); double(n)
float(i); decimal(d); cast(n AS decimal(5, 1)); cast(d AS decimal(12, 2)); boolean(yes); boolean(d)
cast(i AS char(9)); cast(ints AS array<string>); date(w); date(t); timestamp(w); timestamp(day)
timestamp(ntz); timestamp(i); cast(w AS timestamp_ntz); cast(t AS timestamp_ntz); bigint(t)
double(t); year(w); quarter(t); month(day); weekofyear(day); day(t); dayofmonth(ntz); dayofweek(day)
weekday(day); dayofyear(t); hour(t); hour(w); hour(ntz); minute(w); second(t); extract(WEEK FROM t)
extract(dow FROM day); date_part('hour', t); datepart('doy', day); date_add(day, 30); dateadd(w, 1)
date_sub(t, 1); datediff(t, day); date_diff(w, '2021-01-01'); add_months(day, 1); last_day(t)
make_date(2021, int(i), 30); trunc(day, 'MM'); trunc(t, 'week'); date_trunc('HOUR', t)
date_trunc('day', t); date_trunc('quarter', w); day + 1; day - 1
date_format(t, 'yyyy-MM-dd HH:mm:ss.SSS'); date_format(w, "E EEEE MMM MMMM d/M/yy h a 'at' D%")
from_unixtime(i * 100000); from_unixtime(i, 'H:m:s'); to_date(w); to_date(dmy, 'dd/MM/yyyy HH:mm')
to_date(20210100 + i, 'yyyyMMdd'); to_timestamp(w); to_timestamp(dmy, 'd/M/yyyy H:mm')
try_to_timestamp(dmy, 'dd/MM/yyyy'); unix_timestamp(w); unix_timestamp(t); to_unix_timestamp(day)
unix_timestamp(dmy, 'dd/MM/yyyy HH:mm'); unix_seconds(t); unix_millis(t); unix_micros(t)
timestamp_seconds(i); timestamp_seconds(m); timestamp_millis(i); timestamp_micros(i)
from_utc_timestamp(t, 'Asia/Kolkata'); to_utc_timestamp(t, 'Europe/London'); t > '2021-03-14 02:59'
ntz > '2021-06'; day = '2021-01-03'; day < t; w >= DATE'2021-01-01'
t < TIMESTAMP'2021-01-01 00:00:00'; t + INTERVAL 1 DAY; t - INTERVAL 30 MINUTES
t + INTERVAL '25' HOUR; day + INTERVAL 1 MONTH; day - INTERVAL 2 HOURS; ntz + INTERVAL 1 YEAR
year(day + 1); hour('12:30:00'); timestamp('2021/1/2'); date('2021/1/2'); date_format(ntz, 'H')
from_unixtime(d / 10); map(i + 1 <=> 1, s)[true]; n REGEXP ('1'); floor(m); w + INTERVAL 1 DAY
current_date() > day; current_date > day; now() > t; current_timestamp() > t; array(i, d)
array(s, i)[1]; a[i]; size(a); cardinality(kv); array_size(a); get(a, int(i)); element_at(a, -1)
try_element_at(a, 2); element_at(kv, 'a'); slice(a, 2, 2); slice(a, -2, 5); array_contains(a, 'a')
array_contains(ints, 1.5); array_position(a, 'c'); array_remove(a, 'b'); array_append(a, s)
array_join(a, '+'); array_join(a, '', '?'); array_compact(a); array_distinct(a)
array_union(a, array('z', 'a')); array_intersect(a, array('a', NULL)); array_except(a, array('a'))
arrays_overlap(a, array('c')); array_min(a); array_max(ints); array_sort(a); sort_array(a)
sort_array(a, false); flatten(array(a, a)); concat(a, array('z')); reverse(a)
transform(a, x -> upper(x) || s); filter(ints, x -> x > i); exists(ints, x -> x = 3)
forall(lines, l -> l.qty < 3); transform(ints, x -> filter(ints, y -> y > x)); lines[0].qty
lines[1]['sku']; filter(lines, l -> l.qty > 1).sku; r.path; r['code']; kv['b']; map_keys(kv)
map_values(kv); map_contains_key(kv, 'b'); map('aaa', 1, '', 2)[s]; named_struct('x', i, 'y', s).x
1 + i % 2 * 3; 9 - i DIV 2 * 2; coalesce(a, array())
"""
SPARK_SETTINGS = f"""ansi.enabled=false session.timeZone={ZONE} legacy.timeParserPolicy=CORRECTED
parquet.outputTimestampType=TIMESTAMP_MICROS codegen.wholeStage=false codegen.factoryMode=NO_CODEGEN
"""
EXPRESSIONS = re.split(r"; |\n", AS_IN_SPARK.strip())


def same(ours, theirs):
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs, strict=False))
    if isinstance(ours, float) and isinstance(theirs, float):
        return ours == pytest.approx(theirs, rel=1e-15, abs=0, nan_ok=True)
    return type(ours) is type(theirs) and ours == theirs


def plain(column):
    """Python takes a repeated hour for unequal to the same instant in another zone."""
    zoned = getattr(column.type, "tz", None)
    return (column.cast(pa.timestamp("us", "UTC")) if zoned else column).to_pylist()


def test_spark_gives_the_same_values(spark, tmp_path):
    table = pa.table(AWKWARD).take([*range(8), None])
    pq.write_table(table, tmp_path / "given.parquet")
    session = spark.newSession()  # its settings are its own
    for setting in SPARK_SETTINGS.split():
        session.conf.set(*f"spark.sql.{setting}".split("="))
    frame = session.read.parquet(str(tmp_path / "given.parquet"))
    frame = frame.selectExpr(*(f"{sql} AS c{number}" for number, sql in enumerate(EXPRESSIONS)))
    frame.write.parquet(str(tmp_path / "found"))
    differences = []
    for sql, column in zip(EXPRESSIONS, pq.read_table(tmp_path / "found").columns, strict=True):
        ours, theirs = plain(evaluated(sql, table).values), plain(column)
        pairs = enumerate(zip(ours, theirs, strict=True))
        differences += [(sql, row, *pair) for row, pair in pairs if not same(*pair)]
    assert not differences, "\n".join(map(str, differences))


def test_a_column_of_no_type_gives_what_nulls_of_any_type_give():
    typed = pa.table(AWKWARD).take(pa.nulls(1, pa.int64()))
    untyped = dict.fromkeys(AWKWARD, pa.nulls(1))
    for sql in EXPRESSIONS:
        (found,), (expected,) = values(sql, **untyped), evaluated(sql, typed).values.to_pylist()
        assert expected in (found, str(found)), sql  # beside a column of text, 0 is '0'


def test_every_function_is_compared_with_spark_and_documented():
    page = (Path(__file__).parents[2] / "docs/sql.md").read_text()
    assert set(FUNCTIONS) - set(re.findall(r"(\w+)\(", AS_IN_SPARK)) == set()
    assert set(FUNCTIONS) - set(re.findall(r"\w+", page)) == set()
