//! Follows the timeline for what this bot owes, and sends it as fast as each chat allows.

use std::{
    collections::{BTreeMap, HashMap},
    sync::mpsc::Sender,
    thread,
    time::{Duration, Instant},
};

use spine_core::{
    Event, EventId, Fact, Payload, Result, Seq, Status, Time, TraceId,
    kinds::{
        ChatAsked, ChatDue, ChatHandled, ChatId, ChatNotifySet, ChatSettled, ChatWatches, CycleFinished,
        CycleQueued, Notify, Place, Role,
    },
};
use spine_timeline::{Query, now};

use crate::{
    Bot,
    asks::Ask,
    cards::Card,
    owed::{Debt, Next, Subject},
    pace::Pace,
};

const TICK: Duration = Duration::from_millis(100);
/// A cycle with nothing to say is looked at this often.
const LOOK_TIME: Duration = Duration::from_millis(400);
/// How far the bot has got is noted this often at most. That only shortens the next start.
const SETTLE_TIME: Duration = Duration::from_secs(600);
const KINDS: &[&str] =
    &[ChatAsked::KIND, ChatDue::KIND, ChatWatches::KIND, CycleQueued::KIND, CycleFinished::KIND];

struct Open {
    debt: Debt,
    looked: Option<Instant>,
    /// The progress that the chat now sees.
    shown: Option<Card>,
}

struct Books {
    /// The last event that was read, and the last that may have called for something.
    read: Seq,
    relevant: Seq,
    debts: BTreeMap<Seq, Open>,
    /// Asks that are being carried out, with the ids that will settle them.
    asks: BTreeMap<Seq, EventId>,
    paces: HashMap<ChatId, Pace>,
    settled: Option<(Instant, Seq)>,
    /// No cycle that ended before this is reported unasked.
    notifies_since: Time,
}

