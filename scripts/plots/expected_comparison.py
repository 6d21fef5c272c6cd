"""Computes a comparison of made-up scores with rliable, for the test of `zpolicy compare`.

Usage: python scripts/plots/expected_comparison.py > plots/tests/data/comparison.json
"""

import json

import numpy
from numpy.typing import NDArray
from rliable import library, metrics

RESAMPLES = 20_000
LEVELS = [0.2, 0.5, 0.8]


def aggregates(scores: NDArray[numpy.float64]) -> NDArray[numpy.float64]:
    return numpy.array(
        [metrics.aggregate_iqm(scores), metrics.aggregate_median(scores), metrics.aggregate_mean(scores)]
    )


def main() -> None:
    numpy.random.seed(0)
    # Each is [runs, tasks]. Two decimals make ties.
    scores = {name: numpy.random.beta(skill, 2, (7, 6)).round(2) for name, skill in (("a", 2), ("b", 3))}
    found = {
        "aggregates": library.get_interval_estimates(scores, aggregates, reps=RESAMPLES),
        "profile": library.create_performance_profile(scores, LEVELS, reps=RESAMPLES),
        "improvement": library.get_interval_estimates(
            {"b": (scores["b"], scores["a"])}, metrics.probability_of_improvement, reps=2000
        ),
    }
    # Each has the values, the low ends and the high ends.
    expected = {
        key: numpy.vstack([values["b"], ends["b"].reshape(2, -1)]).round(6).tolist()
        for key, (values, ends) in found.items()
    }
    print(json.dumps({"scores": {name: own.tolist() for name, own in scores.items()}, **expected}))


if __name__ == "__main__":
    main()
