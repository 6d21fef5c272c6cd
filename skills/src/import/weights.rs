//! The tensors of a PyTorch file, by name. No pickled code is run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::pickle::{Object, Stack, TensorInfo};
use candle_core::{Device, Tensor};
use itertools::Itertools;
use zip::ZipArchive;

const MAX_BYTES: u64 = 4 << 30;
const MAX_NESTING: usize = 16;
/// What `torch.save` pickled first, before its files were archives.
const OLD_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const SAVE_AGAIN: &str = "Save it with torch.save(decoder.state_dict(), FILE)";

pub type Weights = BTreeMap<String, Tensor>;
type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// `key` names a dictionary inside the file, with dots between levels. It is needed only if
/// several hold tensors.
pub fn read(path: &Path, key: Option<&str>) -> Result<Weights> {
    ensure!(path.is_file(), "there is no such file. Check the path");
    ensure!(path.metadata()?.len() <= MAX_BYTES, "it is over {} GiB. {SAVE_AGAIN}", MAX_BYTES >> 30);
    let bytes = std::fs::read(path)?;
    let start = &bytes[..bytes.len().min(32)];
    if start.starts_with(b"PK\x03\x04") {
        return read_archive(&bytes, key);
    }
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer, not the weights. Run `git lfs pull`"
    );
    ensure!(
        !start.windows(OLD_MAGIC.len()).any(|window| window == OLD_MAGIC),
        "it is in the pre-zip format of PyTorch before 1.6. Load it in a newer PyTorch, and save it again"
    );
    ensure!(
        start.get(8) == Some(&b'{'),
        "it is {}. {SAVE_AGAIN}",
        if start.is_empty() { "empty" } else { "neither a PyTorch archive nor safetensors" }
    );
    ensure!(key.is_none(), "a safetensors file has no dictionaries inside. Use --prefix in place of --key");
    Ok(candle_core::safetensors::load_buffer(&bytes, &Device::Cpu).map_err(damaged)?.into_iter().collect())
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is cut off or damaged ({cause}). Copy it again from its source")
}

fn read_archive(bytes: &[u8], key: Option<&str>) -> Result<Weights> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let names = archive.file_names().flatten().map(String::from).collect_vec();
    ensure!(!names.iter().any(|name| name.ends_with("/constants.pkl")), "it is TorchScript. {SAVE_AGAIN}");
    let folder = names
        .iter()
        .find_map(|name| name.strip_suffix("/data.pkl"))
        .with_context(|| format!("it is a zip archive, but not PyTorch's. {SAVE_AGAIN}"))?;

    let pickle = entry(&mut archive, &format!("{folder}/data.pkl"))?;
    let mut stack = Stack::empty();
    let protocol = pickle.get(1).copied().unwrap_or(0);
    ensure!(
        protocol == 2,
        "it uses pickle protocol {protocol}, and only the default of 2 is read. {SAVE_AGAIN}"
    );
    stack
        .read_loop(&mut &pickle[..])
        .map_err(|error| anyhow!("its pickle cannot be read ({error}). {SAVE_AGAIN}"))?;
    let mut found = Contents::default();
    found.gather(stack.finalize()?, &mut Vec::new(), Path::new(&format!("{folder}/data")))?;

    let load = |info: TensorInfo| Ok((info.name.clone(), tensor(&mut archive, &info)?));
    found.choose(key)?.into_iter().map(load).collect()
}

/// Reading to the end checks the entry's CRC.
fn entry(archive: &mut Archive, name: &str) -> Result<Vec<u8>> {
    let file = archive.by_name(name).map_err(damaged)?;
    let mut bytes = Vec::new();
    ensure!(file.size() <= MAX_BYTES, "{name} declares over {} GiB. {SAVE_AGAIN}", MAX_BYTES >> 30);
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

/// A tensor is a strided view of a storage. An LSTM that was on a GPU has one storage for all.
fn tensor(archive: &mut Archive, info: &TensorInfo) -> Result<Tensor> {
    let storage = entry(archive, &info.path)?;
    let size = info.dtype.size_in_bytes();
    let dims = info.layout.dims();
    let strides = info.layout.stride();
    let outside = || damaged(format!("{} lies outside its storage", info.name));
    let count = dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim));
    let count = count.filter(|&count| count <= storage.len() / size).ok_or_else(outside)?;
    let mut bytes = Vec::with_capacity(count * size);
    for mut index in 0..count {
        // candle gives the offset in bytes, and the strides in elements.
        let mut at = info.layout.start_offset();
        for (dim, stride) in dims.iter().zip(strides).rev() {
            at = at.saturating_add(stride.saturating_mul(index % dim * size));
            index /= dim;
        }
        bytes.extend(storage.get(at..at.saturating_add(size)).ok_or_else(outside)?);
    }
    Ok(Tensor::from_raw_buffer(&bytes, info.dtype, dims, &Device::Cpu)?)
}

#[derive(Default)]
struct Contents {
    /// The tensors of each dictionary that has any, by its dotted key.
    dictionaries: BTreeMap<String, Vec<TensorInfo>>,
    /// The dotted keys of pickled `nn.Module`s.
    modules: BTreeSet<String>,
}

impl Contents {
    /// Entries whose keys are not text, such as an optimiser's moments, are passed over.
    fn gather(&mut self, object: Object, keys: &mut Vec<String>, storages: &Path) -> Result<()> {
        ensure!(
            keys.len() <= MAX_NESTING,
            "its dictionaries are nested over {MAX_NESTING} deep. {SAVE_AGAIN}"
        );
        match object {
            Object::Dict(entries) => {
                for (key, value) in entries {
                    let Object::Unicode(key) = key else { continue };
                    keys.push(key);
                    self.gather(value, keys, storages)?;
                    keys.pop();
                }
            }
            Object::Build { args, .. } => {
                let is_parameters =
                    |key: &Object| matches!(key, Object::Unicode(key) if key == "_parameters");
                if args.dict().is_ok_and(|fields| fields.iter().any(|(key, _)| is_parameters(key))) {
                    self.modules.insert(keys.join("."));
                }
            }
            other => {
                // Types that candle lacks, such as a mask of booleans, are never weights.
                if let Some((name, parents)) = keys.split_last()
                    && let Ok(Some(info)) = other.into_tensor_info(Object::Unicode(name.clone()), storages)
                {
                    self.dictionaries.entry(parents.join(".")).or_default().push(info);
                }
            }
        }
        Ok(())
    }

    fn choose(mut self, key: Option<&str>) -> Result<Vec<TensorInfo>> {
        let is_module = match key {
            Some(key) => self.modules.contains(key),
            None => !self.modules.is_empty() && self.dictionaries.is_empty(),
        };
        ensure!(!is_module, "it holds a whole pickled module, not its weights. {SAVE_AGAIN}");
        let known = self.dictionaries.keys().map(|key| format!("\"{key}\"")).collect_vec();
        let key = match (key, self.dictionaries.keys().next()) {
            (_, None) => bail!("it holds no dictionary of tensors. {SAVE_AGAIN}"),
            (Some(key), _) => key.to_owned(),
            (None, Some(only)) if known.len() == 1 => only.clone(),
            (None, _) => {
                bail!("several dictionaries hold tensors: {}. Choose one with --key", known.join(", "))
            }
        };
        self.dictionaries
            .remove(&key)
            .with_context(|| format!("it has no tensors under \"{key}\". Give --key {}", known.join(" or ")))
    }
}
