//! Stored patches have a renamed file as one deleted and one added, so the two are paired here.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::patch::{Change, File, Hunk, Kind, Line};

/// With more possible pairs than this, an edited file is only compared with those of its own name.
const MAX_PAIRS: usize = 400;
const CONTEXT_LINES: usize = 3;
/// After this, the remaining differences are coarser, and still right.
const COMPARE_TIME: Duration = Duration::from_millis(50);

pub fn paired(mut files: Vec<File<'_>>) -> Vec<File<'_>> {
    let (pairs, deadline) = (pairs(&files), Instant::now() + COMPARE_TIME);
    for &(old, new) in &pairs {
        let hunks = hunks_between(&files[old], &files[new], deadline);
        let (old_path, mode, blob) = (files[old].path.clone(), files[old].modes[0], files[old].blobs[0]);
        let file = &mut files[new];
        (file.change, file.old_path, file.hunks) = (Change::Renamed, Some(old_path), hunks);
        (file.modes[0], file.blobs[0]) = (mode, blob);
    }
    let gone: HashSet<usize> = pairs.into_iter().map(|(old, _)| old).collect();
    files.into_iter().enumerate().filter(|(place, _)| !gone.contains(place)).map(|(_, file)| file).collect()
}

/// The places of each deleted file and of the added one that it became.
fn pairs(files: &[File<'_>]) -> Vec<(usize, usize)> {
    // Empty files are all alike.
    let with = |change| {
        let fits = move |file: &File<'_>| file.change == change && (file.is_binary || !file.hunks.is_empty());
        (0..files.len()).filter(move |place| fits(&files[*place]))
    };
    let mut by_blob: HashMap<&str, Vec<usize>> = HashMap::new();
    for old in with(Change::Deleted).rev() {
        if let Some(blob) = files[old].blobs[0] {
            by_blob.entry(blob).or_default().push(old);
        }
    }
    let (mut pairs, mut added, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
    for new in with(Change::Added) {
        match files[new].blobs[1].and_then(|blob| by_blob.get_mut(blob)?.pop()) {
            // One path that is both has turned from a file into a link, or back.
            Some(old) if files[old].path != files[new].path => {
                taken.insert(old);
                pairs.push((old, new));
            }
            _ => added.push(new),
        }
    }
    let deleted: Vec<usize> = with(Change::Deleted).filter(|old| !taken.contains(old)).collect();
    let is_few = deleted.len() * added.len() <= MAX_PAIRS;
    let group = |place: usize| if is_few { None } else { files[place].path.rsplit('/').next() };
    let mut candidates: HashMap<Option<&str>, Vec<(usize, HashSet<&str>)>> = HashMap::new();
    for old in deleted {
        candidates.entry(group(old)).or_default().push((old, distinct_lines(&files[old])));
    }
    for new in added {
        let Some(olds) = candidates.get_mut(&group(new)) else { continue };
        let lines = distinct_lines(&files[new]);
        let others = olds.iter().enumerate().filter(|(_, (old, _))| files[*old].path != files[new].path);
        let best =
            others.take(MAX_PAIRS.isqrt()).map(|(place, (_, old))| (likeness(old, &lines), place)).max();
        if let Some((50.., place)) = best {
            pairs.push((olds.remove(place).0, new));
        }
    }
    pairs
}

fn distinct_lines<'a>(file: &File<'a>) -> HashSet<&'a str> {
    let lines = file.lines().filter(|line| line.kind != Kind::Remark);
    lines.map(|line| line.text.trim()).filter(|text| !text.is_empty()).collect()
}

/// The percentage of the longer one's lines that both have.
fn likeness(old: &HashSet<&str>, new: &HashSet<&str>) -> usize {
    100 * old.intersection(new).count() / old.len().max(new.len()).max(1)
}

fn hunks_between<'a>(deleted: &File<'a>, added: &File<'a>, deadline: Instant) -> Vec<Hunk<'a>> {
    let [old, new] = [deleted, added].map(|file| Vec::from_iter(file.lines().copied()));
    let [before, after] = [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(|line| line.text)));
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(deadline));
    let mut hunks = Vec::new();
    for group in group_diff_ops(operations, CONTEXT_LINES) {
        let mut lines = Vec::new();
        for operation in &group {
            let (tag, removed, added) = operation.as_tag_tuple();
            if tag != DiffTag::Equal {
                lines.extend(old[removed].iter().chain(&new[added]));
                continue;
            }
            for (old, new) in old[removed].iter().zip(&new[added]) {
                let kind = if old.kind == Kind::Remark { Kind::Remark } else { Kind::Context };
                lines.push(Line { kind, old: old.old, ..*new });
            }
        }
        let Some(first) = group.first() else { continue };
        let heading = format!("@@ -{} +{} @@", first.old_range().start + 1, first.new_range().start + 1);
        hunks.push(Hunk { heading, lines });
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::{super::patch::parse, *};

    fn whole(path: &str, sign: char, blob: &str, words: &str) -> String {
        let (state, index) =
            if sign == '+' { ("new", format!("0..{blob}")) } else { ("deleted", format!("{blob}..0")) };
        let lines: String = words.split(' ').map(|word| format!("{sign}{word}\n")).collect();
        format!("diff --git a/{path} b/{path}\n{state} file mode 100644\nindex {index}\n@@ -1 +1 @@\n{lines}")
    }

    #[test]
    fn a_moved_file_is_a_rename_with_only_its_edits() {
        let patch = [
            whole("same", '-', "1", "x y"),
            whole("edited", '-', "2", "a b c d e f g h"),
            whole("gone", '-', "3", "p q r"),
            whole("link", '-', "6", "target"),
            whole("link", '+', "6", "target"),
            whole("new/edited", '+', "4", "a b c d e f g H"),
            whole("new/same", '+', "1", "x y"),
            whole("unlike", '+', "5", "p s t"),
        ]
        .concat();
        let files = paired(parse(&patch));
        assert_eq!(
            Vec::from_iter(files.iter().map(|file| (file.old_path.as_deref(), &*file.path, file.length()))),
            [
                (None, "gone", 3),
                (None, "link", 1),
                (None, "link", 1),
                (Some("edited"), "new/edited", 5),
                (Some("same"), "new/same", 0),
                (None, "unlike", 3)
            ]
        );
        assert_eq!(
            Vec::from_iter(files[3].lines().skip(2).map(|line| (line.old, line.new, line.text))),
            [(Some(7), Some(7), "g"), (Some(8), None, "h"), (None, Some(8), "H")]
        );
    }
}
