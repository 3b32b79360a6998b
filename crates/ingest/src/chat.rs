//! Telegram Desktop's `result.json`, of one chat or of a whole account.

use std::collections::HashMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use spine_core::{
    Fact, Time,
    kinds::{ChatId, ChatReceived, MessageId, Place, Speaker, TopicId, UserId},
};

/// Messages are parsed one at a time, so a broken one spoils no other, and memory stays near the file's size.
#[derive(Deserialize)]
struct Chat<'a> {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    id: Value,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Account<'a> {
    #[serde(borrow)]
    chats: List<'a>,
    #[serde(borrow)]
    left_chats: Option<List<'a>>,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    list: Vec<Chat<'a>>,
}

fn chats(record: &[u8]) -> serde_json::Result<Vec<Chat<'_>>> {
    #[derive(Deserialize)]
    struct Probe {
        chats: Option<IgnoredAny>,
    }
    if serde_json::from_slice::<Probe>(record)?.chats.is_none() {
        return Ok(vec![serde_json::from_slice(record)?]);
    }
    let account: Account<'_> = serde_json::from_slice(record)?;
    Ok(account
        .chats
        .list
        .into_iter()
        .chain(account.left_chats.into_iter().flat_map(|left| left.list))
        .collect())
}

/// A truncated export does not parse, so it is recognised by a key that only these exports have.
pub fn recognises(record: &[u8]) -> bool {
    let key = b"\"date_unixtime\":";
    chats(record).map_or_else(
        |cause| !cause.is_data() && record.windows(key.len()).any(|bytes| bytes == key),
        |_| true,
    )
}

/// Adds its messages to `facts`, and returns how many could not be read.
pub fn read(record: &[u8], facts: &mut Vec<Fact>) -> serde_json::Result<usize> {
    let mut unread = 0;
    for chat in chats(record)? {
        let messages =
            || chat.messages.iter().map(|raw| crate::json::parse(raw.get().as_bytes()).unwrap_or_default());
        let Some(mut reader) = number(&chat.id).map(|id| Reader::new(&chat, id, messages())) else {
            unread += chat.messages.len();
            continue;
        };
        for message in messages() {
            match message["type"].as_str() {
                Some("service") if message["action"] == "topic_created" => {
                    reader.topics.extend(number(&message["id"]).map(|id| (id, TopicId(id))))
                }
                Some("service" | "unsupported") => {}
                _ => match reader.fact(&message) {
                    Some(fact) => facts.push(fact),
                    None => unread += 1,
                },
            }
        }
    }
    Ok(unread)
}

/// A whole number, however it was saved.
fn number(value: &Value) -> Option<i64> {
    let float = value.as_f64().filter(|float| float.fract() == 0.0).map(|float| float as i64);
    value.as_i64().or(float).or_else(|| value.as_str()?.trim().parse().ok())
}

/// `user123`, `channel123`, or in old exports a number.
fn sender(message: &Value) -> Option<UserId> {
    let id = &message["from_id"];
    let named = |prefix: &str| id.as_str()?.strip_prefix(prefix)?.parse::<i64>().ok();
    number(id)
        .or_else(|| named("user"))
        .or_else(|| ChatId::SUPERGROUPS.checked_sub(named("channel")?))
        .map(UserId)
}

/// Text is a string, or a list of strings and styled pieces. A rich message's blocks hold more of the same.
fn gather(value: &Value, text: &mut String) {
    match value {
        Value::String(piece) => *text += piece,
        Value::Array(pieces) => {
            for piece in pieces {
                gather(piece, text);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                if key == "text" || value.is_array() || value.is_object() {
                    gather(value, text);
                }
            }
        }
        _ => {}
    }
}

