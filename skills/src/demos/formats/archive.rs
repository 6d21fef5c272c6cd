//! The archive that `demos convert` writes: an `.npz` of `values`, `times`, `lengths`, `rewards` and
//! `last_states`, with a manifest in JSON. Its values are in standard units, and its schema leads back from those.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};
use zpolicy_files::{without_folder, write_atomically_with};
use zpolicy_kernels::Format;

use super::file::{Zip, damaged};
use super::numpy::Npy;
use crate::demos::summary::Origin;
use crate::demos::{
    Affine, Column, DataFrame, Demonstration, End, Facts, Intake, LastRow, Outcomes, Role, Series, Summary,
    Unit, Values,
};

pub const MANIFEST: &str = "zpolicy.json";
/// Format 1 has no rewards, no ends, no instructions and nothing held out. Formats 1 and 2 have no schema,
/// no successes and no last states, and do not tell a time limit from another end.
const FORMAT: Format = Format { name: "demonstrations", version: 3 };
const LAST_STATES: &str = "last_states";
const MAX_MANIFEST_BYTES: u64 = 256 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    format: String,
    version: u32,
    columns: Vec<Column>,
    chosen: Vec<String>,
    episodes: Vec<String>,
    /// Set if the times only count rows: the rows in a control step.
    every: Option<usize>,
    sources: Vec<Origin>,
    credits: Vec<String>,
    /// For each episode, how many rewards it has and whether it truly ends.
    #[serde(default)]
    outcomes: Vec<(usize, bool)>,
    #[serde(default)]
    held_out: Vec<usize>,
    #[serde(default)]
    instructions: Vec<Option<String>>,
    #[serde(default)]
    schema: Vec<Facts>,
    #[serde(default)]
    endings: Vec<Ending>,
}

#[derive(Default, Serialize, Deserialize)]
struct Ending {
    end: End,
    success: Option<bool>,
    earlier_ends: Vec<usize>,
    last_row: LastRow,
}

impl Manifest {
    fn ending(&mut self, episode: usize, rows: usize) -> Ending {
        let (rewards, is_terminal) = self.outcomes.get(episode).copied().unwrap_or_default();
        self.endings.get_mut(episode).map(std::mem::take).unwrap_or(Ending {
            end: if is_terminal { End::Done } else { End::Unmarked },
            last_row: if rewards > 0 && rewards + 1 == rows { LastRow::State } else { LastRow::Step },
            ..Ending::default()
        })
    }
}

pub fn write(summary: &Summary, out: &Path) -> Result<()> {
    let Summary { batch, chosen, sources, credits, .. } = summary;
    let episodes = &batch.episodes;
    let mut manifest = Manifest {
        format: FORMAT.name.to_owned(),
        version: FORMAT.version,
        columns: batch.columns(),
        chosen: chosen.clone(),
        every: batch.every,
        held_out: batch.held_out.clone(),
        sources: sources.clone(),
        credits: credits.clone(),
        schema: batch.schema.iter().map(|field| field.facts.clone()).collect(),
        ..Manifest::default()
    };
    for Origin { path, .. } in &mut manifest.sources {
        *path = without_folder(path).to_owned();
    }
    for Demonstration { name, instruction, outcome, last_row, .. } in episodes {
        manifest.episodes.push(name.clone());
        manifest.instructions.push(instruction.clone());
        manifest.outcomes.push((outcome.rewards.len(), outcome.has_ended()));
        manifest.endings.push(Ending {
            end: outcome.end,
            success: outcome.success,
            earlier_ends: outcome.earlier_ends.clone(),
            last_row: *last_row,
        });
    }
    let maps = manifest.schema.iter().map(Facts::to_standard).collect_vec();
    let standard = |(value, map): (&f32, &Affine)| map.of(*value);
    let width = maps.len();
    let rows = episodes.iter().map(Demonstration::stored_rows).sum();
    write_atomically_with(out, |file| {
        let mut zip = ZipWriter::new(file);
        zip.start_file(MANIFEST, SimpleFileOptions::default())?;
        zip.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        let lengths = episodes.iter().map(|episode| episode.stored_rows() as i64);
        put(&mut zip, "lengths", vec![episodes.len()], lengths)?;
        let times = episodes.iter().flat_map(|episode| &episode.times[..episode.stored_rows()]);
        put(&mut zip, "times", vec![rows], times.copied())?;
        let values =
            episodes.iter().flat_map(|episode| episode.values.iter().take(episode.stored_rows() * width));
        put(&mut zip, "values", vec![rows, width], values.zip(maps.iter().cycle()).map(standard))?;
        let added = episodes.iter().filter(|episode| episode.last_row.is_added());
        let last = added.clone().flat_map(|episode| episode.values.row(episode.rows() - 1));
        put(&mut zip, LAST_STATES, vec![added.count(), width], last.zip(maps.iter().cycle()).map(standard))?;
        let rewards = episodes.iter().flat_map(|episode| &episode.outcome.rewards).copied();
        put(&mut zip, "rewards", vec![rewards.clone().count()], rewards)?;
        zip.finish()?;
        Ok(())
    })
}

