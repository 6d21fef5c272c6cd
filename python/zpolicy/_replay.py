"""A replay buffer of skills, which holds the demonstrations too."""

import json
import warnings

from . import _native
from ._arrays import Setup, Transitions, setup_of, transitions
from ._convert import PathLike, Settings, words_with_skills


class Replay:
    """A learner's `update` is given one. For a loop of your own, give a run, or a task with `skills.file`."""

    setup: Setup
    seed: int
    """In an update, a fresh number to make keys from, as JAX needs."""

    def __init__(self, source: PathLike, settings: Settings | None = None) -> None:
        self._native, notes = _native.Replay.open(words_with_skills(source, settings))
        self.setup = setup_of(json.loads(self._native.describe()))
        self.seed = 0
        for note in notes:
            warnings.warn(note, stacklevel=2)

    @classmethod
    def _lent(cls, native: _native.Replay, setup: Setup, seed: int) -> "Replay":
        own = cls.__new__(cls)
        own._native = native
        own.setup = setup
        own.seed = seed
        return own

    def __len__(self) -> int:
        """Counts its skills, the demonstrations' included."""
        return sum(self._native.sizes())

    def sample(self, count: int | None = None, *, demo_share: float | None = None) -> Transitions:
        """Draws skills as `sac` does, under `learner.n_step` and `learner.hindsight`.

        The defaults are `learner.replay_batch` and `learner.demo_share`.
        """
        return transitions(self._native.sample(count, demo_share, False), self.setup)

    def sample_episodes(self, count: int | None = None, *, demo_share: float | None = None) -> Transitions:
        """Draws whole episodes, end to end, until they hold at least `count` skills."""
        return transitions(self._native.sample(count, demo_share, True), self.setup)

    def latest(self) -> Transitions:
        """Returns the episodes that have just been collected, end to end."""
        return transitions(self._native.all("latest"), self.setup)

    def own(self) -> Transitions:
        """Returns all the policy's episodes that it holds, end to end."""
        return transitions(self._native.all("own"), self.setup)

    def demonstrations(self) -> Transitions:
        """Returns them end to end. One may come several times, cut into skills from different rows."""
        return transitions(self._native.all("demonstrations"), self.setup)
