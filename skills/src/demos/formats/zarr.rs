//! Zarr 2 and 3, as a folder or a ZIP archive, in any layout of flat arrays. Diffusion Policy's has
//! `data/NAME` and `meta/episode_ends`.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{ArrayD, IxDyn, ShapeBuilder, Slice};
use serde_json::Value;
use walkdir::WalkDir;
use zpolicy_files::natural_order;

use super::arrays::{Array, BARE, Budget, MAX_COLUMNS, Number, most_rows, picture_axes};
use super::flat::add_flat;
use super::numpy::Zip;
use super::{blosc, damaged};
use crate::demos::MAX_VALUES;
use crate::demos::choose::{excerpt, listed};
use crate::demos::intake::{Intake, Sink, check_rows};

/// The file that describes an array in version 2, and an array or a group in version 3.
const DESCRIPTIONS: [&str; 2] = [".zarray", "zarr.json"];
const MAX_WIDTH: u64 = MAX_COLUMNS as u64;
const MAX_BYTES: u64 = 8 * MAX_VALUES as u64;

/// A file's bytes by its path within the store, or `None` if there is no such file.
type Store<'a> = dyn FnMut(&str) -> Result<Option<Vec<u8>>> + 'a;

pub fn is_zarr(path: &Path) -> bool {
    [".zgroup"].iter().chain(&DESCRIPTIONS).any(|name| path.join(name).is_file())
}

fn is_description(key: &str) -> bool {
    DESCRIPTIONS.contains(&key.rsplit('/').next().unwrap_or_default())
}

pub fn is_zipped(zip: &Zip) -> bool {
    zip.file_names().flatten().any(|name| is_description(&name))
}

pub fn read_folder(root: &Path, intake: &mut Intake) -> Result<()> {
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for entry in WalkDir::new(root).follow_links(true).max_depth(8) {
        let entry = entry.context("check the folder's links and permissions")?;
        let key = entry.path().strip_prefix(root)?.to_string_lossy();
        keys.extend(is_description(&key).then(|| key.into_owned()));
        bytes += entry.metadata()?.len();
    }
    let mut store =
        |key: &str| Ok(root.join(key).is_file().then(|| std::fs::read(root.join(key))).transpose()?);
    read(keys, &mut store, &mut Budget::of_file(bytes), intake)
}

pub fn read_zip(mut zip: Zip, budget: &mut Budget, intake: &mut Intake) -> Result<()> {
    let keys =
        zip.file_names().flatten().filter(|name| is_description(name)).map(|name| name.to_string()).collect();
    read(
        keys,
        &mut |key| zip.by_name(key).ok().map(|member| unpacked(member, MAX_BYTES)).transpose(),
        budget,
        intake,
    )
}

