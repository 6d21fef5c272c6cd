"""Writes the numbers from SciPy that the tests of the statistics over seeds expect.

Usage: python scripts/plots/expected_statistics.py > plots/tests/data/statistics.json
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "iqm": partial(stats.trim_mean, proportiontocut=0.25),
}
PRODUCT_RESAMPLES = 2000


def case(values: NDArray[np.float64], name: str, confidence: float) -> dict[str, object]:
    """Gives each end of the interval as a range, of four standard errors under zpolicy's fewer resamples."""
    result = stats.bootstrap(
        (values,), STATISTICS[name], n_resamples=200_000, method="percentile", rng=np.random.default_rng(0)
    )
    tail = (1 - confidence) / 2
    slack = 4 * np.sqrt(tail * (1 - tail) / PRODUCT_RESAMPLES) * np.array([-1, 1])
    return {
        "values": values.tolist(),
        "statistic": name,
        "confidence": confidence,
        "value": float(STATISTICS[name](values)),
        "low": np.quantile(result.bootstrap_distribution, tail + slack).round(9).tolist(),
        "high": np.quantile(result.bootstrap_distribution, 1 - tail + slack).round(9).tolist(),
    }


def main() -> None:
    random = np.random.default_rng(0)
    cases = []
    for runs, confidence in [(2, 0.95), (3, 0.95), (5, 0.95), (10, 0.8), (23, 0.95)]:
        values = random.lognormal(size=runs).round(3)
        cases += [json.dumps(case(values, name, confidence)) for name in STATISTICS]
    print("[\n" + ",\n".join(cases) + "\n]")


if __name__ == "__main__":
    main()
