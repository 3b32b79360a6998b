//! Which chats are heard, where they are now, and which cycles they watch.

use spine_core::{
    CycleId, Event, EventId, Fact, Payload, Result,
    kinds::{
        ChatAsked, ChatHandled, ChatId, ChatMoved, ChatSent, ChatWatches, Destination, MessageId, Place,
        UserId,
    },
};
use spine_timeline::{Query, now};

use crate::bot::Bot;

fn move_id(from: ChatId) -> EventId {
    EventId::of_key(&[ChatMoved::KIND, &from.to_string()])
}

impl Bot<'_> {
    pub(crate) fn stored(&self, id: EventId) -> Result<Option<Payload>> {
        Ok(self.app.timeline.event(id)?.and_then(|event| event.payload()))
    }

    /// The id of this bot's fact of `kind` about one message.
    pub(crate) fn about(&self, kind: &str, chat: ChatId, message: MessageId) -> EventId {
        EventId::of_key(&[kind, &self.me.id.to_string(), &chat.to_string(), &message.to_string()])
    }

    pub(crate) fn is_operator(&self, user: UserId) -> bool {
        self.config().operators.contains(&user)
    }

    /// The chat's id now. A group gets a new one, once, when it becomes a supergroup.
    pub(crate) fn current(&self, chat: ChatId) -> Result<ChatId> {
        let moved = if chat.is_direct() { None } else { self.stored(move_id(chat))? };
        Ok(if let Some(Payload::ChatMoved(moved)) = moved { moved.to } else { chat })
    }

    pub(crate) fn is_listed(&self, chat: ChatId) -> Result<bool> {
        self.config().chats.iter().try_fold(self.config().chats.contains(&chat), |found, listed| {
            Ok(found || self.current(*listed)? == chat)
        })
    }

    pub(crate) fn note_move(&self, from: ChatId, to: ChatId) -> Result<()> {
        if self.app.timeline.claim(Fact::apart(move_id(from), now(), &ChatMoved { from, to }.into()))? {
            self.warn_once(format!("the group {from} is now the supergroup {to}; Spine follows it, and you may put that id in `chats`"));
        }
        Ok(())
    }

    /// Where a message for `to` goes, if it is this bot's to send.
    pub(crate) fn place_of(&self, to: &Destination) -> Option<Place> {
        let first = self.config().chats.first().map(|chat| Place { chat: *chat, topic: None });
        to.place.or(first).filter(|_| to.bot == self.name)
    }

    /// Where any bot shows a cycle.
    fn destinations(&self, cycle: CycleId) -> Result<Vec<Destination>> {
        let events = self.app.timeline.read(&Query::cycle(cycle).kinds(&[ChatWatches::KIND]))?;
        let to = |event: &Event| match event.payload()? {
            Payload::ChatWatches(watch) => Some(watch.to),
            _ => None,
        };
        Ok(events.iter().filter_map(to).collect())
    }

    /// The places in which this bot shows a cycle.
    pub(crate) fn watchers(&self, cycle: CycleId) -> Result<Vec<Place>> {
        Ok(self.destinations(cycle)?.iter().filter_map(|to| self.place_of(to)).collect())
    }

    pub(crate) fn is_watched_in(&self, cycle: CycleId, chat: ChatId) -> Result<bool> {
        let job = self.app.record(cycle).ok().and_then(|record| record.queued.links.job);
        Ok(self.is_among(chat, self.watchers(cycle)?)?
            || job.map(|job| self.is_watched_in(job.as_cycle(), chat)).transpose()? == Some(true))
    }

    /// Whether any bot was told to show the cycle in this very chat.
    pub(crate) fn is_shown_by_any_bot(&self, cycle: CycleId, chat: ChatId) -> Result<bool> {
        self.is_among(chat, self.destinations(cycle)?.into_iter().filter_map(|to| to.place))
    }

    fn is_among(&self, chat: ChatId, places: impl IntoIterator<Item = Place>) -> Result<bool> {
        let chat = self.current(chat)?;
        places.into_iter().try_fold(false, |found, place| Ok(found || self.current(place.chat)? == chat))
    }

    /// The cycle that one of this bot's messages is about, or that a person's message started or steered.
    pub(crate) fn cycle_of(&self, chat: ChatId, message: MessageId) -> Result<Option<CycleId>> {
        let handled = self.about(ChatAsked::KIND, chat, message).derived(ChatHandled::KIND);
        Ok(match (self.stored(self.about(ChatSent::KIND, chat, message))?, self.stored(handled)?) {
            (Some(Payload::ChatSent(sent)), _) => sent.cycle,
            (_, Some(Payload::ChatHandled(handled))) => handled.cycle,
            _ => None,
        })
    }
}
