//! A patch laid out for review. It knows nothing of cycles, so any page can show one.

pub mod comments;
mod highlight;
mod patch;
mod renames;

use std::collections::HashSet;

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse},
};
use maud::{Markup, html};
use spine_core::{
    text::{counted, exposed_line, grouped, printable},
    tone::Tone,
};

use self::{
    highlight::Highlighters,
    patch::{Change, File, Kind, Line},
};
use super::frame::{Frame, Live};
use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// This many lines come with the page. The other files are fetched as they are scrolled to.
const AT_ONCE_LINES: usize = 600;
/// A longer file waits for a click.
const UNASKED_LINES: usize = 1500;
const MAX_LINES: usize = 20_000;
const MAX_FILES: usize = 2000;
/// A longer list of files starts folded.
const OPEN_LIST: usize = 12;

/// Something to say about a line, or with no line about a file. It is shown even if the patch lacks its place.
pub struct Note {
    pub path: String,
    /// In the new file.
    pub line: Option<u32>,
    pub tone: Tone,
    pub text: String,
}

pub struct Diff<'a> {
    pub patch: &'a str,
    /// Marked, and shown first.
    pub guarded: &'a [String],
    pub notes: &'a [Note],
    /// A URL whose handler answers with [`Diff::answer`] for this same patch. Unsent comments are kept under it.
    pub url: &'a str,
    /// Where comments are posted, for [`comments::message`] to read. Without it the diff is only read.
    pub comments_url: Option<&'a str>,
}

