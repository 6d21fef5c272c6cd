//! Tensor files: safetensors with a versioned JSON header and a checksum, written atomically.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{CpuStorage, Device, Storage, Tensor};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{SafeTensors, View};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use zpolicy_files::write_atomically;
use zpolicy_files::{hex, write_atomically_with};

use crate::State;

/// The one key of the safetensors metadata. Several would be written in a random order.
const METADATA_KEY: &str = "zpolicy";
pub const MAX_FILE_BYTES: u64 = 4 << 30;

/// A kind of file, and the newest version of it that this program knows.
#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub version: u32,
}

impl Format {
    pub fn check_version(self, found: u32) -> Result<()> {
        let Self { name, version } = self;
        ensure!(
            found <= version,
            "it has {name} format {found}, and this zpolicy reads up to format {version}. Upgrade zpolicy"
        );
        Ok(())
    }
}

/// The error for a file whose bytes are not those that were written.
#[derive(Debug, thiserror::Error)]
#[error("it is cut off, damaged or not a safetensors file ({0}). Copy it again from its source")]
pub struct Damaged(String);

fn damaged(cause: impl ToString) -> Damaged {
    Damaged(cause.to_string())
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: String,
    version: u32,
    #[serde(default)]
    sha256: String,
    #[serde(default)]
    header: Value,
}

#[derive(Clone)]
pub struct TensorFile {
    pub header: Value,
    pub tensors: State,
}

impl TensorFile {
    /// The library's own writers hold a second copy of everything, and a replay buffer can fill gigabytes.
    fn write_to(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        let envelope = Envelope {
            format: format.name.to_owned(),
            version: format.version,
            sha256: self.checksum(),
            header: self.header.clone(),
        };
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&envelope)?)]);
        // The widest numbers come first, so that all are aligned.
        let mut tensors = Vec::from_iter(&self.tensors.0);
        tensors.sort_by_key(|(_, tensor)| Reverse(View::dtype(*tensor)));
        let mut end = 0;
        let places = tensors.iter().map(|&(name, tensor)| {
            let first = end;
            end += View::data_len(tensor);
            let info = TensorInfo {
                dtype: View::dtype(tensor),
                shape: tensor.dims().to_vec(),
                data_offsets: (first, end),
            };
            (name.clone(), info)
        });
        let mut layout =
            serde_json::to_vec(&Metadata::new(Some(metadata), places.collect()).map_err(io::Error::other)?)?;
        layout.resize(layout.len().next_multiple_of(8), b' ');
        out.write_all(&(layout.len() as u64).to_le_bytes())?;
        out.write_all(&layout)?;
        tensors.iter().try_for_each(|(_, tensor)| with_bytes(tensor, |bytes| out.write_all(bytes)))?;
        out.flush()
    }

    pub fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes, format)?;
        Ok(bytes)
    }

    pub fn write(&self, path: &Path, format: Format) -> Result<()> {
        write_atomically_with(path, |file| self.write_to(&mut BufWriter::new(file), format))
    }

    pub fn read(path: &Path, format: Format) -> Result<Self> {
        let read = || {
            let facts = path.metadata()?;
            ensure!(facts.is_file(), "it is not a file");
            ensure!(
                facts.len() <= MAX_FILE_BYTES,
                "it is larger than the limit of {} GiB",
                MAX_FILE_BYTES >> 30
            );
            Self::from_bytes(&std::fs::read(path)?, format)
        };
        read().with_context(|| format!("cannot read the {} file {}", format.name, path.display()))
    }

    pub fn from_bytes(bytes: &[u8], format: Format) -> Result<Self> {
        let (_, layout) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let text = layout
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get(METADATA_KEY))
            .ok_or_else(|| damaged("it has no zpolicy header"))?;
        let envelope: Envelope = serde_json::from_str(text).map_err(damaged)?;
        if envelope.format != format.name {
            bail!("it is a {} file. Give a {} file instead", envelope.format, format.name);
        }
        format.check_version(envelope.version)?;
        let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu).map_err(damaged)?;
        let file = Self { header: envelope.header, tensors: State(tensors.into_iter().collect()) };
        ensure!(file.checksum() == envelope.sha256, damaged("its checksum does not match"));
        Ok(file)
    }

    /// Hashes the header's compact JSON, then each tensor's name, type, shape and bytes, in name order.
    pub fn checksum(&self) -> String {
        let mut hasher = Sha256::new_with_prefix(self.header.to_string());
        for (name, tensor) in &self.tensors.0 {
            let sizes: Vec<_> = tensor.dims().iter().map(usize::to_string).collect();
            hasher.update(format!("\n{name} {} {}\n", tensor.dtype().as_str(), sizes.join(",")));
            with_bytes(tensor, |bytes| hasher.update(bytes));
        }
        hex(&hasher.finalize())
    }
}

/// Lends a tensor's bytes. Pictures are spared the copy that candle makes.
fn with_bytes<T>(tensor: &Tensor, take: impl FnOnce(&[u8]) -> T) -> T {
    if let (storage, layout) = tensor.storage_and_layout()
        && let (Storage::Cpu(CpuStorage::U8(bytes)), Some((first, end))) =
            (&*storage, layout.contiguous_offsets())
    {
        return take(&bytes[first..end]);
    }
    take(&View::data(tensor))
}

pub fn sha256(bytes: &[u8]) -> String {
    sha256_of_parts([bytes])
}

pub fn sha256_of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    hex(&hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { name: "sample", version: 2 };

    fn sample() -> Vec<u8> {
        let mut tensors = State::default();
        crate::Stateful::save_as(&[0.1, -7.0][..], "numbers", &mut tensors).unwrap();
        TensorFile { header: serde_json::json!({"rate": 0.1, "name": "é"}), tensors }
            .to_bytes(FORMAT)
            .unwrap()
    }

    #[test]
    fn no_cut_or_flipped_bit_changes_what_is_read() {
        let bytes = sample();
        assert_eq!(TensorFile::from_bytes(&bytes, FORMAT).unwrap().to_bytes(FORMAT).unwrap(), bytes);
        for index in 0..bytes.len() {
            assert!(TensorFile::from_bytes(&bytes[..index], FORMAT).err().unwrap().is::<Damaged>());
            let mut flipped = bytes.clone();
            flipped[index] ^= 1 << (index % 8);
            if let Ok(file) = TensorFile::from_bytes(&flipped, FORMAT) {
                assert_eq!(file.to_bytes(FORMAT).unwrap(), bytes, "byte {index}");
            }
        }
    }

    #[test]
    fn a_newer_version_and_another_kind_are_refused_by_name() {
        let error = TensorFile::from_bytes(&sample(), Format { version: 1, ..FORMAT }).err().unwrap();
        assert!(error.to_string().contains("sample format 2") && !error.is::<Damaged>(), "{error}");
        let error = TensorFile::from_bytes(&sample(), Format { name: "other", ..FORMAT }).err().unwrap();
        assert!(error.to_string().contains("it is a sample file"), "{error}");
    }
}
