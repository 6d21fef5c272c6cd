//! Text files as editors and spreadsheets save them.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;

const LARGEST_MEGABYTES: u64 = 512;

/// Returns the text with `\n` for every kind of line end. `wanted` says what to give in place of
/// a file that is not text.
pub fn read_text(path: &Path, wanted: &str) -> Result<String> {
    ensure!(
        path.metadata()?.len() <= LARGEST_MEGABYTES << 20,
        "it is over {LARGEST_MEGABYTES} MB; keep fewer of its rows or columns"
    );
    check_not_pointer(path)?;
    let bytes = fs::read(path)?;
    ensure!(!bytes.starts_with(b"PK\x03\x04"), "it is a workbook or a ZIP archive; save the table as CSV");
    ensure!(!bytes.starts_with(b"\x1f\x8b"), "it is compressed with gzip; unpack it first");
    let text = decode(&bytes).map_err(|error| anyhow!("{error}, or name {wanted}"))?;
    drop(bytes);
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(serde_json::from_str(&read_text(path, "a JSON file")?)?)
}

/// A clone made without Git LFS holds a few lines of text in place of each large file.
pub fn check_not_pointer(path: &Path) -> Result<()> {
    read_start(path).map(drop)
}

/// Reads the first bytes, which tell a file's format. Refuses a Git LFS pointer.
pub fn read_start(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::with_capacity(4096);
    fs::File::open(path)?.take(4096).read_to_end(&mut start)?;
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer, and not the data. Run `git lfs pull` there"
    );
    Ok(start)
}

/// Reads UTF-8, or UTF-16 that begins with a byte-order mark, as Windows PowerShell writes it.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A crash can leave zeros at the end of a file, and DOS programs end one with Ctrl-Z.
    let text = text.trim_end_matches(['\0', '\x1a']);
    ensure!(!is_malformed && !text.contains('\0'), "it is not text, or not in UTF-8; save it as UTF-8");
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_honoured_and_nothing_is_guessed() {
        for bytes in [&b"a\xc3\xa9"[..], b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"]
        {
            assert_eq!(decode(bytes).unwrap(), "aé");
        }
        for bytes in [&b"a\xe9"[..], b"a\0b\0", b"\0a\0b", b"\x89PNG"] {
            assert!(decode(bytes).unwrap_err().to_string().contains("save it as UTF-8"));
        }
    }
}
