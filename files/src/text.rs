//! Text files in the encodings that editors and spreadsheets save.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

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
    let mut text = decode(bytes);
    // A crash can leave zeros at the end of a file, and DOS programs end one with Ctrl-Z.
    text.truncate(text.trim_end_matches(['\0', '\x1a']).len());
    ensure!(!text.contains('\0'), "it is not text; name {wanted}");
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// A clone made without Git LFS holds a few lines of text in place of each large file.
pub fn check_not_pointer(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    fs::File::open(path)?.take(32).read_to_end(&mut start)?;
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer, and not the data. Run `git lfs pull` there"
    );
    Ok(())
}

/// Reads UTF-8, the UTF-16 that Windows PowerShell writes, and otherwise Latin-1.
pub fn decode(bytes: Vec<u8>) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks::<2>().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => wide(u16::from_be_bytes),
        // Latin-1's bytes are code points.
        _ => String::from_utf8(bytes).unwrap_or_else(|error| {
            let bytes = error.as_bytes();
            bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).iter().copied().map(char::from).collect()
        }),
    };
    if text.starts_with('\u{feff}') { text.trim_start_matches('\u{feff}').to_owned() } else { text }
}
