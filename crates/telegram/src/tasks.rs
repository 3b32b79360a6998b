//! Turns an operator's message into a new cycle, a steer or a continuation, at most once.

use std::{collections::VecDeque, path::Path, sync::mpsc::Receiver, thread, time::Duration};

use serde_json::json;
use spine_app::{App, Order, Subject, Submission, answer_question, started_by, steer, steered_by};
use spine_core::{
    Approvals, CycleId, Error, Event, Fact, Request, Result, Sandbox,
    fold::Record,
    kinds::{
        ChatAsked, ChatDue, ChatHandled, ChatWatches, CheckStarted, MessageSent, QuestionAnswered,
        SteerRequested, WorkspaceChanged,
    },
    permission::Permissions,
    text::markdown_text,
};
use spine_timeline::{Query, derived::CycleFilter, now};

use crate::{bot::Bot, media::Fetched};

/// An album's photos, and the pieces of a long paste, come as separate messages, each within about this long.
const ALBUM_TIME: Duration = Duration::from_millis(1500);

const LATE_STEER: &str = "The agent has already stopped, and gets this only if a check sends the work back. Otherwise reply to its answer.";

pub type Ask = (Event, ChatAsked);

struct Done {
    cycle: CycleId,
    started: bool,
    heard: Option<String>,
}

