//! One conversation of a log, and the entries that its records become. Sources share this, and so only read fields.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{
    DriverKind, Payload, Time, Tokens,
    kinds::{
        Extent, Fork, Level, LlmReported, MessageReceived, MessageSent, Purpose, SessionImported,
        ToolCompleted, ToolStarted, ToolStatus,
    },
    text::one_line,
};

use super::{
    Entry,
    values::{self, text},
};

/// Agents' names for the tools that Spine calls `shell` and `edit`.
const SHELLS: &[&str] = &["bash", "exec", "powershell", "run_commands", "run_shell_command", "terminal"];
const EDITORS: &[&str] = &["apply_patch", "create", "editor", "patch", "replace", "write", "write_file"];
/// The arguments that best say what a tool call is for.
const SUMMARIES: &[&str] = &[
    "command",
    "file_path",
    "filePath",
    "path",
    "pattern",
    "url",
    "query",
    "description",
    "task",
    "goal",
    "prompt",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    agent: String,
    /// The session that it is shown under. A subagent's is its parent's.
    pub session: String,
    pub subagent: Option<String>,
    pub forked_from: Option<String>,
    pub cwd: Option<PathBuf>,
    pub version: Option<String>,
    /// For records that name none.
    pub model: Option<String>,
    /// Without it, the session begins with its first entry.
    pub began: Option<Time>,
    headed: bool,
    /// The first and the last time that the model answered in this turn.
    replies: Option<(Time, Time)>,
    has_usage: bool,
}

impl Thread {
    pub fn new(agent: &str, session: String) -> Self {
        Self { agent: agent.to_owned(), session, ..Self::default() }
    }

    /// `id` must be the same in every copy and revision of the record.
    pub fn record<'a>(&'a mut self, id: &'a str, at: Time, entries: &'a mut Vec<Entry>) -> Record<'a> {
        Record {
            subagent: self.subagent.clone(),
            is_copy: false,
            lacks_a_count: false,
            at,
            thread: self,
            id,
            entries,
            texts: 0,
        }
    }

    /// Reports a turn in which the model answered, and no usage was found.
    pub fn check_usage(&self, entries: &mut Vec<Entry>) {
        if let Some(replies) = self.replies.filter(|_| !self.has_usage) {
            let report = LlmReported {
                session_id: Some(self.session.clone()),
                subagent: self.subagent.clone(),
                ..unread_usage(replies.0)
            };
            let which = format!("{} unread", self.subagent.as_deref().unwrap_or_default());
            entries.push(Entry {
                session: self.session.clone(),
                at: replies.1,
                which,
                payload: report.into(),
            });
        }
    }
}

/// Stands for the calls of a turn that began then, until any of them is reported.
pub fn unread_usage(began: Time) -> LlmReported {
    LlmReported {
        source: LlmReported::LOG.to_owned(),
        usage_is_unread: true,
        extent: Some(Extent::Sum),
        began: Some(began),
        ..LlmReported::default()
    }
}

/// Takes what one record says.
pub struct Record<'a> {
    pub at: Time,
    pub subagent: Option<String>,
    /// A fork copied it from its parent. Only its usage is kept, which counts if the parent's log is gone.
    pub is_copy: bool,
    thread: &'a mut Thread,
    id: &'a str,
    entries: &'a mut Vec<Entry>,
    texts: usize,
    lacks_a_count: bool,
}

