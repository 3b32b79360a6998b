//! The one-line summary of an event, which every front door shows.

use std::time::Duration;

use serde::Serialize;

use crate::{
    Fact, Payload, Status,
    evidence::Evidence,
    grade::Experiment,
    kinds::{
        CheckCompleted, Command, Firing, Level, Purpose, Role, ScheduleFired, ToolCompleted, ToolStatus,
        TurnStatus,
    },
    text::{compact, last_line, one_line},
    time::brief,
    tone::Tone,
};

const MAX_CHARS: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EventSummary {
    pub tone: Tone,
    pub label: String,
    /// One line with no control characters. A page or a chat must still escape it.
    pub text: String,
}

impl EventSummary {
    pub fn of(fact: &Fact) -> Self {
        let (tone, label, text) = match fact.payload() {
            Some(payload) => read(payload),
            None => (Tone::Plain, fact.kind.as_str(), serde_json::to_string(&fact.data).unwrap_or_default()),
        };
        Self { tone, label: one_line(label, 40), text: one_line(&text, MAX_CHARS) }
    }

    pub fn is_error(&self) -> bool {
        matches!(self.tone, Tone::Warn | Tone::Bad)
    }
}

fn read(payload: Payload) -> (Tone, &'static str, String) {
    use Tone::{Bad, Good, Plain, Quiet, Warn};
    match payload {
        Payload::CycleQueued(queued) => (Plain, "task", queued.spec.prompt),
        Payload::CycleAssigned(claim) => (Plain, "worker", format!("taken by {}", claim.queued.host)),
        Payload::CycleStarted(started) => (Quiet, "started", format!("on {}", started.host)),
        Payload::CycleFinished(end) => match (end.status, end.reason) {
            (_, Some(reason)) => (Bad, "failed", format!("{reason}: {}", end.error.unwrap_or_default())),
            (Status::Cancelled, _) => (Warn, "cancelled", end.error.unwrap_or_default()),
            _ => match end.work.evidence.as_ref().and_then(|evidence| Some((evidence, evidence.word()?))) {
                Some((evidence, word)) => (evidence.tone(), "completed", format!("{word}: {}", evidence.why)),
                None => (Good, "completed", if end.verified { "verified" } else { "unverified" }.to_owned()),
            },
        },
        Payload::CyclePaused(paused) => (Plain, "paused", paused.waiting_for.message),
        Payload::CycleResumed(_) => (Plain, "resumed", "it goes on where it stopped".to_owned()),
        Payload::Handover(handover) => {
            (Plain, "agent", format!("{} takes over from {}", handover.to.agent, handover.from.agent))
        }
        Payload::ProviderFailed(failed) => {
            (Warn, "provider", format!("{}: {}", failed.fault.cause, failed.message))
        }
        Payload::ProviderUsage(usage) => {
            let windows =
                usage.windows.iter().map(|window| format!("{}% of {}", window.used_percent, window.name));
            (Quiet, "limits", Vec::from_iter(windows).join(", "))
        }
        Payload::QuestionAsked(question) => (Plain, "asks", question.text),
        Payload::QuestionAnswered(answer) => {
            (Plain, "answered", format!("by {}: {}", answer.by, answer.text))
        }
        Payload::Notice(notice) if notice.level == Level::Info => (Plain, "note", notice.message),
        Payload::Notice(notice) => (Warn, "warning", notice.message),
        Payload::AgentConfigured(agent) => {
            let parts = [agent.effective.model, agent.effective.effort, agent.effective.sandbox];
            (Plain, "agent", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
        }
        Payload::SandboxProbed(probe) => match (probe.passed, probe.enforced_by) {
            (false, _) => (Bad, "sandbox", probe.detail.unwrap_or_default()),
            (true, Some(enforcer)) => (Plain, "sandbox", format!("enforced by {enforcer}")),
            (true, None) => (Plain, "sandbox", "none: the agent can do what its user can".to_owned()),
        },
        Payload::TurnStarted(turn) => match turn.subagent {
            Some(name) => (Plain, "subagent", format!("{name} started")),
            None => (Quiet, "turn", "started".to_owned()),
        },
        Payload::TurnCompleted(turn) if turn.status == TurnStatus::Failed => {
            (Bad, "turn", turn.error.unwrap_or_else(|| "failed".to_owned()))
        }
        Payload::TurnCompleted(turn) => (Quiet, "turn", turn.status.to_string()),
        Payload::MessageSent(message) => (
            if message.purpose == Purpose::Prompt { Quiet } else { Plain },
            message.purpose.as_str(),
            message.text,
        ),
        Payload::MessageReceived(message) if message.reasoning => (Quiet, "thinks", message.text),
        Payload::MessageReceived(message) => match message.subagent {
            Some(name) => (Plain, "subagent", format!("{name}: {}", message.text)),
            None => (Plain, "says", message.text),
        },
        Payload::ToolStarted(tool) => match tool.name.as_str() {
            "shell" => (Plain, "runs", tool.summary),
            "edit" => (Plain, "edits", tool.summary),
            name => (Plain, "tool", format!("{name} {}", tool.summary)),
        },
        Payload::ToolOutput(output) => (Quiet, "output", last_line(&output.text).to_owned()),
        Payload::ToolCompleted(tool) => tool_end(&tool),
        Payload::ApprovalRequested(request) => (Plain, "asks", request.action),
        Payload::ApprovalAnswered(answer) => {
            (Plain, if answer.allow { "approved" } else { "refused" }, format!("by {}", answer.by))
        }
        Payload::CancelRequested(cancel) => (Plain, "cancel", format!("asked by {}", cancel.by)),
        Payload::SteerRequested(steer) => (Quiet, "steer", format!("asked by {}: {}", steer.by, steer.text)),
        Payload::DelegationRequested(asked) => (Quiet, "delegate", asked.request.prompt),
        Payload::DispatchReserved(reserved) => (Quiet, "reserved", reserved.cycle.short()),
        Payload::ChildDispatched(link) => match link.refused {
            Some(why) => (Warn, "child", why),
            None => (Plain, "child", link.child.short()),
        },
        Payload::FailureSeen(seen) => (Quiet, "failure", format!("number {} of its kind", seen.occurrence)),
        Payload::HookAttempted(hook) => match hook.error {
            None => (Plain, "receipt", format!("delivered to {}", hook.target)),
            Some(error) if hook.given_up => (Bad, "receipt", format!("given up on {}: {error}", hook.target)),
            Some(error) => (Warn, "receipt", format!("attempt {} on {}: {error}", hook.attempt, hook.target)),
        },
        Payload::LlmReported(call) => {
            let model = call.model.as_deref().unwrap_or("unknown model");
            (
                Quiet,
                "model",
                format!("{model}: {} in, {} out", compact(call.usage.prompt()), compact(call.usage.output)),
            )
        }
        Payload::WorkspaceChanged(changed) => (Plain, "changed", changed.changes.summary()),
        Payload::CheckStarted(check) => {
            (Quiet, if check.of.setup { "set-up" } else { "check" }, check.of.title(&check.command))
        }
        Payload::CheckCompleted(check) => check_end(&check),
        Payload::JobQueued(job) => (Plain, "job", job.request.prompt),
        Payload::JobAssigned(claim) => (Plain, "worker", format!("taken by {}", claim.queued.host)),
        Payload::JobStep(step) => (Plain, step.role.as_str(), format!("as cycle {}", step.cycle.short())),
        Payload::JobExamined(work) => (Quiet, "change", work.changes.summary()),
        Payload::JobMerging(merge) => {
            (Plain, "checked", format!("{:.7} on {}: {}", merge.commit, merge.into, merge.evidence.grade))
        }
        Payload::JobPublished(pushed) => {
            (Plain, "pushed", format!("{:.7} to {}", pushed.commit, pushed.pull_request.url))
        }
        Payload::JobState(state) => {
            let why = state.waiting_for.map(|why| why.message).or(state.error);
            (state.status.tone(), state.status.as_str(), why.or(state.commit).unwrap_or_default())
        }
        Payload::JobCommand(order) => {
            let label = match order.command {
                Command::Merge(_) => "merge",
                Command::Revise { .. } => "revise",
                Command::Build { .. } => "build",
                Command::Push { .. } => "push",
                Command::GiveUp { .. } => "give up",
                Command::Resume => "retry",
                Command::Refresh => "refresh",
                Command::Cancel => "cancel",
                Command::Discard => "discard",
            };
            (Plain, label, format!("asked by {}", order.by))
        }
        Payload::AuditFound(found) => (found.finding.severity.tone(), "finding", found.finding.message),
        Payload::AuditFixed(fixed) => {
            (Good, "fixed", format!("{} {}", fixed.finding.rule, fixed.finding.resource))
        }
        Payload::AuditVanished(disk) => (if disk.retired { Plain } else { Bad }, "vanished", disk.message),
        Payload::AuditCompleted(audit) => (audit.tone(), "audit", audit.verdict),
        Payload::WikiPublished(page) => (Plain, "wiki", format!("{} published by {}", page.file, page.by)),
        Payload::SessionImported(head) => match &head.subagent {
            Some(name) => (Plain, "subagent", format!("{name} started")),
            None => (Plain, "session", format!("{} {}", head.agent(), head.session_id)),
        },
        Payload::OtelSpan(span) => match span.error {
            Some(error) => (Warn, "span", format!("{} failed: {error}", span.name)),
            None => (Quiet, "span", span.name),
        },
        Payload::OtelLog(log) => {
            let text = log.body.as_str().map(str::to_owned).or(log.name);
            (if log.severity >= 13 { Warn } else { Quiet }, "log", text.unwrap_or(log.body.to_string()))
        }
        Payload::WorkerJoined(worker) => (Plain, "worker", format!("{} joined", worker.host)),
        Payload::WorkerHeartbeat(beat) if beat.stopped => (Plain, "worker", format!("{} stopped", beat.host)),
        Payload::WorkerHeartbeat(beat) => {
            (Quiet, "worker", format!("{} has {} running", beat.host, beat.running))
        }
        Payload::Pruned(pruned) => match pruned.events {
            Some(events) => {
                (Plain, "pruned", format!("{events} events from before {}, by {}", pruned.before, pruned.by))
            }
            None => (Quiet, "pruning", format!("begun by {}", pruned.by)),
        },
        Payload::Tallied(tally) => (Plain, "pruned", format!("tool calls: {}", tally.tools.calls)),
        Payload::ChatReceived(said) => {
            let media = said.media.map(|media| format!("({media}) ")).unwrap_or_default();
            (Plain, "chat", format!("{}: {media}{}", said.from.name, said.text))
        }
        Payload::ChatSent(said) => (
            if said.role == Role::Progress { Quiet } else { Plain },
            "chat",
            format!("{}: {}", said.from.name, said.text),
        ),
        Payload::ChatAsked(ask) => (Quiet, "asked", format!("{} of the bot {}", ask.from.name, ask.bot)),
        Payload::ChatHandled(handled) => match handled.error {
            Some(error) => (Warn, "refused", error),
            None => (Quiet, "handled", handled.cycle.map(|cycle| cycle.short()).unwrap_or_default()),
        },
        Payload::ChatWatches(watch) => (Quiet, "shown", format!("in {}", watch.to)),
        Payload::ChatDue(due) => (Quiet, "due", format!("to {}: {}", due.to, due.markdown)),
        Payload::ChatDelivered(end) => match end.error {
            Some(error) => (Warn, "undelivered", format!("to {}: {error}", end.chat)),
            None => (Quiet, "delivered", format!("to {}", end.chat)),
        },
        Payload::ChatSettled(mark) => (Quiet, "settled", mark.bot),
        Payload::ChatMoved(moved) => (Plain, "chat", format!("{} is now {}", moved.from, moved.to)),
        Payload::ChatNotifySet(set) => {
            (Plain, "chat", format!("the bot {} has notify = {}", set.bot, set.notify))
        }
        Payload::ScheduleAdded(added) => {
            (Plain, "schedule", format!("{} is {} in {}", added.name, added.cron, added.zone))
        }
        Payload::ScheduleFired(fired) => slot_end(fired),
        Payload::FleetSilent(news) => (Bad, "silent", news.message),
        Payload::FleetRecovered(news) => (Good, "recovered", news.message),
        Payload::DigestIssued(digest) => (Plain, "digest", digest.headline),
        Payload::DigestResolved(resolved) => (Plain, "resolved", format!("by {}", resolved.by)),
        Payload::TokenIssued(token) => {
            (Plain, "token", format!("{} ({}) made by {}", token.name, token.scope, token.by))
        }
        Payload::TokenRevoked(token) => (Plain, "token", format!("{} revoked by {}", token.name, token.by)),
    }
}

fn slot_end(fired: ScheduleFired) -> (Tone, &'static str, String) {
    let (tone, what) = match fired.outcome {
        Firing::Ran => (Tone::Quiet, "ran".to_owned()),
        Firing::Failed => (Tone::Bad, format!("could not run: {}", fired.error.unwrap_or_default())),
        Firing::Overlap => (Tone::Warn, "was skipped, since its last cycle is still at work".to_owned()),
        Firing::Missed => (Tone::Warn, "was found late, and skipped".to_owned()),
    };
    let missed = if fired.missed > 0 { format!(", after {} missed", fired.missed) } else { String::new() };
    (tone, "schedule", format!("{} {what}{missed}", fired.name))
}

fn tool_end(tool: &ToolCompleted) -> (Tone, &'static str, String) {
    let detail = with_exit(tool.exit_code, last_line(&tool.output));
    match tool.status {
        ToolStatus::Ok => (Tone::Quiet, "done", detail),
        ToolStatus::Failed => (Tone::Warn, "failed", detail),
        ToolStatus::Denied => (Tone::Bad, "denied", detail),
        ToolStatus::Stopped => (Tone::Warn, "stopped", "the call was still running".to_owned()),
    }
}

fn check_end(check: &CheckCompleted) -> (Tone, &'static str, String) {
    let (result, label) = (&check.result, if check.of.setup { "set-up" } else { "check" });
    let head =
        format!("{} ({})", check.of.title(&result.command), brief(Duration::from_millis(result.duration_ms)));
    let is_on_old_code = matches!(check.of.experiment, Some(Experiment::Baseline | Experiment::NewTests));
    match result.exit_code {
        // Neither outcome is bad news there.
        _ if is_on_old_code => {
            (Tone::Plain, label, format!("{head} {}", if result.passed { "passes" } else { "fails" }))
        }
        _ if !result.failed_tests.is_empty() => {
            (Tone::Bad, label, format!("{head} {}", Evidence::of_failure(result).why))
        }
        _ if result.passed => (Tone::Good, label, head),
        None => (Tone::Bad, label, format!("{head} was stopped")),
        code => {
            (Tone::Bad, label, format!("{head} {}", with_exit(code.map(i64::from), last_line(&check.output))))
        }
    }
}

fn with_exit(code: Option<i64>, line: &str) -> String {
    match code {
        None | Some(0) => line.to_owned(),
        Some(code) if line.is_empty() => format!("exit {code}"),
        Some(code) => format!("exit {code}: {line}"),
    }
}
