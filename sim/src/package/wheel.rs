//! Downloads a pinned wheel from the Python package index. The build script uses this file too.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Goes through pip, so that the user's index, proxy and certificate settings hold. `words` name
/// the package, and `sha256` is its wheel's.
pub fn download(words: &[&str], sha256: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let output = find_pip()?
        .args(["download", "--no-deps", "--only-binary=:all:", "--python-version", "3.11"])
        .args(words)
        .arg("--dest")
        .arg(folder.path())
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let last_error = complaint.lines().rfind(|line| line.starts_with("ERROR"));
    ensure!(output.status.success(), "pip failed: {}", last_error.unwrap_or(complaint.trim()));
    let wheel = fs::read(fs::read_dir(folder.path())?.next().context("pip saved no file")??.path())?;
    check(&wheel, sha256).map(|()| wheel)
}

pub fn check(wheel: &[u8], expected: &str) -> Result<()> {
    let found: String = Sha256::digest(wheel).iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(found == expected, "the wheel's SHA-256 is {found}, not {expected}");
    Ok(())
}

fn find_pip() -> Result<Command> {
    let spellings: [&[&str]; 4] = [&["python3", "-m", "pip"], &["python", "-m", "pip"], &["pip3"], &["pip"]];
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command
    };
    spellings
        .into_iter()
        .find(|words| command(words).arg("--version").output().is_ok_and(|output| output.status.success()))
        .map(command)
        .context("pip, which downloads it, is not installed (Debian and Ubuntu: apt install python3-pip)")
}
