//! The rows of a receipt, made once. The terminal, the pages and chats only lay them out.

use crate::{
    CycleId, Receipt, Status,
    changes::{Changes, FileChange, FileStatus},
    evidence::Evidence,
    grade::Grade,
    provider_rows::{denial_rows, handover_row, pause_row, question_rows},
    receipt::ToolCounts,
    repeats::Repeated,
    row::{text, with_commas},
    text::{counted, exposed, grouped, one_line, printable},
    tone::Tone,
    usage_rows::usage_rows,
};
pub use crate::{
    evidence_rows::{check_row, evidence_rows},
    row::{Content, Detail, Row, Span},
};

/// The rest are in `spine diff`.
const MAX_FILES: usize = 12;
const MAX_EARLIER_FAILURES: usize = 5;

impl Receipt {
    pub fn rows(&self, detail: Detail) -> Vec<Row> {
        // No `..`, so that a new field does not compile until it has a row or a reason to have none.
        let Self {
            id,
            status,
            error,
            hint,
            waiting_for,
            evidence,
            parent,
            continues,
            retries,
            after,
            from,
            labels,
            answer,
            changes,
            worktree,
            commit,
            merge,
            setup,
            checks,
            fixes,
            tools,
            approvals,
            spend,
            estimates,
            usage_complete,
            warnings,
            repeats,
            repeated,
            tree,
            questions,
            handovers,
            paused_ms,
            unsettled_children,
            job,
            role,
            // Read by `task` and `sandbox_row`.
            prompt: _,
            driver: _,
            config: _,
            enforced_by: _,
            // In each view's heading.
            reason: _,
            cause: _,
            verified: _,
            agent: _,
            model: _,
            host: _,
            requested_by: _,
            queued_at: _,
            started_at: _,
            finished_at: _,
            // Only in JSON.
            provider: _,
            project: _,
            trace_id: _,
            root_span_id: _,
            session_id: _,
            checked_tree: _,
            fingerprint: _,
        } = self;
        let trouble = if *status == Status::Completed { Detail::Normal } else { Detail::Brief };

        let mut rows = vec![Row::line("task", &one_line(self.task(), 100)).at(Detail::Full)];
        for child in unsettled_children {
            let what = if child.failed { "failed" } else { "is not merged" };
            let spans = [Span::Cycle(child.id), text(format!(" {what}: {}", one_line(&child.task, 80)))];
            rows.push(Row::spans("child", spans).toned(Tone::Warn).at(Detail::Brief).urgent());
        }
        // A question needs no check, and a failure's own rows say which check failed.
        let is_news = |evidence: &&Evidence| match evidence.grade {
            Grade::None => *status == Status::Completed && !(changes.is_empty() && checks.is_empty()),
            Grade::Failed => false,
            _ => true,
        };
        rows.extend(evidence.iter().filter(is_news).flat_map(evidence_rows));
        if let Some(error) = error {
            rows.push(Row::spans("why", [text(printable(error))]).at(trouble).urgent());
        }
        if let Some(waiting_for) = waiting_for {
            rows.push(Row::line("waiting", &waiting_for.message));
        }
        if let Some(answer) = answer {
            rows.push(answer_row(answer, *status));
        }
        for request in &approvals.pending {
            rows.push(Row::spans("asks", [Span::Code(exposed(&request.action))]).at(Detail::Full));
        }
        rows.extend(questions.iter().flat_map(|question| question_rows(question, *status)));
        rows.extend(denial_rows(approvals));
        rows.extend(handovers.iter().map(handover_row));
        rows.extend(pause_row(*paused_ms));
        rows.extend(change_rows(changes, *status));
        rows.extend(
            setup.iter().map(|result| check_row("set-up", result, self.config.requested.sandbox.confines())),
        );
        rows.extend(
            checks.iter().map(|result| check_row("checks", result, self.config.requested.sandbox.confines())),
        );
        if *fixes > 0 {
            let trips = counted((*fixes).into(), "trip");
            rows.push(Row::line("checks", &format!("after {trips} back to the agent")).toned(Tone::Quiet));
        }
        rows.extend(tool_row(*tools));
        rows.extend(self.sandbox_row());
        rows.extend(usage_rows(*spend, estimates));
        if status.is_final() && !usage_complete {
            let doubt = "a call may have gone unreported, so the true cost may be higher";
            rows.push(Row::line("usage", doubt).toned(Tone::Warn));
        }
        if let Some(tree) = tree {
            let cost = format!("{} with this cycle's own {}", tree.spend.cost_text(), spend.cost_text());
            rows.push(Row::line("children", &cost));
            rows.push(Row::new("children", Content::Children(tree.children.clone())));
        }
        rows.extend(repeat_rows(repeats, repeated.as_ref()));
        for warning in warnings {
            rows.push(Row::line("warning", warning).toned(Tone::Warn).at(Detail::Brief));
        }
        if !labels.is_empty() {
            rows.push(Row::line("labels", &labels.join(", ")));
        }
        if !after.is_empty() {
            rows.push(Row::spans("after", with_commas(after.iter().copied().map(Span::Cycle))));
        }
        if let Some(from) = from {
            rows.push(Row::spans("from", [Span::Code(one_line(from, 200))]));
        }
        for (relation, other) in [("parent", parent), ("continues", continues), ("retries", retries)] {
            if let Some(other) = other {
                rows.push(Row::spans(relation, [Span::Cycle(*other)]));
            }
        }
        if let (Some(job), Some(role)) = (job, role) {
            rows.push(Row::spans(
                "job",
                [Span::Cycle(job.as_cycle()), text(format!(", as its {role} step"))],
            ));
        }
        rows.push(Row::spans("cycle", [Span::Code(id.to_string())]));
        if merge.is_some() {
            let command = format!("spine merge {}", job.map_or(id.short(), |job| job.short()));
            rows.push(Row::spans("merge", [Span::Code(command)]).at(Detail::Brief));
        } else if let (Some(worktree), Some(commit), false) = (worktree, commit, *status == Status::Completed)
        {
            rows.push(Row::line(
                "branch",
                &format!("its work so far is {commit:.7}, on {}", worktree.branch),
            ));
        }
        if let Some(hint) = hint {
            rows.push(Row::spans("next", [Span::Message(printable(hint))]).at(trouble).urgent());
        } else if let Some(command) = self.next_command() {
            rows.push(Row::line("next", &command).at(Detail::Full));
        }
        rows.retain(|row| row.detail <= detail);
        rows
    }

