"""What a learner of your own implements."""

from collections.abc import Mapping
from typing import Any, Protocol, SupportsFloat

from numpy.typing import ArrayLike

from ._arrays import Observations
from ._replay import Replay


class Learner(Protocol):
    """`learner.name=FILE.py:CLASS` makes one as `CLASS(setup, **arguments)`.

    Checkpoints hold each attribute whose name does not begin with `_`.
    """

    def act(self, seen: Observations, noise: Any) -> ArrayLike:
        """Returns z [n, latent], such as `mean + std * noise`, or for codes `logits + noise`.

        `noise` [n, latent] is standard normal, or for codes Gumbel's. It is zero in evaluation.
        """

    def update(self, replay: Replay, steps: int) -> Mapping[str, SupportsFloat] | None:
        """Learns after each batch, and returns any metrics. `steps` is `learner.gradient_steps`."""
