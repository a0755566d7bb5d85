"""A query as a chain of steps, each of which selects from the one before."""

from collections.abc import Iterable, Mapping

from fastforest.export._sql.dialects import Dialect

SOURCE = "source"


class Query:
    """The steps so far. Only the first uses the table's own names, so those cannot clash with ours."""

    def __init__(self, dialect: Dialect, table: list[str], keep: list[str]) -> None:
        self.dialect = dialect
        self.features: list[str] = []
        self._kept = {f"kept{at}": name for at, name in enumerate(keep)}
        self._source = f"{'.'.join(map(dialect.identifier, table))} AS {SOURCE}"
        # A step would hide a table of the same name.
        self._prefix = "stage" if table[-1].lower().startswith("step") else "step"
        self._steps: list[str] = []
        self._n_bytes = 0

    def read(self, first: Mapping[str, str], *later: Mapping[str, str]) -> None:
        """Add the steps from the table to the `features`, which later steps pass on until it is cleared."""
        kept = {alias: f"{SOURCE}.{self.dialect.identifier(name)}" for alias, name in self._kept.items()}
        self._add(kept | dict(first) or {"nothing": "0"})
        for columns in later:
            self.step(columns)
        self.features = list(later[-1] if later else first)

    def hide_cost(self) -> None:
        """Add the steps, if the database has any, that keep it from compiling the query."""
        for clause in self.dialect.cost_hiders:
            self._add({"*": "*"}, clause)

    def step(self, columns: Mapping[str, str], carry: Iterable[str] = ()) -> list[str]:
        """Add a step that computes `columns` and passes on those in `carry`. Return the new names."""
        self._add({name: name for name in (*self._kept, *self.features, *carry)} | dict(columns))
        return list(columns)

    def finish(self, columns: Mapping[str, str]) -> str:
        """Return the whole query, whose result has the kept columns and then these."""
        self.dialect.check_distinct(self._kept.values(), columns, "Take it out of keep")
        self.dialect.check(len(self._steps), self.dialect.max_steps, "nested queries", "Fit fewer trees")
        kept = {self.dialect.identifier(name): alias for alias, name in self._kept.items()}
        last = self._select(kept | dict(columns))
        return "WITH " + ",\n".join(self._steps) + "\n" + last

    def _add(self, columns: Mapping[str, str], clause: str = "") -> None:
        name, select = f"{self._prefix}{len(self._steps)}", self._select(columns)
        self._steps.append(f"{name} AS (\n{select} {clause or self.dialect.fence}".rstrip() + ")")
        self._source = name

    def _select(self, columns: Mapping[str, str]) -> str:
        dialect = self.dialect
        dialect.check(len(columns), dialect.max_columns, "columns at once", "Fit on fewer columns or classes")
        items = (name if name == value else f"\n  {value} AS {name}" for name, value in columns.items())
        select = f"SELECT {', '.join(items)}\nFROM {self._source}"
        self._n_bytes += len(select.encode()) + 64  # With room for the step's name and its fence.
        dialect.check(self._n_bytes, dialect.max_bytes, "bytes of SQL or more", "Fit fewer or smaller trees")
        return select
