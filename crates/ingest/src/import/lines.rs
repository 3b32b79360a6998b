//! A file's records, one at a time, however it was saved: compressed, as UTF-16, or indented over many lines.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom},
};

use serde::de::IgnoredAny;

use crate::json::BOM;

/// A line with a few pasted screenshots has several megabytes.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// For a file that must be held whole: indented JSON, or UTF-16.
const MAX_DOCUMENT_BYTES: usize = 256 << 20;
const BUFFER_BYTES: usize = 256 << 10;

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// The last, with no line break after it.
    Unended(&'a [u8]),
    TooLong,
}

pub struct Lines {
    reader: Box<dyn BufRead>,
    /// Whether `offset` is a position in the file itself, from which a later import can go on.
    pub resumable: bool,
    /// The offset and number of the next line.
    pub offset: u64,
    pub number: u64,
    /// Set for indented JSON, in which a record ends where its value does.
    document: Option<Vec<u8>>,
    buffer: Vec<u8>,
    /// The last line was lent from the reader's own buffer, and has this many bytes.
    lent: usize,
}

impl Lines {
    pub fn resume(mut file: File, offset: u64, number: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        let reader = Box::new(BufReader::with_capacity(BUFFER_BYTES, file));
        Ok(Self { reader, resumable: true, offset, number, document: None, buffer: Vec::new(), lent: 0 })
    }

    pub fn open(file: File) -> io::Result<Self> {
        let mut reader: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, file));
        let mut resumable = false;
        match reader.fill_buf()? {
            [0x1f, 0x8b, ..] => {
                reader = Box::new(BufReader::with_capacity(
                    BUFFER_BYTES,
                    flate2::bufread::MultiGzDecoder::new(reader),
                ))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                reader = Box::new(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(reader)?))
            }
            _ => resumable = true,
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = reader.fill_buf()? {
            let text = spine_core::text::decode(&whole(&mut reader)?)
                .map_err(|error| io::Error::other(error.message))?;
            (reader, resumable) = (Box::new(Cursor::new(text)), false);
        }
        let document = if is_document(reader.fill_buf()?) { Some(whole(&mut reader)?) } else { None };
        Ok(Self {
            reader,
            resumable: resumable && document.is_none(),
            offset: 0,
            number: 1,
            document,
            buffer: Vec::new(),
            lent: 0,
        })
    }

    /// The next record, with the number of the line that it starts on.
    pub fn next(&mut self) -> io::Result<Option<(u64, Line<'_>)>> {
        if let Some(document) = &self.document {
            return Ok(next_value(document, &mut self.offset, &mut self.number));
        }
        self.reader.consume(std::mem::take(&mut self.lent));
        if let Some(end) = memchr::memchr(b'\n', self.reader.fill_buf()?).filter(|end| *end <= MAX_LINE_BYTES)
        {
            (self.lent, self.offset, self.number) = (end + 1, self.offset + end as u64 + 1, self.number + 1);
            return Ok(Some((self.number - 1, Line::Whole(trimmed(&self.reader.fill_buf()?[..end])))));
        }
        self.buffer.clear();
        let mut length =
            self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 2).read_until(b'\n', &mut self.buffer)?;
        let (number, ended) = (self.number, self.buffer.ends_with(b"\n"));
        let too_long = !ended && length > MAX_LINE_BYTES;
        if too_long {
            self.buffer = Vec::new();
            length += self.reader.skip_until(b'\n')?;
        }
        self.offset += length as u64;
        self.number += u64::from(ended || too_long);
        let text = trimmed(&self.buffer);
        Ok(match length {
            0 => None,
            _ if too_long => Some((number, Line::TooLong)),
            _ if ended => Some((number, Line::Whole(text))),
            _ => Some((number, Line::Unended(text))),
        })
    }
}

/// Concatenated files have a byte-order mark at each join, and a crash can leave a run of NULs.
fn trimmed(line: &[u8]) -> &[u8] {
    let text = line.strip_prefix(BOM).unwrap_or(line);
    text[text.iter().take_while(|byte| **byte == 0).count()..].trim_ascii()
}

fn whole(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES >> 20;
        return Err(io::Error::other(format!(
            "indented JSON and UTF-16 are read up to {limit} MiB; save it as UTF-8, one record a line"
        )));
    }
    Ok(bytes)
}

/// Whether the text starts a list of objects, or an object that goes on past its first line.
fn is_document(head: &[u8]) -> bool {
    let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
    let mut values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    let end = match values.next() {
        Some(Ok(_)) => values.byte_offset(),
        Some(Err(cause)) if cause.is_eof() => head.len(),
        _ => return head.starts_with(b"{\n") || head.starts_with(b"{\r\n") || head.starts_with(b"[\n"),
    };
    match head {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        // A cut first line can swallow a whole second one, which starts at the margin as no inner value does.
        [b'{', ..] => {
            head[..end].trim_ascii_end().contains(&b'\n')
                && !head[..end].windows(3).any(|bytes| bytes == b"\n{\"")
        }
        _ => false,
    }
}

/// The next value at the top level or in a top-level list. After a broken one, nothing more can be found.
fn next_value<'a>(document: &'a [u8], offset: &mut u64, number: &mut u64) -> Option<(u64, Line<'a>)> {
    let rest = document.get(usize::try_from(*offset).ok()?..)?;
    let start = rest
        .iter()
        .position(|byte| !byte.is_ascii_whitespace() && !b"[],".contains(byte) && !BOM.contains(byte))?;
    let mut values = serde_json::Deserializer::from_slice(&rest[start..]).into_iter::<IgnoredAny>();
    let end = if values.next()?.is_ok() { start + values.byte_offset() } else { rest.len() };
    let breaks = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
    let first = *number + breaks(&rest[..start]);
    (*offset, *number) = (*offset + end as u64, first + breaks(&rest[start..end]));
    Some((first, Line::Whole(&rest[start..end])))
}
