//! Seeding: which initial state an episode gets.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// Each split has its own initial states, so evaluation never meets one from training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    Train {
        seed: u64,
    },
    Demonstration {
        seed: u64,
    },
    /// Recorded files get their own split, since pretraining may mix them with fresh demonstrations.
    Recording {
        seed: u64,
    },
    #[default]
    Val,
    Test,
}

impl Split {
    pub fn name(self) -> &'static str {
        match self {
            Self::Train { .. } => "train",
            Self::Demonstration { .. } => "demonstration",
            Self::Recording { .. } => "recording",
            Self::Val => "val",
            Self::Test => "test",
        }
    }
}

/// Names the start of one episode. `Val` and `Test` hold no seed, so they are the same in every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub split: Split,
    pub episode: u64,
}

impl Placement {
    pub fn val(episode: u64) -> Self {
        Self { split: Split::Val, episode }
    }

    /// Returns the episode's own generator. The split is part of the key, so no two splits share one.
    pub(crate) fn rng(self) -> ChaCha8Rng {
        let (family, seed) = match self.split {
            Split::Train { seed } => (0, seed),
            Split::Demonstration { seed } => (1, seed),
            Split::Val => (2, 0),
            Split::Test => (3, 0),
            Split::Recording { seed } => (4, seed),
        };
        let mut key = [0; 32];
        key.copy_from_slice([family, seed, self.episode, 0].map(u64::to_le_bytes).as_flattened());
        ChaCha8Rng::from_seed(key)
    }

    /// Returns a seed for `reset(seed)`. `Val` counts up from 2³¹ and `Test` from 3 × 2³⁰, and all others lie
    /// below.
    pub fn seed(self) -> u32 {
        match self.split {
            Split::Val => (2 << 30) + self.episode as u32 % (1 << 30),
            Split::Test => (3 << 30) + self.episode as u32 % (1 << 30),
            _ => self.rng().random::<u32>() >> 1,
        }
    }

    /// Returns the placement of `val` or `test` that has this [`Self::seed`], or else one for training.
    pub fn from_seed(seed: u64) -> Self {
        let episode = seed % (1 << 30);
        match seed >> 30 {
            2 => Self::val(episode),
            3 => Self { split: Split::Test, episode },
            _ => Self { split: Split::Train { seed }, episode: 0 },
        }
    }
}

impl std::fmt::Display for Placement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} episode {}", self.split.name(), self.episode)
    }
}
