//! A saved file's bytes.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

const MAX_BYTES: u64 = 2 << 30;
/// How zip, zstd, xz, bzip2 and 7z begin.
const ARCHIVES: [&[u8]; 5] = [b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"7z\xbc\xaf"];

/// What may hold a list and cannot be read is an error, or the audit would pass without it.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::other("it is over the limit of 2 GiB; save each project in a file of its own");
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let (mut file, mut bytes) = (BufReader::new(file), Vec::with_capacity(size as usize));
    let reader: Box<dyn Read> = if file.fill_buf()?.starts_with(b"\x1f\x8b") {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    if reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(too_large());
    }
    let is_tar = bytes.get(257..262) == Some(b"ustar");
    if is_tar || ARCHIVES.iter().any(|start| bytes.starts_with(start)) {
        return Err(io::Error::other("it is an archive; unpack it, or move it away"));
    }
    Ok(bytes)
}
