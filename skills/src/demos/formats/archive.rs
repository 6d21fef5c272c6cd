//! The archive that `demos convert` writes: an `.npz` of `values`, `times`, `lengths` and
//! `rewards`, with a manifest in JSON.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};
use zpolicy_files::without_folder;
use zpolicy_files::write_atomically_with;
use zpolicy_kernels::Format;

use super::arrays::{Array, Budget, Number};
use super::damaged;
use super::numpy::{Zip, check_end, number, read_header, read_values};
use crate::demos::frame::{DataFrame, Series};
use crate::demos::intake::Intake;
use crate::demos::outcome::Outcomes;
use crate::demos::summary::Origin;
use crate::demos::{Column, Demonstration};

pub const MANIFEST: &str = "zpolicy.json";
/// Format 1 has no rewards, no ends, no instructions and nothing held out.
const FORMAT: Format = Format { name: "demonstrations", version: 2 };
const MAX_MANIFEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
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
}

pub fn write(intake: &Intake, out: &Path) -> Result<()> {
    let episodes = &intake.batch.episodes;
    let manifest = Manifest {
        format: FORMAT.name.to_owned(),
        version: FORMAT.version,
        columns: intake.batch.columns.clone(),
        chosen: intake.chosen.clone(),
        episodes: episodes.iter().map(|episode| episode.name.clone()).collect(),
        instructions: episodes.iter().map(|episode| episode.instruction.clone()).collect(),
        every: intake.batch.every,
        held_out: intake.batch.held_out.clone(),
        sources: intake
            .sources
            .iter()
            .map(|source| Origin { path: without_folder(&source.path).to_owned(), ..source.clone() })
            .collect(),
        credits: intake.credits.clone(),
        outcomes: episodes
            .iter()
            .map(|Demonstration { outcome, .. }| (outcome.rewards.len(), outcome.is_terminal))
            .collect(),
    };
    let rows = episodes.iter().map(Demonstration::rows).sum();
    write_atomically_with(out, |file| {
        let mut zip = ZipWriter::new(file);
        zip.start_file(MANIFEST, SimpleFileOptions::default())?;
        zip.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        put(&mut zip, "lengths", vec![episodes.len()], episodes.iter().map(|episode| episode.rows() as i64))?;
        put(&mut zip, "times", vec![rows], episodes.iter().flat_map(|episode| &episode.times).copied())?;
        let values = episodes.iter().flat_map(|episode| &episode.values).copied();
        put(&mut zip, "values", vec![rows, manifest.columns.len()], values)?;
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

pub fn read(zip: &mut Zip, budget: &mut Budget, intake: &mut Intake) -> Result<()> {
    let mut text = Vec::new();
    zip.by_name(MANIFEST)
        .map_err(damaged)?
        .take(MAX_MANIFEST_BYTES)
        .read_to_end(&mut text)
        .map_err(damaged)?;
    let manifest: Value = serde_json::from_slice(&text).map_err(damaged)?;
    FORMAT.check_version(manifest["version"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX))?;
    let manifest: Manifest = serde_json::from_value(manifest).map_err(damaged)?;
    ensure!(manifest.every != Some(0), damaged("its steps are 0 rows long"));

    let mut whole = |name, count: usize| {
        budget.spend(name, &[count as u64])?;
        let (mut member, number) = open(zip, name, &[count])?;
        let values = read_values(&mut member, number, count)?;
        check_end(&mut member).map(|()| values)
    };
    let lengths: Vec<_> =
        whole("lengths", manifest.episodes.len())?.iter().map(|&rows| rows as usize).collect();
    let (rows, width) =
        (lengths.iter().fold(0, |sum: usize, &rows| sum.saturating_add(rows)), manifest.columns.len());
    let mut times = whole("times", rows)?.into_iter();
    let count = manifest.outcomes.iter().fold(0, |sum: usize, outcome| sum.saturating_add(outcome.0));
    let mut rewards = if count > 0 { whole("rewards", count)? } else { Vec::new() }.into_iter();
    let mut ends = manifest.outcomes.into_iter();
    let (mut member, number) = open(zip, "values", &[rows, width])?;
    for (number_in_all, (name, &rows)) in manifest.episodes.iter().zip(&lengths).enumerate() {
        let values = read_values(&mut member, number, budget.spend(name, &[rows as u64, width as u64])?)?;
        let array = Array { name: String::new(), shape: vec![rows, width], values };
        let series = |(index, column): (usize, &Column)| {
            Series::with_unit(&column.name, column.role, array.column(index))
        };
        let frame = DataFrame::new(name, manifest.columns.iter().enumerate().map(series).collect());
        let times = Some(times.by_ref().take(rows).collect()).filter(|_| manifest.every.is_none());
        let (count, is_terminal) = ends.next().unwrap_or_default();
        let outcomes =
            Outcomes { rewards: rewards.by_ref().take(count).collect(), terminals: vec![is_terminal.into()] };
        let is_held_out = manifest.held_out.binary_search(&number_in_all).is_ok();
        let instructions =
            Vec::from_iter(manifest.instructions.get(number_in_all).cloned().flatten().map(|text| (0, text)));
        intake.add(DataFrame {
            times,
            every: manifest.every,
            outcomes,
            instructions,
            is_held_out,
            ..frame
        })?;
    }
    check_end(&mut member)?;
    manifest.credits.iter().for_each(|credit| intake.credit(credit));
    (intake.format, intake.chosen, intake.sources) = ("archive", manifest.chosen, manifest.sources);
    Ok(())
}

/// An array's member, read up to its first value.
fn open<'a>(zip: &'a mut Zip, name: &str, shape: &[usize]) -> Result<(impl Read + use<'a>, Number)> {
    let mut member = zip.by_name(&format!("{name}.npy")).map_err(damaged)?;
    let header = read_header(&mut member)?;
    let number = number(&header).filter(|_| header.shape == shape && !header.layout.is_fortran());
    Ok((
        member,
        number.with_context(|| format!("its {name} do not fit its manifest. Convert the data again"))?,
    ))
}