impl Diff<'_> {
    /// The page that `around` makes of the diff. If the query names one file, it has only that, and the script gets only
    /// its lines.
    pub fn answer(
        &self,
        call: &Call<'_>,
        frame: Frame<'_>,
        title: &str,
        around: impl Fn(Markup) -> Markup,
    ) -> Answer {
        let Some(wanted) = call.query.get("file") else {
            return frame.show(title, Live::Never, around(self.render(call)));
        };
        let files = self.files();
        let file = files.iter().find(|file| id_of(file) == wanted);
        let file =
            file.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "that file is no longer in this diff"))?;
        let lines = self.lines(file, &mut Highlighters::default());
        if call.is_refresh() {
            return Ok(Html(lines.0).into_response());
        }
        frame.show(title, Live::Never, around(self.framed(self.file(file, lines))))
    }

    /// A live page is fetched again after every event, so a refresh leaves all lines to be fetched.
    pub fn render(&self, call: &Call<'_>) -> Markup {
        self.render_within(if call.is_refresh() { 0 } else { AT_ONCE_LINES })
    }

    pub fn render_first_lines(&self) -> Markup {
        self.render_within(AT_ONCE_LINES)
    }

    fn render_within(&self, mut lines_left: usize) -> Markup {
        let (files, mut highlighters) = (self.files(), Highlighters::default());
        let shown = &files[..files.len().min(MAX_FILES)];
        let mut body = |file: &File<'_>| match lines_left.checked_sub(file.length()) {
            Some(left) => {
                lines_left = left;
                self.lines(file, &mut highlighters)
            }
            None => self.link_to_lines(file),
        };
        self.framed(html! {
            @for note in self.notes.iter().filter(|note| shown.iter().all(|file| file.path != note.path)) { (placed(note)) }
            @if shown.len() > 1 {
                details.contents open[shown.len() <= OPEN_LIST] {
                    summary { (counted(files.len() as u64, "file")) }
                    ul { @for file in shown { li { a href={ "#" (id_of(file)) } { (self.heading(file)) } } } }
                    button.link type="button" data-fold { "Fold all" }
                }
            }
            @for file in shown { (self.file(file, body(file))) }
            @if files.len() > MAX_FILES { p.warn { "These are the first " (grouped(MAX_FILES as u64)) " files." } }
        })
    }

    fn files(&self) -> Vec<File<'_>> {
        let mut files = renames::paired(patch::parse(self.patch));
        files.sort_by_cached_key(|file| !self.is_guarded(file));
        files
    }

    fn is_guarded(&self, file: &File<'_>) -> bool {
        self.guarded.iter().any(|path| *path == file.path || Some(path) == file.old_path.as_ref())
    }

    fn framed(&self, files: Markup) -> Markup {
        html! {
            .diff data-drafts=[self.comments_url.map(|_| self.url)] {
                (files)
                @if let Some(url) = self.comments_url {
                    form.say.review method="post" action=(url) data-act {
                        input type="hidden" name="comments";
                        textarea name="text" rows="1" placeholder="Tap a line to comment" aria-label="A comment on the whole change" {}
                        button { "Request changes" span.count {} }
                    }
                }
            }
        }
    }

    fn heading(&self, file: &File<'_>) -> Markup {
        let change = match file.change {
            Change::Added => "added",
            Change::Deleted => "deleted",
            Change::Modified => "",
            Change::Renamed => "renamed",
        };
        let notes = self.notes.iter().filter(|note| note.path == file.path).count();
        html! {
            code {
                @if let Some(old) = &file.old_path { span.dim { (exposed_line(old)) " → " } }
                (exposed_line(&file.path))
            }
            @if self.is_guarded(file) { span.tag.warn title="The checks consist of this file" { "guarded" } }
            @if notes > 0 { span.tag { (counted(notes as u64, "note")) } }
            @if !change.is_empty() { span.dim { (change) } }
            @for (kind, tone, sign) in [(Kind::Added, Tone::Good, "+"), (Kind::Removed, Tone::Bad, "−")] {
                @let count = file.count(kind);
                @if count > 0 { span.(tone) { (sign) (grouped(count as u64)) } }
            }
        }
    }

    fn file(&self, file: &File<'_>, body: Markup) -> Markup {
        let is_shown = |number: u32| file.lines().take(MAX_LINES).any(|line| line.new == Some(number));
        html! {
            details.file id=(id_of(file)) data-path=(file.path) open {
                summary data-row { (self.heading(file)) }
                @for note in self.notes.iter().filter(|note| note.path == file.path && !note.line.is_some_and(is_shown)) { (placed(note)) }
                .payload { (body) }
            }
        }
    }

    fn link_to_lines(&self, file: &File<'_>) -> Markup {
        let url =
            format!("{}{}file={}", self.url, if self.url.contains('?') { '&' } else { '?' }, id_of(file));
        html! {
            a.remark href=(url) data-load data-unasked[file.length() <= UNASKED_LINES] { "Show " (counted(file.length() as u64, "line")) }
        }
    }

    fn lines(&self, file: &File<'_>, highlighters: &mut Highlighters) -> Markup {
        let notes: Vec<&Note> =
            self.notes.iter().filter(|note| note.path == file.path && note.line.is_some()).collect();
        let mut lines_left = MAX_LINES;
        html! {
            @for remark in remarks(file) { .remark { (remark) } }
            @for (hunk, codes) in file.hunks.iter().zip(highlighters.file(file)) {
                @let shown = hunk.lines.len().min(lines_left);
                @let () = lines_left -= shown;
                @if shown > 0 && matches!(file.change, Change::Modified | Change::Renamed) { .hunk { (exposed_line(&hunk.heading)) } }
                @for (line, code) in hunk.lines.iter().zip(codes).take(shown) {
                    (self.line(line, code))
                    @for note in notes.iter().filter(|note| note.line == line.new) { p.note.prose.(note.tone) { (printable(&note.text)) } }
                }
            }
            @if file.length() > MAX_LINES { .remark.warn { "These are the first " (grouped(MAX_LINES as u64)) " lines." } }
        }
    }

    /// The numbers and the sign are drawn by the style sheet, so that they are not copied with the code.
    fn line(&self, line: &Line<'_>, code: Markup) -> Markup {
        let class = match line.kind {
            Kind::Context => "unchanged",
            Kind::Added => "added",
            Kind::Removed => "removed",
            Kind::Remark => return html! { .remark { (code) } },
        };
        let number = line.new.or(line.old).unwrap_or_default();
        html! {
            .row.(class) {
                @if self.comments_url.is_some() {
                    button.gutter type="button" data-old=[line.old] data-new=[line.new] aria-label={ "Comment on " (class) " line " (number) } {}
                } @else {
                    span.gutter data-old=[line.old] data-new=[line.new] {}
                }
                code { (code) }
            }
        }
    }
}

