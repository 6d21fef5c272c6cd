//! The user's words: a preset, a task or a file, and then `key=value`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use zpolicy_sim::{Origin, is_task_file, task_names};
use zpolicy_skills::demos::is_named_as_data;

use super::presets::PRESETS;
use super::{Config, Layer, find_key, lay_over};

/// Splits a command's words into a leading name or path, if there is one, and its settings.
pub fn split_words(words: &[String]) -> Result<(Option<&str>, Layer)> {
    match words {
        [first, rest @ ..] if !first.contains('=') || Path::new(first).exists() => {
            if let Ok(key) = find_key(first)
                && !rest.is_empty()
                && !Path::new(first).exists()
            {
                bail!("`{first}` is a key. Write {}=VALUE, with no spaces", key.name);
            }
            Ok((Some(first), Layer::from_words(rest)?))
        }
        _ => Ok((None, Layer::from_words(words)?)),
    }
}

/// A preset or a task by name, a data set, or a file whose relative paths start from its own folder.
pub fn preset_or_file(name: Option<&str>) -> Result<Layer> {
    let Some(name) = name else { return Ok(Layer::default()) };
    if let Some((_, text)) = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name)) {
        return Ok(Layer::from_toml(text)?.named_by_user());
    }
    let path = Path::new(name);
    let mut task = Layer::default();
    if Origin::of(name).is_ok_and(|origin| !matches!(origin, Origin::File(_)) || is_task_file(path)) {
        task.set("task.name", name)?;
        return task.named_by_user().with_task_from(Path::new(""));
    }
    ensure!(
        !["run.json", "checkpoints", "config.toml"].iter().any(|file| path.join(file).exists()),
        "{name} is a run's folder. Continue it with --resume {name}, or repeat it from its config.toml"
    );
    if path.is_dir() || path.is_file() && is_named_as_data(path) {
        let whole = path.canonicalize()?;
        task.set("task.name", Origin::Data(&whole.file_name().unwrap_or_default().to_string_lossy()).name())?;
        task.set("skills.demos", vec![name])?;
        return task.with_paths_from(Path::new(""));
    }
    if !path.exists() {
        let names = PRESETS.iter().map(|preset| preset.0).chain(task_names()).join(", ");
        bail!("{name} is neither a file, a data set nor a preset. The presets are {names}");
    }
    ensure!(
        !path
            .extension()
            .is_some_and(|kind| ["xml", "mjcf", "urdf"].iter().any(|model| kind.eq_ignore_ascii_case(model))),
        "{name} is a model, and not a task. Draft a task for it with `zpolicy task new {name} --out task.toml`"
    );
    let layer = Layer::read(path)?.with_paths_from(path.parent().unwrap_or(path))?;
    let is_stored = ["run.json", "checkpoints"].iter().any(|name| path.with_file_name(name).exists());
    Ok(if is_stored { layer } else { layer.named_by_user() })
}

/// Reads a command's words: any preset or file, and then settings.
pub fn chosen(words: &[String]) -> Result<Layer> {
    let (source, overrides) = split_words(words)?;
    Ok(lay_over(preset_or_file(source)?, &overrides))
}

pub fn configure(words: &[String]) -> Result<Config> {
    Config::new(&chosen(words)?)
}
