"""A table whose columns have every kind of view, and those views by pandas and arithmetic."""

import numpy as np
import pandas as pd


def orders(n_rows=600):
    """Return the table as a user has it, the same with its text read, and a target that needs each view."""
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2022-05-01", tz="Asia/Tokyo")
    placed = pd.Series(start + pd.to_timedelta(rng.integers(900 * 24, size=n_rows), "h"))
    shop, size = 1001 + rng.integers(14, size=n_rows), rng.normal(size=n_rows)
    price = np.where(rng.random(n_rows) < 0.7, rng.integers(200, size=n_rows) + 0.5, None)
    price[pd.isna(price)] = rng.choice(["ask", "sold"], pd.isna(price).sum())
    calendar = placed.dt
    y = (
        3.0 * (calendar.day_of_week > 4)
        + 2 * (calendar.hour > 11) * (shop % 2)
        + 2 * (calendar.day_of_year > 200)
    )
    y = y + 3 * (price == "ask") + size + (placed > placed.median()) * (1 + (calendar.day_of_week > 4))
    placed[::50] = pd.NaT
    read = pd.DataFrame({"placed": placed, "size": size, "shop": shop, "price": price})
    return read.astype({"shop": str, "price": str}), read, y.to_numpy()


def compared_value(tree, node, cell):
    """What a node compares with its threshold or levels, given the cell of its column."""
    view = tree.view[node]
    if pd.isna(cell):
        return cell
    if isinstance(cell, pd.Timestamp):
        local = cell + pd.Timedelta(seconds=tree.view_offset[node] - cell.utcoffset().total_seconds())
        return {
            "": cell.timestamp(),
            "weekday": local.day_name()[:3],
            "day_of_year": local.day_of_year,
            "time_of_day": 3600 * local.hour + 60 * local.minute + local.second,
        }[view]
    is_word_among_numbers = isinstance(cell, str) and not tree.is_categorical[node]
    return np.nan if is_word_among_numbers else cell