impl Record<'_> {
    pub fn prompt(&mut self, text: String) {
        if text.is_empty() {
            return;
        }
        if self.subagent == self.thread.subagent {
            self.thread.check_usage(self.entries);
            (self.thread.replies, self.thread.has_usage) = (None, false);
        }
        let purpose = if self.subagent.is_some() { Purpose::Delegate } else { Purpose::User };
        self.add_text(MessageSent { purpose, text }.into());
    }

    /// Text that the agent adds to the conversation in the user's name.
    pub fn aside(&mut self, text: String) {
        self.add_text(Level::Info.notice(text).into());
    }

    pub fn trouble(&mut self, text: String) {
        self.add("trouble", Level::Trouble.notice(text).into());
    }

    pub fn reply(&mut self, text: String) {
        self.say(text, false);
    }

    pub fn thought(&mut self, text: String) {
        self.say(text, true);
    }

    pub fn tool_call(&mut self, id: &Value, name: &Value, input: &Value) {
        let Some((tool_use_id, name)) = text(id).zip(name.as_str()) else { return };
        let name = match name {
            name if SHELLS.contains(&name) => "shell",
            name if EDITORS.contains(&name) => "edit",
            name => name,
        };
        let summary = SUMMARIES.iter().find_map(|key| text(&input[key])).unwrap_or_else(|| input.to_string());
        let tool = ToolStarted {
            tool_use_id: tool_use_id.clone(),
            name: name.to_owned(),
            summary: one_line(&summary, 300),
            input: input.clone(),
            turn_id: None,
            subagent: self.subagent.clone(),
        };
        self.note_reply();
        self.add(&tool_use_id, tool.into());
    }

    pub fn tool_result(&mut self, id: &Value, failed: bool, exit_code: Option<i64>, output: String) {
        let Some(tool_use_id) = text(id) else { return };
        let status = if failed || exit_code.is_some_and(|code| code != 0) {
            ToolStatus::Failed
        } else {
            ToolStatus::Ok
        };
        self.add(&tool_use_id.clone(), ToolCompleted { tool_use_id, status, exit_code, output }.into());
    }

    /// Says that this turn's usage is elsewhere, or that there was none.
    pub fn needs_no_usage(&mut self) {
        self.thread.has_usage = true;
    }

    /// As [`values::tokens`]. With only one of input and output, the next call is marked as unread.
    pub fn tokens(&mut self, usage: &Value, names: [&str; 5]) -> Option<Tokens> {
        self.lacks_a_count = [names[0], names[3]].iter().any(|name| values::count(&usage[name]).is_none());
        values::tokens(usage, names)
    }

    pub fn call(&mut self, call: LlmReported) {
        self.thread.has_usage = true;
        if call.usage.total() == 0 {
            return;
        }
        // The parent's name is not needed, since a copy has its original's id.
        let fork = Fork { session_id: self.thread.forked_from.clone().unwrap_or_default(), at: self.at };
        let call = LlmReported {
            source: LlmReported::LOG.to_owned(),
            session_id: call.session_id.or_else(|| Some(self.thread.session.clone())),
            subagent: self.subagent.clone(),
            usage_is_unread: self.lacks_a_count,
            forked_from: if self.is_copy { Some(fork) } else { None },
            ..call
        };
        self.add(
            &format!("{} {}", call.model.as_deref().unwrap_or_default(), call.usage.total()),
            call.into(),
        );
    }

    /// For a subagent whose records lie among its parent's.
    pub fn begin_subagent(&mut self) {
        let head = self.head(self.subagent.clone());
        self.add("", head);
    }

    fn say(&mut self, text: String, reasoning: bool) {
        if !text.trim().is_empty() {
            self.note_reply();
            self.add_text(
                MessageReceived { text, reasoning, turn_id: None, subagent: self.subagent.clone() }.into(),
            );
        }
    }

    fn note_reply(&mut self) {
        if !self.is_copy {
            self.thread.replies = Some((self.thread.replies.map_or(self.at, |(first, _)| first), self.at));
        }
    }

    fn head(&self, subagent: Option<String>) -> Payload {
        let thread = &self.thread;
        let head = SessionImported {
            agent: Some(thread.agent.clone()),
            driver: DriverKind::Acp,
            session_id: thread.session.clone(),
            forked_from: if subagent.is_none() { thread.forked_from.clone() } else { None },
            subagent,
            cwd: thread.cwd.clone(),
            provider: None,
            version: thread.version.clone(),
            host: String::new(),
            requested_by: String::new(),
        };
        head.into()
    }

    fn add_text(&mut self, payload: Payload) {
        // A revision may put a thought in front of a reply, so the model's texts are not told by their places.
        let part = match &payload {
            Payload::MessageReceived(message) => values::short_hash(message.text.as_bytes()),
            _ => self.texts.to_string(),
        };
        self.texts += 1;
        self.add(&part, payload);
    }

    fn add(&mut self, part: &str, payload: Payload) {
        if self.is_copy && !matches!(payload, Payload::LlmReported(_)) {
            return;
        }
        let (session, own) = (self.thread.session.clone(), self.thread.subagent.clone());
        if (!self.is_copy || self.thread.began.is_some()) && !std::mem::replace(&mut self.thread.headed, true)
        {
            let at = self.thread.began.unwrap_or(self.at);
            let head = Entry {
                session: session.clone(),
                at,
                which: own.clone().unwrap_or_default(),
                payload: self.head(own.clone()),
            };
            self.entries.push(head);
        }
        self.entries.push(Entry {
            session,
            at: self.at,
            which: format!("{} {} {part}", own.unwrap_or_default(), self.id),
            payload,
        });
    }
}
