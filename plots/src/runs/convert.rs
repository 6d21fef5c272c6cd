//! Logs that are tables in all but form, as the text of one.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, iproduct};
use ndarray::{Array1, Array2, ArrayView1};
use ndarray_npy::{ReadNpyExt, ReadableElement};
use serde_json::{Map, Value};
use zpolicy_files::{check_not_pointer, read_text};

use crate::output::csv_text;
use crate::output::number::exact_text;

const LONGEST_LINE: u64 = 16 << 20;
const LARGEST_ARRAY: u64 = 256 << 20;
const MOST_CELLS: usize = 200_000_000;

type Record = Map<String, Value>;

pub fn table_text(path: &Path) -> Result<String> {
    if path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("npz")) {
        check_not_pointer(path)?;
        return evaluations(path).context("an .npz must be Stable-Baselines3's evaluations.npz");
    }
    let text = read_text(path, "a run folder, an event file, a table or JSON lines")?;
    if text.trim_start().starts_with('{') { json_lines(&text) } else { Ok(text) }
}

/// Whether its first line is a whole object.
pub fn has_json_lines(path: &Path) -> bool {
    let first =
        File::open(path).ok().and_then(|file| BufReader::new(file.take(LONGEST_LINE)).lines().next()?.ok());
    first.is_some_and(|line| serde_json::from_str::<Record>(&without_python_numbers(&line)).is_ok())
}

/// Python writes NaN and Infinity bare, which JSON does not allow.
fn without_python_numbers(line: &str) -> String {
    let places = iproduct!(["NaN", "-Infinity", "Infinity"], [": ", ":", ", ", ",", "["]);
    places.fold(line.to_owned(), |line, (word, before)| {
        line.replace(&format!("{before}{word}"), &format!("{before}\"NaN\""))
    })
}

/// Nested names are joined by `/`, as TensorBoard's tags are. Lists, and RLlib's settings, are left out.
fn flatten(prefix: &str, record: Record, add: &mut dyn FnMut(String, String)) {
    for (name, value) in record {
        let whole = format!("{prefix}{name}");
        match value {
            Value::Object(inner) if name != "config" => flatten(&(whole + "/"), inner, add),
            Value::Object(_) | Value::Array(_) | Value::Null => {}
            Value::String(text) => add(whole, text.replace('\n', " ")),
            other => add(whole, other.to_string()),
        }
    }
}

/// RLlib, Weights & Biases and many scripts write one object on each line.
fn json_lines(text: &str) -> Result<String> {
    let mut header = Vec::new();
    let mut locations = HashMap::new();
    let mut rows = Vec::new();
    for (line, number) in text.split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let record =
            serde_json::from_str(line).or_else(|_| serde_json::from_str(&without_python_numbers(line)));
        // A run that is still going may have written half of its last line.
        if record.is_err() && !line.ends_with('\n') && !rows.is_empty() {
            break;
        }
        let record = record
            .ok()
            .with_context(|| format!("line {number} is not one JSON object; give each step a line"))?;
        let mut row = Vec::new();
        flatten("", record, &mut |name, cell| {
            let place = *locations.entry(name).or_insert_with_key(|name: &String| {
                header.push(name.clone());
                header.len() - 1
            });
            row.resize(row.len().max(place + 1), String::new());
            row[place] = cell;
        });
        rows.push(row);
        ensure!(
            rows.len() * header.len() <= MOST_CELLS,
            "it has over {MOST_CELLS} values; keep fewer of its lines"
        );
    }
    rows.iter_mut().for_each(|row| row.resize(header.len(), String::new()));
    csv_text([header].into_iter().chain(rows))
}

/// `None` unless these are the bytes of a matrix of `T`, with a column at least.
fn row_means<T: ReadableElement + Copy>(bytes: &[u8], number: fn(T) -> f64) -> Option<Vec<f64>> {
    let matrix = Array2::<T>::read_npy(bytes).ok().filter(|matrix| matrix.ncols() > 0)?;
    let values = matrix.iter().copied().map(number).collect_vec();
    values.chunks(matrix.ncols()).map(|row| ArrayView1::from(row).mean()).collect()
}

/// The mean over each evaluation's episodes, under the tags that Stable-Baselines3 logs them by.
fn evaluations(path: &Path) -> Result<String> {
    let mut archive = zip::ZipArchive::new(File::open(path)?)?;
    let mut member = |name: &str| {
        let mut bytes = Vec::new();
        archive.by_name(&format!("{name}.npy")).ok()?.take(LARGEST_ARRAY).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    };
    let steps = Array1::<i64>::read_npy(&*member("timesteps").context("it has no timesteps")?)?;
    let mut header = vec!["timesteps".to_owned()];
    let mut columns = vec![steps.iter().map(|&step| step as f64).collect_vec()];
    for (name, tag) in [
        ("results", "eval/mean_reward"),
        ("ep_lengths", "eval/mean_ep_length"),
        ("successes", "eval/success_rate"),
    ] {
        let Some(bytes) = member(name) else { continue };
        let means = row_means(&bytes, |value: f64| value)
            .or_else(|| row_means::<f32>(&bytes, f64::from))
            .or_else(|| row_means(&bytes, |value: i64| value as f64))
            .or_else(|| row_means::<bool>(&bytes, f64::from))
            .filter(|means| means.len() == steps.len());
        columns.push(
            means
                .with_context(|| format!("its {name} is not a row of episodes for each of its timesteps"))?,
        );
        header.push(tag.to_owned());
    }
    let row = |row: usize| columns.iter().map(|column| exact_text(column[row])).collect();
    csv_text([header].into_iter().chain((0..steps.len()).map(row)))
}
