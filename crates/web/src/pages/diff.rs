//! What a cycle changed, as a coloured diff.

use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use spine_core::{
    Payload, Receipt, Status,
    kinds::WorkspaceChanged,
    text::{exposed, grouped, one_line},
};
use spine_timeline::Query;

use super::{
    Frame, Live,
    event::stored_apart,
    parts::{cycle_link, cycle_url, size},
};
use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// A larger diff is loaded on demand.
const AT_ONCE_BYTES: u64 = 60_000;
const MAX_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 2000;
const MAX_FILES: usize = 50;

pub fn section(call: &Call<'_>, receipt: &Receipt) -> Result<Markup, Problem> {
    let (timeline, changes) = (&call.app.timeline, &receipt.changes);
    let mut latest =
        timeline.read(&Query::cycle(receipt.id).kinds(&[WorkspaceChanged::KIND]).newest(1))?.pop();
    let large = latest.as_ref().and_then(stored_apart).filter(|bytes| *bytes > AT_ONCE_BYTES);
    let lost = latest.as_mut().filter(|_| large.is_none()).and_then(|event| timeline.restore(event).err());
    Ok(html! {
        h2 { "Changes " @if !changes.is_empty() { span.aside { (changes.summary()) } } }
        @if receipt.status == Status::Imported {
            p.dim { "Spine did not run this session, so it took no snapshot." }
        } @else if changes.is_empty() {
            p.dim { @if receipt.status.is_final() { "Nothing was changed." } @else { "They are listed once the agent stops." } }
        }
        ul.files {
            @for commit in &changes.commits { li { code { (format!("{:.7}", commit.id)) } " " (one_line(&commit.subject, 200)) } }
            @for file in changes.files.iter().take(MAX_FILES) {
                li {
                    span.change.(file.status) { (file.status) } code { (exposed(&file.path)) }
                    @if let Some((added, removed)) = file.added.zip(file.removed) { span.good { "+" (added) } span.bad { "−" (removed) } }
                }
            }
            @if changes.files.len() > MAX_FILES { li.dim { "and " (grouped((changes.files.len() - MAX_FILES) as u64)) " more" } }
            @if !changes.ignored.is_empty() { li.dim { "Ignored by git: " (one_line(&changes.ignored.join(", "), 300)) } }
        }
        @if let Some(error) = lost { p.bad { (error) } }
        @if let Some(event) = latest {
            .payload id={ "diff-" (event.seq.0) } data-keep {
                @if let Some(bytes) = large {
                    a href={ (cycle_url(receipt.id)) "/diff" } data-load { "Show the diff, " (size(bytes)) }
                } @else if let Some(Payload::WorkspaceChanged(changed)) = event.payload() { (coloured(&changed.patch)) }
            }
        }
    })
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, id) = (Frame::new(call, "/")?, call.cycle()?);
    let patch = coloured(&spine_cycles::changes(&call.app.timeline, id)?.unwrap_or_default().patch);
    if call.is_refresh() {
        return Ok(Html(patch.0).into_response());
    }
    frame.show(
        &format!("Diff of {}", id.short()),
        Live::Never,
        html! { h1 { "What " (cycle_link(id)) " changed" } (patch) },
    )
}

/// Each line with its class. Only within a hunk is `--- x` a removed line, and not a file's name.
fn classes(patch: &str) -> impl Iterator<Item = (&'static str, &str)> {
    patch.lines().scan(false, |in_hunk, line| {
        *in_hunk = line.starts_with("@@") || (*in_hunk && !line.starts_with("diff "));
        let class = match line.bytes().next() {
            Some(b'@') if *in_hunk => "hunk",
            Some(b'+') if *in_hunk => "added",
            Some(b'-') if *in_hunk => "removed",
            _ if *in_hunk => "context",
            _ if line.starts_with("diff ") => "file",
            _ if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => "noise",
            _ => "hunk",
        };
        Some((class, line))
    })
}

/// `diff --git a/x b/x` as `x`. A rename or a quoted name stays as git wrote it.
fn file_name(line: &str) -> &str {
    let names = line.strip_prefix("diff --git ").unwrap_or(line);
    let (old, new) = names.split_at_checked(names.len() / 2).unwrap_or_default();
    old.strip_prefix("a/").filter(|old| new.strip_prefix(" b/") == Some(old)).unwrap_or(names)
}

fn coloured(patch: &str) -> Markup {
    let mut lines = classes(patch).filter(|(class, _)| *class != "noise").peekable();
    html! {
        @if lines.peek().is_some() {
            .diff {
                @for (class, line) in lines.by_ref().take(MAX_LINES) {
                    @let line = if class == "file" { file_name(line) } else { line };
                    .(class) { (exposed(&line[..line.floor_char_boundary(MAX_LINE_BYTES)])) @if line.len() > MAX_LINE_BYTES { "…" } }
                }
            }
        }
        @if lines.next().is_some() { p { "These are the first " (grouped(MAX_LINES as u64)) " lines. " code { "spine diff" } " prints them all." } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_line_that_looks_like_a_header_is_still_removed() {
        let patch = "diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -1 +1 @@\n--- comment\n+++ more\n diff x\ndiff --git a/c b/c\nBinary files differ";
        let classes: Vec<_> = classes(patch).map(|(class, _)| class).collect();
        assert_eq!(
            classes,
            ["file", "noise", "noise", "hunk", "removed", "added", "context", "file", "hunk"]
        );
        assert_eq!(file_name("diff --git a/a b b/a b"), "a b");
    }
}
