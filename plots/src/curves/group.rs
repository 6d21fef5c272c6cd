//! Decides which runs are seeds of one experiment, what to call it, and which panel it goes in.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Result, bail};

use super::options::{CurveOptions, Grouping};
use crate::runs::{Run, Settings, names};

/// A label names more settings than this only if it takes them to tell the groups apart.
const SHORT_LABEL: usize = 3;
const UNSET: &str = "unset";
const JOINERS: [char; 5] = ['_', '-', '=', ' ', '.'];

#[derive(Clone)]
pub struct GroupKey {
    /// It is empty when all runs share one panel.
    pub panel: String,
    pub group: String,
}

pub fn assign(runs: &[Run], options: &CurveOptions, warnings: &mut Vec<String>) -> Result<Vec<GroupKey>> {
    let panel_by = options.panel_by.as_deref();
    let panel_key = panel_by.filter(|by| !["folder", "none", "task"].contains(by));
    let panel_key = panel_key.map(|key| resolve(key, runs)).transpose()?;
    let tasks: HashSet<_> = runs.iter().map(|run| &run.task).collect();
    let by_task = panel_by == Some("task") || panel_by.is_none() && tasks.len() > 1 && !tasks.contains(&None);
    let panel = |run: &Run| match (&panel_key, panel_by) {
        (Some(key), _) => describe(run, &[key]),
        (_, Some("folder")) => run.name.get(1).unwrap_or(&run.name[0]).clone(),
        _ if by_task => run.task.clone().unwrap_or_else(|| "unknown task".to_owned()),
        _ => String::new(),
    };
    let panels: Vec<String> = runs.iter().map(panel).collect();
    let paths = paths_within_panels(runs, &panels).into_iter();

    let groups: Vec<String> = match &options.group_by {
        Grouping::Run => runs.iter().map(Run::title).collect(),
        Grouping::Folder => paths.map(|path| join(&path[..(path.len() - 1).max(1)])).collect(),
        Grouping::Settings(keys) => {
            let keys = keys.iter().map(|key| resolve(key, runs)).collect::<Result<Vec<_>>>()?;
            runs.iter().map(|run| describe(run, &keys.iter().collect::<Vec<_>>())).collect()
        }
        Grouping::Auto => {
            let is_panel =
                |key: &str| panel_key.as_deref() == Some(key) || by_task && Settings::names_task(key);
            let mut labels: Vec<String> = paths.map(|path| join(&without_seed(path))).collect();
            for file in
                runs.iter().filter_map(|run| Some(run.settings.as_ref()?.file)).collect::<BTreeSet<_>>()
            {
                let has_file =
                    |run: &Run| run.settings.as_ref().is_some_and(|settings| settings.file == file);
                let kin: Vec<usize> = (0..runs.len()).filter(|&run| has_file(&runs[run])).collect();
                label_by_settings(runs, &kin, &panels, &is_panel, &mut labels, warnings);
            }
            warn_of_repeated_seeds(runs, &panels, &labels, warnings);
            labels
        }
    };
    Ok(panels.into_iter().zip(groups).map(|(panel, group)| GroupKey { panel, group }).collect())
}

/// Returns each run's name without what only tells its panel, so that a method is one group in all of them.
fn paths_within_panels(runs: &[Run], panels: &[String]) -> Vec<Vec<String>> {
    let is_split = panels.iter().any(|panel| *panel != panels[0]);
    let path = |(run, panel): (&Run, &String)| {
        let mut below = run.name[1..].to_vec();
        below.retain(|part| without_repeat_number(part) != panel);
        if is_split {
            below.iter_mut().for_each(|part| *part = without_words(part, panel));
        }
        below.retain(|part| !part.is_empty());
        // A table that is a whole panel stands for its task, if its rows name the methods.
        let is_panel = runs.iter().zip(panels).all(|(other, own)| (other.path == run.path) == (own == panel));
        let table = run.path.file_stem().map(|stem| without_words(&stem.to_string_lossy(), panel));
        let place =
            below.iter().position(|part| Some(part) == table.as_ref()).filter(|_| is_split && is_panel);
        let methods = |place: &usize| below[place + 1..].iter().any(|part| !part.starts_with("seed_"));
        if let Some(place) = place.filter(methods) {
            below.remove(place);
        }
        [&run.name[..1], &below].concat()
    };
    runs.iter().zip(panels).map(path).collect()
}

