//! The parts of Telegram's updates that a bot reads. All else is ignored, so that nothing new can jam it.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use spine_core::kinds::{Attachment, ChatId, Media, MessageId, Place, Speaker, TopicId, UserId};
use spine_ingest::chat::words;

#[derive(Deserialize)]
pub struct User {
    pub id: UserId,
    #[serde(default)]
    pub is_bot: bool,
    pub first_name: Option<String>,
    pub last_name: Option<String>,
    pub username: Option<String>,
    pub can_read_all_group_messages: Option<bool>,
}

impl User {
    pub fn speaker(&self) -> Speaker {
        let name =
            [&self.first_name, &self.last_name].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let name = Some(name).filter(|name| !name.trim().is_empty()).or_else(|| self.username.clone());
        Speaker { id: self.id, name: name.unwrap_or_else(|| self.id.to_string()), is_bot: self.is_bot }
    }
}

#[derive(Deserialize)]
pub struct Chat {
    pub id: ChatId,
    pub title: Option<String>,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    /// In UTF-16 units.
    offset: usize,
    length: usize,
    url: Option<String>,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    file_size: Option<u64>,
}

#[derive(Deserialize)]
pub struct Files {
    /// Each size of one photo, the largest last.
    #[serde(default)]
    photo: Vec<File>,
    voice: Option<File>,
    video_note: Option<File>,
    document: Option<File>,
    audio: Option<File>,
    video: Option<File>,
}

impl Files {
    pub fn attachment(&self) -> Option<Attachment> {
        let voice = self.voice.as_ref().or(self.video_note.as_ref()).map(|file| (Media::Voice, file));
        let other = self
            .document
            .as_ref()
            .or(self.audio.as_ref())
            .or(self.video.as_ref())
            .map(|file| (Media::File, file));
        let (media, file) = voice.or(self.photo.last().map(|file| (Media::Photo, file))).or(other)?;
        let usual = [
            (self.video_note.is_some() || self.video.is_some(), "video.mp4"),
            (media == Media::Voice, "voice.ogg"),
            (media == Media::Photo, "photo.jpg"),
        ];
        let name = file
            .file_name
            .clone()
            .or_else(|| usual.iter().find(|(fits, _)| *fits).map(|(_, name)| (*name).to_owned()));
        Some(Attachment { media, file_id: file.file_id.clone(), name, bytes: file.file_size })
    }
}

#[derive(Deserialize)]
struct Quote {
    text: String,
}

#[derive(Deserialize)]
pub struct Message {
    pub message_id: MessageId,
    #[serde(default)]
    pub date: i64,
    pub chat: Chat,
    pub from: Option<User>,
    message_thread_id: Option<TopicId>,
    is_topic_message: Option<bool>,
    reply_to_message: Option<Box<Message>>,
    forum_topic_created: Option<IgnoredAny>,
    pub forward_origin: Option<IgnoredAny>,
    #[serde(alias = "caption")]
    text: Option<String>,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    pub media_group_id: Option<String>,
    #[serde(flatten)]
    files: Files,
    /// The part of the other message that the sender marked.
    quote: Option<Quote>,
    /// It replies to a message of another chat or topic.
    pub external_reply: Option<Files>,
    pub sticker: Option<IgnoredAny>,
    pub migrate_to_chat_id: Option<ChatId>,
    pub migrate_from_chat_id: Option<ChatId>,
}

#[derive(Deserialize)]
pub struct Press {
    pub id: String,
    pub from: User,
    pub message: Option<Pressed>,
    pub data: Option<String>,
}

#[derive(Deserialize)]
pub struct Pressed {
    pub chat: Chat,
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Telegram's own notes about a chat, which nobody wrote.
const NOTICES: &[&str] = &[
    "pinned_message",
    "message_auto_delete_timer_changed",
    "write_access_allowed",
    "chat_background_set",
    "forum_topic_created",
    "forum_topic_edited",
];

pub fn is_notice(message: &Value) -> bool {
    NOTICES.iter().any(|key| message.get(key).is_some())
}

impl Message {
    /// A rich message, poll, checklist, contact or place gets its words as its text. If the rest cannot be read, who
    /// wrote what and where is enough to answer it.
    pub fn read(sent: &Value) -> serde_json::Result<Self> {
        let bare = |_| {
            Self::deserialize(Value::from_iter(
                ["message_id", "date", "chat", "from", "text"].map(|key| (key, sent[key].clone())),
            ))
        };
        let mut message = Self::deserialize(sent).or_else(bare)?;
        message.text.get_or_insert_with(|| words(sent));
        if let Some(replied) = &mut message.reply_to_message {
            replied.text.get_or_insert_with(|| words(&sent["reply_to_message"]));
        }
        Ok(message)
    }

