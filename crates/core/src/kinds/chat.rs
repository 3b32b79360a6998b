//! What is said in chats, what is asked of a bot, and what a bot owes a chat.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{CycleId, Error, EventId, Fact, Payload, Time, TraceId, serde_as_text, text::one_line, words};

macro_rules! number_id {
    ($($name:ident),+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

number_id!(ChatId, UserId, MessageId, TopicId);

impl ChatId {
    /// Supergroups and channels count down from here.
    pub const SUPERGROUPS: i64 = -1_000_000_000_000;

    pub fn is_direct(self) -> bool {
        self.0 > 0
    }

    /// Elsewhere each account numbers the messages for itself.
    pub fn shares_message_ids(self) -> bool {
        self.0 < Self::SUPERGROUPS
    }

    /// The trace of its messages. A person's chats with different accounts all have that person's id.
    pub fn trace(self, seen_by: UserId) -> TraceId {
        let party = if self.is_direct() { seen_by.to_string() } else { String::new() };
        TraceId::of_key(&["chat", &self.to_string(), &party])
    }
}

impl UserId {
    /// The name under which this person's acts and spend are recorded.
    pub fn requester(self) -> String {
        format!("telegram:{self}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub chat: ChatId,
    pub topic: Option<TopicId>,
}

/// `BOT`, `BOT:CHAT` or `BOT:CHAT:TOPIC`. Without a chat, it is the bot's first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// Its name in the config.
    pub bot: String,
    pub place: Option<Place>,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.bot)?;
        let numbers =
            self.place.iter().flat_map(|place| [Some(place.chat.0), place.topic.map(|topic| topic.0)]);
        numbers.flatten().try_for_each(|number| write!(f, ":{number}"))
    }
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parts = text.trim().split(':');
        let bot = parts.next().unwrap_or_default().to_owned();
        let place = match parts.map(str::parse).collect::<Result<Vec<i64>, _>>().as_deref() {
            Ok([]) => None,
            Ok([chat]) => Some(Place { chat: ChatId(*chat), topic: None }),
            Ok([chat, topic]) => Some(Place { chat: ChatId(*chat), topic: Some(TopicId(*topic)) }),
            _ => {
                return Err(Error::new(format!(
                    "`{}` is not BOT, BOT:CHAT or BOT:CHAT:TOPIC",
                    one_line(text, 60)
                )));
            }
        };
        Ok(Self { bot, place })
    }
}

serde_as_text!(Destination);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Speaker {
    pub id: UserId,
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bot: bool,
}

/// A message that a bot heard, or that an export holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatReceived {
    #[serde(flatten)]
    pub place: Place,
    pub title: Option<String>,
    pub message_id: MessageId,
    pub from: Speaker,
    pub text: String,
    /// `photo`, `voice`, `document` and so on.
    pub media: Option<String>,
    pub reply_to: Option<MessageId>,
    /// The bot that heard it first. For an export, the other party of a direct chat, or else 0.
    pub seen_by: UserId,
}

impl ChatReceived {
    /// One message is one fact, whichever bot or export saw it. Where ids are not shared it is known by its
    /// content, and `repeat` tells like messages of one second apart.
    pub fn into_fact(self, at: Time, repeat: usize) -> Fact {
        let (chat, trace) = (self.place.chat, self.place.chat.trace(self.seen_by));
        let which = match chat.shares_message_ids() {
            true => self.message_id.to_string(),
            false => format!("{} {repeat} {}", self.from.id, self.text),
        };
        Fact::apart(
            EventId::derive(at, &[Self::KIND.as_bytes(), &trace.0, which.as_bytes()]),
            at,
            &self.into(),
        )
        .on(trace)
    }
}

words! {
    Media { Voice = "voice", Photo = "photo", File = "file" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub media: Media,
    pub file_id: String,
    pub name: Option<String>,
    pub bytes: Option<u64>,
}

/// An operator's message to a bot. It is stored before Telegram is told that it arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatAsked {
    pub bot: String,
    #[serde(flatten)]
    pub place: Place,
    pub message_id: MessageId,
    /// Its `chat.received`.
    pub message: EventId,
    pub from: Speaker,
    pub text: String,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// Photos that were sent together share this.
    pub album: Option<String>,
    pub reply_to: Option<MessageId>,
    /// What it replies to or forwards, with its speaker's name.
    pub quoted: Option<String>,
}

/// What came of a `chat.asked`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatHandled {
    pub asked: EventId,
    /// The cycle that it started or steered.
    pub cycle: Option<CycleId>,
    pub error: Option<String>,
}

/// On a cycle's trace: a chat is to be shown its progress, and get its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatWatches {
    pub to: Destination,
    pub reply_to: Option<MessageId>,
    /// The transcript of the voice note that started it.
    pub heard: Option<String>,
}

impl ChatWatches {
    pub fn into_fact(self, cycle: CycleId, at: Time) -> Fact {
        Fact::once(cycle, &self.to.to_string(), at, &self.into())
    }
}

/// A message that a bot is to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatDue {
    pub to: Destination,
    pub reply_to: Option<MessageId>,
    pub markdown: String,
}

impl ChatDue {
    /// The one message that the event `cause` calls for.
    pub fn because(
        cause: EventId,
        at: Time,
        to: Destination,
        reply_to: Option<MessageId>,
        markdown: String,
    ) -> Fact {
        Fact::apart(cause.derived(Self::KIND), at, &Payload::from(Self { to, reply_to, markdown }))
    }
}

words! {
    Role { Progress = "progress", Approval = "approval", Answer = "answer", Notice = "notice" }
}

/// A message that a bot sent. Its id derives from the message's, so that a reply finds its cycle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatSent {
    #[serde(flatten)]
    pub place: Place,
    pub message_id: MessageId,
    pub from: Speaker,
    pub role: Role,
    pub cycle: Option<CycleId>,
    pub text: String,
}

/// One thing that was owed is settled. Its id derives from what was owed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatDelivered {
    pub bot: String,
    pub chat: ChatId,
    pub message_id: Option<MessageId>,
    /// Why Telegram will never take it.
    pub error: Option<String>,
}

/// A bot owes nothing for the events up to here, so it need not read them again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatSettled {
    pub bot: String,
    /// An id and not a `seq`, which a copy of the timeline may change.
    pub through: Option<EventId>,
}

words! {
    /// Which of the cycles that were started elsewhere a bot reports.
    Notify { None = "none", Failed = "failed", All = "all" }
}

/// A bot first ran with this setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatNotifySet {
    pub bot: String,
    pub notify: Notify,
}

/// A group became a supergroup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatMoved {
    pub from: ChatId,
    pub to: ChatId,
}
