//! Sends or edits one message, and records what came of it.

use std::{
    sync::PoisonError,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use spine_core::{
    EventId, Fact, Result,
    kinds::{ChatDelivered, ChatId, ChatSent, MessageId, Place, Role},
};
use spine_timeline::now;

use crate::{
    api::Refusal,
    bot::Bot,
    cards::Card,
    outbox::{Pending, Subject},
    pace::Pace,
};

impl Bot<'_> {
    pub(crate) fn delivery(&self, key: EventId, chat: ChatId, result: Result<MessageId, String>) -> Fact {
        let (message_id, error) = (result.as_ref().ok().copied(), result.err());
        Fact::apart(key, now(), &ChatDelivered { bot: self.name.to_owned(), chat, message_id, error }.into())
    }

    pub(crate) fn send(
        &self,
        pace: &mut Pace,
        pending: &Pending,
        chat: ChatId,
        (key, role): (EventId, Role),
        card: &Card,
    ) -> Result<()> {
        let _sending = self.bots.sending.read().unwrap_or_else(PoisonError::into_inner);
        let mut params = json!({"chat_id": chat});
        if let Some(topic) = pending.place.topic {
            params["message_thread_id"] = json!(topic);
        }
        // A group's messages have other ids once it is a supergroup.
        if let Some(message) = pending.reply_to.filter(|_| chat == pending.place.chat) {
            params["reply_parameters"] = json!({"message_id": message, "allow_sending_without_reply": true});
        }
        if role == Role::Progress {
            params["disable_notification"] = true.into();
        }
        let Some(result) = self.call(pace, chat, "sendMessage", params, card)? else { return Ok(()) };
        let result = result.and_then(|sent| {
            sent["message_id"].as_i64().map(MessageId).ok_or_else(|| "its reply named no message".to_owned())
        });
        if let Err(why) = &result {
            self.warn_once(format!("chat {chat} will not take a message: {why}"));
        }
        let sent = result.as_ref().ok().map(|&message_id| {
            let cycle = if let Subject::Cycle { id, .. } = pending.subject { Some(id) } else { None };
            let sent = ChatSent {
                place: Place { chat, ..pending.place },
                message_id,
                from: self.me.clone(),
                role,
                cycle,
                text: card.rich.text.clone(),
            };
            Fact::apart(self.about(ChatSent::KIND, chat, message_id), now(), &sent.into())
                .on(chat.trace(self.me.id))
        });
        let facts: Vec<Fact> = sent.into_iter().chain([self.delivery(key, chat, result)]).collect();
        // It has gone out, and must not go out again for want of a record.
        while let Err(error) = self.app.timeline.append(facts.clone()) {
            if !self.goes_on() {
                return Err(error);
            }
            thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }

    /// `None` if it is to be tried again later.
    pub(crate) fn edit(
        &self,
        pace: &mut Pace,
        chat: ChatId,
        message: MessageId,
        card: &Card,
    ) -> Result<Option<Result<(), String>>> {
        if self.current(chat)? != chat {
            return Ok(Some(Ok(())));
        }
        let result =
            self.call(pace, chat, "editMessageText", json!({"chat_id": chat, "message_id": message}), card)?;
        Ok(result.map(|result| {
            result.map(drop).or_else(|why| if why.contains("not modified") { Ok(()) } else { Err(why) })
        }))
    }

    /// `None` if it is to be tried again later. What Telegram rejects is tried once more, as bare text.
    fn call(
        &self,
        pace: &mut Pace,
        chat: ChatId,
        method: &str,
        mut params: Value,
        card: &Card,
    ) -> Result<Option<Result<Value, String>>> {
        let [text, entities] =
            if card.file.is_some() { ["caption", "caption_entities"] } else { ["text", "entities"] };
        (params[text], params[entities]) = (card.rich.text.clone().into(), card.rich.entities());
        if card.file.is_none() {
            // A preview would have Telegram fetch whatever address an agent writes.
            params["link_preview_options"] = json!({"is_disabled": true});
        }
        let attempt = |mut params: Value, buttons: Vec<&Value>| {
            if !buttons.is_empty() {
                params["reply_markup"] = json!({"inline_keyboard": [buttons]});
            }
            card.file.as_ref().map_or_else(
                || self.api.call(method, &params),
                |file| self.api.upload(&params, "answer.md", file),
            )
        };
        let result = match attempt(params.clone(), card.buttons.iter().collect()) {
            Err(Refusal::Rejected(why))
                if !why.contains("not modified") && !why.contains("to edit not found") =>
            {
                let lost_topic = why.contains("thread") || why.contains("TOPIC");
                if let Some(params) = params.as_object_mut() {
                    params.retain(|key, _| key != if lost_topic { "message_thread_id" } else { entities })
                }
                attempt(
                    params,
                    card.buttons.iter().filter(|button| lost_topic || button.get("url").is_none()).collect(),
                )
            }
            result => result,
        };
        match result {
            Ok(_) | Err(Refusal::Rejected(_)) => pace.called(Instant::now()),
            Err(Refusal::Wait(pause)) => pace.pause(Instant::now(), pause),
            _ => pace.back_off(Instant::now()),
        }
        match result {
            Ok(reply) => Ok(Some(Ok(reply))),
            Err(Refusal::Rejected(why)) => Ok(Some(Err(why))),
            Err(Refusal::Moved(to)) => self.note_move(chat, to).map(|()| None),
            Err(Refusal::Unavailable(why) | Refusal::Conflict(why)) => {
                self.warn_once(format!("messages are waiting: {why}"));
                Ok(None)
            }
            Err(Refusal::Wait(_)) => Ok(None),
        }
    }
}
