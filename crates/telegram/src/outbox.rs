//! The next message for a notice that is due or a cycle that is watched. It is worked out from the timeline alone, so
//! a new server sends just what the last one would have.

use spine_core::{
    CycleId, EventId, Payload, Receipt, Result,
    event_summary::EventSummary,
    kinds::{
        ApprovalAnswered, ApprovalRequested, ChatDelivered, ChatId, MessageId, Place, Role, ToolStarted,
    },
};
use spine_timeline::Query;

use crate::{
    bot::Bot,
    cards::{self, Card},
    rich::Rich,
};

/// Messages still to be sent to one chat.
pub struct Pending {
    pub place: Place,
    pub reply_to: Option<MessageId>,
    pub subject: Subject,
}

pub enum Subject {
    Notice {
        due: EventId,
        markdown: String,
    },
    /// Without `live`, only its answer is shown.
    Cycle {
        id: CycleId,
        heard: Option<String>,
        live: bool,
    },
}

pub enum Next {
    /// `key` is the id of the `chat.delivered` that will settle it.
    Send {
        key: EventId,
        role: Role,
        card: Card,
    },
    /// Without a key, it only shows progress, and is not recorded.
    Edit {
        key: Option<EventId>,
        chat: ChatId,
        message: MessageId,
        card: Card,
    },
    Wait,
    Done,
}

impl Bot<'_> {
    pub(crate) fn next(&self, pending: &Pending) -> Result<Next> {
        match &pending.subject {
            Subject::Notice { due, markdown } => {
                let cards = Card::series(&Rich::of_markdown(markdown), Vec::new());
                Ok(self.unsent(*due, Role::Notice, cards)?.unwrap_or(Next::Done))
            }
            Subject::Cycle { id, .. } if self.is_job(*id)? => self.next_for_job(pending, id.trace().into()),
            Subject::Cycle { id, heard, live } => self.next_for_cycle(pending, *id, heard.as_deref(), *live),
        }
    }

    pub(crate) fn delivered(&self, key: EventId) -> Result<Option<ChatDelivered>> {
        Ok(if let Some(Payload::ChatDelivered(delivered)) = self.stored(key)? {
            Some(delivered)
        } else {
            None
        })
    }

    /// The first of a series that is yet to be sent.
    fn unsent(&self, series: EventId, role: Role, cards: Vec<Card>) -> Result<Option<Next>> {
        for (place, card) in cards.into_iter().enumerate() {
            let key = part(series, place);
            if self.stored(key)?.is_none() {
                return Ok(Some(Next::Send { key, role, card }));
            }
        }
        Ok(None)
    }

    /// The last edit of the message that `sent` settled, unless there is none or that is done.
    fn last_edit(&self, sent: EventId, card: impl FnOnce() -> Card) -> Result<Option<Next>> {
        let key = sent.derived("closed");
        let message = self.delivered(sent)?.and_then(|sent| Some((sent.chat, sent.message_id?)));
        let edit = message.map(|(chat, message)| Next::Edit { key: Some(key), chat, message, card: card() });
        Ok(if self.stored(key)?.is_none() { edit } else { None })
    }

    fn next_for_cycle(
        &self,
        pending: &Pending,
        id: CycleId,
        heard: Option<&str>,
        live: bool,
    ) -> Result<Next> {
        let (receipt, unasked) = (self.app.receipt(id)?, pending.reply_to.is_none());
        let key =
            |what: &str| id.event_id(ChatDelivered::KIND, &format!("{} {what}", self.at(pending.place)));
        let (shown, finished) = (self.delivered(key("progress"))?, receipt.status.is_final());
        let progress =
            |step: Option<&EventSummary>| cards::progress(&receipt, step, unasked, heard, &self.bots.url);
        if finished {
            // The transcript was to be in a progress message that never went out.
            let answer = cards::answer(&receipt, unasked, heard.filter(|_| shown.is_none()));
            if let Some(next) = self.unsent(key("answer"), Role::Answer, answer)? {
                return Ok(next);
            }
        } else if shown.is_none() && live {
            return Ok(Next::Send { key: key("progress"), role: Role::Progress, card: progress(None) });
        }
        if let Some(next) = self.next_for_questions(&receipt, key("question"))? {
            return Ok(next);
        }
        if let Some(next) = self.next_for_approvals(&receipt, key("approval"))? {
            return Ok(next);
        }
        if finished {
            return Ok(self.last_edit(key("progress"), || progress(None))?.unwrap_or(Next::Done));
        }
        let step = self.app.timeline.read(&Query::cycle(id).kinds(&[ToolStarted::KIND]).newest(1))?.pop();
        let card = progress(step.map(|event| EventSummary::of(&event)).as_ref());
        Ok(shown
            .and_then(|shown| {
                Some(Next::Edit { key: None, chat: shown.chat, message: shown.message_id?, card })
            })
            .unwrap_or(Next::Wait))
    }

    pub(crate) fn next_for_questions(&self, receipt: &Receipt, stem: EventId) -> Result<Option<Next>> {
        for question in receipt.questions.iter().filter(|question| !question.left_to_agent) {
            let (series, cards) =
                (stem.derived(&question.number.to_string()), cards::question(receipt.id, question));
            let next = if question.is_open() && !receipt.status.is_final() {
                self.unsent(series, Role::Approval, cards)?
            } else {
                self.last_edit(part(series, cards.len().saturating_sub(1)), || cards::answered(question))?
            };
            // One at a time, so that a reply can only be to the first that is open.
            if next.is_some() || question.is_open() {
                return Ok(next);
            }
        }
        Ok(None)
    }

    pub(crate) fn next_for_approvals(&self, receipt: &Receipt, stem: EventId) -> Result<Option<Next>> {
        let events = self
            .app
            .timeline
            .read_full(&Query::cycle(receipt.id).kinds(&[ApprovalRequested::KIND, ApprovalAnswered::KIND]))?;
        let payloads: Vec<Payload> = events.iter().filter_map(|event| event.payload()).collect();
        for payload in &payloads {
            let Payload::ApprovalRequested(request) = payload else { continue };
            let (series, cards) = (stem.derived(&request.approval_id), cards::approval(receipt.id, request));
            let next =
                if receipt.approvals.pending.iter().any(|pending| pending.approval_id == request.approval_id)
                {
                    self.unsent(series, Role::Approval, cards)?
                } else {
                    let answer = payloads.iter().find_map(|payload| match payload {
                        Payload::ApprovalAnswered(answer) if answer.approval_id == request.approval_id => {
                            Some(answer)
                        }
                        _ => None,
                    });
                    // With no answer and no end, it was asked after the receipt was read.
                    let is_over = answer.is_some() || receipt.status.is_final();
                    self.last_edit(part(series, cards.len().saturating_sub(1)), || {
                        cards::decided(request, answer)
                    })?
                    .filter(|_| is_over)
                };
            if next.is_some() {
                return Ok(next);
            }
        }
        Ok(None)
    }
}

fn part(series: EventId, place: usize) -> EventId {
    series.derived(&format!("{} {place}", ChatDelivered::KIND))
}
