//! The objects of earlier jobs, one file each.
//!
//! An entry appears in one step and is checked when it is read, so links may share the directory without a lock.

use super::job::Job;
use crate::{Error, output};
use object::Object;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

const EXTENSION: &str = "hlto";

pub(super) struct Cache {
    directory: PathBuf,
    max_bytes: u64,
    /// Tells this build of hcc from any other.
    compiler: Vec<u8>,
}

/// Everything that an object depends on.
#[derive(Clone, Copy)]
pub(super) struct Key(u128);

impl Cache {
    pub(super) fn open(directory: &Path, max_bytes: u64) -> Result<Self, Error> {
        fs::create_dir_all(directory).map_err(|error| Error::io("create", directory, error))?;
        let program = Path::new("/proc/self/exe");
        let compiler = identify(program).map_err(|error| Error::io("read", program, error))?;
        Ok(Self { directory: directory.into(), max_bytes, compiler })
    }

    pub(super) fn key(&self, job: &Job) -> Key {
        Key(hash(&self.compiler, &job.to_json()))
    }

    fn path(&self, key: Key) -> PathBuf {
        self.directory.join(format!("{:032x}.{EXTENSION}", key.0))
    }

    /// An entry is a checksum of its key and its object, and then the object.
    pub(super) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = Some(self.path(key)).filter(|path| path.is_file())?;
        let entry = fs::read(&path).ok()?;
        let (checksum, object) = entry.split_first_chunk()?;
        (u128::from_le_bytes(*checksum) == hash(&key.0.to_le_bytes(), object)).then(|| {
            // A cache that cannot be written still serves.
            let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
            object.to_vec()
        })
    }

    pub(super) fn put(&self, key: Key, object: &[u8]) -> Result<(), Error> {
        output::write(Some(&self.path(key)), &[&hash(&key.0.to_le_bytes(), object).to_le_bytes(), object].concat())
    }

    /// Removes the entries that have gone unused for longest, until the rest fit. Other files are left alone.
    pub(super) fn prune(&self) {
        let described = |entry: fs::DirEntry| {
            let (path, file) = (entry.path(), entry.metadata().ok()?);
            let is_ours = path.extension()? == EXTENSION && path.file_stem()?.len() == 32;
            is_ours.then_some((file.modified().ok()?, path, file.len()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.directory).into_iter().flatten().flatten().filter_map(described).collect();
        entries.sort();
        let mut total: u64 = 0;
        for (_, path, bytes) in entries.into_iter().rev() {
            total = total.saturating_add(bytes);
            if total > self.max_bytes {
                // Another link may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn hash(first: &[u8], second: &[u8]) -> u128 {
    let mut hasher = Xxh3::new();
    hasher.update(first);
    hasher.update(second);
    hasher.digest128()
}

/// The build ID of `program`, or else a hash of all of it.
fn identify(program: &Path) -> std::io::Result<Vec<u8>> {
    let data = object::ReadCache::new(File::open(program)?);
    let file = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(&data).ok();
    match file.and_then(|file| file.build_id().ok()?) {
        Some(id) => Ok(id.to_vec()),
        None => Ok(xxh3_128(&fs::read(program)?).to_le_bytes().to_vec()),
    }
}
