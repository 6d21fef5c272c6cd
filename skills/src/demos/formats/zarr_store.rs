//! The files of a Zarr store, by their paths within it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::{MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};
use zip::CompressionMethod;

use super::numpy::Zip;
use crate::demos::MAX_VALUES;

const MAX_BYTES: u64 = 8 * MAX_VALUES as u64;
/// A ZIP member of up to this size is always read whole, which checks its checksum.
const CHECKED_BYTES: u64 = 1 << 22;

pub enum Store {
    Folder(PathBuf),
    Zip(Mutex<Zip>),
}

impl Store {
    /// Returns `None` if there is no such file. A ZIP member's checksum is checked.
    pub fn whole(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        match self {
            Self::Folder(root) => root.join(key).is_file().then(|| std::fs::read(root.join(key))).transpose(),
            Self::Zip(zip) => {
                let mut zip = zip.lock().unwrap_or_else(PoisonError::into_inner);
                let index = zip.index_for_name(key);
                index.map(|index| unpacked(zip.by_index(index)?)).transpose()
            }
        }
    }

    /// Reads only these parts of a file, since a shard may not fit in memory.
    fn parts(&self, key: &str, ranges: ByteRangeIterator) -> io::Result<Option<Vec<Vec<u8>>>> {
        match self {
            Self::Folder(root) => {
                root.join(key).is_file().then(|| parts(File::open(root.join(key))?, ranges)).transpose()
            }
            Self::Zip(zip) => {
                let mut zip = zip.lock().unwrap_or_else(PoisonError::into_inner);
                let Some(index) = zip.index_for_name(key) else { return Ok(None) };
                let member = zip.by_index(index)?;
                let is_in_place =
                    member.compression() == CompressionMethod::Stored && member.size() > CHECKED_BYTES;
                drop(member);
                if is_in_place {
                    return parts(zip.by_index_seek(index)?, ranges).map(Some);
                }
                parts(io::Cursor::new(unpacked(zip.by_index(index)?)?), ranges).map(Some)
            }
        }
    }
}

fn unpacked(member: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    member.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parts(mut file: impl Read + Seek, ranges: ByteRangeIterator) -> io::Result<Vec<Vec<u8>>> {
    let size = file.seek(SeekFrom::End(0))?;
    let part = |range| {
        let (start, end) = match range {
            ByteRange::FromStart(start, length) => {
                (Some(start), length.map_or(Some(size), |length| start.checked_add(length)))
            }
            ByteRange::Suffix(length) => (size.checked_sub(length), Some(size)),
        };
        let ends = start.zip(end).filter(|&(start, end)| start <= end && end <= size);
        let (start, end) = ends.ok_or(ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    };
    ranges.map(part).collect()
}

impl ReadableStorageTraits for Store {
    fn get(&self, key: &StoreKey) -> Result<MaybeBytes, StorageError> {
        Ok(self.whole(key.as_str())?.map(Into::into))
    }

    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some(parts) = self.parts(key.as_str(), ranges)? else { return Ok(None) };
        Ok(Some(Box::new(parts.into_iter().map(|part| Ok(part.into())))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(match self {
            Self::Folder(root) => root.join(key.as_str()).metadata().ok().map(|file| file.len()),
            Self::Zip(zip) => {
                let mut zip = zip.lock().unwrap_or_else(PoisonError::into_inner);
                zip.by_name(key.as_str()).ok().map(|member| member.size())
            }
        })
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
