//! Follows the timeline for what this bot must send, and sends it as fast as each chat allows.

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
        CycleQueued, JobCommand, JobState, Notify, Place, Role,
    },
};
use spine_timeline::{Query, now};

use crate::{
    bot::Bot,
    cards::Card,
    outbox::{Next, Pending, Subject},
    pace::Pace,
    tasks::Ask,
};

const TICK: Duration = Duration::from_millis(100);
/// A cycle with nothing to say is looked at this often.
const LOOK_TIME: Duration = Duration::from_millis(400);
/// How far the bot has got is noted this often at most. That only shortens the next start.
const SETTLE_TIME: Duration = Duration::from_secs(600);
const KINDS: &[&str] = &[
    ChatAsked::KIND,
    ChatDue::KIND,
    ChatWatches::KIND,
    CycleQueued::KIND,
    CycleFinished::KIND,
    JobCommand::KIND,
    JobState::KIND,
];

struct Open {
    pending: Pending,
    looked: Option<Instant>,
    /// The progress that the chat now sees.
    shown: Option<Card>,
}

struct Outbox {
    /// The last event that was read, and the last that may have called for something.
    read: Seq,
    relevant: Seq,
    pending: BTreeMap<Seq, Open>,
    /// Asks that are being carried out, with the ids that will settle them.
    asks: BTreeMap<Seq, EventId>,
    paces: HashMap<ChatId, Pace>,
    settled: Option<(Instant, Seq)>,
    /// No cycle that ended before this is reported unasked.
    notifies_since: Time,
    notify: Notify,
}

