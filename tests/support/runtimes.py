"""The systems that run exported models. Each takes a model and a pandas frame, and returns named columns."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import onnx
import psycopg
import pyarrow as pa
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from fastforest.export import export_sql, to_onnx
from support.systems import import_onnxruntime, require


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def arrow_columns(X):
    columns = {str(name): pa.array(X[name], from_pandas=True) for name in X}
    return {k: v.dictionary_decode() if pa.types.is_dictionary(v.type) else v for k, v in columns.items()}


class Database:
    def __init__(self, connection):
        self.connection = connection

    def select(self, query):
        cursor = self.connection.execute(query)
        rows = cursor.fetchall()
        return {column[0]: [row[at] for row in rows] for at, column in enumerate(cursor.description)}

    def store(self, X, table="data"):
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.create(quoted(table), arrow_columns(X) | {"row id": pa.array(range(len(X)))})

    def query(self, model, table="data", **options):
        return export_sql(model, table, dialect=self.dialect, keep="row id", **options) + ' ORDER BY "row id"'

    def score(self, model, table="data", **options):
        return self.select(self.query(model, table, **options))

    def session(self, model):
        return self.query(model, probabilities=is_classifier(model))

    def run(self, model, X):
        return self.feed(self.session(model), X)

    def feed(self, session, X):
        self.store(X)
        found = self.select(session)
        for name in [name for name in found if name.startswith("probability")]:
            found.setdefault(name.rpartition("_")[0].replace("ity", "ities"), []).append(found.pop(name))
        return {name: np.transpose(v) if name.startswith("prob") else v for name, v in found.items()}


class SQLite(Database):
    dialect = "sqlite"

    def create(self, table, columns):
        self.connection.execute(f"CREATE TABLE {table} ({', '.join(map(quoted, columns))})")
        rows = zip(*(map(self.cell, column.to_pylist()) for column in columns.values()), strict=True)
        self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)

    @staticmethod
    def cell(value):
        if hasattr(value, "total_seconds"):
            return value / type(value)(microseconds=1) / 1e6
        return str(value) if hasattr(value, "isoformat") else value


class DuckDB(Database):
    dialect = "duckdb"

    def create(self, table, columns):
        self.connection.register("given", pa.table(columns))
        self.connection.execute(f"CREATE TABLE {table} AS FROM given")


class PostgreSQL(Database):
    dialect = "postgresql"

    def create(self, table, columns):
        declared = ", ".join(f"{quoted(name)} {self.type_of(v.type)}" for name, v in columns.items())
        self.connection.execute(f"CREATE TABLE {table} ({declared})")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in zip(*(column.to_pylist() for column in columns.values()), strict=True):
                copy.write_row(row)

    @staticmethod
    def type_of(kind):
        if pa.types.is_timestamp(kind):
            return "timestamptz" if kind.tz else "timestamp"
        names = {"double": "float8", "float": "real", "bool": "boolean", "date32": "date", "time64": "time"}
        names |= {"duration": "interval", "string": "text", "large_string": "text"}
        return "bigint" if pa.types.is_integer(kind) else names[str(kind).partition("[")[0]]


class OnnxRuntime:
    dialect = "onnx"

    @staticmethod
    def session(model, **options):
        proto = to_onnx(model, **options)
        onnx.checker.check_model(proto, full_check=True)
        onnxruntime = import_onnxruntime()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 2
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
        session.blank_is_missing = {
            given.name for given in proto.graph.input if given.doc_string.endswith("''.")
        }
        return session

    def run(self, model, X, time_unit="ns"):
        return self.feed(self.session(model, time_unit=time_unit), X, time_unit)

    def feed(self, session, X, time_unit="ns"):
        columns = arrow_columns(X)
        for name in getattr(session, "blank_is_missing", ()):
            columns[name] = columns[name].cast(pa.string()).fill_null("")
        feed = {
            given.name: self.array(columns[given.name], given.type, time_unit)
            for given in session.get_inputs()
        }
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, feed), strict=True))

    @staticmethod
    def array(column, wanted, unit):
        if pa.types.is_time(column.type):
            column = column.cast(pa.int64()).cast(pa.duration(column.type.unit))
        if pa.types.is_temporal(column.type):
            times = column.to_numpy(zero_copy_only=False)
            return times.astype(f"{times.dtype.kind}8[{unit}]").view(np.int64)
        if wanted == "tensor(string)":
            return np.array(column.cast(pa.string()).fill_null("no such level").to_pylist(), object)
        return np.array(column.to_pylist(), np.int64 if wanted == "tensor(int64)" else float)


@contextmanager
def postgresql_server():
    """Start a server that listens only on a socket in a temporary folder, and connect to it."""
    # Debian keeps the server's programs off the path.
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    require(initdb, "PostgreSQL's server")
    # PostgreSQL will not run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    # It hangs at its start if AddressSanitizer is preloaded.
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "--pgdata=data", *arguments]
            subprocess.run(
                command, user=user, cwd=folder, env=plain, check=True, timeout=120, stdout=subprocess.DEVNULL
            )

        call("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        settings = f"-c listen_addresses= -c unix_socket_directories='{folder}' -p 5432 -c fsync=off"
        call("pg_ctl", "start", "--log=log", f"--options={settings}")
        try:
            address = {"host": folder, "port": 5432, "user": "tests", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True, prepare_threshold=None) as connection:
                connection.execute("SET TIME ZONE 'Asia/Kolkata'")
                yield connection
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def started(name):
    if name == "onnx":
        yield OnnxRuntime()
    elif name == "postgresql":
        with postgresql_server() as connection:
            yield PostgreSQL(connection)
    elif name == "duckdb":
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
            connection.execute("SET TIME ZONE 'Asia/Kolkata'")
            yield DuckDB(connection)
    else:
        with closing(sqlite3.connect(":memory:")) as connection:
            yield SQLite(connection)


def assert_same(runtime, model, X, **options):
    """Check that a runtime predicts the same, to the bit unless an exponential is taken."""
    found, predicted = runtime.run(model, X, **options), model.predict(X)
    suffixes = [f"_{at}" for at in range(predicted.shape[1])] if predicted.ndim == 2 else [""]
    for suffix, wanted in zip(suffixes, predicted.reshape(len(X), -1).T, strict=True):
        if getattr(model, "loss", None) in ("poisson", "gamma", "tweedie"):
            assert_allclose(found["prediction"], wanted, rtol=1e-14)
        else:
            assert_array_equal(np.array(found[f"prediction{suffix}"], object), wanted.astype(object))
    if is_classifier(model):
        shares = model.predict_proba(X)
        for suffix, wanted in zip(suffixes, shares if suffixes[0] else [shares], strict=True):
            assert_allclose(found[f"probabilities{suffix}"], wanted, rtol=1e-12, atol=1e-300)
