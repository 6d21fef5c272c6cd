//! What this user has done, kept in their own folder. Nothing that others send can add to it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::write_atomically;

/// Each entry is a file of its own, so that processes need no lock. A store that cannot be written
/// only forgets, and then its user is asked again.
pub struct StateStore(pub &'static str);

pub fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl StateStore {
    fn entry(&self, key: &[u8]) -> Option<PathBuf> {
        let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
        Some(state.join("zpolicy").join(self.0).join(hex(&Sha256::digest(key))))
    }

    pub fn get(&self, key: &[u8]) -> Option<String> {
        fs::read_to_string(self.entry(key)?).ok()
    }

    pub fn set(&self, key: &[u8], value: &str) {
        if let Some(path) = self.entry(key).filter(|_| self.get(key).as_deref() != Some(value)) {
            let _ = fs::create_dir_all(path.with_file_name(""));
            let _ = write_atomically(&path, value);
        }
    }
}

/// The SHA-256 of a file's contents.
pub fn fingerprint(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let mut hash = Sha256::new();
    let mut block = vec![0; 1 << 16];
    loop {
        match file.read(&mut block).ok()? {
            0 => return Some(hex(&hash.finalize())),
            count => hash.update(&block[..count]),
        }
    }
}
