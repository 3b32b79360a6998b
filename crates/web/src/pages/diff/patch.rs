//! A git patch as files, hunks and numbered lines.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Deleted,
    Modified,
    Renamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Context,
    Added,
    Removed,
    /// No line of the file, such as `\ No newline at end of file`.
    Remark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub kind: Kind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hunk<'a> {
    pub heading: String,
    pub lines: Vec<Line<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct File<'a> {
    pub path: String,
    /// Set if it was renamed.
    pub old_path: Option<String>,
    pub change: Change,
    /// Before and after, where the patch gives them.
    pub modes: [Option<&'a str>; 2],
    pub blobs: [Option<&'a str>; 2],
    pub is_binary: bool,
    pub hunks: Vec<Hunk<'a>>,
}

impl<'a> File<'a> {
    pub fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines)
    }

    pub fn length(&self) -> usize {
        self.hunks.iter().map(|hunk| hunk.lines.len()).sum()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.lines().filter(|line| line.kind == kind).count()
    }

    fn read_header(&mut self, line: &'a str) {
        if let Some(mode) = line.strip_prefix("new file mode ") {
            (self.change, self.modes[1]) = (Change::Added, Some(mode));
        } else if let Some(mode) = line.strip_prefix("deleted file mode ") {
            (self.change, self.modes[0]) = (Change::Deleted, Some(mode));
        } else if let Some(mode) = line.strip_prefix("old mode ") {
            self.modes[0] = Some(mode);
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            self.modes[1] = Some(mode);
        } else if let Some(path) = line.strip_prefix("rename from ") {
            (self.change, self.old_path) = (Change::Renamed, Some(unquoted(path)));
        } else if let Some(path) = line.strip_prefix("rename to ") {
            self.path = unquoted(path);
        } else if let Some(ids) = line.strip_prefix("index ") {
            let mut ids = ids.split(' ').next().unwrap_or_default().split("..");
            self.blobs = [ids.next(), ids.next()];
        } else if line.starts_with("Binary files ") {
            self.is_binary = true;
        }
    }
}

/// A hunk's end is told by the next heading and not by its counts, since redaction can take lines out of it.
pub fn parse(patch: &str) -> Vec<File<'_>> {
    let (mut files, mut old, mut new) = (Vec::<File<'_>>::new(), 0u32, 0u32);
    for line in patch.split_terminator('\n') {
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(File {
                path: path_in(names),
                old_path: None,
                change: Change::Modified,
                modes: [None; 2],
                blobs: [None; 2],
                is_binary: false,
                hunks: Vec::new(),
            });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if let Some(starts) = hunk_starts(line) {
            (old, new) = starts;
            file.hunks.push(Hunk { heading: line.to_owned(), lines: Vec::new() });
        } else if let Some(hunk) = file.hunks.last_mut() {
            let (kind, text) = match line.split_at_checked(1) {
                Some(("+", text)) => (Kind::Added, text),
                Some(("-", text)) => (Kind::Removed, text),
                Some((" ", text)) => (Kind::Context, text),
                _ => (Kind::Remark, line),
            };
            let mut numbered = Line { kind, old: None, new: None, text };
            if matches!(kind, Kind::Context | Kind::Removed) {
                (numbered.old, old) = (Some(old), old.saturating_add(1));
            }
            if matches!(kind, Kind::Context | Kind::Added) {
                (numbered.new, new) = (Some(new), new.saturating_add(1));
            }
            hunk.lines.push(numbered);
        } else {
            file.read_header(line);
        }
    }
    files
}

/// The first old and new line of `@@ -3,4 +5,6 @@`.
fn hunk_starts(line: &str) -> Option<(u32, u32)> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some((start(old)?, start(rest)?))
}

/// `x` from `a/x b/x`. A name may have spaces in it, so the two are split at the middle.
fn path_in(names: &str) -> String {
    let second = names.split_at_checked(names.len() / 2).map(|(_, second)| unquoted(second.trim_start()));
    second.as_deref().and_then(|name| name.strip_prefix("b/")).unwrap_or(names).to_owned()
}

/// Git quotes an unusual name as C would.
fn unquoted(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.to_owned();
    };
    let (mut bytes, mut rest) = (Vec::new(), inner.bytes());
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match rest.next().unwrap_or(b'\\') {
            b'a' => 7,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            first @ b'0'..=b'3' => {
                rest.by_ref().take(2).fold(first & 7, |value, digit| value << 3 | (digit & 7))
            }
            other => other,
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_line_that_looks_like_a_header_is_still_removed() {
        let patch = "diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -4,2 +7,2 @@ fn x\n--- comment\n+++ more\n diff x\n\\ No newline\n\
                     diff --git a/c b/c\nBinary files differ";
        let files = parse(patch);
        assert_eq!(
            Vec::from_iter(files[0].lines().map(|line| (line.kind, line.old, line.new, line.text))),
            [
                (Kind::Removed, Some(4), None, "-- comment"),
                (Kind::Added, None, Some(7), "++ more"),
                (Kind::Context, Some(5), Some(8), "diff x"),
                (Kind::Remark, None, None, "\\ No newline"),
            ]
        );
        assert_eq!(
            Vec::from_iter(files.iter().map(|file| (&*file.path, file.is_binary))),
            [("a b", false), ("c", true)]
        );
    }

    #[test]
    fn quoted_names_and_gits_own_renames_are_read() {
        let patch = "diff --git \"a/\\303\\251\\t\\\"\" \"b/\\303\\251\\t\\\"\"\nnew file mode 100755\n\
                     diff --git a/old b/a/longer\nrename from old\nrename to a/longer\n";
        let files = parse(patch);
        assert_eq!(
            Vec::from_iter(files.iter().map(|file| (file.change, file.old_path.as_deref(), &*file.path))),
            [(Change::Added, None, "é\t\""), (Change::Renamed, Some("old"), "a/longer")]
        );
    }
}
