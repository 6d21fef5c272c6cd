//! The one rule for a file that a command is told to write: an input is never written over, and
//! anything else that might be lost needs `--force`.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use zpolicy_files::{StateStore, fingerprint};
use zpolicy_plots::check_not_input;

/// What each file held when zpolicy wrote it.
const WRITTEN: StateStore = StateStore("written-files");

#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Replacing {
    /// Replace a file that may be the only copy of something
    #[arg(long)]
    force: bool,
}

fn key(path: &Path) -> Option<Vec<u8>> {
    Some(path.canonicalize().ok()?.into_os_string().into_encoded_bytes())
}

impl Replacing {
    /// Checks an output path before the work. An unchanged file that was [`redrawable`] may be replaced.
    pub fn check(self, path: &Path, inputs: &[PathBuf]) -> Result<()> {
        check_not_input(path, inputs)?;
        let is_ours =
            || key(path).and_then(|key| WRITTEN.get(&key)).is_some_and(|own| Some(own) == fingerprint(path));
        ensure!(
            self.force || !path.is_file() || is_ours(),
            "{} already exists, and may be the only copy. Choose another name, or add --force",
            path.display()
        );
        Ok(())
    }

    /// Checks the tables and figures that a search is going to write in its folder.
    pub fn check_results(self, folder: &Path, names: &[&str]) -> Result<()> {
        let check = |name: &&str| {
            self.check(&folder.join(name), &[]).ok().with_context(|| {
                format!(
                    "{} was edited or moved, or is not yours, and may be the only copy. Move it, or add --force",
                    folder.join(name).display()
                )
            })
        };
        names.iter().try_for_each(check)
    }

    /// Checks and claims an output of demonstrations or skills. Every file in a folder of `inputs` is one too.
    pub fn claim_data(self, path: &Path, extensions: &[&'static str], inputs: &[PathBuf]) -> Result<Claim> {
        zpolicy_plots::check_output(path, extensions)?;
        // A folder of demonstrations may well hold the skills that were pretrained on them.
        if let Some(whole) = path
            .canonicalize()
            .ok()
            .filter(|whole| whole.extension().is_none_or(|kind| kind != "safetensors"))
        {
            let holds_it = |input: &&PathBuf| {
                input.is_dir() && input.canonicalize().is_ok_and(|input| whole.starts_with(input))
            };
            if let Some(folder) = inputs.iter().find(holds_it) {
                bail!(
                    "{} is one of the files being read, as part of {}. Choose another name",
                    path.display(),
                    folder.display()
                );
            }
        }
        // A rival that has just finished has left its file by the time that its claim is free.
        let claim = Claim::of(path)?;
        self.check(path, inputs).map(|()| claim)
    }
}

/// The sole right to write a file, which also shows that its folder can be written. It lasts until it is dropped, or
/// the process ends.
#[must_use]
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    fn of(output: &Path) -> Result<Self> {
        let path =
            output.with_file_name(format!(".{}.lock", output.file_name().unwrap_or_default().display()));
        loop {
            let lock = File::create(&path).map_err(|error| {
                anyhow!(
                    "cannot write {}: {error}. Check the permissions there, or choose another folder",
                    output.display()
                )
            })?;
            ensure!(
                !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
                "another zpolicy is going to write {}. Choose another name, or wait for it to end",
                output.display()
            );
            // The last holder may have removed the file between our opening and our locking it.
            if path.metadata().ok().map(|facts| facts.ino()) == Some(lock.metadata()?.ino()) {
                return Ok(Self { path, _lock: lock });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Notes that this figure, table, film or export was just written, and can be made again.
pub fn redrawable(path: &Path) {
    if let Some((key, contents)) = key(path).zip(fingerprint(path)) {
        WRITTEN.set(&key, &contents);
    }
}
