//! The one rule for a file that a command is told to write: an input is never written over, and
//! anything else that might be lost needs `--force`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use zpolicy_files::{StateStore, fingerprint};
use zpolicy_plots::{check_not_input, check_output};

use super::lock::Lock;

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
    pub fn check<'a>(self, path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        check_not_input(path, inputs)?;
        ensure!(
            self.may_replace(path),
            "{} already exists, and may be the only copy. Choose another name, or add --force",
            path.display()
        );
        Ok(())
    }

    fn may_replace(self, path: &Path) -> bool {
        let written = key(path).and_then(|key| WRITTEN.get(&key));
        self.force || !path.is_file() || written.is_some() && written == fingerprint(path)
    }

    /// Checks the tables and figures that a search is going to write in its folder.
    pub fn check_results(self, folder: &Path, names: &[&str]) -> Result<()> {
        for path in names.iter().map(|name| folder.join(name)) {
            ensure!(
                self.may_replace(&path),
                "{} was edited or moved, or is not yours, and may be the only copy. Move it, or add --force",
                path.display()
            );
        }
        Ok(())
    }

    /// Checks and claims an output of demonstrations or skills. Every file in a folder of `inputs` is one too.
    pub fn claim_data(self, path: &Path, extensions: &[&'static str], inputs: &[PathBuf]) -> Result<Claim> {
        let shown = path.display();
        // A folder of demonstrations may well hold the skills that were pretrained on them.
        if check_output(path, extensions)? != "safetensors"
            && let Ok(whole) = path.canonicalize()
            && let Some(folder) = inputs.iter().find(|input| {
                input.is_dir() && input.canonicalize().is_ok_and(|input| whole.starts_with(input))
            })
        {
            bail!(
                "{shown} is one of the files being read, as part of {}. Choose another name",
                folder.display()
            );
        }
        let lock = Lock::take(
            path.with_file_name(format!(".{}.lock", path.file_name().unwrap_or_default().display())),
        );
        let lock = lock.map_err(|error| {
            anyhow!("cannot write {shown}: {error}. Check the permissions there, or choose another folder")
        })?;
        let claim = lock.map(Claim).with_context(|| {
            format!("another zpolicy is going to write {shown}. Choose another name, or wait for it to end")
        })?;
        // A rival that has just finished has left its file by the time that its claim is free.
        self.check(path, inputs).map(|()| claim)
    }
}

/// The sole right to write a file, which also shows that its folder can be written. It lasts until it is dropped, or
/// the process ends.
#[must_use]
pub struct Claim(Lock);

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0.path);
    }
}

/// Notes that this figure, table, film or export was just written, and can be made again.
pub fn redrawable(path: &Path) {
    if let Some((key, contents)) = key(path).zip(fingerprint(path)) {
        WRITTEN.set(&key, &contents);
    }
}
