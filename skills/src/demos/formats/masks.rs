//! robomimic's `mask/`: named lists of a file's episodes.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use hdf5_reader::group::Group;

use super::file::damaged;
use crate::demos::{Intake, listed};

#[derive(Default)]
pub struct Masks {
    /// The episodes to learn from. `None` means all of them.
    learned: Option<HashSet<String>>,
    pub held_out: HashSet<String>,
}

impl Masks {
    pub fn read(root: &Group, intake: &mut Intake) -> Result<Self> {
        let lists = root.group("mask").and_then(|group| group.datasets()).unwrap_or_default();
        let episodes = |name: &str| {
            let list = lists.iter().find(|list| list.name().eq_ignore_ascii_case(name));
            list.map(|list| list.read_strings().map(HashSet::from_iter).map_err(damaged)).transpose()
        };
        let names = listed(lists.iter().map(|list| list.name()));

        Ok(match intake.config.mask.as_deref() {
            Some(all) if all.eq_ignore_ascii_case("all") => Self::default(),
            Some(name) => {
                ensure!(!lists.is_empty(), "it has no masks for demos.mask to choose from. Leave that out");
                let learned = episodes(name)?.with_context(|| {
                    format!("it has no mask {name}. Set demos.mask to all, or one of {names}")
                })?;
                Self { learned: Some(learned), held_out: HashSet::new() }
            }
            None => {
                let learned = episodes("train")?.filter(|list| !list.is_empty());
                let held_out = episodes("valid")?.filter(|_| learned.is_some()).unwrap_or_default();
                let taken = if learned.is_some() {
                    "train is learned, and any valid is held out"
                } else {
                    "all episodes are read"
                };
                if !lists.is_empty() {
                    intake.warn(format!("it has the masks {names}; {taken}. To choose, set demos.mask"));
                }
                Self { learned, held_out }
            }
        })
    }

    pub fn admits(&self, episode: &str) -> bool {
        self.learned.as_ref().is_none_or(|learned| learned.contains(episode))
            || self.held_out.contains(episode)
    }
}