    fn sandbox_row(&self) -> Option<Row> {
        let (requested, effective) = (&self.config.requested, self.sandbox_text());
        if effective != requested.sandbox.as_str() {
            let mismatch = format!("requested {}, got {}", requested.sandbox, one_line(effective, 40));
            return Some(Row::line("sandbox", &mismatch).toned(Tone::Bad));
        }
        let mut parts = vec![format!("enforced by {}", self.enforced_by.as_ref()?)];
        parts.push(if requested.network { "network on" } else { "no network" }.to_owned());
        parts.extend(requested.add_dirs.iter().map(|dir| format!("may write to {}", dir.display())));
        match (self.approvals.allowed, self.driver.approvals_lift_sandbox()) {
            (0, _) => {}
            (allowed, true) => parts.push(format!("{} let past it", counted(allowed, "approved action"))),
            (allowed, false) => parts.push(format!("{} inside it", counted(allowed, "approved action"))),
        }
        Some(Row::line("sandbox", &parts.join(", ")))
    }

    fn next_command(&self) -> Option<String> {
        let id = self.id.short();
        match self.status {
            Status::Waiting if !self.approvals.pending.is_empty() => {
                Some(format!("spine approve {id}, or spine deny {id}"))
            }
            Status::Waiting if self.open_question().is_some() => Some(format!("spine answer {id} TEXT")),
            Status::Queued | Status::Running | Status::Waiting => Some(format!("spine wait {id}")),
            Status::Imported => Some(format!("spine follow {id}")),
            _ if self.word() == Grade::Edited.as_str() => Some(format!("spine diff {id} --guarded")),
            _ if self.changes.files.is_empty() => None,
            _ => Some(format!("spine diff {id}")),
        }
    }
}

fn answer_row(answer: &str, status: Status) -> Row {
    let row = |label| Row::new(label, Content::Markdown(answer.to_owned()));
    match status {
        Status::Completed | Status::Imported => row("answer").at(Detail::Brief),
        // Beside a failure, the agent's words are only a claim.
        Status::Failed | Status::Cancelled => row("it said").toned(Tone::Warn).at(Detail::Brief),
        Status::Queued | Status::Running | Status::Waiting => row("answer").at(Detail::Full),
    }
}

