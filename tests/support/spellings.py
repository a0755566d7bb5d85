"""Generated columns of text, each with the values that it was written from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

GERMAN = str.maketrans(",.", ".,")
NUMBERS = {
    "plain": "{:.2f}".format,
    "dollars": "${:,.2f}".format,
    "accounts": lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    "euros": lambda value: f"{value:,.2f} EUR".translate(GERMAN),
    "spaced": lambda value: f"{value:,.2f} kr".replace(",", "\xa0").replace(".", ","),
    "swiss": lambda value: f"CHF {value:,.2f}".replace(",", "'"),
    "percent": "{:.2f}%".format,
    "km": "{:,.2f} km".format,
    "millions": "${:.2f}M".format,
    "words": "about {:.2f} years".format,
    "area": "{:.2f} m2".format,
}
WHOLE_NUMBERS = {
    "zip": "{:05.0f}".format,
    "kg": "{:.0f}kg".format,
    "week": "week {:.0f}".format,
    "brackets": "({:.0f})".format,
    "whole dollars": "${:,.0f}".format,
    "whole euros": lambda value: f"{value:,.0f} €".translate(GERMAN),
}
DATES = {
    "iso": "%Y-%m-%d",
    "british": "%d/%m/%Y",
    "american": "%m/%d/%y %I:%M %p",
    "german": "%d.%m.%Y %H:%M",
    "sas": "%d%b%y",
    "zoned": "%Y-%m-%d %H:%M:%S+02:00",
}
KINDS = [*NUMBERS, *WHOLE_NUMBERS, *DATES]
STRAYS = [
    "ask", "<5", "65+", "10-20", "1000 - 1285", "12A", "K1A 0B1", "$12,50", "12,50", "1,234", "1.234",
    "1,2,3", "12-", "US$12", "¥15000", "15000 HUF", "15%", "12 kg", "3 miles", "(7)", ".5", "5.", "1e3",
    "inf", "007", "12,-", "1 234", "01/02/2024", "13/13/2013", "25/12/2024", "12/25/2024", "2024-08-11",
    "1.2.10", "2024-08-11 10:00", "2024-08-11T10:00-08:00", "11 Aug 2024", "59:30", "?", "N/A", "",
]  # fmt: skip


class Written(NamedTuple):
    texts: list[str]
    values: np.ndarray  # Dates are seconds since 1970.


def written(kind, n_rows, seed):
    random = np.random.default_rng(seed)
    if kind in DATES:
        start = pd.Timestamp("1935-01-01")
        times = start + pd.to_timedelta(random.integers(0, 50 * 365 * 1440, n_rows), "min")
        times = times if "%M" in DATES[kind] else times.normalize()
        seconds = (times - pd.Timestamp(0)).total_seconds() - 7200 * (kind == "zoned")
        return Written(list(times.strftime(DATES[kind])), seconds.to_numpy())
    if kind in WHOLE_NUMBERS:
        values = np.ceil(10 ** random.uniform(1, 4.9, n_rows))
        return Written(list(map(WHOLE_NUMBERS[kind], values)), values)
    values = (10 ** random.uniform(0, 6.5, n_rows) * random.choice([1, 1, 1, -1], n_rows)).round(2)
    return Written(list(map(NUMBERS[kind], values)), values)


def with_strays(texts, n_strays, seed):
    """The texts with a few of them changed, and which those are."""
    random = np.random.default_rng(seed)
    changed = random.choice(len(texts), n_strays, replace=False)
    texts = np.array(texts, object)
    texts[changed] = random.choice(STRAYS, n_strays).tolist()
    return texts.tolist(), np.isin(np.arange(len(texts)), changed)


def frame(texts):
    return pd.DataFrame({"x": pd.Series(texts, dtype=object)})