impl Bot<'_> {
    pub(crate) fn send_pending(&self, asks: &Sender<Ask>) {
        let mut outbox: Option<Outbox> = None;
        self.repeat(|| {
            let outbox = match &mut outbox {
                Some(outbox) => outbox,
                none => none.insert(self.open_outbox()?),
            };
            thread::sleep(TICK);
            let notify = self.config().notify;
            if notify != outbox.notify {
                (outbox.notifies_since, outbox.notify) = (self.record_notify(notify)?, notify);
            }
            self.read_on(outbox, asks)?;
            self.send_next(outbox)?;
            self.settle(outbox)
        });
    }

    fn trace(&self) -> TraceId {
        TraceId::of_key(&["bot", self.name])
    }

    /// The newest of this bot's own records of a kind.
    fn latest_record(&self, kind: &'static str) -> Result<Option<Event>> {
        Ok(self.app.timeline.read(&Query::cycle(self.trace().into()).kinds(&[kind]).newest(1))?.pop())
    }

    fn open_outbox(&self) -> Result<Outbox> {
        let read = match self.latest_record(ChatSettled::KIND)?.and_then(|event| event.payload()) {
            Some(Payload::ChatSettled(ChatSettled { through: Some(id), .. })) => {
                self.app.timeline.event(id)?.map(|event| event.seq)
            }
            _ => None,
        };
        let notify = self.config().notify;
        Ok(Outbox {
            read: read.unwrap_or_default(),
            relevant: Seq::default(),
            pending: BTreeMap::new(),
            asks: BTreeMap::new(),
            paces: HashMap::new(),
            settled: None,
            notifies_since: self.record_notify(notify)?,
            notify,
        })
    }

    fn settle(&self, outbox: &mut Outbox) -> Result<()> {
        let oldest = outbox.pending.keys().chain(outbox.asks.keys()).min();
        let through = oldest.map_or(outbox.relevant, |open| Seq(open.0 - 1));
        let (when, last) = *outbox.settled.get_or_insert((Instant::now(), through));
        if when.elapsed() < SETTLE_TIME || through <= last {
            return Ok(());
        }
        outbox.settled = Some((Instant::now(), through));
        // Of a kind that no prune removes.
        let through = self
            .app
            .timeline
            .read(&Query { until: Some(through), ..Query::default() }.kinds(KINDS).newest(1))?
            .pop()
            .map(|event| event.id);
        let mark = through.map(|id| {
            let settled = ChatSettled { bot: self.name.to_owned(), through };
            Fact::apart(id.derived(self.name), now(), &settled.into()).on(self.trace())
        });
        self.app.timeline.append(mark.into_iter().collect()).map(drop)
    }

    /// Records `notify` if it has changed, and says since when it has been as it is.
    fn record_notify(&self, notify: Notify) -> Result<Time> {
        let (last, at) = (self.latest_record(ChatNotifySet::KIND)?, now());
        let before = match last.as_ref().and_then(|event| event.payload()) {
            Some(Payload::ChatNotifySet(set)) => set.notify,
            _ => Notify::None,
        };
        if before == notify {
            return Ok(last.map_or(at, |event| event.at));
        }
        let id = last.map_or_else(|| EventId::of_key(&["bot", self.name]), |event| event.id);
        let set = ChatNotifySet { bot: self.name.to_owned(), notify };
        let fact = Fact::apart(id.derived(ChatNotifySet::KIND), at, &set.into()).on(self.trace());
        self.app.timeline.claim(fact).map(|_| at)
    }

    fn read_on(&self, outbox: &mut Outbox, asks: &Sender<Ask>) -> Result<()> {
        let (timeline, head) = (&self.app.timeline, self.app.timeline.head()?);
        while outbox.read < head {
            let query = Query { after: outbox.read, until: Some(head), limit: Some(500), ..Query::default() };
            let events = timeline.read(&query.kinds(KINDS))?;
            if events.is_empty() {
                outbox.read = head;
            }
            for mut event in events {
                if event.kind.starts_with("chat.") {
                    // Where a blob is lost, its preview stands in.
                    timeline.restore(&mut event).ok();
                }
                match event.payload() {
                    Some(Payload::ChatAsked(ask)) if ask.bot == self.name => {
                        let handled = event.id.derived(ChatHandled::KIND);
                        if self.stored(handled)?.is_none() {
                            outbox.asks.insert(event.seq, handled);
                            asks.send((event.clone(), ask)).ok();
                        }
                    }
                    // One that is still followed needs no second follower.
                    Some(Payload::JobCommand(_)) if outbox.pending.values().any(|open| matches!(open.pending.subject, Subject::Cycle { id, .. } if Some(id) == event.cycle())) => {}
                    payload => outbox.pending.extend(
                        self.pending_for(&event, payload, outbox.notifies_since)?
                            .map(|pending| (event.seq, Open { pending, looked: None, shown: None })),
                    ),
                }
                (outbox.read, outbox.relevant) = (event.seq, event.seq);
            }
        }
        outbox.asks.retain(|_, handled| !matches!(self.stored(*handled), Ok(Some(_))));
        Ok(())
    }

    fn pending_for(
        &self,
        event: &Event,
        payload: Option<Payload>,
        notifies_since: Time,
    ) -> Result<Option<Pending>> {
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
            // Its message is left alone while it waits for a command.
            (Some(Payload::JobCommand(_)), Some(id)) => {
                (self.watchers(id)?.pop(), None, cycle(id, None, true))
            }
            (Some(Payload::JobState(state)), Some(id)) if event.at >= notifies_since => {
                return self.report_unasked(id, &state).map(|()| None);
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
                return self.app.timeline.append(watches.collect()).map(|_| None);
            }
            (Some(Payload::CycleFinished(end)), Some(id))
                if self.config().notify == Notify::All
                    || (self.config().notify == Notify::Failed && end.status == Status::Failed) =>
            {
                let is_news = event.at >= notifies_since
                    && self.app.timeline.read(&Query::cycle(id).kinds(&[ChatWatches::KIND]))?.is_empty()
                    && self.app.record(id).is_ok_and(|record| {
                        let by = &record.queued.requested_by;
                        record.queued.links.parent.is_none()
                            && record.queued.links.job.is_none()
                            && !by.starts_with("telegram:")
                            && !by.starts_with("spine:")
                    });
                (
                    self.config()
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
        Ok(Some(Pending { place, reply_to, subject }))
    }

    /// Makes at most one call for each chat: the oldest pending message, or else the stalest progress.
    fn send_next(&self, outbox: &mut Outbox) -> Result<()> {
        let (mut done, mut progress) = (Vec::new(), Vec::new());
        for (seq, open) in &mut outbox.pending {
            let chat = self.current(open.pending.place.chat)?;
            let pace = outbox.paces.entry(chat).or_default();
            if !pace.allows(chat, false, Instant::now())
                || open.looked.is_some_and(|looked| looked.elapsed() < LOOK_TIME)
                || !self.goes_on()
            {
                continue;
            }
            match self.next(&open.pending) {
                Ok(Next::Done) => done.push(*seq),
                Ok(Next::Wait) => open.looked = Some(Instant::now()),
                Ok(Next::Edit { key: None, chat, message, card }) => {
                    open.looked = Some(Instant::now());
                    progress
                        .extend((open.shown.as_ref() != Some(&card)).then_some((*seq, chat, message, card)));
                }
                Ok(Next::Edit { key: Some(key), chat, message, card }) => {
                    if let Some(result) = self.edit(pace, chat, message, &card)? {
                        self.app.timeline.claim(self.delivery(key, chat, result.map(|()| message)))?;
                    }
                }
                Ok(Next::Send { key, role, card }) => {
                    self.send(pace, &open.pending, chat, (key, role), &card)?;
                    open.shown = (role == Role::Progress).then_some(card).or(open.shown.take());
                }
                // One cycle that cannot be read must not silence the rest.
                Err(error) => {
                    open.looked = Some(Instant::now());
                    self.warn_once(format!("a cycle cannot be shown: {}", error.message));
                }
            }
        }
        outbox.pending.retain(|seq, _| !done.contains(seq));
        // Starting at another each time, so that every cycle in a busy chat gets a turn.
        let turn = now().micros().unsigned_abs() as usize % progress.len().max(1);
        progress.rotate_left(turn);
        for (seq, chat, message, card) in progress {
            let pace = outbox.paces.entry(chat).or_default();
            if pace.allows(chat, true, Instant::now()) && self.edit(pace, chat, message, &card)?.is_some() {
                outbox.pending.entry(seq).and_modify(|open| open.shown = Some(card));
            }
        }
        Ok(())
    }
}
