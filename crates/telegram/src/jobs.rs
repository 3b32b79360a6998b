//! `/ship`: one message that follows a job, and ends with Merge and Discard buttons.

use serde_json::json;
use spine_app::{App, MergeOptions, Shipment, Subject};
use spine_core::{
    CycleId, Error, Event, Request, Result,
    job::{JobId, JobOptions, JobStatus},
    job_receipt::JobReceipt,
    kinds::{ChatAsked, ChatDelivered, ChatWatches, JobState, Notify, Role},
    receipt_rows::{Content, Detail},
    text::one_line,
};
use spine_cycles::jobs;
use spine_timeline::now;

use crate::{
    bot::Bot,
    cards::{Button, Card, with_span},
    outbox::{Next, Pending},
    rich::{MAX_MESSAGE, Rich, Style},
    updates::Message,
};

pub const SHIP: &str = "ship";

/// What follows `/ship` or `/ship@name`.
fn spec_in(text: &str) -> Option<&str> {
    let (command, spec) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    command
        .strip_prefix('/')?
        .split('@')
        .next()
        .filter(|name| name.eq_ignore_ascii_case(SHIP))
        .map(|_| spec.trim())
}

fn card(job: &JobReceipt, may_merge: bool, url: &str) -> Card {
    let step = job
        .cycles
        .last()
        .filter(|_| job.status == JobStatus::Running)
        .map(|step| format!(": {}", step.role))
        .unwrap_or_default();
    // No time is shown while it runs, since each new minute would cost an edit.
    let figures = if job.status.has_stopped() {
        job.figures(now())
    } else {
        format!("{} · {}", one_line(&job.agent, 40), job.spend.cost_text())
    };
    let heading = Rich::default()
        .plain(&format!("{} {}{step} · {figures} · ", job.status.mark(), job.verdict()))
        .styled(&job.id.short(), Style::Code);
    let mut rich = heading.line(Rich::default().styled(&job.title(), Style::Bold));
    for row in job.rows(Detail::Brief) {
        let line = match row.content {
            Content::Spans(spans) => {
                spans.iter().fold(Rich::default().plain(&format!("{}: ", row.label)), with_span)
            }
            Content::Markdown(plan) => {
                Rich::default().plain("Reply to this plan to start the build.").then(Rich::of_markdown(&plan))
            }
            Content::Children(_) => continue,
        };
        rich = rich.line(line);
    }
    let (id, mut buttons) = (job.id.as_cycle(), Vec::new());
    if let Some(commit) =
        job.commit.clone().filter(|_| may_merge && job.can_be_merged() && !job.needs_accepting())
    {
        buttons.push(Button::Merge { commit }.labelled("Merge", id));
    }
    match job.status {
        status if status.is_closed() => {}
        status if status.has_stopped() => buttons.push(Button::Discard.labelled("Discard", id)),
        _ => buttons.push(Button::Stop.labelled("Stop", id)),
    }
    buttons.push(json!({"text": "Open", "url": format!("{url}/jobs/{}", job.id)}));
    Card { rich: rich.split(MAX_MESSAGE).next().unwrap_or_default(), buttons, file: None }
}