/// A message's text, with what a rich message, poll, checklist, contact or place says. An export and the Bot API name
/// those differently, and both give the same words.
pub fn words(message: &Value) -> String {
    let flat = |value: &Value| {
        let mut text = String::new();
        gather(value, &mut text);
        text
    };
    let either = |value: &'_ Value, keys: &[&str]| {
        keys.iter().find_map(|key| value.get(key)).cloned().unwrap_or_default()
    };
    let mut lines = vec![flat(&message["text"])];
    lines.extend(message["rich_message"]["blocks"].as_array().into_iter().flatten().map(block_text));
    for (label, list) in
        [("Poll", either(message, &["poll"])), ("Checklist", either(message, &["checklist", "todo_list"]))]
    {
        if list.is_object() {
            lines.push(format!("{label}: {}", flat(&either(&list, &["question", "title"]))));
            let items = either(&list, &["options", "tasks", "answers"]);
            lines.extend(
                items.as_array().into_iter().flatten().map(|item| format!("- {}", flat(&item["text"]))),
            );
        }
    }
    let (contact, point) = (
        either(message, &["contact", "contact_information"]),
        either(message, &["location", "location_information"]),
    );
    let venue = message.get("venue").unwrap_or(message);
    let coordinates = point["latitude"]
        .as_f64()
        .zip(point["longitude"].as_f64())
        .map(|(north, east)| format!("({north}, {east})"));
    let place =
        coordinates.map(|at| [flat(&either(venue, &["title", "place_name"])), flat(&venue["address"]), at]);
    let person = ["first_name", "last_name", "phone_number"].map(|key| flat(&contact[key]));
    for (label, parts) in [("Contact", person), ("Place", place.unwrap_or_default())] {
        let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            lines.push(format!("{label}: {}", parts.join(" ")));
        }
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// A block's own text, and then the blocks, items, rows and cells in it, a line each.
fn block_text(block: &Value) -> String {
    let mut lines = Vec::new();
    match block {
        Value::Array(blocks) => lines.extend(blocks.iter().map(block_text)),
        Value::Object(fields) => {
            for (key, value) in fields {
                if matches!(key.as_str(), "text" | "summary" | "caption" | "credit" | "expression") {
                    let mut text = String::new();
                    gather(value, &mut text);
                    lines.push(text);
                } else {
                    lines.push(block_text(value));
                }
            }
        }
        _ => {}
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

struct Reader {
    chat: ChatId,
    seen_by: UserId,
    title: Option<String>,
    /// Each message's topic, which an export gives only as a chain of replies.
    topics: HashMap<i64, TopicId>,
    repeats: HashMap<spine_core::EventId, usize>,
}

impl Reader {
    /// Ids are made the Bot API's, so that a message which a bot also heard is stored once.
    fn new(chat: &Chat<'_>, id: i64, mut messages: impl Iterator<Item = Value>) -> Self {
        let (number, seen_by) = match chat.kind.as_str() {
            _ if id < 0 => (id, 0),
            kind if kind.ends_with("supergroup") || kind.ends_with("channel") => {
                (ChatId::SUPERGROUPS.saturating_sub(id), 0)
            }
            kind if kind.ends_with("group") => (-id, 0),
            _ => (
                messages
                    .find_map(|message| sender(&message).filter(|from| from.0 != id))
                    .map_or(id, |owner| owner.0),
                id,
            ),
        };
        Self {
            chat: ChatId(number),
            seen_by: UserId(seen_by),
            title: chat.name.clone(),
            topics: HashMap::new(),
            repeats: HashMap::new(),
        }
    }

    fn fact(&mut self, message: &Value) -> Option<Fact> {
        // Old exports have only `date`, which is in the zone of the machine that made them.
        let local = || {
            jiff::tz::TimeZone::system()
                .to_timestamp(message["date"].as_str()?.parse().ok()?)
                .ok()
                .map(Time::from)
        };
        let at = number(&message["date_unixtime"])
            .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok())
            .map(Time::from)
            .or_else(local)?;
        let (id, replied, from) = (
            number(&message["id"])?,
            number(&message["reply_to_message_id"]),
            sender(message).unwrap_or(UserId(0)),
        );
        let topic = replied.and_then(|replied| self.topics.get(&replied).copied());
        self.topics.extend(topic.map(|topic| (id, topic)));
        let text = words(message);
        let media = match message["media_type"].as_str() {
            Some("voice_message" | "video_message") => Some("voice"),
            Some("sticker") => Some("sticker"),
            _ => ["photo", "file"].into_iter().find(|key| message.get(key).is_some()),
        };
        let name = message["from"].as_str().map_or_else(|| format!("deleted account {from}"), str::to_owned);
        let received = ChatReceived {
            place: Place { chat: self.chat, topic },
            title: self.title.clone(),
            message_id: MessageId(id),
            from: Speaker { id: from, name, is_bot: false },
            text,
            media: media.map(str::to_owned),
            reply_to: replied.filter(|replied| topic != Some(TopicId(*replied))).map(MessageId),
            seen_by: self.seen_by,
        };
        let first = received.clone().into_fact(at, 0);
        let repeat = *self.repeats.entry(first.id).and_modify(|count| *count += 1).or_default();
        Some(if repeat == 0 { first } else { received.into_fact(at, repeat) })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_beyond_any_calendar_is_no_time() {
        let export =
            br#"{"type": "group", "id": 1, "messages": [{"id": 1, "date_unixtime": "1769245200000"}]}"#;
        assert_eq!(super::read(export, &mut Vec::new()).unwrap(), 1);
    }
}
