//! The formats that can be imported, told apart by content.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{
    CycleId, EventId, Fact, Payload, SpanId,
    event::BLOBS_KEY,
    kinds::{
        ChatReceived, ChatSent, CycleQueued, Pruned, TokenIssued, TokenRevoked, WorkerHeartbeat, WorkerJoined,
    },
};

use super::record::{Record, is_from_a_log};
use crate::{
    Origin, chat, json,
    otlp::{self, Refusal},
    sources::{Entry, Log, Sample, Unread},
};

/// A file's format, with the state that its decoder keeps from line to line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Format {
    Log(Log),
    Otlp,
    /// Telegram Desktop's `result.json`.
    Telegram,
    /// The output of `spine events --json --full`.
    Export,
}

/// What has been decoded and not yet sent to the committer.
pub struct Decoded {
    pub entries: Vec<Entry>,
    facts: Vec<Fact>,
    /// OTLP requests as they were read, if they are for a server to decode.
    requests: Option<Vec<Value>>,
}

/// Why a record, or a part of one, was left out.
pub struct Flaw {
    pub message: String,
    /// Where in the record, from 0, if that spans lines.
    pub line: u64,
    /// Whether more bytes could yet make it whole.
    pub cut_short: bool,
}

impl From<String> for Flaw {
    fn from(message: String) -> Self {
        Self { message, line: 0, cut_short: false }
    }
}

impl From<serde_json::Error> for Flaw {
    fn from(cause: serde_json::Error) -> Self {
        Self {
            message: json::complaint(&cause),
            line: cause.line().saturating_sub(1) as u64,
            cut_short: cause.is_eof(),
        }
    }
}

impl From<Unread> for Flaw {
    fn from(cause: Unread) -> Self {
        match cause {
            Unread::Json(cause) => cause.into(),
            Unread::Lacks(field) => format!("it has no `{field}`").into(),
            Unread::Foreign => "it is of another format".to_owned().into(),
            Unread::Damaged(cause) => format!("it cannot be decompressed: {cause}").into(),
        }
    }
}

impl Format {
    pub fn of(record: &Value, path: &Path) -> Option<Self> {
        let is_event =
            ["id", "at", "kind"].iter().all(|key| record[key].is_string()) && record["data"].is_object();
        match otlp::signal_of(record) {
            Some(_) => Some(Self::Otlp),
            None if is_event => Some(Self::Export),
            None => Log::of(Sample::Record(record, path), path).map(Self::Log),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Log(log) => log.agent(),
            Self::Otlp => "otlp",
            Self::Telegram => "telegram",
            Self::Export => "spine",
        }
    }

    pub fn read(&mut self, record: &[u8], path: &Path, decoded: &mut Decoded) -> Result<(), Flaw> {
        match self {
            Self::Log(log) => {
                json::check_count(record)?;
                let mut read = |bytes: &[u8]| log.read_record(bytes, path, &mut decoded.entries);
                let read = match read(record) {
                    Err(Unread::Json(cause)) => {
                        json::mend(record).map_or(Err(cause.into()), |mended| read(&mended))
                    }
                    read => read,
                };
                read.map_err(Flaw::from)
            }
            Self::Otlp => {
                let read = json::parse(record)?;
                if let Some(requests) = &mut decoded.requests {
                    requests.push(read.clone());
                }
                request(read, &mut decoded.facts)
            }
            Self::Telegram => match chat::read(record, &mut decoded.facts)? {
                0 => Ok(()),
                unread => Err(format!("{unread} of its messages: they have no id or no date").into()),
            },
            Self::Export => exported(json::parse(record)?, &mut decoded.facts),
        }
    }
}

pub fn request(request: Value, facts: &mut Vec<Fact>) -> Result<(), Flaw> {
    let Some(signal) = otlp::signal_of(&request).filter(|signal| *signal != otlp::Signal::Metrics) else {
        return Ok(());
    };
    let export = otlp::decode_json(signal, request, spine_timeline::now());
    let export = export.map_err(|(Refusal::Malformed(message) | Refusal::TooLarge(message))| message)?;
    facts.extend(export.facts);
    if export.rejected > 0 {
        Err(format!("{} of its records: {}", export.rejected, export.reason).into())
    } else {
        Ok(())
    }
}

