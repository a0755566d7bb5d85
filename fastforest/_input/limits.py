"""The largest tables that the engine can index."""

MAX_ROWS = 2**30
MAX_COLUMNS = 2**24
# float32 represents every code up to here.
MAX_LEVELS = 2**24
# Far above any real use: more is a mistake, which would fill the memory before it failed.
MAX_ESTIMATORS = 10**7


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a table that is not 2-D, is empty or is too large, before any of it is read."""
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, rows by columns, but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one column, and X.reshape(1, -1) makes one row."
        )
    n_rows, n_columns = shape
    if not (n_rows and n_columns):
        noun = "feature(s)" if n_rows else "sample(s)"
        raise ValueError(f"X is empty: it has 0 {noun} (shape={shape}) while a minimum of 1 is required.")
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, past the limit of {MAX_ROWS:,}. Fit on a sample, and predict in batches."
        )
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, past the limit of {MAX_COLUMNS:,}. Select fewer.")


def check_levels(n_levels: int, where: str) -> None:
    """Refuse a column of too many levels."""
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"{where} has {n_levels:,} levels, past the limit of {MAX_LEVELS:,}. "
            "Drop it if it is an identifier, or group its rare levels."
        )