impl Bot<'_> {
    pub(crate) fn is_job(&self, id: CycleId) -> Result<bool> {
        jobs::exists(&self.app.timeline, id.trace().into())
    }

    /// In a group, a command that names no bot is for the first one of this server that is there.
    pub(crate) fn is_told_to_ship(&self, message: &Message) -> bool {
        let Some((_, bot, _)) =
            message.command().filter(|(name, ..)| name == SHIP && message.forward_origin.is_none())
        else {
            return false;
        };
        let config = self.bots.live.get();
        let first = config.telegram.iter().find(|(_, bot)| bot.chats.contains(&message.chat.id));
        bot.map_or(first.is_none_or(|(name, _)| name == self.name), |bot| self.is_me(bot))
    }

    /// If `notify` asks for a job that was started elsewhere, the chat follows it from now on.
    pub(crate) fn report_unasked(&self, id: CycleId, state: &JobState) -> Result<()> {
        let (config, timeline) = (self.config(), &self.app.timeline);
        let is_wanted = config.notify == Notify::All
            || (config.notify == Notify::Failed && state.status == JobStatus::Failed);
        if let Some(chat) = config.chats.first().filter(|_| is_wanted && state.is_idle())
            && !spine_cycles::has_event(timeline, id, ChatWatches::KIND)?
        {
            let to = self.at(spine_core::kinds::Place { chat: *chat, topic: None });
            timeline.claim(ChatWatches { to, reply_to: None, heard: None }.into_fact(id, now()))?;
        }
        Ok(())
    }

    /// The job that an operator's message starts or replies to, and whether it starts it. `None` if it is about no job.
    pub(crate) fn carry_out_for_job(
        &self,
        app: &App,
        event: &Event,
        ask: &ChatAsked,
        text: &str,
    ) -> Result<Option<(JobId, bool)>> {
        let (config, by, key) = (self.config(), ask.from.id.requester(), event.id.to_string());
        if let Some(spec) = spec_in(text) {
            if spec.is_empty() {
                return Err(Error::new("Say what should change: /ship and then the spec."));
            }
            let request = Request {
                prompt: spec.to_owned() + &self.context(event, ask, None)?,
                agent: Some(config.agent),
                cwd: config.cwd,
                sandbox: config.sandbox,
                approvals: config.approvals,
                budget_usd: config.budget,
                labels: config.labels,
                ..Request::default()
            };
            let options = if config.may_merge {
                JobOptions::default()
            } else {
                JobOptions::default().without_merging()
            };
            return Ok(app
                .ship(Shipment { key: Some(&key), ..Shipment::new(request, options, &by) })?
                .first()
                .map(|job| (job.id, true)));
        }
        let replied =
            ask.reply_to.map(|message| self.cycle_of(ask.place.chat, message)).transpose()?.flatten();
        let Some(id) =
            replied.filter(|id| self.is_job(*id).unwrap_or(false)).map(|id| JobId::from(id.trace()))
        else {
            return Ok(None);
        };
        let (job, queued) = (app.job(id)?, jobs::job(&app.timeline, id)?.queued);
        let built = job
            .attempts
            .iter()
            .find(|attempt| attempt.chosen)
            .map(|attempt| app.record(attempt.cycle))
            .transpose()?;
        let is_ours = built
            .map_or(queued.requested_by.starts_with("telegram:"), |record| self.may_direct(app, &record));
        if !is_ours || (queued.options.needs_merge_permission() && !config.may_merge) {
            return Err(Error::new(format!(
                "Job {} runs as another agent, or with more access than I have.",
                id.short()
            )));
        }
        match (job.asking.filter(|_| !job.questions.is_empty()), app.cycle_at_work(Subject::Job(id))) {
            (Some(cycle), _) => spine_app::answer_question(app, cycle, None, text, &by).map(drop)?,
            (None, Ok(cycle)) => spine_app::steer(app, cycle, text, Some(&key), &by)?,
            (None, Err(_)) => app.revise(id, text, &by)?,
        }
        Ok(Some((id, false)))
    }

    /// `None` if the button is a cycle's.
    pub(crate) fn obey_for_job(&self, id: CycleId, button: &Button, by: &str) -> Result<Option<String>> {
        if !self.is_job(id)? {
            return Ok(None);
        }
        let (app, id) = (self.bots.live.open()?, JobId::from(id.trace()));
        let said = match button {
            Button::Stop => app.cancel_job(id, by).map(|()| "Stopping.")?,
            Button::Discard => app.discard(Subject::Job(id), by).map(|_| "Discarding.")?,
            Button::Merge { commit } if self.config().may_merge => app
                .merge(
                    Subject::Job(id),
                    MergeOptions { commit: Some(commit.clone()), ..MergeOptions::default() },
                    by,
                )
                .map(|_| "Merging.")?,
            _ => "That button does nothing here.",
        };
        Ok(Some(said.to_owned()))
    }

    pub(crate) fn next_for_job(&self, pending: &Pending, id: JobId) -> Result<Next> {
        // Read first, so that a later state is never settled under this one's key.
        let (folded, job) = (jobs::job(&self.app.timeline, id)?, self.app.job(id)?);
        let key = |id: CycleId, what: &str| {
            id.event_id(ChatDelivered::KIND, &format!("{} {what}", self.at(pending.place)))
        };
        let card = card(&job, self.config().may_merge, &self.bots.url);
        let Some(shown) = self.delivered(key(id.as_cycle(), "progress"))? else {
            return Ok(Next::Send { key: key(id.as_cycle(), "progress"), role: Role::Progress, card });
        };
        for step in &job.cycles {
            let receipt = self.app.record(step.id)?.receipt(step.spend);
            if let Some(next) = self.next_for_questions(&receipt, key(step.id, "question"))? {
                return Ok(next);
            }
            if let Some(next) = self.next_for_approvals(&receipt, key(step.id, "approval"))? {
                return Ok(next);
            }
        }
        let settled = key(id.as_cycle(), &format!("state {}", folded.states));
        Ok(match shown.message_id {
            Some(message) if !folded.is_idle() => Next::Edit { key: None, chat: shown.chat, message, card },
            Some(message) if self.stored(settled)?.is_none() => {
                Next::Edit { key: Some(settled), chat: shown.chat, message, card }
            }
            _ => Next::Done,
        })
    }
}
