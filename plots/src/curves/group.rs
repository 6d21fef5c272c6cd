//! Decides which runs are seeds of one experiment, what to call it, and which panel it goes in.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use zpolicy_files::first_of;

use super::options::{CurveOptions, Grouping};
use crate::output::{NAMED, OFFERED};
use crate::runs::{Run, TASK_KEYS, is_incidental, names, shared_length, short_name, title};

/// A label names more settings than this only if it takes them to tell the groups apart.
const SHORT_LABEL: usize = 3;
const JOINERS: [char; 5] = ['_', '-', '=', ' ', '.'];

/// Fills in each run's panel and group, and its value of any setting that it is drawn against.
pub fn assign(runs: &mut [Run], options: &CurveOptions, warnings: &mut Vec<String>) -> Result<()> {
    let has_tasks =
        runs.iter().all(|run| run.task.is_some()) && !runs.iter().map(|run| &run.task).all_equal();
    let panel_by = options.panel_by.as_deref().unwrap_or(if has_tasks { "task" } else { "none" });
    let panel_keys = match panel_by {
        "folder" | "none" => Vec::new(),
        "task" => TASK_KEYS.map(str::to_owned).into(),
        key => vec![resolve(key, runs)?],
    };
    let against =
        options.against.as_ref().map(|key| lift_argument(key, runs).map_or_else(|| resolve(key, runs), Ok));
    let against = against.transpose()?;
    for run in &mut *runs {
        run.against = against.as_ref().map(|key| number_of(run, key)).transpose()?;
        run.panel = match panel_by {
            "folder" => run.name.get(1).unwrap_or(&run.name[0]).clone(),
            "task" => run.task.clone().unwrap_or("unknown task".to_owned()),
            _ => describe(run, &panel_keys),
        };
    }
    let keys: Vec<_> = match &options.group_by {
        Grouping::Settings(keys) => keys.iter().map(|key| resolve(key, runs)).try_collect()?,
        _ => Vec::new(),
    };
    for at in 0..runs.len() {
        let path = || path_within_panel(&runs[at], runs);
        runs[at].group = match options.group_by {
            Grouping::Run => runs[at].title(),
            Grouping::Folder => title(&path()[..path().len().max(2) - 1]),
            Grouping::Settings(_) => describe(&runs[at], &keys),
            Grouping::Auto => title(&without_seed(path())),
        };
    }
    if options.group_by == Grouping::Auto {
        for file in runs.iter().filter_map(|run| run.settings.file).unique().collect_vec() {
            let kin = runs.iter_mut().filter(|run| run.settings.file == Some(file));
            label_by_settings(kin.collect(), &[&panel_keys, against.as_slice()].concat(), warnings);
        }
        warn_of_repeated_seeds(runs, warnings);
    }
    Ok(())
}

/// If `wanted` names one of a list of arguments, makes that a setting of its own, and returns its key.
fn lift_argument(wanted: &str, runs: &mut [Run]) -> Option<String> {
    let (list, name) = wanted.rsplit_once('.').unwrap_or(("", wanted));
    let lists = keys_of(&*runs)
        .into_iter()
        .filter(|key| key.ends_with("arguments") && (list.is_empty() || key == list));
    let start = format!("{name}=");
    let items = |run: &Run, key: &str| {
        let text = run.settings.get(key).unwrap_or_default().trim_matches(['[', ']']);
        text.split(", ").map(str::to_owned).partition::<Vec<_>, _>(|item| item.starts_with(&start))
    };
    let key = lists.into_iter().find(|key| runs.iter().any(|run| !items(run, key).0.is_empty()))?;
    let lifted = format!("{key}.{name}");
    for run in runs {
        let (own, others) = items(run, &key);
        run.settings.values.retain(|(other, _)| *other != key);
        run.settings.values.push((key.clone(), format!("[{}]", others.join(", "))));
        run.settings.values.extend(own.last().map(|item| (lifted.clone(), item[start.len()..].to_owned())));
    }
    Some(lifted)
}

fn number_of(run: &Run, key: &str) -> Result<f64> {
    let value = run.settings.get(key).unwrap_or("unset");
    value.parse().ok().filter(|number: &f64| number.is_finite()).with_context(|| {
        format!("{key} is {value} in {}, and --against needs a number. Use --group-by {key}", run.title())
    })
}

/// Returns what a run shares with the others that its label must tell it from.
fn place(run: &Run) -> (&String, Option<u64>) {
    (&run.panel, run.against.map(f64::to_bits))
}

