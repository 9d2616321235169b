import warnings

import numpy as np
import pytest
from sklearn.exceptions import DataConversionWarning

from benchmarks.validity_iv import transition, var
from cptlearn.iv import WeakInstrumentWarning


@pytest.fixture(autouse=True)
def numerical_warnings_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", WeakInstrumentWarning)
        warnings.simplefilter("ignore", DataConversionWarning)
        yield


@pytest.fixture
def table():
    """Two regressors, a nuisance regressor, five instruments and three controls."""
    rng = np.random.default_rng(0)
    instruments, given, hidden = (rng.normal(size=(400, width)) for width in (5, 3, 1))
    regressors = instruments @ rng.normal(size=(5, 3)) + given + hidden + rng.normal(size=(400, 3))
    noise = hidden[:, 0] + rng.normal(size=400) * (1 + np.abs(instruments[:, 0]))
    return {
        "X": regressors[:, :2] + 3,
        "y": regressors @ [1, -2, 0.5] + given.sum(axis=1) + noise + 7,
        "instruments": instruments + given[:, :1],
        "given": given - 2,
        "nuisance": regressors[:, 2:],
    }


@pytest.fixture
def series():
    """An effect of 0.8 in a VAR(1) with a strong instrument."""
    return var(np.random.default_rng(0), transition())[0]