fn exported(event: Value, facts: &mut Vec<Fact>) -> Result<(), Flaw> {
    let mut fact: Fact =
        serde_json::from_value(event).map_err(|cause| format!("it is not an event: {cause}"))?;
    if fact.data.contains_key(BLOBS_KEY) {
        return Err("it holds only previews of its large values; export with `spine events --json --full`"
            .to_owned()
            .into());
    }
    // A file must not be able to let anyone in, to pose as a worker, or to make imports leave things out.
    let unsafe_kinds =
        [TokenIssued::KIND, TokenRevoked::KIND, WorkerJoined::KIND, WorkerHeartbeat::KIND, Pruned::KIND];
    // Nor may it make a bot run a task, send a message, or listen to another chat.
    let moves_a_bot =
        fact.kind.starts_with("chat.") && ![ChatReceived::KIND, ChatSent::KIND].contains(&fact.kind.as_str());
    if !unsafe_kinds.contains(&fact.kind.as_str()) && !moves_a_bot {
        // Nor may it give a worker a task.
        if fact.kind == CycleQueued::KIND {
            fact.data.retain(|key, _| key != "on" && key != "request");
        }
        facts.push(fact);
    }
    Ok(())
}

impl Decoded {
    pub fn new(relayed: bool) -> Self {
        let requests = if relayed { Some(Vec::new()) } else { None };
        Self { entries: Vec::new(), facts: Vec::new(), requests }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.facts.is_empty()
    }

    /// What a server is to be sent, not yet redacted.
    pub fn take_records(&mut self) -> impl Iterator<Item = Record> {
        self.facts.clear();
        let requests = self.requests.iter_mut().flat_map(|requests| requests.drain(..));
        let logs = self.entries.drain(..).filter(|entry| is_from_a_log(&entry.payload));
        let log = |Entry { session, at, which, payload }| Record::Log {
            session,
            at,
            which,
            kind: payload.kind().to_owned(),
            data: payload.to_data(),
        };
        logs.map(log)
            .chain(requests.filter_map(|request| serde_json::from_value(request).ok().map(Record::Otlp)))
    }

    pub fn take(&mut self, origin: &Origin) -> impl Iterator<Item = Fact> {
        let mut facts = FactMaker::new(origin);
        self.entries.drain(..).map(move |entry| facts.of(entry)).chain(self.facts.drain(..))
    }
}

/// Makes entries into facts. It keeps the ids of the last one's session, since each is a hash.
pub struct FactMaker<'a> {
    origin: &'a Origin,
    last: Option<(String, CycleId, SpanId)>,
}

impl<'a> FactMaker<'a> {
    pub fn new(origin: &'a Origin) -> Self {
        Self { origin, last: None }
    }

    pub fn of(&mut self, Entry { session, at, which, mut payload }: Entry) -> Fact {
        self.last.take_if(|(last, ..)| *last != session);
        let (origin, &mut (_, cycle, root)) = (
            self.origin,
            self.last.get_or_insert_with(|| {
                let cycle = CycleId::of_session(&session);
                (session.clone(), cycle, cycle.root_span())
            }),
        );
        let tool = match &mut payload {
            Payload::SessionImported(head) => {
                (head.host, head.requested_by) = (origin.host.clone(), origin.requested_by.clone());
                None
            }
            Payload::ToolStarted(tool) => Some(cycle.span("tool", &tool.tool_use_id)),
            Payload::ToolCompleted(tool) => Some(cycle.span("tool", &tool.tool_use_id)),
            _ => None,
        };
        Fact {
            id: EventId::derive(at, &[payload.kind(), &session, &which].map(str::as_bytes)),
            at,
            kind: payload.kind().to_owned(),
            trace_id: Some(cycle.trace()),
            span_id: tool.or(Some(root)),
            parent_id: tool.map(|_| root),
            data: payload.to_data(),
        }
    }
}