/// The paths that a patch has.
pub fn paths(patch: &str) -> HashSet<String> {
    patch::parse(patch).into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path])).collect()
}

/// One path is in a patch twice if it turned from a file into a link.
fn id_of(file: &File<'_>) -> String {
    format!(
        "file-{:.12}",
        blake3::hash(format!("{:?} {}", file.change, file.path).as_bytes()).to_hex().as_str()
    )
}

/// What changed besides the lines.
fn remarks(file: &File<'_>) -> Vec<String> {
    let kind = |mode: &str| match mode {
        "100755" => "an executable file",
        "120000" => "a symbolic link",
        "160000" => "a submodule",
        _ => "a plain file",
    };
    let mut remarks = Vec::new();
    match file.modes {
        [Some(old), Some(new)] if old != new => {
            remarks.push(format!("It was {}, and is now {}.", kind(old), kind(new)))
        }
        [None, Some(new)] if new != "100644" => remarks.push(format!("It is {}.", kind(new))),
        _ => {}
    }
    if file.hunks.is_empty() {
        let why = match file.change {
            Change::Renamed => "Its contents are the same.",
            _ if file.is_binary => "It is binary, so it is not shown.",
            Change::Added | Change::Deleted => "It is empty.",
            Change::Modified => "No line has changed.",
        };
        remarks.push(why.to_owned());
    }
    remarks
}

/// A note that is not beside its line says where it belongs.
fn placed(note: &Note) -> Markup {
    html! {
        p.note.prose.(note.tone) {
            code { (exposed_line(&note.path)) @if let Some(line) = note.line { ":" (line) } } " " (printable(&note.text))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(paths: &[&str]) -> String {
        paths
            .iter()
            .map(|path| format!("diff --git a/{path} b/{path}\n@@ -1,2 +1,2 @@\n one\n-old\n+in {path}\n"))
            .collect()
    }

    #[test]
    fn guarded_files_come_first_and_no_note_is_lost() {
        let note = |path: &str, line, text: &str| Note {
            path: path.to_owned(),
            line,
            tone: Tone::Warn,
            text: text.to_owned(),
        };
        let notes = [
            note("code", Some(1), "<at its line>"),
            note("code", Some(90), "beyond the hunk"),
            note("other", None, "elsewhere"),
        ];
        let (patch, guarded) = (patch(&["code", "test"]), ["test".to_owned()]);
        let html = Diff { patch: &patch, guarded: &guarded, notes: &notes, url: "/d", comments_url: None }
            .render_within(100)
            .0;
        let order = [
            "elsewhere",
            ">guarded<",
            "in test",
            "code:90</code> beyond the hunk",
            "&lt;at its line&gt;",
            "in code",
        ];
        assert!(order.map(|text| html.find(text).unwrap()).is_sorted(), "{html}");
        assert!(!html.contains("<form"));
    }

    #[test]
    fn files_beyond_the_first_lines_are_links() {
        let patch = patch(&["a", "b", "c"]);
        let html = Diff { patch: &patch, guarded: &[], notes: &[], url: "/d?x=1", comments_url: Some("/c") }
            .render_within(7)
            .0;
        assert_eq!((html.matches("row added").count(), html.matches("/d?x=1&amp;file=").count()), (2, 1));
    }
}
