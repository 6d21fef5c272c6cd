//! Zarr 2 and 3, as a folder or a ZIP archive, in any layout of flat arrays. Diffusion Policy's has
//! `data/NAME` and `meta/episode_ends`.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use itertools::{Itertools, chain};
use serde_json::Value;
use walkdir::WalkDir;
use zarrs::array::{Array, ArrayBytes, ArrayShardedExt, ArraySubset};

use super::arrays::BARE;
use super::file::damaged;
use super::flat::add_flat;
use super::numbers::Number;
use super::stored::{self, Element, Stored};
use super::zarr_store::Store;
use crate::demos::{Budget, Intake, excerpt, extent};

/// The file that describes an array in version 2, and an array or a group in version 3.
const DESCRIPTIONS: [&str; 2] = [".zarray", "zarr.json"];
/// The codecs that the library is built with, and that users meet.
const CODECS: [&str; 10] = [
    "blosc",
    "bytes",
    "crc32c",
    "gzip",
    "sharding_indexed",
    "shuffle",
    "transpose",
    "vlen-bytes",
    "zlib",
    "zstd",
];
/// With these each element has a length of its own.
const RAGGED_CODECS: [&str; 2] = ["vlen-array", "vlen-bytes"];
const MAX_STRING_BYTES: usize = 1 << 24;
/// With these a chunk is a picture's file.
const PICTURE_CODECS: [&str; 3] = ["imagecodecs_jpeg", "imagecodecs_jpeg8", "imagecodecs_png"];

pub fn is_zarr(path: &Path) -> bool {
    [".zgroup"].iter().chain(&DESCRIPTIONS).any(|name| path.join(name).is_file())
}

pub fn is_description(key: &str) -> bool {
    DESCRIPTIONS.contains(&key.rsplit('/').next().unwrap_or_default())
}

pub fn read_folder(root: &Path, intake: &mut Intake) -> Result<()> {
    let mut keys = Vec::new();
    let mut bytes = 0;
    for entry in WalkDir::new(root).follow_links(true).max_depth(12) {
        let entry = entry.context("check the folder's links and permissions")?;
        let key = entry.path().strip_prefix(root)?.to_string_lossy();
        if is_description(&key) {
            keys.push(key.into_owned());
        }
        bytes += entry.metadata()?.len();
    }
    intake.budget = Budget::of_file(bytes);
    read(keys, Store::Folder(root.to_owned()), intake)
}

/// `keys` are the paths of its descriptions.
pub fn read(keys: Vec<String>, store: Store, intake: &mut Intake) -> Result<()> {
    intake.format = "zarr";
    let store = Arc::new(store);
    let mut all = Vec::new();
    for key in keys {
        let folder = &key[..key.rfind('/').map_or(0, |slash| slash + 1)];
        // A zipped folder keeps its own name above all else.
        let name = folder.split_once(".zarr/").map_or(folder, |(_, below)| below).trim_end_matches('/');
        let name = name.strip_prefix("data/").or(name.strip_prefix("meta/")).unwrap_or(name);
        let name = if name.is_empty() { BARE } else { name };
        let text = store.whole(&key).map_err(damaged)?.unwrap_or_default();
        let facts: Value = serde_json::from_slice(&text).map_err(damaged).with_context(|| excerpt(&key))?;
        if facts["node_type"] != "group" && !intake.ignores(name) {
            all.push((name.to_owned(), Node::new(&store, folder, facts).with_context(|| excerpt(&key))?));
        }
    }
    add_flat("", stored::read(all, intake)?, intake)
}

/// An array. It is opened only when it is read, so that a codec that is not needed stops nothing.
struct Node {
    store: Arc<Store>,
    /// Its path within the store, which is empty or ends in a slash.
    folder: String,
    facts: Value,
    shape: Vec<u64>,
    /// The shape of a chunk, or of a shard.
    chunk: Vec<u64>,
    opened: OnceCell<Array<Store>>,
}

impl Node {
    fn new(store: &Arc<Store>, folder: &str, facts: Value) -> Result<Self> {
        let sizes = |list: &Value| list.as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>();
        let shape = sizes(&facts["shape"]).ok_or_else(|| damaged("it has no shape"))?;
        let chunk = sizes(&facts["chunks"]).or(sizes(&facts["chunk_grid"]["configuration"]["chunk_shape"]));
        Ok(Self {
            store: store.clone(),
            folder: folder.to_owned(),
            chunk: chunk.unwrap_or_default(),
            shape,
            facts,
            opened: OnceCell::new(),
        })
    }

    fn codecs(&self) -> Vec<&str> {
        ["filters", "compressor", "codecs"].iter().flat_map(|key| codec_names(&self.facts[key])).collect()
    }

