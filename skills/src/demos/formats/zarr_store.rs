//! The files of a Zarr store, by their paths within it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::{MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};
use zip::CompressionMethod;
use zip::read::ZipFile;

use super::file::Zip;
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
                let mut zip = lock(zip);
                let Some(index) = zip.index_for_name(key) else { return Ok(None) };
                let mut bytes = Vec::new();
                zip.by_index(index)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
                Ok(Some(bytes))
            }
        }
    }

    /// Reads only these parts of a file, since a shard may not fit in memory.
    fn parts(&self, key: &str, ranges: ByteRangeIterator) -> io::Result<Option<Vec<Vec<u8>>>> {
        let is_in_place = |member: ZipFile<_>| {
            member.compression() == CompressionMethod::Stored && member.size() > CHECKED_BYTES
        };
        match self {
            Self::Folder(root) if root.join(key).is_file() => {
                parts(File::open(root.join(key))?, ranges).map(Some)
            }
            Self::Zip(zip) if lock(zip).by_name(key).is_ok_and(is_in_place) => {
                parts(lock(zip).by_name_seek(key)?, ranges).map(Some)
            }
            _ => self.whole(key)?.map(|bytes| parts(io::Cursor::new(bytes), ranges)).transpose(),
        }
    }
}

fn lock(zip: &Mutex<Zip>) -> MutexGuard<'_, Zip> {
    zip.lock().unwrap_or_else(PoisonError::into_inner)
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
            Self::Zip(zip) => lock(zip).by_name(key.as_str()).ok().map(|member| member.size()),
        })
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
