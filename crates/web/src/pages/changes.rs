//! What a cycle changed: on its own page, and in full width with the rest of its branch.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_core::{
    Data, Payload, Receipt, Status, changes::Changes, evidence::Evidence, kinds::WorkspaceChanged,
    text::one_line, tone::Tone,
};
use spine_timeline::Query;

use super::{
    Frame, advice,
    controls::Offers,
    diff::{self, Diff, Note, comments},
    event::stored_apart,
    parts::{cycle_url, size, tabs},
};
use crate::{
    actions,
    call::{Answer, Call, Params},
    problem::{Problem, Refuse},
};

/// A larger patch is only on the diff's own page, since a cycle's is made again after every event.
const AT_ONCE_BYTES: u64 = 60_000;
const MAX_NOTES: usize = 50;

/// What a [`Diff`] needs besides the patch.
pub struct Setting {
    guarded: Vec<String>,
    pub notes: Vec<Note>,
    url: String,
    comments_url: Option<String>,
}

impl Setting {
    pub fn new(
        evidence: Option<&Evidence>,
        changed: &WorkspaceChanged,
        url: String,
        comments_url: Option<String>,
    ) -> Self {
        let guarded = evidence
            .into_iter()
            .flat_map(|evidence| &evidence.guarded)
            .map(|file| file.path.clone())
            .collect();
        Self { guarded, notes: files_left_out(changed), url, comments_url }
    }

    fn of(receipt: &Receipt, changed: &WorkspaceChanged, offers: Offers, url: String) -> Self {
        let comments_url = offers.continuing.then(|| format!("{}/comments", cycle_url(receipt.id)));
        Self::new(receipt.evidence.as_ref(), changed, url, comments_url)
    }

    pub fn diff<'a>(&'a self, patch: &'a str) -> Diff<'a> {
        Diff {
            patch,
            guarded: &self.guarded,
            notes: &self.notes,
            url: &self.url,
            comments_url: self.comments_url.as_deref(),
        }
    }
}

/// Notes for the files that changed and that the patch lacks, as it does a huge file or all beyond 8 MiB.
fn files_left_out(changed: &WorkspaceChanged) -> Vec<Note> {
    let paths = diff::paths(&changed.patch);
    let missing =
        changed.changes.files.iter().filter(|file| !paths.contains(file.path.trim_start_matches('/')));
    let mut notes: Vec<Note> = missing
        .map(|file| Note {
            path: file.path.clone(),
            line: None,
            tone: Tone::Warn,
            text: format!("was {}, and the stored patch lacks it.", file.status),
        })
        .collect();
    let more = notes.len().saturating_sub(MAX_NOTES);
    notes.truncate(MAX_NOTES);
    if let Some(last) = notes.last_mut().filter(|_| more > 0) {
        last.text += &format!(" It lacks {more} more files too.");
    }
    notes
}

fn diff_url(receipt: &Receipt, of_branch: bool) -> String {
    format!("{}/diff{}", cycle_url(receipt.id), if of_branch { "?branch=true" } else { "" })
}

fn has_branch(call: &Call<'_>, receipt: &Receipt) -> bool {
    receipt.status.is_final() && receipt.host == call.app.name && receipt.worktree.is_some()
}

fn commits_and_ignored(changes: &Changes) -> Markup {
    html! {
        ul.commits {
            @for commit in &changes.commits { li { code { (format!("{:.7}", commit.id)) } " " (one_line(&commit.subject, 200)) } }
            @if !changes.ignored.is_empty() { li.dim { "Ignored by git: " (one_line(&changes.ignored.join(", "), 300)) } }
        }
    }
}

pub fn section(call: &Call<'_>, receipt: &Receipt, offers: Offers) -> Result<Markup, Problem> {
    let (timeline, changes) = (&call.app.timeline, &receipt.changes);
    let mut latest =
        timeline.read(&Query::cycle(receipt.id).kinds(&[WorkspaceChanged::KIND]).newest(1))?.pop();
    let large = latest.as_ref().and_then(stored_apart).filter(|bytes| *bytes > AT_ONCE_BYTES);
    let lost = latest.as_mut().filter(|_| large.is_none()).and_then(|event| timeline.restore(event).err());
    let url = diff_url(receipt, false);
    Ok(html! {
        h2 {
            "Changes "
            @if !changes.is_empty() { span.aside { (changes.summary()) } " " a.aside href=(url) { "review" } }
            @if has_branch(call, receipt) { " " a.aside href=(diff_url(receipt, true)) { "whole branch" } }
        }
        @if receipt.status == Status::Imported {
            p.dim { "Spine did not run this session, so it took no snapshot." }
        } @else if changes.is_empty() {
            p.dim { @if receipt.status.is_final() { "Nothing was changed." } @else { "They are listed once the agent stops." } }
        }
        (commits_and_ignored(changes))
        @if let Some(error) = lost { p.bad { (error) } }
        @if let Some(bytes) = large {
            p { a href=(url) { "Show the diff, " (size(bytes)) } }
        } @else if let Some(event) = latest.filter(|_| !changes.files.is_empty()) {
            @if let Some(Payload::WorkspaceChanged(changed)) = event.payload() {
                // The id changes when the cycle ends, which is when its guarded files are known and it takes comments.
                div id={ "diff-" (event.seq.0) "-" (receipt.status.is_final()) } data-keep {
                    (Setting::of(receipt, &changed, offers, url.clone()).diff(&changed.patch).render(call))
                }
            }
        }
    })
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, app, id) = (Frame::new(call, "/cycles")?, call.app, call.cycle()?);
    let (receipt, of_branch) =
        (app.receipt(id).refuse(StatusCode::NOT_FOUND, app)?, call.query.parsed("branch")? == Some(true));
    let changed = if of_branch {
        app.branch_changes(id).refuse(StatusCode::CONFLICT, app)?
    } else {
        spine_cycles::changes(&app.timeline, id)?.unwrap_or_default()
    };
    let offers = if changed.changes.files.is_empty() { Offers::default() } else { Offers::of(call, id)? };
    let views = [("This cycle", false), ("Whole branch", true)];
    let around = |diff: Markup| {
        html! {
            h1 { a href=(cycle_url(id)) { (one_line(receipt.task(), 140)) " " span.mono.dim { (id.short()) } } }
            .toolbar {
                p.dim { "Changed: " (changed.changes.summary()) }
                @if has_branch(call, &receipt) {
                    (tabs("Changes of", views.map(|(name, branch)| (name, diff_url(&receipt, branch), branch == of_branch))))
                }
            }
            (commits_and_ignored(&changed.changes))
            (diff)
        }
    };
    let setting = Setting::of(&receipt, &changed, offers, diff_url(&receipt, of_branch));
    setting.diff(&changed.patch).answer(call, frame, &format!("Diff of {}", id.short()), around)
}

/// The comments go back together, as one continuation.
pub fn send_comments(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    let fields = Data::from_iter([("text".to_owned(), comments::message(&form)?.into())]);
    let accepted =
        actions::go_on(call, call.cycle()?, fields, form.get("key"), true).map_err(advice::for_page)?;
    Ok(Redirect::to(&cycle_url(accepted.id)).into_response())
}