/// Returns a run's name without what only tells its panel, so that a method is one group in all of them.
fn path_within_panel(run: &Run, runs: &[Run]) -> Vec<String> {
    let panel = &run.panel;
    let mut below = run.name[1..].to_vec();
    below.retain(|part| without_repeat_number(part) != panel);
    if runs.iter().any(|other| other.panel != *panel) {
        below = below.iter().map(|part| without_words(part, panel)).filter(|part| !part.is_empty()).collect();
        // A table that is a whole panel stands for its task, if its rows name the methods.
        let table = without_words(&run.path.file_stem().unwrap_or_default().to_string_lossy(), panel);
        if runs.iter().all(|other| (other.path == run.path) == (other.panel == *panel))
            && let Some(place) = below.iter().position(|part| *part == table)
            && below[place + 1..].iter().any(|part| !part.starts_with("seed_"))
        {
            below.remove(place);
        }
    }
    [&run.name[..1], &below].concat()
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

/// Relabels runs whose settings are of one kind. They come with their folders' labels.
fn label_by_settings(mut kin: Vec<&mut Run>, panel_keys: &[String], warnings: &mut Vec<String>) {
    let runs = kin.iter().map(|run| &**run).collect_vec();
    // What changes only with the panel, such as a task's horizon, is left to the panel's title.
    let panels = runs.iter().copied().into_group_map_by(|run| place(run));
    let mut keys = keys_of(runs.iter().copied());
    keys.retain(|key| {
        !is_incidental(key) && !panel_keys.contains(key) && panels.values().any(|own| differ_in(own, key))
    });

    let count_groups =
        |keys: &[String]| runs.iter().map(|run| (place(run), describe(run, keys))).unique().count();
    // A size that follows from what was asked for tells no further groups apart.
    let (asked, others): (Vec<_>, Vec<_>) =
        keys.iter().cloned().partition(|key| runs.iter().any(|run| run.settings.asked.contains(key)));
    if !asked.is_empty() && count_groups(&asked) == count_groups(&[asked.clone(), others].concat()) {
        keys = asked;
    }
    if keys.len() > SHORT_LABEL {
        let mut unnamed = Vec::new();
        for key in std::mem::take(&mut keys).into_iter().sorted_by_key(|key| !key.ends_with(".name")) {
            let before = count_groups(&keys);
            keys.push(key);
            if count_groups(&keys) <= before {
                unnamed.extend(keys.pop());
            }
        }
        if !unnamed.is_empty() {
            warnings.push(format!("the groups also differ in {}", first_of(&unnamed, NAMED)));
        }
    }
    let is_one_folder = runs.iter().map(|run| &run.group).all_equal();
    let shared = shared_length(runs.iter().map(|run| &run.name));
    for run in &mut kin {
        if !keys.is_empty() {
            run.group = describe(run, &keys);
        } else if !is_one_folder {
            run.group = title(&run.name[..shared]);
        }
    }
}

/// Whether two of these runs have different values of `key`, or one lacks it although it would apply.
pub fn differ_in(runs: &[&Run], key: &str) -> bool {
    let (having, lacking): (Vec<_>, Vec<_>) =
        runs.iter().map(|run| &run.settings).partition(|own| own.get(key).is_some());
    !having.iter().map(|own| own.get(key)).all_equal()
        || lacking.iter().any(|own| having.iter().any(|other| !own.may_lack(key, other)))
}

/// A copy of a run would narrow the interval.
fn warn_of_repeated_seeds(runs: &[Run], warnings: &mut Vec<String>) {
    let mut seen = HashSet::new();
    let repeats = runs.iter().filter(|run| {
        run.settings.get("seed").is_some_and(|seed| !seen.insert((place(run), &run.group, seed)))
    });
    let repeats = repeats.map(Run::title).collect_vec();
    if !repeats.is_empty() {
        warnings.push(format!(
            "another run has the same settings and seed as {}; if they differ in some other way, \
             use --group-by folder",
            first_of(&repeats, NAMED)
        ));
    }
}

/// Every key of the runs' settings, in the order of their files.
pub fn keys_of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<String> {
    runs.into_iter().flat_map(|run| &run.settings.values).map(|(key, _)| key).unique().cloned().collect()
}

/// Takes a whole key, or the end of only one.
fn resolve(wanted: &str, runs: &[Run]) -> Result<String> {
    let keys = keys_of(runs);
    let matches = keys.iter().filter(|key| short_name(key) == wanted).collect_vec();
    match matches[..] {
        _ if keys.iter().any(|key| key == wanted) => Ok(wanted.to_owned()),
        [key] => Ok(key.clone()),
        [] if keys.is_empty() => bail!("the runs have no settings, so none is named {wanted}; try folder"),
        [] => bail!("no run has the setting {wanted}; they have {}", first_of(&keys, OFFERED)),
        _ => bail!("{wanted} may be {}; give the whole key", matches.iter().join(" or ")),
    }
}

/// Leaves out a key that does not apply to the run, unless nothing else would be left.
fn describe(Run { settings, .. }: &Run, keys: &[String]) -> String {
    let omits = settings.has_recipe && keys.iter().any(|key| settings.get(key).is_some());
    let part = |key: &String| {
        let value = settings.get(key).or((!omits).then_some("unset"))?;
        let is_clear = keys.iter().filter(|other| short_name(other) == short_name(key)).count() == 1;
        Some(format!("{}={value}", if is_clear { short_name(key) } else { key }))
    };
    keys.iter().filter_map(part).join(", ")
}

/// Removes the one part of a run's path that counts its repeats.
///
/// A bare number at the end of a name stays, since `batch_64` and `batch_128` are not seeds.
fn without_seed(mut path: Vec<String>) -> Vec<String> {
    let below = 1..path.len();
    let marked = ["seed", "run", "trial", "s"]
        .iter()
        .find_map(|word| below.clone().rev().find_map(|at| Some((at, without_counter(&path[at], word)?))));
    let numbered = || below.clone().next_back().map(|at| (at, without_repeat_number(&path[at]).to_owned()));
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
    if let [time, seed, stem] = name.rsplitn(3, "__").collect_vec()[..]
        && is_number(time)
        && is_number(seed)
    {
        return stem;
    }
    const LEARNERS: [&str; 11] =
        ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "qrdqn", "sac", "td3", "tqc", "trpo"];
    let is_known = |stem: &str| {
        LEARNERS.contains(&&*names::plain(stem))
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
            assert_eq!(title(&without_seed(path.split('/').map(str::to_owned).collect())), label);
        }
    }
}
