//! Polls for updates. One is confirmed only once it is stored, and storing it again changes nothing.

use std::{
    collections::VecDeque,
    thread,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};
use spine_core::{
    CycleId, EventId, Fact, Payload, Result, Time,
    kinds::{ChatAsked, ChatDue, ChatReceived, Media, Speaker},
    text::one_line,
};
use spine_timeline::now;

use crate::{
    api::{POLL_SECONDS, Refusal},
    bot::Bot,
    cards::Button,
    jobs::SHIP,
    paste::Pastes,
    updates::{Message, Press, is_notice},
};

/// A server that ignores a poll's timeout is asked no more often than this.
const SHORTEST_POLL: Duration = Duration::from_millis(300);

/// An album has at most ten items, and others' messages may come between them.
const MAX_WAITING: usize = 50;

/// If any item of an album is captioned for this bot, all of them are for it.
#[derive(Default)]
struct Albums {
    addressed: VecDeque<String>,
    /// Operators' items with no caption, which a later one may have.
    waiting: VecDeque<ChatAsked>,
    pastes: Pastes,
}

impl Bot<'_> {
    pub(crate) fn poll(&self) {
        let (mut offset, mut albums) = (None, Albums::default());
        self.repeat(|| {
            let started = Instant::now();
            let updates = match self.api.updates(offset, POLL_SECONDS) {
                Err(Refusal::Wait(pause)) => {
                    thread::sleep(pause);
                    return Ok(());
                }
                polled => polled?,
            };
            // Ids start again, anywhere, after a quiet week. A stale offset would then confirm what is unread.
            offset = None;
            for update in updates.iter().take_while(|_| self.goes_on()) {
                self.take(update, &mut albums)?;
                offset = update["update_id"].as_i64().map(|id| id.saturating_add(1)).or(offset);
            }
            if offset.is_none() {
                thread::sleep(SHORTEST_POLL.saturating_sub(started.elapsed()));
            }
            Ok(())
        });
    }

    fn take(&self, update: &Value, albums: &mut Albums) -> Result<()> {
        let unread = |cause: serde_json::Error| {
            self.warn_once(format!("an update was passed over: {}", one_line(&cause.to_string(), 100)));
            Ok(())
        };
        match (update.get("message"), update.get("callback_query")) {
            (Some(message), _) if is_notice(message) => Ok(()),
            (Some(message), _) => {
                Message::read(message).map_or_else(unread, |message| self.message(&message, albums))
            }
            (_, Some(press)) => Press::deserialize(press).map_or_else(unread, |press| self.press(&press)),
            _ => Ok(()),
        }
    }

    fn message(&self, message: &Message, albums: &mut Albums) -> Result<()> {
        let (place, here) = (message.place(), message.chat.id);
        let moved = message
            .migrate_to_chat_id
            .map(|to| (here, to))
            .or(message.migrate_from_chat_id.map(|from| (from, here)));
        if let Some((from, to)) = moved.filter(|(from, _)| self.config().chats.contains(from)) {
            return self.note_move(from, to);
        }
        let Some(from) = message.from.as_ref().map(|user| user.speaker()) else { return Ok(()) };
        if !self.is_listed(here)? {
            self.warn_once(format!(
                "user {} wrote in chat {here}, which is not in `chats` and is not heard",
                from.id
            ));
            return Ok(());
        }
        let (text, attachment) = (message.text(), message.attachment());
        let media = attachment
            .as_ref()
            .map(|attachment| attachment.media.to_string())
            .or(message.sticker.map(|_| "sticker".to_owned()));
        if text.is_empty()
            && attachment.is_none()
            && !from.is_bot
            && self.is_operator(from.id)
            && self.is_addressed(message)
        {
            let (cause, reply) = (
                self.about(ChatReceived::KIND, here, message.message_id),
                "I cannot read that kind of message. Send text, a file or a voice note.",
            );
            self.app.timeline.claim(ChatDue::because(
                cause,
                now(),
                self.at(place),
                Some(message.message_id),
                reply.to_owned(),
            ))?;
        }
        if text.is_empty() && media.is_none() {
            return Ok(());
        }
        let (message_id, reply_to) =
            (message.message_id, message.replied().map(|replied| replied.message_id));
        let (title, seen_by) = (message.chat.title.clone(), self.me.id);
        let received =
            ChatReceived { place, title, message_id, from: from.clone(), text, media, reply_to, seen_by };
        let id = self.record(&received, Time::from_micros(message.date.saturating_mul(1_000_000)))?;
        // Nothing that a bot says is acted on, so bots cannot set each other off.
        if from.is_bot {
            return Ok(());
        }
        let piece = albums.pastes.piece(message, from.id);
        let is_sequel = piece.as_ref().is_some_and(|piece| !piece.is_first);
        if let Some((name, bot, rest)) = message
            .command()
            .filter(|(name, ..)| message.forward_origin.is_none() && name != SHIP && !is_sequel)
        {
            return match bot.is_none_or(|bot| self.is_me(bot)) {
                true => self.command(&name, rest, message, id, &from),
                false => Ok(()),
            };
        }
        let album = &message.media_group_id.clone().or(piece.map(|piece| piece.name));
        let asked = |from| ChatAsked { album: album.clone(), ..self.asked(message, id, from) };
        let in_album = album.as_ref().is_some_and(|album| albums.addressed.contains(album));
        if !(in_album || self.is_addressed(message)) || message.sticker.is_some() {
            // A caption that is not for this bot is for somebody else.
            if album.is_some()
                && (received.text.is_empty() || attachment.is_none())
                && self.is_operator(from.id)
            {
                albums.waiting.drain(..albums.waiting.len().saturating_sub(MAX_WAITING));
                albums.waiting.push_back(asked(from));
            }
            return Ok(());
        }
        if !self.is_operator(from.id) {
            self.warn_once(format!(
                "user {} asked for something in chat {here}, and is not in `operators`",
                from.id
            ));
            return Ok(());
        }
        albums.addressed.drain(..albums.addressed.len().saturating_sub(MAX_WAITING));
        albums.addressed.extend(album.clone());
        let earlier = albums.waiting.iter().filter(|ask| ask.album == *album && ask.place == place).cloned();
        let asks = earlier.chain([asked(from)]);
        let fact = |ask: ChatAsked| {
            Fact::apart(self.about(ChatAsked::KIND, here, ask.message_id), now(), &ask.into())
        };
        self.app.timeline.append(asks.map(fact).collect()).map(drop)
    }

    fn record(&self, received: &ChatReceived, at: Time) -> Result<EventId> {
        let mut repeat = 0;
        loop {
            let fact = received.clone().into_fact(at, repeat);
            match (fact.id, self.stored(fact.id)?) {
                (_, Some(Payload::ChatReceived(twin)))
                    if twin.seen_by == self.me.id && twin.message_id != received.message_id =>
                {
                    repeat += 1
                }
                (id, _) => return self.app.timeline.claim(fact).map(|_| id),
            }
        }
    }

    pub(crate) fn is_me(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case(&self.username)
    }

    fn is_addressed(&self, message: &Message) -> bool {
        let mentions = message.mentions();
        let replies_to_me = message
            .replied()
            .and_then(|replied| replied.from.as_ref())
            .is_some_and(|user| user.id == self.me.id);
        // A reply that opens with another's name shows this bot's answer to them.
        let for_another = mentions.first().is_some_and(|(start, name)| *start == 0 && !self.is_me(name));
        self.is_told_to_ship(message)
            || message.chat.id.is_direct()
            || (message.forward_origin.is_none()
                && (mentions.iter().any(|(_, name)| self.is_me(name)) || (replies_to_me && !for_another)))
    }

    fn asked(&self, message: &Message, received: EventId, from: Speaker) -> ChatAsked {
        let mut text = message.text();
        if let Some((_, name)) =
            message.mentions().first().filter(|(start, name)| *start == 0 && self.is_me(name))
        {
            text = text[1 + name.len()..].trim_start_matches([',', ':']).trim().to_owned();
        }
        let replied = message.replied();
        let mut quoted = replied.map(|replied| {
            let speaker = replied
                .from
                .as_ref()
                .map_or_else(|| "someone".to_owned(), |user| one_line(&user.speaker().name, 60));
            format!("{speaker}: {}", message.quote().map_or_else(|| replied.text(), str::to_owned))
        });
        if message.external_reply.is_some() {
            quoted = Some(format!("(from another chat) {}", message.quote().unwrap_or_default()));
        }
        let mut own = message.attachment();
        // Forwarded words are somebody else's, and no order.
        if message.forward_origin.is_some() {
            quoted = Some(format!("(forwarded) {}", std::mem::take(&mut text)));
            for own in own.iter_mut().filter(|own| own.media == Media::Voice) {
                own.media = Media::File;
            }
        }
        let theirs = replied.filter(|replied| replied.from.as_ref().is_none_or(|user| user.id != self.me.id));
        // A steer and a continuation get no context. These words are the bot's own, so they can go with the task.
        if let Some(quote) = message.quote().filter(|_| replied.is_some() && theirs.is_none()) {
            text += &format!("\n\nThis is about what you said:\n{}", spine_core::text::quoted(quote));
        }
        let external = message.external_reply.as_ref().and_then(|files| files.attachment());
        ChatAsked {
            bot: self.name.to_owned(),
            place: message.place(),
            message_id: message.message_id,
            message: received,
            from,
            text,
            attachments: own
                .into_iter()
                .chain(theirs.and_then(Message::attachment))
                .chain(external)
                .collect(),
            album: message.media_group_id.clone(),
            reply_to: replied.map(|replied| replied.message_id),
            quoted,
        }
    }

    fn press(&self, press: &Press) -> Result<()> {
        let Some(chat) = press.message.as_ref().map(|message| message.chat.id) else { return Ok(()) };
        if !self.is_listed(chat)? {
            return Ok(());
        }
        // A client can send any data, so it is trusted only for a cycle that this chat was shown.
        let said = match press.data.as_deref().and_then(Button::parse) {
            _ if press.from.is_bot || !self.is_operator(press.from.id) => {
                "Only an operator can do that.".to_owned()
            }
            Some((cycle, button)) if self.is_watched_in(cycle, chat)? => {
                self.obey(cycle, button, &press.from.id.requester()).unwrap_or_else(|error| error.message)
            }
            _ => "That button does nothing here.".to_owned(),
        };
        // Only the button's spinner depends on this.
        self.api
            .call(
                "answerCallbackQuery",
                &json!({"callback_query_id": press.id, "text": one_line(&said, 190)}),
            )
            .ok();
        Ok(())
    }

    fn obey(&self, cycle: CycleId, button: Button, by: &str) -> Result<String> {
        if let Some(said) = self.obey_for_job(cycle, &button, by)? {
            return Ok(said);
        }
        let record = self.app.record(cycle)?;
        let (allow, approval) = match button {
            Button::Merge { .. } | Button::Discard => return Ok("That button does nothing here.".to_owned()),
            Button::Stop => return self.app.cancel(cycle, by).map(|()| "Stopping.".to_owned()),
            Button::Answer { question, option } => {
                let asked = record.work.questions.iter().find(|asked| asked.number == question);
                let text = asked.and_then(|asked| asked.options.get(option)).map_or("", String::as_str);
                return spine_app::answer_question(&self.app, cycle, Some(question), text, by)
                    .map(|_| "Answered.".to_owned());
            }
            Button::Decide { allow, approval } => (allow, approval),
        };
        let Some(request) =
            record.work.approvals.pending.iter().find(|request| Button::name_of(cycle, request) == approval)
        else {
            return Ok("That has already been answered.".to_owned());
        };
        if allow {
            self.app.ledger.within_budgets(&self.app.timeline, &record.queued.spec.agent, by)?;
        }
        spine_app::decide(&self.app, cycle, Some(&request.approval_id), allow, by)?;
        Ok(if allow { "Approved." } else { "Denied." }.to_owned())
    }
}
