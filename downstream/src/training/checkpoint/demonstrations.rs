//! The replay buffer's demonstrations never change, so a run keeps them once, beside its checkpoints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpolicy_files::create_folder;
use zpolicy_kernels::{Format, TensorFile};

use crate::training::Trainer;
use crate::training::actor::Actor;

const FORMAT: Format = Format { name: "replay", version: 1 };
/// A file is built in memory, so the demonstrations are cut into parts of about this many bytes.
const PART_BYTES: usize = 8 << 20;

fn part_path(folder: &Path, part: u64) -> PathBuf {
    folder.join(format!("part-{part:05}.safetensors"))
}

impl Trainer {
    /// Writes the demonstrations that the replay buffer has, or else reads those that it needs. Checkpoints before
    /// format 4 bring their own, which are then written.
    pub fn keep_demonstrations_in(&mut self, folder: &Path) -> Result<()> {
        let Actor { learner, setup, .. } = &mut self.actor;
        let Some(replay) = learner.replay().filter(|_| setup.learner.replays_demonstrations()) else {
            return Ok(());
        };
        let store = &mut replay.demonstrations;
        if !store.is_empty() {
            create_folder(folder)?;
            let parts = store.parts(PART_BYTES);
            for (episodes, part) in parts.iter().zip(0..) {
                let header = json!({"part": part, "parts": parts.len()});
                TensorFile { header, tensors: store.save(episodes.clone())? }
                    .write(&part_path(folder, part), FORMAT)?;
            }
            return Ok(());
        }
        let mut read = || {
            for part in 0.. {
                let path = part_path(folder, part);
                let TensorFile { header, tensors } = TensorFile::read(&path, FORMAT)?;
                ensure!(header["part"] == part, "{} holds another part", path.display());
                store.append(&tensors)?;
                if header["parts"] == part + 1 {
                    break;
                }
            }
            Ok(())
        };
        read().with_context(|| {
            format!(
                "the run replays the demonstrations in {}. Restore that folder from a copy of the run, or leave learner.offline_steps as it was",
                folder.display()
            )
        })
    }
}
