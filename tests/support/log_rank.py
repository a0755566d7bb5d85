"""Survival analysis by the textbook, one event time at a time, and cohorts to try it on."""

import numpy as np


def outcomes(events, times):
    return np.rec.fromarrays([np.asarray(events, bool), np.asarray(times, float)], names="event,time")


def cohort(n_rows, n_columns=4, seed=0, n_times=None):
    """The first column raises the hazard and the second lowers it. About a third of the rows are censored."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    failures, ends = rng.exponential(np.exp(X[:, 1] / 2 - X[:, 0])), rng.exponential(2.5, n_rows)
    times = np.minimum(failures, ends)
    return X, outcomes(failures <= ends, np.ceil(times.clip(max=1) * n_times) if n_times else times)


def log_rank(y, weights, is_left):
    """The square of the statistic, for one mask of rows or for several. A weight is a number of rows."""
    times, events, excess, variance = y.time, y.event, 0.0, np.zeros(is_left.shape[:-1])
    for time in np.unique(times[events]):
        at_risk, failed = weights * (times >= time), weights * (events & (times == time))
        total, share = at_risk.sum(), is_left @ at_risk / at_risk.sum()
        excess += is_left @ failed - failed.sum() * share
        if total > 1:
            variance += failed.sum() * share * (1 - share) * (total - failed.sum()) / (total - 1)
    return np.where(variance > 1e-12, excess**2 / np.maximum(variance, 1e-12), -np.inf)[()]


def best_log_rank(X, y, weights, min_rows):
    """The best score of any cut, with the missing rows on either side."""
    sides = [
        (column <= value) | (np.isnan(column) & missing_left)
        for column in X.T
        for value in np.unique(column[~np.isnan(column)])
        for missing_left in {False, np.isnan(column).any()}
    ]
    allowed = [left for left in sides if min_rows <= left.sum() <= len(left) - min_rows]
    return log_rank(y, weights, np.array(allowed)).max() if allowed else -np.inf


def best_log_rank_at_once(column, y, weights, min_rows):
    """The same for one column of a large node, from a table of every cut by every event time."""
    order, steps = np.argsort(column), np.unique(y.time[y.event])
    y, weights = y[order], weights[order, None]
    at_risk = (weights * (y.time[:, None] >= steps)).cumsum(axis=0)
    failed = (weights * (y.event[:, None] & (y.time[:, None] == steps))).cumsum(axis=0)
    share, total, events = at_risk / at_risk[-1], at_risk[-1], failed[-1]
    variance = (share * (1 - share) * events * (total - events) / np.maximum(total - 1, 1)).sum(axis=1)
    scores = (failed - share * events).sum(axis=1) ** 2 / np.where(variance > 1e-12, variance, np.inf)
    is_cut = np.diff(column[order], append=np.inf) > 0
    return (scores * is_cut)[min_rows - 1 : -min_rows].max()


def curves(y, weights, times):
    """Kaplan-Meier's survival and Nelson-Aalen's cumulative hazard."""
    steps = np.unique(y.time[y.event])
    hazards = np.array([weights[y.event & (y.time == t)].sum() / weights[y.time >= t].sum() for t in steps])
    return np.array([[np.prod(1 - hazards[steps <= t]), hazards[steps <= t].sum()] for t in times]).T


def concordance(y, risks, weights):
    outlasts = (y.time > y.time[:, None]) | ((y.time == y.time[:, None]) & ~y.event)
    pairs = outlasts * y.event[:, None] * weights * weights[:, None]
    return (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
