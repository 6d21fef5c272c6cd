//! Finds a backbone: in the user's folder, in the cache, or else on the Hugging Face hub.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use zpolicy_files::{create_folder, write_atomically};
use zpolicy_sim::cache_folder;
use zpolicy_skills::SkillsConfig;
use zpolicy_skills::vision::WEIGHTS_FILE;

use crate::process::note;

const HUB: &str = "https://huggingface.co";
/// ResNet-34 has 87 MB.
const MAX_BYTES: &str = "500000000";

pub fn backbone_folder(config: &SkillsConfig) -> Result<Option<PathBuf>> {
    let Some(name) = config.backbone.as_ref().filter(|_| config.backbone_folder.is_none()) else {
        return Ok(config.backbone_folder.clone());
    };
    let is_plain = |part: &str| {
        part.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    ensure!(
        name.split_once('/').is_some_and(|(owner, model)| is_plain(owner) && is_plain(model)),
        "skills.backbone is `{name}`. Write OWNER/MODEL as on the hub, or name a folder in skills.backbone_folder"
    );
    let folder = cache_folder()?.join("backbones").join(name);
    let path = folder.join(WEIGHTS_FILE);
    if !path.exists() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| HUB.to_owned());
        let address = format!("{}/{name}/resolve/main/{WEIGHTS_FILE}", hub.trim_end_matches('/'));
        note(&format!("fetching {name}, once, into {}", folder.display()));
        let bytes = download(&address).map_err(|error| {
            anyhow!(
                "cannot fetch {address} ({error:#}). Download it elsewhere and name its folder in skills.backbone_folder, \
                 or go without by skills.backbone=none"
            )
        })?;
        create_folder(&folder)?;
        write_atomically(&path, bytes)?;
    }
    Ok(Some(folder))
}

/// curl knows the machine's proxies and certificates.
fn download(address: &str) -> Result<Vec<u8>> {
    let output = Command::new("curl")
        .args(["--fail", "--location", "--silent", "--show-error", "--connect-timeout", "30"])
        .args(["--speed-limit", "1", "--speed-time", "300", "--max-filesize", MAX_BYTES, "--url", address])
        .stdin(Stdio::null())
        .output()
        .context("curl cannot be started")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
