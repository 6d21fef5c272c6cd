//! The one kind of file lock, by which a run, a search or an output has a single writer.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use super::console::warn;

/// The system gives it up when every handle of its file has closed, however their processes end.
pub struct Lock {
    pub path: PathBuf,
    pub file: File,
}

impl Lock {
    /// Makes the file if need be. Returns `None` if another process holds it.
    pub fn take(path: PathBuf) -> io::Result<Option<Self>> {
        // A watcher takes a run's lock for an instant to see whether it is live.
        for _ in 0..25 {
            let lock = Self { file: File::create(&path)?, path: path.clone() };
            match lock.file.try_lock() {
                Err(TryLockError::Error(error)) => {
                    warn(format!("cannot lock {}: {error}. Start no second writer", path.display()));
                    return Ok(Some(lock));
                }
                // The last holder may have removed the file between our opening and our locking it.
                Ok(()) if lock.is_in_place() => return Ok(Some(lock)),
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        Ok(None)
    }

    /// Whether its path still leads to the file that is locked.
    pub fn is_in_place(&self) -> bool {
        let identity = |facts: Metadata| (facts.dev(), facts.ino());
        self.path.metadata().map(identity).ok() == self.file.metadata().map(identity).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_has_one_holder_and_knows_when_its_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let take = || Lock::take(folder.path().join(".lock")).unwrap();
        let first = take().unwrap();
        assert!(first.is_in_place() && take().is_none());
        std::fs::remove_file(&first.path).unwrap();
        let second = take().unwrap();
        assert!(second.is_in_place() && !first.is_in_place());
    }
}
