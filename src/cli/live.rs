//! A cycle as it runs: one line per step, and a modeline that stays at the bottom.
//!
//! It reads the timeline like any other viewer, so a slow terminal never holds up the runner.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use console::Term;
use spine_app::App;
use spine_core::{
    Approvals, CycleId, Event, Result, Spend,
    event_summary::EventSummary,
    fold::Record,
    kinds::{ApprovalAnswered, ApprovalRequested, CycleFinished, LlmReported, QuestionAsked},
    text::{exposed, one_line, printable},
    tone::Tone,
};
use spine_timeline::{Query, now, offline::none_if_offline};

use crate::{
    cli::{input::person, keyboard::Keyboard},
    render::{
        output,
        output::{BOLD, DIM, YELLOW},
        style::{fit, modeline, step},
    },
};

const REFRESH: Duration = Duration::from_millis(100);

pub struct Live<'a> {
    app: &'a App,
    record: Record,
    spend: Spend,
    quiet: bool,
    /// Set if approvals are answered here.
    keyboard: Option<Keyboard>,
    /// The approval whose question is on the screen.
    asking: Option<String>,
    terminal: Term,
    modeline_shown: bool,
}

impl<'a> Live<'a> {
    pub fn new(app: &'a App, id: CycleId, quiet: bool, keyboard: Option<Keyboard>) -> Result<Self> {
        let known = app.record(id)?;
        let record = Record::new(id, known.queued_at, known.queued);
        Ok(Self {
            app,
            record,
            spend: Spend::default(),
            quiet,
            keyboard,
            asking: None,
            terminal: Term::stderr(),
            modeline_shown: false,
        })
    }

    /// Shows the cycle until it finishes. `pause` waits up to the given time, and says whether to go on.
    pub fn watch(mut self, mut pause: impl FnMut(Duration) -> bool) -> Result<()> {
        let mut follower = self.app.timeline.follow(Query::cycle(self.record.id));
        let (mut going, mut priced, mut unpriced) = (true, Instant::now(), false);
        let mut away = false;
        while self.record.finished.is_none() {
            let events = match follower.next_page(Duration::ZERO) {
                Err(error) if error.outage => {
                    if !std::mem::replace(&mut away, true) {
                        self.clear_modeline();
                        output::warning(&format!(
                            "{}; the cycle goes on, and is shown once that is back",
                            error.message
                        ));
                    }
                    if pause(5 * REFRESH) { continue } else { break }
                }
                events => events?,
            };
            away = false;
            if events.is_empty() && !going {
                break;
            }
            unpriced |= events.iter().any(|event| event.kind == LlmReported::KIND);
            let caught_up = events.is_empty();
            for event in events {
                self.show(event)?;
            }
            if unpriced && self.has_modeline() && priced.elapsed() > 3 * REFRESH {
                let spend = self.app.ledger.cycle_spend(&self.app.timeline, self.record.id);
                self.spend = none_if_offline(spend)?.unwrap_or(self.spend);
                (priced, unpriced) = (Instant::now(), false);
            }
            if caught_up {
                if self.record.work.approvals.pending.is_empty() {
                    self.ask_question();
                } else {
                    self.ask()?;
                }
                self.draw_modeline();
                going = pause(REFRESH);
            }
        }
        Ok(())
    }

