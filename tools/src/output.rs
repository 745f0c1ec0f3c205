//! Writes results so that a failure never leaves half a file.

use crate::Error;
use crate::commands::progress;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

/// Writes `bytes` to `path`. None, or `-`, is standard output.
///
/// A file is replaced in one step, and keeps its permissions; a symbolic link stays, and its target is replaced.
/// A device or pipe is written directly. A reader that has closed its pipe has all that it wants, so that is no error.
pub fn write(path: Option<&Path>, bytes: &[u8]) -> Result<(), Error> {
    let path = path.filter(|path| *path != Path::new("-"));
    let written = match path {
        Some(path) => write_file(path, bytes),
        None => progress::aside(|| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("write", path.unwrap_or(Path::new("standard output")), error))
        }
        _ => Ok(()),
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    let target = follow_links(path)?.filter(|_| existing.as_ref().is_none_or(|metadata| metadata.is_file()));
    let Some(target) = target else { return OpenOptions::new().append(true).open(path)?.write_all(bytes) };
    let mut builder = tempfile::Builder::new();
    // The umask applies to these, as for any new file.
    builder.prefix(".hopt-").permissions(Permissions::from_mode(0o666));
    // The temporary name in the error would only confuse.
    let mut file = builder.tempfile_in(directory_of(&target)).map_err(|error| io::Error::from(error.kind()))?;
    file.as_file_mut().write_all(bytes)?;
    existing.map_or(Ok(()), |metadata| file.as_file().set_permissions(metadata.permissions()))?;
    file.persist(&target).map(drop).map_err(|failure| failure.error)
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that `path` leads to, which need not exist. None if it stands for an open descriptor, as `/dev/stdout` does.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(Some(path)) };
        let directory = directory_of(&path).canonicalize()?;
        if directory.starts_with("/proc") {
            return Ok(None);
        }
        path = directory.join(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}
