//! The rows of a job's receipt, made once for every view.

use crate::{
    Reason,
    evidence_rows::evidence_rows,
    grade::Grade,
    job::{JobStatus, Verdict},
    job_receipt::{Attempt, JobReceipt},
    provider_rows::question_rows,
    row::{Content, Detail, Row, Span, text, with_commas},
    text::{counted, exposed, one_line, printable},
    tone::Tone,
    usage_rows::usage_rows,
    waiting::WaitKind,
};

const MAX_FINDINGS: usize = 20;

impl JobReceipt {
    pub fn rows(&self, detail: Detail) -> Vec<Row> {
        let mut rows = vec![Row::line("task", &self.title()).at(Detail::Full)];
        if let Some(error) = &self.error {
            rows.push(Row::spans("why", [Span::Message(printable(error))]).at(Detail::Brief).urgent());
        }
        if let Some(why) = &self.waiting_for {
            rows.push(Row::spans("waiting", [Span::Message(one_line(&why.message, 600))]).at(Detail::Brief));
        }
        if let Some(plan) = self.plan.as_ref().filter(|_| self.attempts.is_empty()) {
            rows.push(Row::new("plan", Content::Markdown(plan.clone())).at(Detail::Brief));
        }
        for request in &self.approvals {
            rows.push(Row::spans("asks", [Span::Code(exposed(&request.action))]).at(Detail::Full));
        }
        rows.extend(
            self.questions.iter().flat_map(|question| question_rows(question, crate::Status::Waiting)),
        );
        rows.extend(
            self.evidence.iter().filter(|evidence| evidence.grade != Grade::Failed).flat_map(evidence_rows),
        );
        rows.extend(self.review_rows());
        rows.extend(self.change_row());
        if let Some(pull_request) = &self.pull_request {
            rows.push(Row::line("forge", &pull_request.url).at(Detail::Brief));
        }
        if self.attempts.len() > 1 {
            rows.extend(self.attempts.iter().map(attempt_row));
        }
        for step in &self.cycles {
            let line = format!(
                " {} · {} · {} · {}",
                step.role,
                one_line(&step.agent, 40),
                step.outcome,
                step.spend.cost_text()
            );
            rows.push(Row::spans("steps", [Span::Cycle(step.id), text(line)]));
        }
        rows.extend(usage_rows(self.spend, &[]));
        rows.extend(
            self.warnings
                .iter()
                .map(|warning| Row::line("warning", warning).toned(Tone::Warn).at(Detail::Brief)),
        );
        if !self.labels.is_empty() {
            rows.push(Row::line("labels", &self.labels.join(", ")));
        }
        if !self.after.is_empty() {
            rows.push(Row::spans(
                "after",
                with_commas(self.after.iter().map(|job| Span::Cycle(job.as_cycle()))),
            ));
        }
        rows.push(Row::spans("job", [Span::Code(self.id.to_string())]));
        if let Some(hint) = &self.hint {
            rows.push(Row::spans("next", [Span::Message(printable(hint))]).at(Detail::Full));
        } else if let Some(command) = self.next_command() {
            rows.push(Row::line("next", &command).at(Detail::Full));
        }
        rows.retain(|row| row.detail <= detail);
        rows
    }

    pub fn next_command(&self) -> Option<String> {
        let id = self.id.short();
        Some(match (self.status, self.reason, self.waiting_for.as_ref().map(|why| why.kind)) {
            (JobStatus::Merged | JobStatus::Discarded, ..) => return None,
            (JobStatus::Ready, ..) if self.grade() == Grade::Edited => format!("spine diff {id} --guarded"),
            (JobStatus::Ready, ..) => format!("spine merge {id}"),
            (_, Some(Reason::Conflict | Reason::MergeCheckFailed), _) => format!("spine merge {id} --fix 2"),
            (_, Some(Reason::NoChange), _) => format!("spine discard {id}"),
            (_, Some(Reason::ReviewRejected), _)
                if self.review.as_ref().is_some_and(|review| review.verdict == Verdict::Unreadable) =>
            {
                format!("spine retry {id}")
            }
            (_, Some(Reason::ReviewRejected | Reason::Declined | Reason::CheckFailed), _) => {
                format!("spine continue {id} TEXT")
            }
            (JobStatus::Failed | JobStatus::Cancelled, ..) => format!("spine retry {id}"),
            (.., Some(WaitKind::Answer)) => format!("spine answer {id} TEXT"),
            (.., Some(WaitKind::Approval | WaitKind::Plan)) => format!("spine approve {id}"),
            (.., Some(WaitKind::Branch)) => "spine check --worktree".to_owned(),
            (.., Some(WaitKind::Forge)) => "spine doctor".to_owned(),
            _ => format!("spine wait {id}"),
        })
    }

    fn review_rows(&self) -> Vec<Row> {
        let Some(review) = &self.review else { return Vec::new() };
        let after = if self.revisions > 0 {
            format!(", after {}", counted(self.revisions as u64, "revision"))
        } else {
            String::new()
        };
        let tone = if review.verdict == Verdict::Ship { Tone::Plain } else { Tone::Warn };
        let mut rows = vec![Row::line("review", &format!("{}{after}", review.verdict)).toned(tone)];
        rows.extend(
            review
                .findings
                .iter()
                .take(MAX_FINDINGS)
                .map(|finding| Row::line("review", &finding.to_string())),
        );
        if review.findings.len() > MAX_FINDINGS {
            rows.push(Row::line("review", &format!("and {} more", review.findings.len() - MAX_FINDINGS)));
        }
        rows.into_iter().map(|row| row.at(Detail::Brief)).collect()
    }

    fn change_row(&self) -> Option<Row> {
        let commit = self.commit.as_ref().filter(|_| !self.changes.files.is_empty())?;
        let (summary, into) =
            (Span::Link { text: self.changes.summary(), section: "changes" }, one_line(&self.into, 80));
        let (label, rest) = match self.status {
            JobStatus::Merged => {
                let checked = if self.grade() == Grade::None { "" } else { ", checked there" };
                let by = self
                    .merged_by
                    .as_ref()
                    .map(|by| format!(", by {}", one_line(by, 80)))
                    .unwrap_or_default();
                ("merged", format!(", into {into} as {commit:.7}{checked}{by}"))
            }
            _ => ("changed", format!(", as {commit:.7}, for {into}")),
        };
        Some(Row::spans(label, [summary, text(rest)]).at(Detail::Brief))
    }
}

fn attempt_row(attempt: &Attempt) -> Row {
    let parts = [
        Some(one_line(&attempt.agent, 40)),
        Some(attempt.outcome.clone()),
        attempt.verdict.map(|verdict| verdict.to_string()),
        attempt.lines.map(|lines| counted(lines, "line")),
        Some(attempt.spend.cost_text()),
        attempt.chosen.then(|| "chosen".to_owned()),
    ];
    let line = format!(" {}", Vec::from_iter(parts.into_iter().flatten()).join(" · "));
    Row::spans("attempts", [Span::Cycle(attempt.cycle), text(line)])
}
