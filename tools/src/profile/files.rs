//! Profiles on disk.

use hopt_ir::profile::{FormatError, Profile};
use std::io;
use std::path::{Component, Path, PathBuf};

/// The extension of the files that are read from a directory.
const EXTENSION: &str = "hprof";

/// Why a profile could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file or directory cannot be read.
    #[error("{}: cannot read the profile: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// The file is not a whole profile.
    #[error("{}: {}", .0.display(), .1)]
    Format(PathBuf, FormatError),
    /// The directory holds no profile.
    #[error("{}: no .{EXTENSION} file is there; run a program that was built with -fprofile-generate first", .0.display())]
    Empty(PathBuf),
}

/// Reads a `.hprof` file, or adds up all that are directly in a directory.
pub fn load(path: &Path) -> Result<Profile, LoadError> {
    if !path.is_dir() {
        return load_file(path);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| LoadError::Io(path.into(), error))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION) && file.is_file());
    files.sort();
    if files.is_empty() {
        return Err(LoadError::Empty(path.into()));
    }
    Ok(Profile::sum(files.iter().map(|file| load_file(file)).collect::<Result<Vec<_>, _>>()?))
}

fn load_file(path: &Path) -> Result<Profile, LoadError> {
    use io::Read;
    let read = || {
        // The header alone shows up a device or a large file that was named by mistake.
        let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        file.by_ref().take(Profile::HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        file.take(Profile::stated_length(&bytes).unwrap_or(0)).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error| LoadError::Io(path.into(), error))?;
    Profile::from_bytes(&bytes).map_err(|error| LoadError::Format(path.into(), error))
}

/// One spelling for all ways to name a file, whether or not it exists yet.
pub(super) fn normalized(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(if path.as_os_str().is_empty() { Path::new(".") } else { path });
    absolute.unwrap_or_else(|_| path.into()).components().fold(PathBuf::new(), |mut prefix, component| {
        if component == Component::ParentDir {
            prefix.pop();
        } else {
            prefix.push(component);
        }
        prefix.canonicalize().unwrap_or(prefix)
    })
}