fn unpacked(reader: impl Read, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(most).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

fn read(mut keys: Vec<String>, store: &mut Store, budget: &mut Budget, intake: &mut Intake) -> Result<()> {
    intake.format = "zarr";
    keys.sort_by(|a, b| natural_order(a, b));
    let (mut arrays, mut pictures, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for key in keys {
        let folder = &key[..key.rfind('/').map_or(0, |slash| slash + 1)];
        // A zipped folder keeps its own name above all else.
        let name = folder.split_once(".zarr/").map_or(folder, |(_, below)| below).trim_end_matches('/');
        let name = name.strip_prefix("data/").or(name.strip_prefix("meta/")).unwrap_or(if name.is_empty() {
            BARE
        } else {
            name
        });
        let text = store(&key)?.unwrap_or_default();
        let facts: Value = serde_json::from_slice(&text).map_err(damaged).with_context(|| excerpt(&key))?;
        if facts["node_type"] == "group" || intake.ignores(name) {
            continue;
        }
        match Layout::new(&facts, folder) {
            Some(layout) if matches!(layout.shape[..], [_] | [_, 0..=MAX_WIDTH]) => {
                arrays.push(layout.read(name, store, budget).with_context(|| excerpt(name))?)
            }
            Some(layout) if let Some(axes) = picture_axes(&layout.shape) => {
                pictures.push((name.to_owned(), (layout, axes)))
            }
            _ => unread.push(name.to_owned()),
        }
    }
    let ((names, pictures), rows): ((Vec<_>, Vec<_>), _) = (pictures.into_iter().unzip(), most_rows(&arrays));
    intake.add_pictures(&names, rows, |index, sink| {
        let (layout, axes) = &pictures[index];
        check_rows(&names[index], layout.shape[0], rows)?;
        layout.read_pictures(axes, store, sink)
    })?;
    if !unread.is_empty() {
        intake.warn(format!(
            "text and other arrays that are neither vectors nor pictures are left out: {}",
            listed(unread)
        ));
    }
    add_flat("", arrays, intake).map(drop)
}

/// How an array of numbers is cut up and packed.
struct Layout {
    shape: Vec<u64>,
    chunk: Vec<u64>,
    number: Number,
    /// The value that fills a chunk that is not stored.
    fill: f64,
    is_by_column: bool,
    /// The codecs, in the order in which they were applied.
    codecs: Vec<String>,
    /// What a chunk's key begins with, and what stands between its indices.
    prefix: String,
    separator: String,
}

impl Layout {
    /// Returns `None` if the metadata describes another kind of array.
    fn new(facts: &Value, folder: &str) -> Option<Self> {
        let sizes = |list: &Value| list.as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let name = |codec: &Value| codec["id"].as_str().or(codec["name"].as_str()).map(str::to_owned);
        let fill = facts["fill_value"].as_f64().or(facts["fill_value"].as_bool().map(f64::from));
        let (shape, fill) = (
            sizes(&facts["shape"])?,
            fill.unwrap_or(if facts["fill_value"].is_null() { 0.0 } else { f64::NAN }),
        );
        let layout = if let Some(kind) = facts["dtype"].as_str() {
            Self {
                chunk: sizes(&facts["chunks"])?,
                number: Number::parse(kind)?,
                is_by_column: facts["order"] == "F",
                codecs: list(&facts["filters"])
                    .iter()
                    .chain([&facts["compressor"]])
                    .filter_map(name)
                    .collect(),
                prefix: folder.to_owned(),
                separator: facts["dimension_separator"].as_str().unwrap_or(".").to_owned(),
                shape,
                fill,
            }
        } else {
            let (kind, codecs, keys) =
                (facts["data_type"].as_str()?, list(&facts["codecs"]), &facts["chunk_key_encoding"]);
            let bits = kind.trim_start_matches(char::is_alphabetic).parse().unwrap_or(8);
            let order =
                if codecs.iter().any(|codec| codec["configuration"]["endian"] == "big") { '>' } else { '<' };
            let is_old = keys["name"] == "v2";
            let separator =
                keys["configuration"]["separator"].as_str().unwrap_or(if is_old { "." } else { "/" });
            Self {
                chunk: sizes(&facts["chunk_grid"]["configuration"]["chunk_shape"])?,
                number: Number::parse(&format!("{order}{}{}", kind.chars().next()?, bits / 8))?,
                is_by_column: false,
                codecs: codecs.iter().filter_map(name).filter(|name| name != "bytes").collect(),
                prefix: if is_old { folder.to_owned() } else { format!("{folder}c{separator}") },
                separator: separator.to_owned(),
                shape,
                fill,
            }
        };
        (layout.chunk.len() == layout.shape.len() && !layout.chunk.contains(&0)).then_some(layout)
    }

    fn read(&self, name: &str, store: &mut Store, budget: &mut Budget) -> Result<Array> {
        let mut values = Vec::with_capacity(budget.spend(name, &self.shape)?);
        self.for_each_block(
            store,
            self.fill,
            |bytes| self.number.decode(name, bytes).to_vec(),
            |block| {
                values.extend(block);
                Ok(())
            },
        )?;
        Ok(Array {
            name: name.to_owned(),
            shape: self.shape.iter().map(|&size| size as usize).collect(),
            values: values.into(),
        })
    }

    fn read_pictures(&self, axes: &[usize], store: &mut Store, sink: &mut Sink) -> Result<()> {
        let floats = |bytes: &[u8]| match self.number {
            Number { kind: 'f', size: 4, is_big_endian: false } => {
                bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect()
            }
            number => number.decode("", bytes).iter().map(|value| value as f32).collect(),
        };
        match self.number {
            Number { kind: 'u', size: 1, .. } => {
                self.for_each_block(store, self.fill as u8, <[u8]>::to_vec, |block| {
                    block.chunks(axes.iter().product()).try_for_each(|picture| sink.push(picture, axes))
                })
            }
            _ => self.for_each_block(store, self.fill as f32, floats, |block| sink.push_floats(block, axes)),
        }
    }

    /// Passes on the rows of one chunk at a time, whole and in row-major order.
    fn for_each_block<T: Copy>(
        &self,
        store: &mut Store,
        fill: T,
        numbers: impl Fn(&[u8]) -> Vec<T>,
        mut take: impl FnMut(&[T]) -> Result<()>,
    ) -> Result<()> {
        let size = Budget::of_file(u64::MAX).spend("a chunk", &self.chunk)? * self.number.size;
        Budget::of_file(u64::MAX)
            .spend("a row of chunks", &[&[self.chunk[0].min(self.shape[0])], &self.shape[1..]].concat())?;
        let [shape, chunk] =
            [&self.shape, &self.chunk].map(|sizes| Vec::from_iter(sizes.iter().map(|&size| size as usize)));
        let mut grid = Vec::from_iter(shape.iter().zip(&chunk).map(|(whole, part)| whole.div_ceil(*part)));
        for row in 0..std::mem::replace(&mut grid[0], 1) {
            let own = [&[chunk[0].min(shape[0] - row * chunk[0])], &shape[1..]].concat();
            let mut block = ArrayD::from_elem(&own[..], fill);
            for place in ndarray::indices(&grid[..]) {
                let indices =
                    (0..own.len()).map(|axis| if axis == 0 { row } else { place[axis] }.to_string());
                let key = format!("{}{}", self.prefix, Vec::from_iter(indices).join(&self.separator));
                let Some(bytes) = store(&key)? else { continue };
                let bytes =
                    self.codecs.iter().rev().try_fold(bytes, |bytes, codec| decode(codec, &bytes, size))?;
                ensure!(bytes.len() == size, damaged(format!("{} has the wrong size", excerpt(&key))));
                let values = ArrayD::from_shape_vec(IxDyn(&chunk).set_f(self.is_by_column), numbers(&bytes))?;
                let span =
                    |axis: usize| place[axis] * chunk[axis]..own[axis].min((place[axis] + 1) * chunk[axis]);
                block
                    .slice_each_axis_mut(|along| Slice::from(span(along.axis.index())))
                    .assign(&values.slice_each_axis(|along| Slice::from(..span(along.axis.index()).len())));
            }
            take(block.as_slice().unwrap_or_default())?;
        }
        Ok(())
    }
}

/// `size` is the bytes in a whole chunk.
fn decode(codec: &str, bytes: &[u8], size: usize) -> Result<Vec<u8>> {
    let most = size as u64 + 1;
    match codec {
        "blosc" => blosc::decode(bytes, size).ok_or_else(|| damaged("Blosc cannot unpack a chunk")),
        "zstd" => unpacked(zstd::Decoder::new(bytes)?, most),
        "gzip" => unpacked(flate2::read::GzDecoder::new(bytes), most),
        "zlib" => unpacked(flate2::read::ZlibDecoder::new(bytes), most),
        _ => bail!(
            "its codec {} cannot be read. Save it unsharded, with Blosc, zstd, gzip or no compression",
            excerpt(codec)
        ),
    }
}
