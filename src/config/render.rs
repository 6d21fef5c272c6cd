//! Settings as TOML, and as the manual's reference.

use anyhow::Result;
use itertools::Itertools;
use zpolicy_sim::Task;

use super::resolve::Sources;
use super::{Config, Key, Layer};

const COMMENT_WIDTH: usize = 98;

/// Every key, under its help and beside where its value came from.
pub fn commented_toml(words: &Layer) -> Result<String> {
    let sources = Sources::of(words)?;
    let config = sources.config()?;
    let recipe = format!("recipe {}", config.recipe.as_deref().unwrap_or_default());
    let all = Layer::of(&config)?;
    let defaults = Layer::of(&Config::default())?;
    Ok(by_section(&all, toml_heading, |key, value| {
        let layers = [
            ("given", &sources.words),
            ("rule", &sources.rules),
            (&recipe, &sources.recipe),
            ("default", &defaults),
        ];
        let top = layers.into_iter().find_map(|(source, layer)| Some((source, layer.0.get(&*key.name)?)));
        // No layer has the value of a length of training that the other one has lifted.
        let source = top
            .filter(|(_, value)| value.is_null() == all.0[&*key.name].is_null())
            .map_or("rule", |top| top.0);
        let help = comment(&format!("{} Takes {}.", key.help, key.allowed()));
        format!("{help}\n{} = {value}  # {source}\n\n", short_name(key))
    }))
}

/// The keys that apply to a run. One that has no effect stays if it is not what leaving it out would give, so the
/// text always gives these very settings.
pub fn applying_toml(config: &Config, task: Option<&Task>) -> Result<String> {
    let mut all = Layer::of(config)?;
    let usual = Sources::of(&all)?.below_words()?;
    let idle = task.map_or(Ok(Vec::new()), |task| config.idle(task, &all))?;
    all = Layer::of(&config.portable())?.only(|key| {
        usual.0[&*key.name] != all.0[&*key.name] || idle.iter().all(|(name, _)| *name != key.name)
    });
    Ok(by_section(&all, toml_heading, |key, value| format!("{} = {value}\n", short_name(key))))
}

/// Markdown tables, with `config`'s values as the defaults.
pub fn reference(config: &Config) -> Result<String> {
    let heading = |section: &str| {
        let title = if section.is_empty() { "General" } else { section };
        format!("### {title}\n\n| key | default | takes | meaning |\n| --- | --- | --- | --- |\n")
    };
    let keys = by_section(&Layer::of(config)?, heading, |key, value| {
        let mark = if key.is_fixed { " †" } else { "" };
        format!("| `{}`{mark} | `{value}` | {} | {} |\n", key.name, key.allowed(), key.help)
    });
    Ok(format!("### What does not combine\n\n{}\n{keys}", zpolicy_downstream::table_of_needs()))
}

fn toml_heading(section: &str) -> String {
    if section.is_empty() { String::new() } else { format!("[{section}]\n") }
}

fn short_name(key: &Key) -> &str {
    key.name.rsplit('.').next().unwrap_or_default()
}

fn by_section(
    layer: &Layer,
    heading: impl Fn(&str) -> String,
    line: impl Fn(&Key, String) -> String,
) -> String {
    let sections = layer.entries().chunk_by(|(key, _)| key.name.split_once('.').map_or("", |parts| parts.0));
    let mut sections = sections.into_iter().map(|(section, entries)| {
        let lines: String = entries.map(|(key, value)| line(key, key.show(value))).collect();
        heading(section) + lines.trim_end() + "\n"
    });
    sections.join("\n")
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
