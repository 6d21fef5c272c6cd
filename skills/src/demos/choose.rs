//! Columns by name, by pattern and by pose space.

use anyhow::{Result, ensure};
use zpolicy_files::plain;

use super::{Column, Role, labels};

/// The role that a column must have, if any, and a pattern for its name.
type Part = (Option<Role>, &'static str);
const LEFT_ARM: Part = (Some(Role::Joint), "left_*");
const RIGHT_ARM: Part = (Some(Role::Joint), "right_*");
const LEFT_HAND: Part = (Some(Role::Hand), "left_*");
const RIGHT_HAND: Part = (Some(Role::Hand), "right_*");
const GRIPPERS: Part = (Some(Role::Gripper), "*");
/// The pose spaces of Shankar et al. (2020).
const SPACES: [(&str, &[Part]); 8] = [
    ("left-arm", &[LEFT_ARM]),
    ("right-arm", &[RIGHT_ARM]),
    ("both-arms", &[LEFT_ARM, RIGHT_ARM]),
    ("left-hand", &[LEFT_HAND]),
    ("right-hand", &[RIGHT_HAND]),
    ("both-hands", &[LEFT_HAND, RIGHT_HAND]),
    ("arms-grippers", &[LEFT_ARM, RIGHT_ARM, GRIPPERS]),
    ("arms-grippers-head", &[LEFT_ARM, RIGHT_ARM, GRIPPERS, (None, "head_pan")]),
];
/// The most names that a message lists.
const LISTED: usize = 40;

/// Returns what is learned of a recording's columns.
pub fn learned(columns: &[Column], chosen: &[String]) -> Vec<Column> {
    learned_in_order(&in_skill_order(columns), chosen)
}

pub fn learned_in_order(columns: &[Column], chosen: &[String]) -> Vec<Column> {
    if !chosen.is_empty() {
        return chosen
            .iter()
            .filter_map(|name| columns.iter().find(|one| one.name == *name))
            .cloned()
            .collect();
    }
    let has_poses = has_poses(columns);
    let is_learned = |role: Role| if has_poses { role.is_pose() } else { role == Role::Action };
    columns.iter().filter(|column| is_learned(column.role)).cloned().collect()
}

/// A gripper alone is no pose to learn, if there are actions.
pub fn has_poses(columns: &[Column]) -> bool {
    let has = |role| columns.iter().any(|column| column.role == role);
    has(Role::Joint) || has(Role::Hand) || has(Role::Gripper) && !has(Role::Action)
}

/// Poses drive a robot by their names, so skills hold them in one order however they were recorded.
fn in_skill_order(columns: &[Column]) -> Vec<Column> {
    let mut columns = columns.to_vec();
    columns.sort_by_key(|column| (column.role as u8, labels::published_place(&column.name)));
    columns
}

/// The names that the words of `demos.columns` stand for, each once.
pub fn resolve(words: &[String], columns: &[Column]) -> Result<Vec<String>> {
    let columns = in_skill_order(columns);
    let mut chosen = Vec::new();
    for word in words {
        let is_column = columns.iter().any(|column| matches(word, &column.name));
        let space = SPACES.iter().find(|(name, _)| !is_column && plain(name) == plain(word));
        for (role, pattern) in space.map_or(vec![(None, word.as_str())], |(_, parts)| parts.to_vec()) {
            let fits = |column: &&Column| {
                role.is_none_or(|role| role == column.role) && matches(pattern, &column.name)
            };
            ensure!(
                columns.iter().any(|column| fits(&column)),
                "demos.columns asks for `{word}`, but the columns are {}. {}",
                listed(columns.iter().map(|column| &column.name)),
                match role {
                    Some(Role::Hand) =>
                        "To work out the hands' poses from joints, set skills.space=hands".to_owned(),
                    _ => format!(
                        "Give names, patterns with *, or one of {}",
                        listed(SPACES.map(|space| space.0))
                    ),
                }
            );
            for column in columns.iter().filter(fits) {
                if !chosen.contains(&column.name) {
                    chosen.push(column.name.clone());
                }
            }
        }
    }
    Ok(chosen)
}

/// `*` stands for any text, and an array's name for all its columns. Letter case does not count.
pub fn matches(pattern: &str, name: &str) -> bool {
    let pattern = plain(pattern);
    let name = plain(name);
    let mut pieces = pattern.split('*');
    let Some(rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() || rest.starts_with(['.', '/']) };
    pieces
        .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(LISTED).map(|name| excerpt(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Lists names such as `qpos.0`, `qpos.1` and `qpos.2` as `qpos.0 to 2`.
pub fn listed_in_runs(names: &[impl AsRef<str>]) -> String {
    listed(
        names
            .chunk_by(|before, name| follows(name.as_ref(), before.as_ref()))
            .map(|run| run_of(run[0].as_ref(), run[run.len() - 1].as_ref())),
    )
}

/// Whether a column comes next in the array of the one `before` it.
pub fn follows(name: &str, before: &str) -> bool {
    let [own, before] = [name, before].map(|name| {
        name.rsplit_once('.').and_then(|(array, index)| Some((array, index.parse::<usize>().ok()?)))
    });
    own.zip(before).is_some_and(|(own, before)| own == (before.0, before.1 + 1))
}

pub fn run_of(first: &str, last: &str) -> String {
    if first == last {
        first.to_owned()
    } else {
        format!("{first} to {}", last.rsplit('.').next().unwrap_or(last))
    }
}

/// A file's own text, made safe and short for a message.
pub fn excerpt(text: &str) -> String {
    text.trim().chars().take(80).map(|letter| if letter.is_control() { '?' } else { letter }).collect()
}
