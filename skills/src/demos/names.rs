//! Comparing the names of columns, and listing them in messages.

use zpolicy_files::{first_of, plain};

/// The most names that a message lists.
const LISTED: usize = 40;

/// Baxter's poses in the published order.
pub const BAXTER: [&str; 16] = [
    "left_s0",
    "left_s1",
    "left_e0",
    "left_e1",
    "left_w0",
    "left_w1",
    "left_w2",
    "right_s0",
    "right_s1",
    "right_e0",
    "right_e1",
    "right_w0",
    "right_w1",
    "right_w2",
    "left_gripper",
    "right_gripper",
];

pub fn is_among(name: &str, list: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

pub fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty())
}

pub fn has_word(name: &str, list: &str) -> bool {
    words(name).any(|word| is_among(word, list))
}

/// Parts a name such as `qpos.3` into its array and its index there.
pub fn indexed(name: &str) -> Option<(&str, usize)> {
    let (array, index) = name.rsplit_once('.')?;
    Some((array, index.parse().ok()?))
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
    first_of(names.into_iter().map(|name| excerpt(name.as_ref())), LISTED)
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
    indexed(before).is_some_and(|(array, index)| indexed(name) == Some((array, index + 1)))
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
