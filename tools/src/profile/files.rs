//! Profiles on disk.

use crate::Error;
use hopt_ir::profile::Profile;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

/// The extension of the files that are read from a directory.
const EXTENSION: &str = "hprof";

/// Reads a `.hprof` file, or adds up all that are directly in a directory.
pub fn load(path: &Path) -> Result<Profile, Error> {
    if !path.is_dir() {
        return load_file(path);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| Error::io("read the profile", path, error))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION) && file.is_file());
    files.sort();
    if files.is_empty() {
        let error = Error::input(format_args!("there is no .{EXTENSION} file in {}", path.display()));
        return Err(error.with_note("a program that was built with -fprofile-generate writes one when it ends"));
    }
    Ok(Profile::sum(files.iter().map(|file| load_file(file)).collect::<Result<Vec<_>, _>>()?))
}

fn load_file(path: &Path) -> Result<Profile, Error> {
    let read = || {
        // The header alone shows up a device or a large file that was named by mistake.
        let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        file.by_ref().take(Profile::HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        file.take(Profile::stated_length(&bytes).unwrap_or(0)).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error| Error::io("read the profile", path, error))?;
    Profile::from_bytes(&bytes).map_err(|error| Error::input(format_args!("{}: {error}", path.display())))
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
