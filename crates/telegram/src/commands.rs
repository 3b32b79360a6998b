//! `/status`, `/cost`, `/fleet`, `/digest`, `/cancel` and `/help`. Only `/cancel` needs an operator.

use jiff::tz::TimeZone;
use spine_core::{
    CycleId, Error, EventId, Result,
    kinds::{ChatDue, Speaker},
    text::{markdown_text, one_line},
};
use spine_digest::{outline::Outline, roster::roster};
use spine_ledger::{period, report::Question};
use spine_timeline::{
    derived::{CycleFilter, Stage},
    now,
};

use crate::{bot::Bot, updates::Message};

const MAX_LISTED: usize = 15;

impl Bot<'_> {
    /// The reply's id derives from the message's, so of several bots in a chat only one answers.
    pub(crate) fn command(
        &self,
        name: &str,
        rest: &str,
        message: &Message,
        received: EventId,
        from: &Speaker,
    ) -> Result<()> {
        if self.stored(received.derived(ChatDue::KIND))?.is_some() {
            return Ok(());
        }
        let reply = match name {
            "status" => self.status(),
            "cost" => self.cost(),
            "fleet" => self.fleet(),
            "digest" => self.digest(rest),
            "cancel" if self.is_operator(from.id) => match self.cancel(rest, message, from).transpose() {
                Some(reply) => reply,
                None => return Ok(()),
            },
            "cancel" => return Ok(()),
            "start" | "help" => Ok(self.help()),
            _ if message.chat.id.is_direct() => Ok(self.help()),
            // It may be another bot's.
            _ => return Ok(()),
        };
        let reply = reply.unwrap_or_else(|error| markdown_text(&error.sentences()));
        self.app
            .timeline
            .claim(ChatDue::because(
                received,
                now(),
                self.at(message.place()),
                Some(message.message_id),
                reply,
            ))
            .map(drop)
    }

    fn help(&self) -> String {
        format!(
            "Mention me, or write to me directly, to give **{}** a task. Reply to one of my messages to steer its cycle, or to continue it.\n\n\
             /ship build, prove and review a change, for you to merge\n/status what is running\n/cost per day and per month\n/fleet every agent and app\n/digest the last 24 hours, or `/digest 2h`\n/cancel stop a cycle",
            markdown_text(&self.config().agent)
        )
    }

    fn unfinished(&self) -> Result<Vec<CycleId>> {
        let filter = CycleFilter { stage: Some(Stage::Unfinished), ..CycleFilter::default() };
        Ok(self
            .app
            .ledger
            .cycles(&self.app.timeline, &filter, None)?
            .into_iter()
            .map(|head| head.id)
            .collect())
    }

    fn status(&self) -> Result<String> {
        let line = |id: &CycleId| {
            let receipt = self.app.receipt(*id)?;
            let text = format!(
                "{} · {} · {}: {}",
                receipt.verdict(),
                receipt.agent,
                receipt.figures(now()),
                one_line(receipt.task(), 80)
            );
            Ok(format!(
                "{} [{}](<{}/cycles/{id}>) {}",
                receipt.mark(),
                id.short(),
                self.bots.url,
                markdown_text(&text)
            ))
        };
        let unfinished = self.unfinished()?;
        let (head, ids) = match unfinished.len() {
            0 => ("Nothing is running.".to_owned(), self.app.timeline.cycles(Some(3))?),
            count => (format!("{count} under way."), unfinished),
        };
        Ok([Ok(head)]
            .into_iter()
            .chain(ids.iter().take(MAX_LISTED).map(line))
            .collect::<Result<Vec<_>>>()?
            .join("\n"))
    }

    fn cost(&self) -> Result<String> {
        let (app, question) =
            (self.bots.live.open()?, Question::new(&[], None, None, TimeZone::system(), now())?);
        let report = app.ledger.report(&app.timeline, &question)?;
        let [today, week, month] =
            [report.today, report.last_7_days, report.last_30_days].map(|spend| spend.cost_text());
        let lines =
            [report.rate.basis(&question), format!("{today} today · {week} in 7 days · {month} in 30 days")];
        let lines = lines
            .into_iter()
            .chain(report.budgets.iter().map(ToString::to_string))
            .chain(report.unread_usage.warning().map(|warning| warning.message))
            .chain(report.estimated().map(|calls| format!("estimated: {calls}")))
            .chain(report.unpriced().map(|calls| format!("unpriced: {calls}")));
        let rate = report.rate.text();
        Ok(lines.fold(format!("**{}**", markdown_text(&rate)), |text, line| {
            format!("{text}\n{}", markdown_text(&line))
        }))
    }

    fn fleet(&self) -> Result<String> {
        let app = self.bots.live.open()?;
        let setup = app.config.digest_setup(&self.bots.url);
        Ok(Outline::of_roster(&roster(&app, &setup, now())?, now()).for_chat(&setup.url))
    }

    fn digest(&self, age: &str) -> Result<String> {
        let (zone, until, app) = (TimeZone::system(), now(), self.bots.live.open()?);
        let setup = app.config.digest_setup(&self.bots.url);
        let window = period::window(
            Some(age).filter(|age| !age.is_empty()),
            None,
            spine_digest::USUAL_WINDOW,
            &zone,
            until,
        )?;
        let digest = spine_digest::of_window(&app, &setup, window)?;
        Ok(Outline::of_digest(&digest, &zone).for_chat(&setup.url))
    }

    /// Stops the cycle that is named or replied to, or else the only one that this chat is watching. `None` if it is
    /// another bot's to stop, since a reply would keep that bot from acting.
    fn cancel(&self, named: &str, message: &Message, from: &Speaker) -> Result<Option<String>> {
        let chat = message.chat.id;
        let to_all_bots = !chat.is_direct() && message.command().is_some_and(|(_, bot, _)| bot.is_none());
        let author = message.replied().and_then(|replied| replied.from.as_ref());
        if to_all_bots && named.is_empty() && author.is_some_and(|user| user.is_bot && user.id != self.me.id)
        {
            return Ok(None);
        }
        let replied =
            message.replied().map(|replied| self.cycle_of(chat, replied.message_id)).transpose()?.flatten();
        let candidates = match replied {
            _ if !named.is_empty() => vec![self.app.find(named)?],
            Some(cycle) => vec![self.latest_of(cycle)?],
            None => self.unfinished()?,
        };
        let mut watched = Vec::new();
        for cycle in candidates {
            if self.is_watched_in(cycle, chat)? || (to_all_bots && self.is_shown_by_any_bot(cycle, chat)?) {
                watched.push(cycle);
            }
        }
        match watched[..] {
            [cycle] if !self.is_watched_in(cycle, chat)? => Ok(None),
            [cycle] if self.is_job(cycle)? => self
                .app
                .cancel_job(cycle.trace().into(), &from.id.requester())
                .map(|()| Some(format!("Stopping {}.", cycle.short()))),
            [cycle] => self
                .app
                .cancel(cycle, &from.id.requester())
                .map(|()| Some(format!("Stopping {}.", cycle.short()))),
            [] if named.is_empty() && replied.is_none() => {
                Err(Error::new("Nothing is running in this chat."))
            }
            [] => {
                Err(Error::new("I am showing no such cycle in this chat.")
                    .hint("/status lists what is running."))
            }
            _ => {
                let ids: Vec<String> = watched.iter().map(|cycle| cycle.short()).collect();
                Err(Error::new(format!("Several are running: {}.", ids.join(", ")))
                    .hint("Send /cancel with one's id, or press its Stop."))
            }
        }
    }
}
