//! Columns by name, by pattern and by pose space.

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_files::plain;

use super::{BAXTER, Column, Role, listed, matches};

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
    // Baxter's come in the published order, and then any others.
    let place = |name: &str| BAXTER.iter().position(|known| *known == name).unwrap_or(BAXTER.len());
    columns.iter().sorted_by_key(|column| (column.role as u8, place(&column.name))).cloned().collect()
}

/// The names that the words of `demos.columns` stand for, each once.
pub fn resolve(words: &[String], columns: &[Column]) -> Result<Vec<String>> {
    let columns = in_skill_order(columns);
    let mut chosen = Vec::new();
    for word in words {
        let is_column = columns.iter().any(|column| matches(word, &column.name));
        let space = SPACES.iter().find(|(name, _)| !is_column && plain(name) == plain(word));
        for (role, pattern) in space.map_or(vec![(None, word.as_str())], |(_, parts)| parts.to_vec()) {
            let before = chosen.len();
            let of_role = columns.iter().filter(|column| role.is_none_or(|role| role == column.role));
            chosen.extend(of_role.map(|column| &column.name).filter(|name| matches(pattern, name)));
            ensure!(
                chosen.len() > before,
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
        }
    }
    Ok(chosen.into_iter().unique().cloned().collect())
}