/// Turns `dmc_cheetah-run` into `dmc`, given the words `cheetah_run`.
fn without_words(name: &str, words: &str) -> String {
    let folded = |text: &str| text.to_ascii_lowercase().replace(JOINERS, "_");
    let Some(at) = format!("_{}_", folded(name)).find(&format!("_{}_", folded(words))) else {
        return name.to_owned();
    };
    let rest = [name[..at].trim_end_matches(JOINERS), &name[at + words.len()..]].concat();
    rest.trim_start_matches(JOINERS).to_owned()
}

/// Relabels the runs at the places in `kin`, which come with their folders' labels.
fn label_by_settings(
    runs: &[Run],
    kin: &[usize],
    panels: &[String],
    is_panel: &dyn Fn(&str) -> bool,
    labels: &mut [String],
    warnings: &mut Vec<String>,
) {
    let count_groups = |keys: &[&String]| {
        let group =
            |&run: &usize| (&panels[run], keys.iter().map(|key| value(&runs[run], key)).collect::<Vec<_>>());
        kin.iter().map(group).collect::<HashSet<_>>().len()
    };
    // What changes only with the panel, such as a task's horizon, is left to the panel's title.
    let panel_count = count_groups(&[]);
    let all_keys = keys_of(kin.iter().map(|&run| &runs[run]));
    let tells_apart =
        |key: &&String| !Settings::is_incidental(key) && !is_panel(key) && count_groups(&[key]) > panel_count;
    let mut keys: Vec<&String> = all_keys.iter().filter(tells_apart).collect();

    if keys.len() > SHORT_LABEL {
        keys.sort_by_key(|key| !key.ends_with(".name"));
        let mut needed = Vec::new();
        let mut unnamed = Vec::new();
        for key in keys {
            let splits = count_groups(&[&needed[..], &[key]].concat()) > count_groups(&needed);
            if splits { needed.push(key) } else { unnamed.push(key.clone()) }
        }
        if !unnamed.is_empty() {
            warnings.push(format!("the groups also differ in {}", super::list(&unnamed)));
        }
        keys = needed;
    }
    let one_folder = kin.iter().all(|&run| labels[run] == labels[kin[0]]);
    for &run in kin {
        if !keys.is_empty() {
            labels[run] = describe(&runs[run], &keys);
        } else if !one_folder {
            let is_shared = |depth: &usize| {
                kin.iter().all(|&other| runs[other].name.get(*depth) == runs[run].name.get(*depth))
            };
            labels[run] = join(&runs[run].name[..(0..runs[run].name.len()).take_while(is_shared).count()]);
        }
    }
}

/// A copy of a run would narrow the interval.
fn warn_of_repeated_seeds(runs: &[Run], panels: &[String], groups: &[String], warnings: &mut Vec<String>) {
    let mut seen = HashSet::new();
    let repeats = runs
        .iter()
        .zip(panels.iter().zip(groups))
        .filter(|(run, place)| value(run, "seed").is_some_and(|seed| !seen.insert((*place, seed))));
    let repeats: Vec<String> = repeats.map(|(run, _)| run.title()).collect();
    if !repeats.is_empty() {
        warnings.push(format!(
            "another run has the same settings and seed as {}; if they differ in some other way, \
             use --group-by folder",
            super::list(&repeats)
        ));
    }
}

/// Every key of the runs' settings, in the order of their files.
pub fn keys_of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<String> {
    let mut seen = HashSet::new();
    let settings = runs.into_iter().filter_map(|run| run.settings.as_ref());
    settings
        .flat_map(|settings| &settings.values)
        .map(|(key, _)| key)
        .filter(|key| seen.insert(*key))
        .cloned()
        .collect()
}

/// A path into the run's own folder is the same setting in every run.
fn value<'a>(run: &'a Run, key: &str) -> Option<&'a str> {
    let value = run.settings.as_ref()?.get(key)?;
    let folder = Path::new(value).parent().and_then(Path::file_name);
    let is_inside = folder.is_some() && folder == run.path.file_name();
    if is_inside { Path::new(value).file_name()?.to_str() } else { Some(value) }
}