    /// A thread of replies has an id too, and is no topic. The General topic takes none.
    pub fn place(&self) -> Place {
        let is_topic = self.is_topic_message.unwrap_or(self.reply_to_message.is_none());
        Place { chat: self.chat.id, topic: self.message_thread_id.filter(|topic| is_topic && topic.0 != 1) }
    }

    /// Every message in a topic is also a reply to the one that opened it, which does not count.
    pub fn replied(&self) -> Option<&Self> {
        self.reply_to_message.as_deref().filter(|replied| replied.forum_topic_created.is_none())
    }

    /// Its text or caption, then the addresses of any links that hide theirs.
    pub fn text(&self) -> String {
        let links = self.entities.iter().filter_map(|entity| entity.url.as_deref());
        self.text
            .as_deref()
            .filter(|text| !text.is_empty())
            .into_iter()
            .chain(links)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn attachment(&self) -> Option<Attachment> {
        self.files.attachment()
    }

    pub fn quote(&self) -> Option<&str> {
        self.quote.as_ref().map(|quote| quote.text.as_str())
    }

    /// Each `@name` that is neither in code, a quotation or an address, with the byte at which it starts.
    pub fn mentions(&self) -> Vec<(usize, &str)> {
        let text = self.text.as_deref().unwrap_or_default();
        let inert = ["code", "pre", "url", "email", "blockquote", "expandable_blockquote"];
        let mention = |(start, _): (usize, &str)| {
            let unit = text[..start].encode_utf16().count();
            let covers = |entity: &Entity| {
                inert.contains(&entity.kind.as_str())
                    && (entity.offset..entity.offset.saturating_add(entity.length)).contains(&unit)
            };
            let name = text[start + 1..].split(|c| !is_name_part(c)).next()?;
            (!text[..start].ends_with(is_name_part) && !self.entities.iter().any(covers))
                .then_some((start, name))
        };
        text.match_indices('@').filter_map(mention).collect()
    }

    /// `/name@bot rest`, as its three parts. A path such as `/etc/hosts` is no command.
    pub fn command(&self) -> Option<(String, Option<&str>, &str)> {
        let text = self.text.as_deref()?.strip_prefix('/')?;
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (name, bot) = word.split_once('@').map_or((word, None), |(name, bot)| (name, Some(bot)));
        (!name.is_empty() && name.chars().all(is_name_part))
            .then(|| (name.to_ascii_lowercase(), bot, rest.trim()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn message(mut fields: Value) -> Message {
        (fields["message_id"], fields["chat"]) = (1.into(), json!({"id": -5}));
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_mention_is_a_whole_name_outside_code() {
        let said = message(
            json!({"text": "😀😀 @a_bot, me@b_bot @c_bot @d_bot2", "entities": [{"type": "code", "offset": 22, "length": 6}]}),
        );
        assert_eq!(said.mentions(), [(9, "a_bot"), (33, "d_bot2")]);
    }

    #[test]
    fn only_a_topic_is_a_topic() {
        let (opening, other) = (
            json!({"message_id": 7, "chat": {"id": -5}, "forum_topic_created": {}}),
            json!({"message_id": 7, "chat": {"id": -5}}),
        );
        let in_topic =
            message(json!({"message_thread_id": 7, "is_topic_message": true, "reply_to_message": opening}));
        assert_eq!((in_topic.place().topic, in_topic.replied().is_some()), (Some(TopicId(7)), false));
        let in_thread = message(json!({"message_thread_id": 7, "reply_to_message": other}));
        assert_eq!((in_thread.place().topic, in_thread.replied().is_some()), (None, true));
    }
}
