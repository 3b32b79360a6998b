//! A register's files as a server sees them: by their exact names, and never through a link.

use std::{fs::File, io, io::Read, path::Path};

use rustix::fs::{Dir, Mode, OFlags, openat};
use spine_core::{Context, Error, Result};
use walkdir::WalkDir;

/// Opens a regular file under `folder`. Each name is compared with the folder's own spelling, which a
/// case-insensitive or normalising file system would not do.
pub fn open(folder: &Path, path: &[u8]) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let mut at = File::open(folder).ok()?;
    for name in path.split(|byte| *byte == b'/') {
        let next = openat(&at, name, flags, Mode::empty()).ok()?;
        Dir::read_from(&at).ok()?.map_while(Result::ok).find(|entry| entry.file_name().to_bytes() == name)?;
        at = next.into();
    }
    if at.metadata().ok()?.is_file() { Some(at) } else { None }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A pipe or device, or anything whose name is not UTF-8.
    Odd,
}

/// Everything under a register's folder but dotfiles. A folder that does not exist holds nothing.
pub fn list(folder: &Path, depth: usize) -> Result<Vec<(String, Kind)>> {
    let shown = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).max_depth(depth).into_iter().filter_entry(shown) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => match cause.io_error().filter(|cause| cause.kind() != io::ErrorKind::NotFound) {
                Some(error) => {
                    return Err(Error::io(
                        format_args!("cannot list {}", cause.path().unwrap_or(folder).display()),
                        error,
                    ));
                }
                None => continue,
            },
        };
        let (path, is) = (entry.path().strip_prefix(folder).unwrap_or(entry.path()), entry.file_type());
        let kinds = [(is.is_file(), Kind::File), (is.is_dir(), Kind::Folder), (is.is_symlink(), Kind::Link)];
        let kind = kinds.into_iter().find(|(fits, _)| *fits && path.to_str().is_some());
        found.push((path.to_string_lossy().into_owned(), kind.map_or(Kind::Odd, |(_, kind)| kind)));
    }
    Ok(found)
}

pub const MAX_FILE_BYTES: usize = 64 << 20;

pub fn read_limited(source: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context(format_args!("cannot read {name}"))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::new(format!("{name} is over the limit of {} MiB", MAX_FILE_BYTES >> 20))
            .hint("A larger file can be copied into the register's folder by hand."));
    }
    Ok(bytes)
}