/// Takes a whole key, or the end of only one.
fn resolve(wanted: &str, runs: &[Run]) -> Result<String> {
    let keys = keys_of(runs);
    let matches: Vec<String> = keys.iter().filter(|key| short_name(key) == wanted).cloned().collect();
    match &matches[..] {
        _ if keys.iter().any(|key| key == wanted) => Ok(wanted.to_owned()),
        [key] => Ok(key.clone()),
        [] if keys.is_empty() => bail!("the runs have no settings, so none is named {wanted}; try folder"),
        [] => bail!("no run has the setting {wanted}; they have {}", super::first_of(&keys, 60)),
        _ => bail!("{wanted} may be {}; give the whole key", matches.join(" or ")),
    }
}

fn short_name(key: &str) -> &str {
    key.strip_suffix(".name").unwrap_or(key).rsplit('.').next().unwrap_or(key)
}

fn describe(run: &Run, keys: &[&String]) -> String {
    let part = |key: &&String| {
        let is_clear = keys.iter().filter(|other| short_name(other) == short_name(key)).count() == 1;
        format!("{}={}", if is_clear { short_name(key) } else { key }, value(run, key).unwrap_or(UNSET))
    };
    keys.iter().map(part).collect::<Vec<_>>().join(", ")
}

/// The folder that all runs share is named only if nothing is below it.
fn join(path: &[String]) -> String {
    path[usize::from(path.len() > 1)..].join("/")
}

/// Removes the one part of a run's path that counts its repeats.
///
/// A bare number at the end of a name stays, since `batch_64` and `batch_128` are not seeds.
fn without_seed(mut path: Vec<String>) -> Vec<String> {
    let below = 1..path.len();
    let marked = ["seed", "run", "trial", "s"]
        .iter()
        .find_map(|word| below.clone().rev().find_map(|at| Some((at, without_counter(&path[at], word)?))));
    let numbered = || {
        let at = below.clone().next_back()?;
        Some((at, without_repeat_number(&path[at]).to_owned()))
    };
    if let Some((at, rest)) = marked.or_else(numbered) {
        path[at] = rest;
    }
    path.retain(|part| !part.is_empty());
    path
}

/// Turns `ppo_seed-3_big` into `ppo_big`, given the word `seed`.
fn without_counter(name: &str, word: &str) -> Option<String> {
    name.to_ascii_lowercase().match_indices(word).find_map(|(at, _)| {
        let before = &name[..at];
        let number = name[at + word.len()..].trim_start_matches(JOINERS);
        let after = number.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let is_alone = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
        (is_alone && after.len() < number.len()).then(|| {
            [before.trim_end_matches(JOINERS), after].concat().trim_start_matches(JOINERS).to_owned()
        })
    })
}

/// Knows `3`, Stable-Baselines3's `PPO_3` and `Pendulum-v1_3`, and CleanRL's `TASK__NAME__3__TIME`.
fn without_repeat_number(name: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if let [time, seed, stem] = name.rsplitn(3, "__").collect::<Vec<_>>()[..]
        && is_number(time)
        && is_number(seed)
    {
        return stem;
    }
    const LEARNERS: [&str; 11] =
        ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "qrdqn", "sac", "td3", "tqc", "trpo"];
    let is_known = |stem: &str| {
        LEARNERS.iter().any(|learner| names::plain(stem) == *learner)
            || stem.rsplit_once("-v").is_some_and(|(_, version)| is_number(version))
    };
    match name.rsplit_once('_') {
        Some((stem, number)) if is_number(number) && is_known(stem) => stem,
        _ if is_number(name) => "",
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_of_repeats_leaves_a_label() {
        for (path, label) in [
            ("runs/ppo/seed_0", "ppo"),
            ("runs/seed=12", "runs"),
            ("runs/ppo_Seed3_big", "ppo_big"),
            ("runs/seed_1/train", "train"),
            ("runs/batch_64/2", "batch_64"),
            ("runs/batch_64", "batch_64"),
            ("runs/skills_4", "skills_4"),
            ("runs/PPO_2", "PPO"),
            ("runs/tqc/PandaReach-v1_1", "tqc/PandaReach-v1"),
            ("runs/Hopper-v4__sac__1__1700000000", "Hopper-v4__sac"),
        ] {
            assert_eq!(join(&without_seed(path.split('/').map(str::to_owned).collect())), label);
        }
    }
}
