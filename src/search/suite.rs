//! A benchmark's suite: its tasks, what they need, and the published results to set beside ours.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use zpolicy_files::read_text;
use zpolicy_sim::tasks_of_set;

use crate::config::{Layer, chosen, find_key, lay_over};

const SUITES: &str = include_str!("../../presets/suites.toml");
/// The table of that file whose entries rows name as `{NAME}`. It is no suite.
const WORDS: &str = "words";

/// What a plan keeps of its suite, to write its results by.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub name: String,
    pub about: String,
    /// The user's settings, which lie over every row's. Paths are left out.
    pub words: Vec<String>,
    /// There is one for each point.
    pub labels: Vec<String>,
    /// Whether the table ends with the mean of its rows.
    pub mean: bool,
    pub published: Vec<Published>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub method: String,
    pub score: Option<f64>,
    /// From 0 to 1.
    pub success: Option<f64>,
    /// Says how its conditions differ from the suite's.
    #[serde(default)]
    pub setting: String,
    pub source: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Suite {
    #[serde(skip)]
    pub name: String,
    pub about: String,
    /// The packages that the workers' Python needs.
    install: Option<String>,
    /// Each key that the user must set, with what to give it.
    bring: Table,
    /// These words come before each row's own.
    shared: String,
    /// Each row's words, by its label.
    rows: Table,
    /// A published set, such as `gym:metaworld/MT50`, whose every task is a row.
    each_of: Option<String>,
    pub seeds: Option<u16>,
    mean: bool,
    published: Vec<Published>,
}

fn built_in() -> Result<(Table, Table)> {
    let mut suites: Table = SUITES.parse()?;
    let words = suites.remove(WORDS).context("the suites have no words")?.try_into()?;
    Ok((suites, words))
}

fn texts(table: &Table) -> impl Iterator<Item = Result<(&String, &str)>> {
    table.iter().map(|(name, value)| {
        Ok((name, value.as_str().with_context(|| format!("{name} is {value}. Give a text in quotes"))?))
    })
}

impl Suite {
    pub fn all() -> Result<Vec<Self>> {
        built_in()?.0.into_iter().map(|(name, suite)| Ok(Self { name, ..suite.try_into()? })).collect()
    }

    /// Takes a built-in suite's name, or the path of a TOML file.
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if name.to_lowercase().ends_with(".toml") {
            let read = || anyhow::Ok(toml::from_str::<Self>(&read_text(path, "a TOML file of a suite")?)?);
            let suite = read().with_context(|| format!("cannot read the suite in {name}"))?;
            return Ok(Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into(), ..suite });
        }
        let all = Self::all()?;
        let names = all.iter().map(|suite| &suite.name).join(", ");
        let found = all.into_iter().find(|suite| suite.name.eq_ignore_ascii_case(&name.replace('_', "-")));
        found.with_context(|| format!("there is no suite `{name}`. Give a TOML file, or one of {names}"))
    }

    /// Says what to install and what to bring, a line for each.
    pub fn needs(&self) -> Vec<String> {
        let install = self.install.iter().map(|packages| format!("pip install {packages}"));
        install.chain(texts(&self.bring).flatten().map(|(key, what)| format!("{key}= {what}"))).collect()
    }

    /// Lists each row's label and words.
    fn rows(&self) -> Result<Vec<(String, String)>> {
        let mut rows = Vec::new();
        if let Some(set) = &self.each_of {
            let tasks = tasks_of_set(set)
                .with_context(|| format!("each_of is {set}. Give a set, such as gym:metaworld/MT10"))?;
            rows.extend(
                tasks.into_iter().map(|task| (task.rsplit('/').next().unwrap_or_default().to_owned(), task)),
            );
        }
        for row in texts(&self.rows) {
            rows.push(row.map(|(label, words)| (label.clone(), words.to_owned()))?);
        }
        ensure!(
            !rows.is_empty(),
            "{} has no rows. Add some under [rows], as in reach = \"baxter-reach\"",
            self.name
        );
        Ok(rows)
    }

    /// Returns the settings of the rows that `only` names, or else of all, with the user's `own` over them.
    pub fn points(&self, own: &Layer, only: &[String]) -> Result<(Benchmark, Vec<Layer>)> {
        for entry in texts(&self.bring) {
            let (key, what) = entry?;
            ensure!(own.0.contains_key(&*find_key(key)?.name), "{} needs {key}=PATH: {what}", self.name);
        }
        for Published { method, success, .. } in &self.published {
            let is_share = success.is_none_or(|share| (0.0..=1.0).contains(&share));
            ensure!(is_share, "the published success of {method} is no share. Give a number from 0 to 1");
        }
        let mut rows = self.rows()?;
        let is_label = |word: &str| rows.iter().any(|row| row.0 == word);
        // A label may have a comma of its own.
        let only = only
            .iter()
            .flat_map(
                |word| if is_label(word) { vec![&**word] } else { word.split(',').map(str::trim).collect() },
            )
            .collect_vec();
        if let Some(unknown) = only.iter().find(|label| !is_label(label)) {
            bail!(
                "{} has no row `{unknown}`. It has {}",
                self.name,
                rows.iter().map(|row| format!("`{}`", row.0)).join(", ")
            );
        }
        rows.retain(|row| only.is_empty() || only.contains(&&*row.0));
        let named = built_in()?.1;
        let layer = |words: &str| {
            // An entry may name an earlier one.
            let spell = |words: String, (name, own): (&String, &Value)| {
                words.replace(&format!("{{{name}}}"), own.as_str().unwrap_or_default())
            };
            chosen(
                &named
                    .iter()
                    .rev()
                    .fold(words.to_owned(), spell)
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect_vec(),
            )
        };
        let shared = layer(&self.shared).with_context(|| format!("the shared words of {}", self.name))?;
        let point = |(label, words): &(String, String)| {
            let row = layer(words).with_context(|| format!("the row {label} of {}", self.name))?;
            ensure!(
                !(own.0.contains_key("task.name")
                    && (row.0.contains_key("task.name") || shared.0.contains_key("task.name"))),
                "the row {label} has a task of its own. Leave task.name out, and choose rows with --only"
            );
            anyhow::Ok(lay_over(lay_over(shared.clone(), &row), own))
        };
        let benchmark = Benchmark {
            name: self.name.clone(),
            about: self.about.clone(),
            words: own.only(|key| !key.is_path() && !["seed", "task.name"].contains(&&*key.name)).to_words(),
            labels: rows.iter().map(|row| row.0.clone()).collect(),
            mean: self.mean,
            published: self.published.clone(),
        };
        Ok((benchmark, rows.iter().map(point).try_collect()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn every_row_of_every_suite_has_valid_settings() -> Result<()> {
        for suite in Suite::all()? {
            let brought = |key: &String| match &**key {
                "task.name" => format!("{key}={}/examples/arm/reach.toml", env!("CARGO_MANIFEST_DIR")),
                _ => format!("{key}=data"),
            };
            let own = Layer::from_words(&suite.bring.keys().map(brought).collect_vec())?;
            for point in suite.points(&own, &[])?.1 {
                Config::new(&point).context(suite.name.clone())?;
            }
        }
        Ok(())
    }
}