    fn show(&mut self, mut event: Event) -> Result<()> {
        // Its preview will do, but nothing is approved unseen.
        match spine_cycles::restore_for_fold(&self.app.timeline, &mut event) {
            Err(error) if error.outage && event.kind != ApprovalRequested::KIND => {}
            restored => restored?,
        }
        if let Some(payload) = event.payload() {
            self.record.apply(event.at, &payload);
        }
        let summary = EventSummary::of(&event);
        // The receipt follows, and says how it ended.
        if !self.quiet && summary.tone != Tone::Quiet && event.kind != CycleFinished::KIND {
            if self.asking.take().is_some() {
                output::aside("");
            }
            self.clear_modeline();
            output::aside(&fit(&step(&summary), &self.terminal));
        }
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        // Under another policy, the runner answers the agent's own requests.
        let is_for_person = |request: &&ApprovalRequested| {
            self.record.queued.spec.settings.approvals == Approvals::Ask || request.is_for_setup()
        };
        let Some(request) = self
            .record
            .work
            .approvals
            .pending
            .first()
            .filter(is_for_person)
            .filter(|_| self.keyboard.is_some())
            .cloned()
        else {
            return Ok(());
        };
        if self.asking.as_ref() != Some(&request.approval_id) {
            self.clear_modeline();
            if let Some(keyboard) = &self.keyboard {
                keyboard.discard_typed();
            }
            write!(anstream::stderr(), "{}", question(&request)).ok();
            self.asking = Some(request.approval_id.clone());
        }
        if let Some(keyboard) = &mut self.keyboard
            && let Some(allow) = keyboard.answer()
        {
            let answered = ApprovalAnswered { approval_id: request.approval_id.clone(), allow, by: person() };
            // An answer that did not arrive is asked for again.
            if none_if_offline(spine_runner::control::answer(&self.app.timeline, self.record.id, answered))?
                .is_some()
            {
                self.record.work.approvals.pending.remove(0);
            }
            self.asking = None;
        }
        Ok(())
    }

    fn ask_question(&mut self) {
        let (Some(question), true) = (self.record.open_question().cloned(), self.keyboard.is_some()) else {
            return;
        };
        let name = format!("question {}", question.number);
        if self.asking.as_ref() != Some(&name) {
            self.clear_modeline();
            self.keyboard.iter().for_each(Keyboard::discard_typed);
            write!(anstream::stderr(), "{}", prompt_for(&question)).ok();
            self.asking = Some(name);
        }
        let Some(line) = self.keyboard.as_mut().and_then(Keyboard::line).filter(|line| !line.is_empty())
        else {
            return;
        };
        // An option that is itself a number wins over the number of another.
        let chosen =
            line.parse::<usize>().ok().and_then(|number| question.options.get(number.checked_sub(1)?));
        let text = chosen.filter(|_| !question.options.contains(&line)).unwrap_or(&line);
        if let Err(error) =
            spine_app::answer_question(self.app, self.record.id, Some(question.number), text, &person())
        {
            output::warning(&error.message);
        }
    }

    fn has_modeline(&self) -> bool {
        !self.quiet && self.terminal.is_term() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    fn draw_modeline(&mut self) {
        if self.has_modeline() && self.asking.is_none() {
            let line = fit(&(modeline(&self.record.receipt(self.spend), now()) + " "), &self.terminal);
            // Written over the last one, since clearing first would flicker.
            self.terminal.write_str("\r").ok();
            write!(anstream::stderr(), "{line}").ok();
            self.terminal.write_str("\x1b[K").ok();
            self.modeline_shown = true;
        }
    }

    fn clear_modeline(&mut self) {
        if std::mem::take(&mut self.modeline_shown) {
            self.terminal.clear_line().ok();
        }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.clear_modeline();
        if !self.quiet || self.asking.is_some() {
            output::aside("");
        }
    }
}

fn question(request: &ApprovalRequested) -> String {
    let (who, says) = if request.is_for_setup() { ("Spine", "") } else { ("The agent", "It says: ") };
    let reason =
        request.reason.as_ref().map(|reason| format!(" {DIM}{says}{}{DIM:#}", one_line(reason, 300)));
    let action: String =
        exposed(&request.action).lines().map(|line| format!("  {DIM}│{DIM:#} {line}\n")).collect();
    format!(
        "{YELLOW}? {who} asks for approval.{YELLOW:#}{}\n{action}  {BOLD}Allow? [y/N]{BOLD:#} ",
        reason.unwrap_or_default()
    )
}

fn prompt_for(question: &QuestionAsked) -> String {
    let options = question
        .options
        .iter()
        .zip(1..)
        .map(|(option, number)| format!("  {number}. {}\n", one_line(option, 200)));
    format!(
        "{YELLOW}? The agent asks:{YELLOW:#} {}\n{}  {BOLD}Answer:{BOLD:#} ",
        printable(&question.text),
        String::from_iter(options)
    )
}