fn change_rows(changes: &Changes, status: Status) -> Vec<Row> {
    if status == Status::Imported || (!status.is_final() && changes.is_empty()) {
        return Vec::new();
    }
    let summary = Row::spans("changed", [Span::Link { text: changes.summary(), section: "changes" }]);
    let mut rows = vec![if changes.is_empty() { summary } else { summary.at(Detail::Brief) }];
    rows.extend(changes.files.iter().take(MAX_FILES).map(file_row));
    if changes.files.len() > MAX_FILES {
        let more = grouped((changes.files.len() - MAX_FILES) as u64);
        rows.push(Row::line("changed", &format!("and {more} more")).toned(Tone::Quiet).at(Detail::Full));
    }
    if !changes.ignored.is_empty() {
        let ignored = [
            Span::Toned(Tone::Quiet, "ignored by git: ".to_owned()),
            text(one_line(&changes.ignored.join(", "), 200)),
        ];
        rows.push(Row::spans("changed", ignored).at(Detail::Full));
    }
    if !changes.ignored_deleted.is_empty() {
        let deleted =
            format!("deleted, and ignored by git: {}", one_line(&changes.ignored_deleted.join(", "), 200));
        rows.push(Row::line("changed", &deleted).toned(Tone::Warn).at(Detail::Brief));
    }
    rows
}

fn file_row(file: &FileChange) -> Row {
    let (tone, letter) = match file.status {
        FileStatus::Added => (Tone::Good, "A"),
        FileStatus::Modified => (Tone::Warn, "M"),
        FileStatus::Deleted => (Tone::Bad, "D"),
    };
    let mut spans =
        vec![Span::Toned(tone, letter.to_owned()), text(" "), Span::Code(one_line(&file.path, 200))];
    if let (Some(added), Some(removed)) = (file.added, file.removed) {
        spans.push(Span::Toned(Tone::Quiet, format!(" +{added} −{removed}")));
    }
    Row::spans("changed", spans).at(Detail::Full)
}

fn tool_row(ToolCounts { calls, failed, denied }: ToolCounts) -> Option<Row> {
    let mut parts = Vec::new();
    if calls > 0 {
        parts.push(text(counted(calls, "call")));
    }
    for (count, what, tone) in [(failed, "failed", Tone::Warn), (denied, "denied", Tone::Bad)] {
        if count > 0 {
            parts.push(Span::Toned(tone, format!("{count} {what}")));
        }
    }
    if parts.is_empty() { None } else { Some(Row::spans("tools", with_commas(parts))) }
}