impl Bot<'_> {
    pub(crate) fn run_tasks(&self, asked: &Receiver<Ask>) {
        let mut queue: VecDeque<Ask> = VecDeque::new();
        self.repeat(|| {
            let Some((_, first)) = queue.front() else {
                queue.extend(asked.recv_timeout(Duration::from_millis(200)));
                return Ok(());
            };
            let album = first.album.clone();
            queue.extend(asked.try_iter());
            let latest = queue.iter().rfind(|(_, ask)| album.is_some() && ask.album == album);
            if let Some(left) = latest.and_then(|(event, _)| ALBUM_TIME.checked_sub(now().since(event.at))) {
                let known = queue.len();
                thread::sleep(left);
                queue.extend(asked.try_iter());
                if queue.iter().skip(known).any(|(_, ask)| ask.album == album) {
                    return Ok(());
                }
            }
            let belongs = |place: usize, ask: &Ask| place == 0 || (album.is_some() && ask.1.album == album);
            let together: Vec<&Ask> = queue
                .iter()
                .enumerate()
                .filter(|(place, ask)| belongs(*place, ask))
                .map(|(_, ask)| ask)
                .collect();
            self.handle(&together)?;
            queue = queue
                .drain(..)
                .enumerate()
                .filter(|(place, ask)| !belongs(*place, ask))
                .map(|(_, ask)| ask)
                .collect();
            Ok(())
        });
    }

    /// Whatever comes of it is recorded in one commit, so after a crash it is either settled or done again.
    fn handle(&self, together: &[&Ask]) -> Result<()> {
        let Some((event, first)) = together.first() else { return Ok(()) };
        let texts: Vec<&str> =
            together.iter().map(|(_, ask)| ask.text.as_str()).filter(|text| !text.is_empty()).collect();
        let attachments = together.iter().flat_map(|(_, ask)| ask.attachments.clone()).collect();
        let (at, to, reply_to) = (now(), self.at(first.place), Some(first.message_id));
        let done = self.carry_out(event, &ChatAsked { text: texts.join("\n"), attachments, ..first.clone() });
        let reply = |text: String| ChatDue::because(event.id, at, to.clone(), reply_to, markdown_text(&text));
        let is_late = match &done {
            Ok(Done { cycle, started: false, .. }) => self.is_late_steer(*cycle)?,
            _ => false,
        };
        let follow_up = match &done {
            Err(error) => Some(reply(format!("✗ {}", error.sentences()))),
            Ok(Done { cycle, started: true, heard }) => {
                Some(ChatWatches { to: to.clone(), reply_to, heard: heard.clone() }.into_fact(*cycle, at))
            }
            Ok(_) if is_late => Some(reply(LATE_STEER.to_owned())),
            Ok(Done { heard, .. }) => heard.as_ref().map(|heard| reply(format!("Heard: “{heard}”"))),
        };
        let steered = done.as_ref().is_ok_and(|done| !done.started);
        let (cycle, error) =
            (done.as_ref().ok().map(|done| done.cycle), done.err().map(|error| error.message));
        let handled = together.iter().map(|(event, _)| {
            Fact::apart(
                event.id.derived(ChatHandled::KIND),
                at,
                &ChatHandled { asked: event.id, cycle, error: error.clone() }.into(),
            )
        });
        self.app.timeline.append(handled.chain(follow_up).collect())?;
        if steered && !is_late {
            // A steer gets no message of its own. A chat may forbid reactions, and nothing depends on this one.
            let reaction = json!([{"type": "emoji", "emoji": "👍"}]);
            let params =
                json!({"chat_id": first.place.chat, "message_id": first.message_id, "reaction": reaction});
            self.api.call("setMessageReaction", &params).ok();
        }
        Ok(())
    }

    /// Whether the agent's turn was over, and its work was being checked, when the cycle was last steered.
    fn is_late_steer(&self, id: CycleId) -> Result<bool> {
        let cycle = if self.is_job(id)? {
            self.app.cycle_at_work(Subject::Job(id.trace().into())).unwrap_or(id)
        } else {
            id
        };
        let newest = |kinds| {
            Ok::<_, Error>(
                self.app
                    .timeline
                    .read(&Query::cycle(cycle).kinds(kinds).newest(1))?
                    .pop()
                    .map(|event| event.seq),
            )
        };
        let (told, answered) = (newest(&[MessageSent::KIND])?, newest(&[QuestionAnswered::KIND])?);
        let (stopped, steered) =
            (newest(&[WorkspaceChanged::KIND, CheckStarted::KIND])?, newest(&[SteerRequested::KIND])?);
        Ok(told.is_some() && stopped > told && steered > told.max(answered))
    }

    fn carry_out(&self, event: &Event, ask: &ChatAsked) -> Result<Done> {
        let (key, by) = (event.id.to_string(), ask.from.id.requester());
        // The config may have changed since it was asked.
        if !self.is_operator(ask.from.id) {
            return Err(Error::new("Only an operator can ask for that."));
        }
        let started = started_by(&self.app.timeline, &key, &by)?.map(|cycle| (cycle, true));
        let earlier = started.or(steered_by(&self.app.timeline, &key, &by)?.map(|cycle| (cycle, false)));
        if let Some((cycle, started)) = earlier {
            return Ok(Done {
                cycle,
                started,
                heard: self.fetch(&ask.attachments, true).ok().and_then(|fetched| fetched.heard),
            });
        }
        let (app, Fetched { heard, files }) = (self.bots.live.open()?, self.fetch(&ask.attachments, false)?);
        let mut task = [Some(ask.text.clone()), heard.clone()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
            .trim()
            .to_owned();
        if task.is_empty() {
            if files.is_empty() && ask.quoted.is_none() {
                return Err(Error::new("Say what I should do.").hint("/help shows what I can."));
            }
            "Look at what was sent, and say what it is. Change nothing.".clone_into(&mut task);
        }
        if !files.is_empty() {
            task += &files.iter().fold("\n\nThese files came with the message:".to_owned(), |list, file| {
                format!("{list}\n{}", file.display())
            });
        }
        if let Some((job, started)) = self.carry_out_for_job(&app, event, ask, &task)? {
            return Ok(Done { cycle: job.as_cycle(), started, heard });
        }
        let replied =
            ask.reply_to.map(|message| self.cycle_of(ask.place.chat, message)).transpose()?.flatten();
        let replied = replied
            .map(|cycle| {
                let latest = self.latest_of(cycle)?;
                // This closes it if its runner is gone.
                app.has_finished(latest)?;
                app.record(latest)
            })
            .transpose()?;
        let request = Request {
            attended: true,
            labels: self.config().labels,
            budget_usd: self.config().budget,
            approvals: self.config().approvals,
            ..Request::default()
        };
        let order = match replied {
            Some(record) if !self.may_direct(&app, &record) => {
                return Err(Error::new(format!(
                    "Cycle {} runs as another agent, or with more access than I have.",
                    record.id.short()
                ))
                .hint("Mention me in a new message to start a cycle of my own."));
            }
            Some(record) if record.finished.is_none() => {
                app.ledger.within_budgets(&app.timeline, &self.config().agent, &by)?;
                if record.open_question().is_some() {
                    return answer_question(&app, record.id, None, &task, &by).map(|_| Done {
                        cycle: record.id,
                        started: false,
                        heard,
                    });
                }
                match steer(&app, record.id, &task, Some(&key), &by) {
                    // It has finished in this instant.
                    Err(_) if app.has_finished(record.id)? => {
                        Order::Continue(record.id, Request { prompt: task, ..request })
                    }
                    steered => return steered.map(|()| Done { cycle: record.id, started: false, heard }),
                }
            }
            Some(record) if record.work.turns > 0 => {
                let prompt = task + &self.context(event, ask, Some(record.queued_at))?;
                Order::Continue(record.id, Request { prompt, ..request })
            }
            _ => {
                let (agent, cwd, prompt) = (
                    Some(self.config().agent.clone()),
                    self.config().cwd.clone(),
                    task + &self.context(event, ask, None)?,
                );
                Order::Run(Request {
                    prompt,
                    agent,
                    cwd,
                    sandbox: self.config().sandbox,
                    worktree: self.config().worktree,
                    ..request
                })
            }
        };
        // The runner will read the config as it is now.
        if let Some(mistake) = self.bots.live.mistake() {
            return Err(mistake);
        }
        let submitted = app.submit(Submission { key: Some(&key), ..Submission::new(order, &by) })?;
        Ok(Done { cycle: submitted.id, started: true, heard })
    }

    /// A chat may be shown any cycle, and directs none that has more access than its own would have.
    pub(crate) fn may_direct(&self, app: &App, record: &Record) -> bool {
        let (config, spec) = (self.config(), &record.queued.spec);
        let Some(agent) = app.agents.get(&config.agent) else { return false };
        let sandbox = config.sandbox.or(agent.sandbox).unwrap_or(Sandbox::WorkspaceWrite);
        let open = !sandbox.confines();
        let own_folder =
            config.cwd.as_deref().or(agent.cwd.as_deref()).unwrap_or(".".as_ref()).canonicalize();
        // A worktree holds its whole repository.
        let is_ours = |cwd: &Path, own: &Path| match &spec.worktree {
            Some(worktree) => worktree.repository.starts_with(own) || own.starts_with(&worktree.repository),
            None => cwd.starts_with(own),
        };
        let permissions = Permissions {
            sandbox,
            // An operator can always be asked.
            approvals: if open {
                Approvals::Allow
            } else {
                config.approvals.or(agent.approvals).map_or(Approvals::Ask, |own| own.max(Approvals::Ask))
            },
            network: open || agent.network == Some(true),
            writes_beside_agent: true,
            may_work_in: &|cwd| {
                open || spec.settings.sandbox == Sandbox::ReadOnly
                    || own_folder.as_ref().is_ok_and(|own| is_ours(cwd, own))
            },
            may_add: &|dir| {
                open || agent.add_dirs.iter().any(|ours| ours.canonicalize().is_ok_and(|ours| ours == dir))
            },
        };
        spec.agent == config.agent
            && permissions.excess(Request::of_spec(spec).demands().access, spec.driver).is_none()
    }

    /// The last cycle of a conversation.
    pub(crate) fn latest_of(&self, mut cycle: CycleId) -> Result<CycleId> {
        loop {
            let follow_ups = self.app.ledger.cycles(
                &self.app.timeline,
                &CycleFilter { follows: Some(cycle), ..CycleFilter::default() },
                None,
            )?;
            let continues = |id: &CycleId| {
                *id > cycle
                    && self.app.record(*id).is_ok_and(|record| record.queued.links.continues.is_some())
            };
            match follow_ups.into_iter().map(|head| head.id).find(continues) {
                Some(next) => cycle = next,
                None => return Ok(cycle),
            }
        }
    }
}
