"""How long Ctrl-C waits for an answer, at several moments of a long fit or prediction."""

import signal
import time
from functools import partial

import numpy as np
import pytest

from bench import contenders
from fastforest import DecisionTreeRegressor

N_ROWS = 1_000_000
N_COLUMNS = 20
# Seconds into the call. The first few fall in ranking, and the rest in growth.
MOMENTS = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0, 1.5)
LONGEST_WAIT = 0.2

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")


def wait_after(moment, work):
    """Return the time from the signal to the KeyboardInterrupt, or None if the work ended first."""
    # The kernel sends this signal. A Python thread would be late while the GIL was held, hiding a wait.
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + moment
    try:
        signal.setitimer(signal.ITIMER_REAL, moment)
        work()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return time.perf_counter() - due
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    return None


@pytest.mark.parametrize("contender", ["fastforest"])
@pytest.mark.parametrize("call", ["fit", "predict"])
@pytest.mark.parametrize("task", contenders.SUFFIXES)
@pytest.mark.parametrize("learner", contenders.MODULES)
def test_ctrl_c(report, learner, task, call, contender):
    rng = np.random.default_rng(0)
    X, y = rng.random((N_ROWS, N_COLUMNS)), rng.integers(2, size=N_ROWS)
    model = contenders.make_model(contender, learner, task).fit(X[:10_000], y[:10_000])
    work = partial(model.fit, X, y) if call == "fit" else partial(model.predict, X)
    longest = max(wait for moment in MOMENTS if (wait := wait_after(moment, work)) is not None)
    report(f"Ctrl-C, s: {learner}, {task}, {call}", longest)
    assert longest < LONGEST_WAIT


@pytest.mark.parametrize("contender", ["fastforest"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_ctrl_c_under_absolute_error(report, n_outputs, contender):
    rng = np.random.default_rng(0)
    X, y = rng.random((N_ROWS, 3)), rng.random((N_ROWS, n_outputs)) * (rng.random((N_ROWS, n_outputs)) < 0.2)
    work = partial(DecisionTreeRegressor(criterion="absolute_error").fit, X, y)
    longest = max(wait_after(moment, work) for moment in MOMENTS)
    report(f"Ctrl-C, s: absolute error, {n_outputs} outputs", longest)
    assert longest < LONGEST_WAIT