/// `repeated` is there only in a full receipt.
fn repeat_rows(earlier: &[CycleId], repeated: Option<&Repeated>) -> Vec<Row> {
    let times = match repeated {
        Some(repeated) => format!("{} times, for {}", repeated.times, repeated.cost_text()),
        None if earlier.is_empty() => return Vec::new(),
        None => format!("{} times", earlier.len() + 1),
    };
    let mut spans =
        vec![Span::Toned(Tone::Warn, format!("it has failed this way {times}")), text("; earlier: ")];
    spans.extend(with_commas(earlier.iter().rev().take(MAX_EARLIER_FAILURES).copied().map(Span::Cycle)));
    let mut rows = vec![Row::spans("repeats", spans).at(Detail::Brief)];
    if let Some(Repeated { changed, .. }) = repeated {
        let tried =
            if changed.is_empty() { "nothing was changed in between" } else { "changed to no effect:" };
        rows.push(Row::line("repeats", tried));
        for difference in changed {
            rows.push(Row::spans("repeats", [text("  "), Span::Code(difference.text())]));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const OTHER: &str = "01KFRJ9ZQ0ABCDEFGHJKAAAAAA";

    /// A cycle that completed and did nothing, but for these fields.
    fn receipt(fields: &Value) -> Receipt {
        let mut receipt = json!({
            "id": "01KFRJ9ZQ0ABCDEFGHJKMNPQRS", "status": "completed", "verified": false, "agent": "codex", "driver": "codex",
            "host": "h", "requested_by": "me", "trace_id": "0".repeat(32), "root_span_id": "0".repeat(16),
            "queued_at": "2026-01-24T09:30:00Z", "prompt": "Fix it", "changes": {}, "checks": [], "fixes": 0, "tools": {},
            "config": {"requested": {"sandbox": "read-only", "network": false, "add_dirs": [], "cwd": "/x", "approvals": "deny"}},
            "approvals": {}, "usage": {"calls": 0}, "unpriced_calls": 0, "usage_complete": true, "warnings": [], "repeats": [],
        });
        receipt.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(receipt).unwrap()
    }

    fn described(row: &Row) -> String {
        let content = match &row.content {
            Content::Spans(spans) => spans.iter().map(Span::text).collect(),
            Content::Markdown(source) => format!("<{source}>"),
            Content::Children(children) => format!("<{} children>", children.len()),
        };
        let urgent = if row.urgent { " urgent" } else { "" };
        format!("{:?} {}{urgent} | {} | {content}", row.detail, row.tone, row.label)
    }

    #[test]
    fn each_field_adds_its_rows() {
        let plain = receipt(&json!({})).rows(Detail::Full);
        assert_eq!(
            Vec::from_iter(plain.iter().map(described)),
            [
                "Full plain | task | Fix it",
                "Normal plain | changed | nothing",
                "Normal plain | cycle | 01KFRJ9ZQ0ABCDEFGHJKMNPQRS"
            ]
        );
        let cases: &[(Value, &[&str])] = &[
            (json!({"answer": "**Done**"}), &["Brief plain | answer | <**Done**>"]),
            (
                json!({"status": "failed", "error": "a\u{1b}[2J\nb", "hint": "Try `x`.", "answer": "Done"}),
                &[
                    "Brief plain urgent | why | a\nb",
                    "Brief warn | it said | <Done>",
                    "Brief plain urgent | next | Try `x`.",
                ],
            ),
            (
                json!({"status": "queued", "waiting_for": {"kind": "folder", "message": "another cycle is writing in /x"}}),
                &[
                    "Normal plain | waiting | another cycle is writing in /x",
                    "Full plain | next | spine wait MNPQRS",
                ],
            ),
            (
                json!({"status": "waiting", "approvals": {"pending": [{"approval_id": "1", "action": "rm\u{1b}[8m x"}]}}),
                &[
                    "Full plain | asks | rm\\u{1b}[8m x",
                    "Full plain | next | spine approve MNPQRS, or spine deny MNPQRS",
                ],
            ),
            (
                json!({"after": [OTHER, OTHER], "from": "main", "parent": OTHER}),
                &[
                    "Normal plain | after | AAAAAA, AAAAAA",
                    "Normal plain | from | main",
                    "Normal plain | parent | AAAAAA",
                ],
            ),
            (
                json!({"changes": {"files": [{"path": "a", "status": "added", "added": 2, "removed": 0}], "ignored": ["b/"]}, "merge": "git merge b"}),
                &[
                    "Brief plain | changed | 1 file, +2 −0",
                    "Full plain | changed | A a +2 −0",
                    "Full plain | changed | ignored by git: b/",
                    "Brief plain | merge | spine merge MNPQRS",
                    "Full plain | next | spine diff MNPQRS",
                ],
            ),
            (
                json!({"checks": [{"command": "make", "passed": false, "exit_code": 2, "duration_ms": 400}], "fixes": 1}),
                &[
                    "Normal plain | checks | ✗ make (0.4s, exit 2, outside the sandbox)",
                    "Normal quiet | checks | after 1 trip back to the agent",
                ],
            ),
            (json!({"tools": {"calls": 3, "denied": 1}}), &["Normal plain | tools | 3 calls, 1 denied"]),
            (
                json!({"enforced_by": "bubblewrap", "approvals": {"allowed": 1}}),
                &[
                    "Normal plain | sandbox | enforced by bubblewrap, no network, 1 approved action let past it",
                ],
            ),
            (
                json!({"usage": {"calls": 1, "input": 1000}, "unpriced_calls": 1, "usage_complete": false}),
                &[
                    "Normal warn | usage | 1 model call, 1,000 in (0 cached), 0 out, no price is known for 1 call",
                    "Normal warn | usage | a call may have gone unreported, so the true cost may be higher",
                ],
            ),
            (
                json!({"tree": {"usage": {"calls": 1}, "cost_usd": 2, "unpriced_calls": 0, "children": []}, "cost_usd": 1}),
                &[
                    "Normal plain | children | $2.00 with this cycle's own $1.00",
                    "Normal plain | children | <0 children>",
                ],
            ),
            (
                json!({"repeats": [OTHER]}),
                &["Brief plain | repeats | it has failed this way 2 times; earlier: AAAAAA"],
            ),
            (
                json!({"repeats": [OTHER], "repeated": {"times": 2, "cost_usd": 1, "changed": [{"key": "effort", "values": [null, "low"]}]}}),
                &[
                    "Brief plain | repeats | it has failed this way 2 times, for $1.00; earlier: AAAAAA",
                    "Normal plain | repeats | changed to no effect:",
                    "Normal plain | repeats |   effort: unset → low",
                ],
            ),
            (json!({"warnings": ["too\nlate"]}), &["Brief warn | warning | too late"]),
        ];
        for (fields, expected) in cases {
            let rows = receipt(fields).rows(Detail::Full);
            let added = rows.iter().filter(|row| !plain.contains(row));
            assert_eq!(Vec::from_iter(added.map(described)), *expected, "{fields}");
        }
    }

    #[test]
    fn less_detail_gives_fewer_rows() {
        let receipt = receipt(&json!({"warnings": ["w"]}));
        let labels = |detail| Vec::from_iter(receipt.rows(detail).iter().map(|row| row.label));
        assert_eq!(labels(Detail::Brief), ["warning"]);
        assert_eq!(labels(Detail::Normal), ["changed", "warning", "cycle"]);
    }
}
