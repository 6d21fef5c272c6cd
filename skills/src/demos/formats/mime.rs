//! MIME (Sharma et al. 2018): `joint_angles.txt` has a Python dictionary on each line, and the
//! files of the grippers beside it cover the same time in other numbers of rows. None has a clock.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memchr::{memchr_iter, memchr2};
use zpolicy_files::{Cell, plain};

use super::file::{CUT_OFF, read_companion};
use crate::demos::{DataFrame, Intake, MAX_COLUMNS, Role, Series, excerpt, labels};

pub const JOINTS: &str = "joint_angles.txt";
/// The published work keeps one row in this many.
const EVERY: usize = 20;
const OPEN: f64 = 100.0;

pub fn is_dictionaries(text: &str) -> bool {
    filled_lines(text).next().is_some_and(|(_, line)| line.starts_with('{'))
}

pub fn read(path: &Path, text: &str, intake: &mut Intake) -> Result<()> {
    intake.format = "mime";
    let mut frame = read_joints(text)?;
    for name in ["left_gripper", "right_gripper"] {
        let file = format!("{name}.txt");
        if intake.ignores(name) {
            continue;
        }
        let path = path.with_file_name(&file);
        if !path.exists() {
            intake.warn(format!("there is no {file} beside it"));
            continue;
        }
        let openings = read_companion(&path).and_then(|text| read_gripper(&text));
        let openings = openings.with_context(|| format!("{file} beside it"))?;
        let stretch = (openings.len() - 1) as f64 / (frame.rows().max(2) - 1) as f64;
        let values = (0..frame.rows()).map(|row| openings[(row as f64 * stretch + 0.5) as usize] / OPEN);
        frame.series.push(Series::with_unit(name, Role::Gripper, Vec::from_iter(values)));
    }
    labels::interpret(&mut frame, intake)?;
    intake.add(frame)
}

/// Returns the lines that are neither blank nor comments, with their numbers from 1.
fn filled_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    let ends = memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let lines = ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| {
        // NumPy 2 prints its numbers as `np.float64(0.5)`.
        let bare = text
            .trim()
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .map_or(text, |(_, inner)| inner);
        match Cell::parse(bare) {
            Cell::Number(value, _) | Cell::Ambiguous { fraction: value, .. } => Some(value),
            _ => None,
        }
    })
}

fn read_gripper(text: &str) -> Result<Vec<f64>> {
    let opening = |(line, cell)| {
        let value = number(cell).filter(|value| value.is_finite());
        value.with_context(|| format!("line {line} is `{}`, not a number. Mend or remove it", excerpt(cell)))
    };
    let openings = filled_lines(text).map(opening).collect::<Result<Vec<_>>>()?;
    ensure!(!openings.is_empty(), "it is empty. Copy it again from its source");
    Ok(openings)
}

/// The first line with any joints says which there are.
fn read_joints(text: &str) -> Result<DataFrame> {
    let mut names = Vec::new();
    let mut columns = Vec::new();
    let mut lines = Vec::new();
    // Lines nearly always spell their keys as the one before did, which spares looking them up.
    let mut keys: Vec<(&str, Option<usize>)> = Vec::new();
    for (line, content) in filled_lines(text) {
        let malformed = || match !content.ends_with('}') && text.ends_with(content) {
            true => format!("line {line} is incomplete: {CUT_OFF}"),
            false => {
                format!("line {line} is not a dictionary such as {{'left_s0': 0.1, …}}. Mend or remove it")
            }
        };
        let mut rest =
            content.strip_prefix('{').filter(|rest| rest.ends_with('}')).with_context(malformed)?;
        let mut entry = 0;
        let mut has_joints = false;
        while rest.len() > 1 {
            if !keys.get(entry).is_some_and(|(key, _)| rest.starts_with(key)) {
                if rest.trim_start() == "}" {
                    break;
                }
                let (key, name) = split_key(rest).with_context(malformed)?;
                let place = place_of(name, &mut names, lines.first().copied())
                    .with_context(|| format!("line {line}"))?;
                columns.resize(names.len(), Vec::new());
                keys.truncate(entry);
                keys.push((key, place));
            }
            let (key, place) = keys[entry];
            rest = &rest[key.len()..];
            let end = memchr2(b',', b'}', rest.as_bytes()).with_context(malformed)?;
            let cell = &rest[..end];
            if let Some(place) = place {
                let name = &names[place];
                let Some(value) = number(cell) else {
                    bail!(
                        "line {line}: {} is `{}`, not a number. Mend or remove it",
                        excerpt(name),
                        excerpt(cell)
                    )
                };
                ensure!(
                    columns[place].len() == lines.len(),
                    "line {line} has {} twice. Mend or remove it",
                    excerpt(name)
                );
                columns[place].push(value);
                has_joints = true;
            }
            rest = &rest[end + 1..];
            entry += 1;
        }
        if has_joints {
            if let Some(absent) = columns.iter().position(|values| values.len() == lines.len()) {
                bail!("line {line} lacks {}. Mend or remove it", excerpt(&names[absent]));
            }
            lines.push(line);
        }
    }
    ensure!(!lines.is_empty(), "no line of it holds joint angles. Copy it again from its source");
    let series = names
        .iter()
        .zip(columns)
        .map(|(name, values)| Series::new(name, labels::role(name, Role::Joint), values));
    Ok(DataFrame { lines, every: Some(EVERY), ..DataFrame::new("", series.collect()) })
}

/// The text up to the first value, and the name in it.
fn split_key(rest: &str) -> Option<(&str, String)> {
    let (quoted, value) = rest.split_once(':')?;
    let name = quoted.trim().trim_start_matches('u').strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
    Some((&rest[..rest.len() - value.trim_start().len()], plain(name)))
}

/// Returns `None` for a finger, since some files mix in the grippers' own messages.
fn place_of(name: String, names: &mut Vec<String>, first_line: Option<usize>) -> Result<Option<usize>> {
    if name.contains("gripper") {
        return Ok(None);
    }
    if let Some(place) = names.iter().position(|known| *known == name) {
        return Ok(Some(place));
    }
    if let Some(first) = first_line {
        bail!("it has {}, which line {first} lacks. Mend or remove either", excerpt(&name));
    }
    ensure!(names.len() < MAX_COLUMNS, "it has over {MAX_COLUMNS} joints. Check that it holds joint angles");
    names.push(name);
    Ok(Some(names.len() - 1))
}