/// Measured values hardly compress, so they are stored as they are.
fn put<T: WritableElement>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    shape: Vec<usize>,
    mut values: impl Iterator<Item = T>,
) -> io::Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    zip.start_file(format!("{name}.npy"), options)?;
    let mut writer = BufWriter::with_capacity(1 << 16, zip);
    let header = Header { type_descriptor: T::type_descriptor(), layout: Layout::Standard, shape };
    header.write(&mut writer).map_err(io::Error::other)?;
    values.try_for_each(|value| value.write(&mut writer)).map_err(io::Error::other)?;
    writer.flush()
}

pub fn read(zip: &mut Zip, intake: &mut Intake) -> Result<()> {
    let text = zip.by_name(MANIFEST).map_err(damaged)?.take(MAX_MANIFEST_BYTES);
    let manifest: Value =
        serde_json::from_str(&io::read_to_string(text).map_err(damaged)?).map_err(damaged)?;
    FORMAT.check_version(manifest["version"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX))?;
    let mut manifest: Manifest = serde_json::from_value(manifest).map_err(damaged)?;
    ensure!(manifest.every != Some(0), damaged("its steps are 0 rows long"));

    // Earlier formats lack the arrays that they have no use for.
    let mut whole = |name, shape: &[usize]| {
        let values = match shape[0] {
            0 => Values::default(),
            _ => open(zip, name, shape)?.read_all(name, &mut intake.budget)?.values,
        };
        anyhow::Ok((0..values.len()).map(move |index| values.get(index)))
    };
    let lengths = whole("lengths", &[manifest.episodes.len()])?.map(|rows| rows as usize).collect_vec();
    let rows = lengths.iter().copied().fold(0, usize::saturating_add);
    let width = manifest.columns.len();
    let times = &mut whole("times", &[rows])?;
    let count = manifest.outcomes.iter().map(|outcome| outcome.0).fold(0, usize::saturating_add);
    let rewards = &mut whole("rewards", &[count])?;
    let added = manifest.endings.iter().filter(|ending| ending.last_row.is_added()).count();
    let last_states = &mut whole(LAST_STATES, &[added, width])?;
    let mut member = open(zip, "values", &[rows, width])?;
    for (episode, &rows) in lengths.iter().enumerate() {
        let ending = manifest.ending(episode, rows);
        let name = &manifest.episodes[episode];
        let count = intake.budget.spend(name, &[rows as u64, width as u64])?;
        let mut values = member.read("values", count)?;
        if ending.last_row.is_added() {
            values = values.iter().chain(last_states.take(width)).collect();
        }
        let series = |(index, column)| {
            as_recorded(column, manifest.schema.get(index), values.column(index, width), ending.last_row)
        };
        let frame = DataFrame::new(name, manifest.columns.iter().enumerate().map(series).collect());
        let count = manifest.outcomes.get(episode).map_or(0, |outcome| outcome.0);
        let mask = |step| f64::from(ending.earlier_ends.binary_search(&step).is_err());
        let outcomes = Outcomes {
            rewards: Some(rewards.take(count).collect()),
            successes: ending.success.map(|success| vec![f64::from(success)].into()),
            masks: (!ending.earlier_ends.is_empty()).then(|| (0..rows).map(mask).collect()),
            otherwise: ending.end,
            ..Outcomes::default()
        };
        let instruction = manifest.instructions.get(episode).cloned().flatten();
        intake.add(DataFrame {
            times: manifest.every.is_none().then(|| times.take(rows).collect()),
            every: manifest.every,
            outcomes,
            ends_in_state: ending.last_row == LastRow::State,
            instructions: Vec::from_iter(instruction.map(|text| (0, text))),
            is_held_out: manifest.held_out.binary_search(&episode).is_ok(),
            ..frame
        })?;
    }
    intake.format = "archive";
    intake.chosen = manifest.chosen;
    intake.sources = manifest.sources;
    intake.credits.extend(manifest.credits);
    member.check_end()
}

/// Returns a column in the unit that it was recorded in. `values` end with the last state, if that was added.
fn as_recorded(column: &Column, facts: Option<&Facts>, values: Values, last_row: LastRow) -> Series {
    let mut series = Series::new(&column.name, column.role, values);
    series.facts = facts.cloned().unwrap_or_default();
    series.facts.unit.get_or_insert(Unit::Standard);
    let map = series.facts.to_standard().inverse();
    if map != Affine::IDENTITY {
        series.values = series.values.iter().map(|value| map.of(value as f32).into()).collect();
    }
    if last_row.is_added() {
        series.set_last_apart();
        series.next.take_if(|_| last_row == LastRow::AddedObservation && column.role != Role::Observation);
    }
    series
}

/// An array's member, read up to its first value.
fn open<'a>(zip: &'a mut Zip, name: &str, shape: &[usize]) -> Result<Npy<impl Read + use<'a>>> {
    let member = Npy::open(zip.by_name(&format!("{name}.npy")).map_err(damaged)?)?;
    let member =
        member.ok().filter(|Npy { header, .. }| header.shape == shape && !header.layout.is_fortran());
    member.with_context(|| format!("its {name} do not fit its manifest. Convert the data again"))
}