impl Bot<'_> {
    pub(crate) fn speak(&self, asks: &Sender<Ask>) {
        let mut books: Option<Books> = None;
        self.repeat(|| {
            let books = match &mut books {
                Some(books) => books,
                none => none.insert(self.open_books()?),
            };
            thread::sleep(TICK);
            self.read_on(books, asks)?;
            self.pay(books)?;
            self.settle(books)
        });
    }

    fn trace(&self) -> TraceId {
        TraceId::of_key(&["bot", self.name])
    }

    /// The newest of this bot's own records of a kind.
    fn latest_record(&self, kind: &'static str) -> Result<Option<Event>> {
        Ok(self.host.timeline.read(&Query::cycle(self.trace().into()).kinds(&[kind]).newest(1))?.pop())
    }

    fn open_books(&self) -> Result<Books> {
        let read = match self.latest_record(ChatSettled::KIND)?.and_then(|event| event.payload()) {
            Some(Payload::ChatSettled(ChatSettled { through: Some(id), .. })) => {
                self.host.timeline.event(id)?.map(|event| event.seq)
            }
            _ => None,
        };
        Ok(Books {
            read: read.unwrap_or_default(),
            relevant: Seq::default(),
            debts: BTreeMap::new(),
            asks: BTreeMap::new(),
            paces: HashMap::new(),
            settled: None,
            notifies_since: self.record_notify()?,
        })
    }

    fn settle(&self, books: &mut Books) -> Result<()> {
        let oldest = books.debts.keys().chain(books.asks.keys()).min();
        let through = oldest.map_or(books.relevant, |open| Seq(open.0 - 1));
        let (when, last) = *books.settled.get_or_insert((Instant::now(), through));
        if when.elapsed() < SETTLE_TIME || through <= last {
            return Ok(());
        }
        books.settled = Some((Instant::now(), through));
        // Of a kind that no prune removes.
        let through = self
            .host
            .timeline
            .read(&Query { until: Some(through), ..Query::default() }.kinds(KINDS).newest(1))?
            .pop()
            .map(|event| event.id);
        let mark = through.map(|id| {
            let settled = ChatSettled { bot: self.name.to_owned(), through };
            Fact::apart(id.sequel(self.name), now(), &settled.into()).on(self.trace())
        });
        self.host.timeline.append(mark.into_iter().collect()).map(drop)
    }

    /// Records `notify` if it has changed, and says since when it has been as it is.
    fn record_notify(&self) -> Result<Time> {
        let (last, notify, at) = (self.latest_record(ChatNotifySet::KIND)?, self.config.notify, now());
        let before = match last.as_ref().and_then(|event| event.payload()) {
            Some(Payload::ChatNotifySet(set)) => set.notify,
            _ => Notify::None,
        };
        if before == notify {
            return Ok(last.map_or(at, |event| event.at));
        }
        let id = last.map_or_else(|| EventId::of_key(&["bot", self.name]), |event| event.id);
        let set = ChatNotifySet { bot: self.name.to_owned(), notify };
        let fact = Fact::apart(id.sequel(ChatNotifySet::KIND), at, &set.into()).on(self.trace());
        self.host.timeline.claim(fact).map(|_| at)
    }

    fn read_on(&self, books: &mut Books, asks: &Sender<Ask>) -> Result<()> {
        let (timeline, head) = (&self.host.timeline, self.host.timeline.head()?);
        while books.read < head {
            let query = Query { after: books.read, until: Some(head), limit: Some(500), ..Query::default() };
            let events = timeline.read(&query.kinds(KINDS))?;
            if events.is_empty() {
                books.read = head;
            }
            for mut event in events {
                if event.kind.starts_with("chat.") {
                    // Where a blob is lost, its preview stands in.
                    timeline.restore(&mut event).ok();
                }
                match event.payload() {
                    Some(Payload::ChatAsked(ask)) if ask.bot == self.name => {
                        let handled = event.id.sequel(ChatHandled::KIND);
                        if self.stored(handled)?.is_none() {
                            books.asks.insert(event.seq, handled);
                            asks.send((event.clone(), ask)).ok();
                        }
                    }
                    payload => books.debts.extend(
                        self.debt(&event, payload, books.notifies_since)?
                            .map(|debt| (event.seq, Open { debt, looked: None, shown: None })),
                    ),
                }
                (books.read, books.relevant) = (event.seq, event.seq);
            }
        }
        books.asks.retain(|_, handled| !matches!(self.stored(*handled), Ok(Some(_))));
        Ok(())
    }

    fn debt(&self, event: &Event, payload: Option<Payload>, notifies_since: Time) -> Result<Option<Debt>> {
        let cycle = |id, heard, live| Subject::Cycle { id, heard, live };
        let (place, reply_to, subject) = match (payload, event.cycle()) {
            (Some(Payload::ChatDue(due)), _) => (
                self.place_of(&due.to),
                due.reply_to,
                Subject::Notice { due: event.id, markdown: due.markdown },
            ),
            (Some(Payload::ChatWatches(watch)), Some(id)) => {
                (self.place_of(&watch.to), watch.reply_to, cycle(id, watch.heard, true))
            }
            // A parent that goes on with its child's receipt has the real answer.
            (Some(Payload::CycleQueued(queued)), Some(id)) if queued.links.woken => {
                let places = queued
                    .links
                    .continues
                    .map(|earlier| self.watchers(earlier))
                    .transpose()?
                    .unwrap_or_default();
                let watches = places.into_iter().map(|place| {
                    ChatWatches { to: self.at(place), reply_to: None, heard: None }.into_fact(id, now())
                });
                return self.host.timeline.append(watches.collect()).map(|_| None);
            }
            (Some(Payload::CycleFinished(end)), Some(id))
                if self.config.notify == Notify::All
                    || (self.config.notify == Notify::Failed && end.status == Status::Failed) =>
            {
                let is_news = event.at >= notifies_since
                    && self.host.timeline.read(&Query::cycle(id).kinds(&[ChatWatches::KIND]))?.is_empty()
                    && self.host.record(id).is_ok_and(|record| {
                        let by = &record.queued.requested_by;
                        record.queued.links.parent.is_none()
                            && !by.starts_with("telegram:")
                            && !by.starts_with("spine:")
                    });
                (
                    self.config
                        .chats
                        .first()
                        .filter(|_| is_news)
                        .map(|chat| Place { chat: *chat, topic: None }),
                    None,
                    cycle(id, None, false),
                )
            }
            _ => return Ok(None),
        };
        let Some(place) = place else { return Ok(None) };
        if !self.is_listed(self.current(place.chat)?)? {
            self.warn_once(format!(
                "a message for chat {} was dropped, since that is not in `chats`",
                place.chat
            ));
            return Ok(None);
        }
        Ok(Some(Debt { place, reply_to, subject }))
    }

    /// Makes at most one call for each chat: the oldest debt's, or else the stalest progress.
    fn pay(&self, books: &mut Books) -> Result<()> {
        let (mut done, mut progress) = (Vec::new(), Vec::new());
        for (seq, open) in &mut books.debts {
            let chat = self.current(open.debt.place.chat)?;
            let pace = books.paces.entry(chat).or_default();
            if !pace.allows(chat, false, Instant::now())
                || open.looked.is_some_and(|looked| looked.elapsed() < LOOK_TIME)
                || !self.goes_on()
            {
                continue;
            }
            match self.next(&open.debt) {
                Ok(Next::Done) => done.push(*seq),
                Ok(Next::Wait) => open.looked = Some(Instant::now()),
                Ok(Next::Edit { key: None, chat, message, card }) => {
                    open.looked = Some(Instant::now());
                    progress
                        .extend((open.shown.as_ref() != Some(&card)).then_some((*seq, chat, message, card)));
                }
                Ok(Next::Edit { key: Some(key), chat, message, card }) => {
                    if let Some(result) = self.edit(pace, chat, message, &card)? {
                        self.host.timeline.claim(self.delivery(key, chat, result.map(|()| message)))?;
                    }
                }
                Ok(Next::Send { key, role, card }) => {
                    self.send(pace, &open.debt, chat, (key, role), &card)?;
                    open.shown = (role == Role::Progress).then_some(card).or(open.shown.take());
                }
                // One cycle that cannot be read must not silence the rest.
                Err(error) => {
                    open.looked = Some(Instant::now());
                    self.warn_once(format!("a cycle cannot be shown: {}", error.message));
                }
            }
        }
        done.iter().for_each(|seq| drop(books.debts.remove(seq)));
        // Starting at another each time, so that every cycle in a busy chat gets a turn.
        let turn = now().micros().unsigned_abs() as usize % progress.len().max(1);
        progress.rotate_left(turn);
        for (seq, chat, message, card) in progress {
            let pace = books.paces.entry(chat).or_default();
            if pace.allows(chat, true, Instant::now()) && self.edit(pace, chat, message, &card)?.is_some() {
                books.debts.entry(seq).and_modify(|open| open.shown = Some(card));
            }
        }
        Ok(())
    }
}