    fn open(&self) -> Result<&Array<Store>> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let open = || {
            let path = format!("/{}", self.folder.trim_end_matches('/'));
            let mut facts = self.facts.clone();
            // The library knows strings of one length only as raw bytes, whose filling is in Base64.
            if let Some(length) = self.string_length() {
                facts["dtype"] = format!("|V{length}").into();
                facts["fill_value"] = ("AAAA".repeat(length / 3) + ["", "AA==", "AAA="][length % 3]).into();
            }
            let metadata = serde_json::from_str(&facts.to_string())?;
            anyhow::Ok(Array::new_with_metadata(self.store.clone(), &path, metadata)?)
        };
        let opened = open().map_err(|error| {
            let Some(codec) = self.codecs().into_iter().find(|codec| !CODECS.contains(codec)) else {
                return anyhow!("its description is not valid Zarr ({error}). Save it again with zarr");
            };
            anyhow!(
                "its codec {}{} cannot be read. Save it with Blosc, zstd, gzip or no compression",
                excerpt(codec),
                if codec.ends_with("jpegxl") { ", which is JPEG XL," } else { "" }
            )
        })?;
        let inner = self.inner_chunk(&opened);
        let counts =
            Vec::from_iter(self.chunk.iter().zip(&inner).map(|(shard, inner)| shard / inner.max(&1)));
        extent("a chunk", &inner)?;
        extent("a shard's list of chunks", &counts)?;
        Ok(self.opened.get_or_init(|| opened))
    }

    /// The shape of the chunks within a shard, or else of a chunk.
    fn inner_chunk(&self, opened: &Array<Store>) -> Vec<u64> {
        opened
            .effective_subchunk_shape()
            .map_or(self.chunk.clone(), |shape| shape.iter().map(|size| size.get()).collect())
    }

    /// The bytes in each element, if they are NumPy's strings of one length.
    fn string_length(&self) -> Option<usize> {
        let dtype = self.facts["dtype"].as_str()?;
        let length = dtype.strip_prefix("|S").or(dtype.strip_prefix("|V"))?.parse().ok();
        length.filter(|length| (1..=MAX_STRING_BYTES).contains(length))
    }

    /// The library checks a checksum only where it reads a whole chunk, and so not where one juts out of the array.
    fn check_edges(&self) -> Result<()> {
        if !self.codecs().contains(&"crc32c") || extent("", &self.chunk).is_err() {
            return Ok(());
        }
        let opened = self.open()?;
        for place in &ArraySubset::new_with_shape(opened.chunk_grid_shape().to_vec()).indices() {
            if opened.chunk_subset(&place)? != opened.chunk_subset_bounded(&place)? {
                opened.retrieve_chunk_if_exists::<ArrayBytes>(&place).map_err(damaged)?;
            }
        }
        Ok(())
    }

    fn retrieve(&self, rows: Range<u64>) -> Result<ArrayBytes<'static>> {
        let ranges = chain([rows], self.shape.iter().skip(1).map(|&size| 0..size))
            .take(self.shape.len())
            .collect_vec();
        self.open()?.retrieve_array_subset(&ArraySubset::new_with_ranges(&ranges)).map_err(damaged)
    }

    /// Whether each row is a chunk of version 2, and that a picture's file.
    fn is_files(&self) -> bool {
        matches!(self.codecs()[..], [codec] if PICTURE_CODECS.contains(&codec))
            && self.facts["zarr_format"] == 2
            && matches!(&self.chunk[..], [1, picture @ ..] if self.shape.get(1..) == Some(picture))
    }

    fn file(&self, row: u64) -> Result<Vec<u8>> {
        let separator = self.facts["dimension_separator"].as_str().unwrap_or(".");
        let key = format!("{}{row}{}", self.folder, format!("{separator}0").repeat(self.shape.len() - 1));
        self.store
            .whole(&key)
            .map_err(damaged)?
            .ok_or_else(|| damaged(format!("{} is missing", excerpt(&key))))
    }
}

/// Lists the codecs in a description of either version, with those inside a shard.
fn codec_names(codecs: &Value) -> Vec<&str> {
    match codecs {
        Value::Array(list) => list.iter().flat_map(codec_names).collect(),
        Value::Object(_) => {
            let own = codecs["id"].as_str().or(codecs["name"].as_str());
            own.into_iter().chain(codec_names(&codecs["configuration"]["codecs"])).collect()
        }
        _ => Vec::new(),
    }
}

impl Stored for Node {
    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn element(&self) -> Element {
        let of_version_3 = |kind: &str| {
            let bits = kind.trim_start_matches(char::is_alphabetic).parse().unwrap_or(8);
            let is_number = ["float", "int", "uint", "bool"].iter().any(|start| kind.starts_with(start));
            Number::new(kind.chars().next().filter(|_| is_number)?, bits / 8, false)
        };
        let dtype = self.facts["dtype"].as_str();
        let number = dtype.map_or_else(|| of_version_3(self.facts["data_type"].as_str()?), Number::parse);
        match number {
            _ if self.is_files() => Element::File,
            // The library gives the machine's own byte order.
            Some(number) => Element::Number(Number { is_big_endian: cfg!(target_endian = "big"), ..number }),
            None if self.string_length().is_some()
                || self.codecs().iter().any(|codec| RAGGED_CODECS.contains(codec)) =>
            {
                Element::Bytes
            }
            None => Element::Other,
        }
    }

    fn chunk_rows(&self) -> u64 {
        self.open()
            .map_or(self.chunk.clone(), |opened| self.inner_chunk(opened))
            .first()
            .copied()
            .unwrap_or(1)
    }

    fn numbers(&self, rows: Range<u64>) -> Result<Vec<u8>> {
        if self.shape.first().is_some_and(|&all| rows == (0..all)) {
            self.check_edges()?;
        }
        Ok(self.retrieve(rows)?.into_fixed()?.into_owned())
    }

    fn strings(&self, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
        if self.is_files() {
            return rows.map(|row| self.file(row)).collect();
        }
        if let Some(length) = self.string_length() {
            extent("a chunk", &[self.chunk_rows(), length as u64])?;
            return Ok(self.numbers(rows)?.chunks(length).map(<[u8]>::to_vec).collect());
        }
        let strings = self.retrieve(rows)?.into_variable()?;
        Ok(strings.offsets().windows(2).map(|ends| strings.bytes()[ends[0]..ends[1]].to_vec()).collect())
    }
}
