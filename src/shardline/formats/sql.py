"""SQL in a config: one expression over a table's columns, which DuckDB evaluates.

It has no access to files or the network, and gives the same result whenever it runs.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

import pyarrow as pa

from shardline.errors import ConfigError, DataError

ROWS = '"<rows>"'  # the table that a query reads, under a name that no expression stumbles on
MAX_CHARACTERS = 100_000

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_NOT_OF_ONE_ROW = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "*",
    "POSITIONAL_REFERENCE": "a column's number",
    "PARAMETER": "a parameter",
}
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_CHANGING = re.compile(
    r"(get_)?current_\w+|now|today|ago|transaction_timestamp|txid_current|random|setseed"
    r"|(gen_random_)?uuid(v\d)?|(next|curr|set)val|get(env|variable)|in_search_path|stats"
    r"|vector_type|pg_\w+_time|(pg_)?sleep(_ms)?|write_log"
)


@dataclass(frozen=True)
class Expression:
    """A checked SQL expression.

    `names` are the words in it that may be columns, in lower case. If the whole expression is one
    plain call, `function` is that function's name. Otherwise it is empty.
    """

    text: str
    names: frozenset[str]
    function: str

    def columns(self, names: Sequence[str]) -> list[str]:
        """Those of `names` that it reads. As everywhere in SQL, case does not count."""
        found = distinct_in_sql([name for name in names if name.lower() in self.names])
        if clocks := self.names.intersection(_CLOCK_WORDS).difference(map(str.lower, found)):
            raise ConfigError(_changing(min(clocks)))
        return found

    def on(self, table: pa.Table) -> pa.ChunkedArray:
        """Its value for each row."""
        result = run(f"SELECT ({self.text}\n) FROM {ROWS}", table.schema, [table], repr(self.text))
        if len(result) != len(table):
            raise ConfigError(f"{self.text!r} sums rows up. Write an expression of a single row.")
        return result.column(0)


@lru_cache
def parse(text: str) -> Expression:
    """Raises ConfigError unless `text` is one expression that depends on its row alone."""
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"the SQL is over {MAX_CHARACTERS:,} characters. Use a function.")
    bare, wrapped = _tree(f"SELECT {text}\n"), _tree(f"SELECT ({text}\n)")
    if bare["error"] and bare["error_type"] == "parser":
        raise ConfigError(f"{text!r} is not a SQL expression: {bare['error_message']}.")
    # Whatever is not an expression fails in brackets, and whatever closes them fails without.
    nodes = (
        [] if bare["error"] or wrapped["error"] else bare["statements"][0]["node"]["select_list"]
    )
    if len(nodes) != 1:
        raise ConfigError(f"{text!r} must be one SQL expression, as in length(text) >= 200.")
    names: set[str] = set()
    for node in _walk(nodes):
        if what := _NOT_OF_ONE_ROW.get(node.get("class", "")):
            raise ConfigError(f"{text!r} holds {what}. Use only the row's columns, by name.")
        names.update(map(str.lower, node.get("column_names") or _before_the_dot(node)))
        _check_function(node.get("function_name", "").lower(), node)
    [top] = nodes
    function = top["function_name"].lower() if _is_plain_call(top) else ""
    return Expression(text, frozenset(names), function)


def checked(text: str) -> str:
    return parse(text).text


def run(query: str, schema: pa.Schema, tables: Iterable[pa.Table], what: str) -> pa.Table:
    """The result of a query over `ROWS`, which streams the tables."""
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from (batch for table in tables for batch in table.to_batches())
        except Exception as error:  # DuckDB would make text of it
            failures.append(error)

    with connection() as database, _explaining(what):
        database.register(ROWS.strip('"'), pa.RecordBatchReader.from_batches(schema, batches()))
        result = database.sql(query).to_arrow_table()
    if failures:
        raise failures[0]
    return result


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def distinct_in_sql(names: list[str]) -> list[str]:
    if len({name.lower() for name in names}) < len(names):
        raise ConfigError(
            f"SQL cannot tell apart columns that differ only in case: {', '.join(names)}. "
            "Rename one in an earlier stage."
        )
    return names


def engine() -> dict[str, str]:
    """DuckDB's version, which a fingerprint lists among its libraries."""
    return {"duckdb": version("duckdb")}


@contextmanager
def connection() -> Iterator[Any]:
    """A connection for this thread, with no tables in it."""
    with _database().cursor() as cursor:
        yield cursor


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    """Raise DuckDB's errors as ours: ConfigError for a name or a type, and DataError otherwise."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        of_config = isinstance(error, duckdb.BinderException | duckdb.CatalogException)
        message = " ".join(str(error).partition("\nLINE ")[0].split())
        raise (ConfigError if of_config else DataError)(f"{what} failed: {message}") from None


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=_SEALED)
    database.execute("SET GLOBAL TimeZone = 'UTC'").fetchall()
    return database


def _tree(query: str) -> dict[str, Any]:
    with connection() as database:
        [(tree,)] = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    try:
        return json.loads(tree)
    except RecursionError:
        raise ConfigError("the SQL is nested too deeply. Use a function.") from None


def _walk(root: Any) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _before_the_dot(node: dict[str, Any]) -> list[str]:
    """DuckDB reads text.lower() as lower(text)."""
    return node["qualified_name"]["path"][:-1] if node.get("class") == "FUNCTION" else []


def _is_plain_call(node: dict[str, Any]) -> bool:
    """Whether it is f() or f(x), with no DISTINCT, ORDER BY or COLLATE."""
    return (
        node["class"] == "FUNCTION"
        and len(node["arguments"]) <= 1
        and not (node["distinct"] or node["order_bys"]["orders"] or _before_the_dot(node))
        and all(inner.get("class") != "COLLATE" for inner in _walk(node))
    )


def _check_function(name: str, node: dict[str, Any]) -> None:
    if _CHANGING.fullmatch(name) or (name == "age" and len(node["arguments"]) <= 1):
        raise ConfigError(_changing(f"{name}()"))
    if name in ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table"):
        raise ConfigError(f"{name}() does not give one value for each row. Use a function.")


def _changing(what: str) -> str:
    return (
        f"{what} can give another value in each run, so no cache could hold the result. Write "
        "the value itself, or take a sample with hash(column)."
    )
