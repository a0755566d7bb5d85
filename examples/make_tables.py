"""Write the made-up CSV files of the manual's recipes into the current folder.

No row describes a real person, policy or shop. Each formula below is the truth that a model should find.
"""

import csv
from pathlib import Path

import numpy as np


def customers(n_rows=5000):
    """Subscribers. Monthly contracts, calls to support, high bills and a late start all raise churn."""
    rng = np.random.default_rng(0)
    contract = rng.choice(["monthly", "yearly", "two-year"], n_rows, p=[0.5, 0.3, 0.2])
    bill, calls = rng.uniform(15, 120, n_rows), rng.poisson(1.5, n_rows)
    days_as_customer = rng.integers(1, 1800, n_rows)
    log_odds = (
        -4.5
        + 2 * (contract == "monthly")
        + 0.7 * calls
        + 1.5 * (bill > 90)
        + 2.5 * np.exp(-days_as_customer / 300)
    )
    return {
        "customer": [f"C{number:05}" for number in range(n_rows)],
        "contract": contract,
        "bill": np.where(rng.random(n_rows) < 0.03, "?", [f"${amount:.2f}" for amount in bill]),
        "joined": (np.datetime64("2025-01-01") - days_as_customer.astype("timedelta64[D]")).astype(str),
        "calls": np.where(rng.random(n_rows) < 0.1, None, calls),
        "city": rng.choice(np.array(["Lima", "Lyon", "Oslo", "Perth", "Pune", None]), n_rows),
        "churned": np.where(rng.logistic(size=n_rows) < log_odds, "yes", "no"),
    }


def policies(n_rows=100_000):
    """Motor policies. Young and city drivers claim more often, and a sports car's claims cost more."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 81, n_rows)
    area = rng.choice(["city", "town", "country"], n_rows)
    car = rng.choice(["small", "family", "sports"], n_rows, p=[0.4, 0.4, 0.2])
    # Young drivers stay for less of the year, so a model that ignores exposure undercharges them.
    years = np.minimum(1, rng.uniform(0.05, np.where(age < 30, 0.8, 2))).round(2)
    claims_a_year = 0.08 * (1 + 3 * np.exp((18 - age) / 8)) * np.where(area == "city", 1.5, 1)
    claims = rng.poisson(claims_a_year * years)
    cost = rng.gamma(2 * claims, np.where(car == "sports", 3000, 1500) / 2).round().astype(int)
    return {"age": age, "area": area, "car": car, "years": years, "claims": claims, "cost": cost}


def sales():
    """A shop's daily sales. They grow by 40% a year, and rise at weekends, in summer and on promotion."""
    rng = np.random.default_rng(0)
    dates = np.arange("2021-01-01", "2025-01-01", dtype="datetime64[D]")
    years = np.arange(len(dates)) / 365.25
    promotion = rng.random(len(dates)) < 0.15
    season = 1 - 0.1 * np.cos(2 * np.pi * years)
    mean = 200 * 1.4**years * season * np.where(np.is_busday(dates), 1, 1.3) * np.where(promotion, 1.2, 1)
    return {"date": dates, "promotion": promotion, "sold": rng.normal(mean, 0.04 * mean).round().astype(int)}


if __name__ == "__main__":
    for make_table in (customers, policies, sales):
        path, columns = Path(f"{make_table.__name__}.csv"), make_table()
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        print(f"Wrote {path}")
