//! Settings as commented TOML, and as the manual's reference.

use anyhow::Result;

use super::keys::Key;
use super::{Config, Layer};

const COMMENT_WIDTH: usize = 98;

pub fn to_toml(config: &Config) -> Result<String> {
    let mut text = String::new();
    by_section(config, |section, entries| {
        if !section.is_empty() {
            text += &format!("[{section}]\n");
        }
        for (key, value) in entries {
            let name = key.name.rsplit('.').next().unwrap_or_default();
            text += &format!(
                "{}\n{name} = {value}\n\n",
                comment(&format!("{} Takes {}.", key.help, key.allowed()))
            );
        }
    })?;
    Ok(text.trim_end().to_owned() + "\n")
}

/// Markdown tables, with `config`'s values as the defaults.
pub fn reference(config: &Config) -> Result<String> {
    let mut text = String::new();
    by_section(config, |section, entries| {
        let title = if section.is_empty() { "General" } else { section };
        text += &format!("### {title}\n\n| key | default | takes | meaning |\n| --- | --- | --- | --- |\n");
        for (key, value) in entries {
            let mark = if key.is_fixed { " †" } else { "" };
            text += &format!("| `{}`{mark} | `{value}` | {} | {} |\n", key.name, key.allowed(), key.help);
        }
        text += "\n";
    })?;
    Ok(text.trim_end().to_owned() + "\n")
}

fn by_section(config: &Config, mut write: impl FnMut(&str, &[(&Key, String)])) -> Result<()> {
    fn section(key: &Key) -> &str {
        key.name.split_once('.').map_or("", |(section, _)| section)
    }
    let entries: Vec<_> = Layer::of(config)?.entries().map(|(key, value)| (key, key.show(value))).collect();
    entries
        .chunk_by(|a, b| section(a.0) == section(b.0))
        .for_each(|entries| write(section(entries[0].0), entries));
    Ok(())
}

fn comment(text: &str) -> String {
    let mut lines = vec!["#".to_owned()];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < COMMENT_WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("# {word}")),
        }
    }
    lines.join("\n")
}
