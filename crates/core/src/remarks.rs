//! A receipt's sentences, which every front door shows. They are plain text, which a page must still escape.

use std::time::Duration;

use crate::{
    DriverKind, Reason, Receipt, Status, Time,
    kinds::CheckResult,
    reading::Tone,
    text::{compact, counted, grouped, one_line},
    time::brief,
};

pub type Remark = (Tone, String);

impl Status {
    /// The one word that says most about how a cycle stands.
    pub fn word(self, reason: Option<Reason>, verified: bool) -> &'static str {
        match reason {
            Some(reason) => reason.as_str(),
            None if verified && self == Self::Completed => "verified",
            None => self.as_str(),
        }
    }

    pub fn mark(self) -> char {
        match self {
            Self::Queued => '○',
            Self::Running | Self::Waiting => '●',
            Self::Completed => '✓',
            Self::Failed => '✗',
            Self::Cancelled => '–',
            Self::Imported => '↓',
        }
    }
}

impl Receipt {
    /// The prompt, without what it quotes for context.
    pub fn task(&self) -> &str {
        crate::text::task(&self.prompt)
    }

    /// Time, tokens and dollars: `4m12s · 312k tokens · $1.94`.
    pub fn figures(&self, now: Time) -> String {
        let tokens = compact(self.spend.usage.tokens.total());
        format!("{} · {tokens} tokens · {}", brief(self.elapsed(now)), self.spend.cost_text())
    }

    /// `0.4s, exit 1, outside the sandbox`.
    pub fn check_remark(&self, result: &CheckResult) -> String {
        let end = match result.exit_code {
            Some(0) => String::new(),
            Some(code) => format!(", exit {code}"),
            None => ", stopped".to_owned(),
        };
        let unconfined = self.config.requested.sandbox.confines() && result.enforced_by.is_none();
        let place = if unconfined { ", outside the sandbox" } else { "" };
        format!("{}{end}{place}", brief(Duration::from_millis(result.duration_ms)))
    }

    /// The count of calls, then of those that went wrong.
    pub fn tool_remarks(&self) -> Vec<Remark> {
        let tools = self.tools;
        let troubles = [(tools.failed, "failed", Tone::Warn), (tools.denied, "denied", Tone::Bad)];
        let troubles = troubles.into_iter().filter(|(count, ..)| *count > 0);
        let calls = (tools.calls > 0).then(|| (Tone::Plain, counted(tools.calls, "call")));
        calls
            .into_iter()
            .chain(troubles.map(|(count, what, tone)| (tone, format!("{count} {what}"))))
            .collect()
    }

    pub fn sandbox_remark(&self) -> Option<Remark> {
        let (requested, effective) = (&self.config.requested, self.sandbox_text());
        if effective != requested.sandbox.as_str() {
            return Some((
                Tone::Bad,
                format!("requested {}, got {}", requested.sandbox, one_line(effective, 40)),
            ));
        }
        let mut parts = vec![format!("enforced by {}", self.enforced_by.as_ref()?)];
        parts.push(if requested.network { "network on" } else { "no network" }.to_owned());
        parts.extend(requested.add_dirs.iter().map(|dir| format!("may write to {}", dir.display())));
        // An ACP agent's approvals are its own affair, inside the sandbox.
        let approved = if self.driver == DriverKind::Acp { 0 } else { self.approvals.allowed };
        parts.extend((approved > 0).then(|| format!("{} let past it", counted(approved, "approved action"))));
        Some((Tone::Plain, one_line(&parts.join(", "), 400)))
    }

    pub fn usage_remarks(&self) -> Vec<Remark> {
        let (spend, tokens) = (self.spend, self.spend.usage.tokens);
        let mut remarks = Vec::new();
        if spend.usage.calls > 0 {
            let (tone, cost) = match spend.unpriced_calls {
                0 => (Tone::Plain, format!("about {} at list prices", spend.priced())),
                unpriced => (Tone::Warn, format!("no price is known for {}", counted(unpriced, "call"))),
            };
            let [prompt, cached, output] = [tokens.prompt(), tokens.cache_read, tokens.output].map(grouped);
            let calls = counted(spend.usage.calls, "model call");
            remarks.push((tone, format!("{calls}, {prompt} in ({cached} cached), {output} out, {cost}")));
        }
        if self.status.is_final() && !self.usage_complete {
            let doubt = "a call may have gone unreported, so the true cost may be higher";
            remarks.push((Tone::Warn, doubt.to_owned()));
        }
        remarks
    }
}
