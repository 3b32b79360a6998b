//! One run of an agent's process: open, work, and stop the whole tree.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use spine_agents::{Driver, NO_MODEL_CALL, Reply, Step, Steps};
use spine_core::{
    Approvals, Failure, Payload, Reason, Settings,
    kinds::{ApprovalAnswered, Level, MessageSent, Notice, Purpose},
    text::{one_line, some_of},
};
use spine_process::{MAX_LINE_BYTES, Output, Supervised, TICK};
use spine_timeline::{
    now,
    offline::{RETRY_TIME, none_if_offline},
};

use crate::{
    background::{Background, Verdict},
    compare::compare,
    control,
    machine::Machine,
    provider,
    questions::{Policy, Questions},
    recorder::Recorder,
    run::Run,
    stop::Stop,
    watch::Watch,
};

/// How long an agent has to end its turn when interrupted, and then to exit when its input closes.
const GRACE: Duration = Duration::from_secs(2);
/// An agent that prints more lines than this that are not JSON speaks some other protocol.
const MAX_GARBLED: u32 = 100;

pub struct Session<'a, 'r> {
    machine: &'a Machine,
    settings: &'a Settings,
    questions: &'a mut Questions,
    background: Background,
    driver: &'a mut dyn Driver,
    recorder: &'a mut Recorder<'r>,
    process: Supervised,
    /// What to say once the agent is ready.
    opening: Option<MessageSent>,
    done: Option<Result<(), Failure>>,
    last_heard: Instant,
    garbled: u32,
    closed: bool,
    is_ready: bool,
    /// Answers that its policy has given, and that wait for the database, since they are never spooled.
    answers: VecDeque<ApprovalAnswered>,
    answer_after: Instant,
}

impl<'a, 'r> Session<'a, 'r> {
    /// Gives the agent `opening` and follows it until it is done or must stop. None of its processes outlive this.
    pub fn run(run: &'a mut Run<'r>, driver: &'a mut dyn Driver, opening: MessageSent) -> Result<(), Stop> {
        let Run { machine, spec, folder, recorder, watch, carried, .. } = run;
        let (began, reports, was_complete) =
            (now(), recorder.reports, std::mem::replace(&mut recorder.usage_complete, true));
        let process = Supervised::agent(driver.launch(), &folder.keeper_lock())
            .inspect_err(|_| recorder.usage_complete = was_complete)?;
        let (opening, last_heard) = (Some(opening), Instant::now());
        let mut session = Self {
            machine,
            settings: &spec.settings,
            questions: &mut carried.questions,
            background: Background::default(),
            driver,
            recorder,
            process,
            opening,
            done: None,
            last_heard,
            garbled: 0,
            closed: false,
            is_ready: false,
            answers: VecDeque::new(),
            answer_after: last_heard,
        };
        let outcome = session.converse(watch);
        session.wind_down(outcome.is_err());
        let recorder = session.recorder;
        let had_no_call = recorder.reports == reports && recorder.usage_complete;
        recorder.usage_complete &= was_complete;
        match &outcome {
            Err(Stop::Failed(failure)) => provider::note_failure(machine, recorder, failure, None)?,
            Err(Stop::Cancelled(_)) => {}
            Ok(()) if had_no_call => {
                return Err(Reason::AgentError
                    .because("the agent ended its turn without calling a model", NO_MODEL_CALL)
                    .into());
            }
            Ok(()) => provider::note_success(machine, recorder, began),
        }
        // The last call may be the one that crosses the budget.
        outcome.and_then(|()| watch.check(recorder))
    }

    fn converse(&mut self, watch: &mut Watch<'_>) -> Result<(), Stop> {
        self.drive(|driver, steps| driver.open(steps))?;
        loop {
            self.listen()?;
            // While it was being stopped, it may have ended its turn as if all were well.
            if self.process.lost_its_keeper() {
                return Err(self.exited().into());
            }
            if self.done == Some(Ok(())) && !self.closed {
                if let Some(asked) = self.questions.in_last_message(&self.recorder.record) {
                    self.take(Step::Ask(asked))?;
                }
                // Words that were sent while it worked still get their turn.
                watch.read_control(self.recorder, true)?;
                self.pass_on(watch)?;
            }
            self.look_after_idle_agent(watch)?;
            let awaits_answer = !self.questions.groups.is_empty()
                && !self.closed
                && Policy::of(self.recorder) == Policy::Wait;
            match self.done.clone() {
                Some(Ok(())) if awaits_answer => {}
                Some(done) => return Ok(done?),
                None => {}
            }
            if self.closed {
                return Err(self.exited().into());
            }
            self.send_answers()?;
            watch.check(self.recorder)?;
            self.begin()?;
            self.pass_on(watch)?;
            if watch.excuses_silence(&self.recorder.record) || self.driver.is_sleeping() {
                self.last_heard = Instant::now();
            }
            watch.check_idle(self.last_heard.elapsed(), self.driver.awaiting())?;
        }
    }

    /// For an agent that has ended its turn or gone to sleep, and expects something: an answer, or the end of a command.
    fn look_after_idle_agent(&mut self, watch: &Watch<'_>) -> Result<(), Stop> {
        let (is_sleeping, commands) = (self.driver.is_sleeping(), self.driver.background_commands());
        if self.closed {
            return Ok(());
        }
        if (is_sleeping || self.done == Some(Ok(())))
            && self.questions.is_owed_word
            && let Some(word) = self.questions.word_for_idle_agent(Policy::of(self.recorder), is_sleeping)
        {
            return self.say(Purpose::Answer, word.to_owned());
        }
        if commands.is_empty() {
            return Ok(());
        }
        self.last_heard = Instant::now();
        match self.background.judge(commands, Instant::now(), watch.patience()) {
            Verdict::Wait => {}
            Verdict::Ask(question) => self.say(Purpose::Resume, question)?,
            Verdict::Stop(warning) => {
                self.recorder.warn(warning);
                self.done = Some(Ok(()));
            }
        }
        Ok(())
    }

    fn say(&mut self, purpose: Purpose, text: String) -> Result<(), Stop> {
        self.done = None;
        self.recorder.record(MessageSent { purpose, text: text.clone() });
        self.drive(|driver, steps| driver.say(&text, steps))
    }

    /// Gives the agent its opening message, once it is ready.
    fn begin(&mut self) -> Result<(), Stop> {
        let Some(opening) = self.opening.take_if(|_| self.is_ready) else { return Ok(()) };
        let text = opening.text.clone();
        self.recorder.record(opening);
        // If the timeline cannot be written, no tokens are spent.
        self.recorder.flush()?;
        self.drive(|driver, steps| driver.say(&text, steps))
    }

    fn send_answers(&mut self) -> Result<(), Stop> {
        while self.answer_after <= Instant::now()
            && let Some(answer) = self.answers.front()
        {
            match none_if_offline(control::answer(
                &self.machine.timeline,
                self.recorder.record.id,
                answer.clone(),
            ))? {
                Some(_) => drop(self.answers.pop_front()),
                None => self.answer_after = Instant::now() + RETRY_TIME,
            }
        }
        Ok(())
    }

    /// Gives the agent what people have sent it, once it has its task.
    fn pass_on(&mut self, watch: &mut Watch<'_>) -> Result<(), Stop> {
        while let Some(event) = watch.inbox.pop_front_if(|_| self.opening.is_none()) {
            match event {
                Payload::ApprovalAnswered(answer) => {
                    self.drive(|driver, steps| driver.answer(&answer.approval_id, answer.allow, steps))?;
                }
                Payload::SteerRequested(steer) => self.say(Purpose::Steer, steer.text)?,
                Payload::QuestionAnswered(_) => self.pass_on_answers()?,
                _ => {}
            }
        }
        Ok(())
    }

    fn pass_on_answers(&mut self) -> Result<(), Stop> {
        for group in self.questions.take_answered(&self.recorder.record) {
            match (&group.request, group.answers(&self.recorder.record)) {
                (Some(request), Some(answers)) => {
                    self.drive(|driver, steps| driver.reply(request, Reply::Answers(&answers), steps))?
                }
                _ => self.say(Purpose::Answer, group.message(&self.recorder.record))?,
            }
        }
        Ok(())
    }

    /// Takes the agent's next line, if one comes soon.
    fn listen(&mut self) -> Result<(), Stop> {
        match self.process.next_output(TICK) {
            Output::Line(line) if line.trim_ascii().is_empty() => {}
            Output::Line(line) => match serde_json::from_slice::<serde_json::Value>(&line) {
                Ok(message) if message.is_object() => {
                    self.last_heard = Instant::now();
                    self.drive(|driver, steps| driver.receive(message, steps))?;
                }
                _ => self.garbled("a line that is not a JSON message", &line)?,
            },
            Output::Overlong(start) => {
                self.garbled(&format!("a line of over {} MiB", MAX_LINE_BYTES >> 20), &start)?
            }
            Output::Closed => self.closed = true,
            Output::Nothing => {}
        }
        self.drive(|driver, steps| driver.tick(Instant::now(), steps))
    }

    fn garbled(&mut self, what: &str, line: &[u8]) -> Result<(), Stop> {
        let line = String::from_utf8_lossy(line);
        let start = one_line(&self.machine.timeline.redactor().text(&line), 80);
        let next_step =
            "Check that its `command` starts the agent, and that no wrapper prints to its output.";
        self.garbled += 1;
        if self.garbled > MAX_GARBLED {
            return Err(Reason::AgentError
                .because(format!("the agent keeps sending {what}: {start}"), next_step)
                .into());
        }
        // In mid-turn, the lost line may have been a usage report.
        self.recorder.usage_complete &= self.opening.is_some();
        let message = format!("the agent sent {what}, which was skipped: {start}. {next_step}");
        self.recorder.record(Notice { detail: Some(line.into_owned()), ..Level::Warning.notice(message) });
        Ok(())
    }

    /// Calls the driver and takes its steps. What it recorded is kept even if it then failed.
    fn drive(
        &mut self,
        call: impl FnOnce(&mut dyn Driver, &mut Steps) -> Result<(), Failure>,
    ) -> Result<(), Stop> {
        let mut steps = Steps::default();
        let called = call(self.driver, &mut steps);
        let mut taken = Ok(());
        for step in steps.0 {
            if taken.is_ok() || matches!(step, Step::Record(_) | Step::Unreported) {
                taken = taken.and(self.take(step));
            }
        }
        taken.and(called.map_err(Stop::from))
    }

    fn take(&mut self, step: Step) -> Result<(), Stop> {
        match step {
            Step::Send(message) => self.process.send(&message),
            Step::Unreported => self.recorder.usage_complete = false,
            Step::Done(done) => self.done = Some(done),
            Step::Windows(windows) => provider::note_windows(self.machine, self.recorder, windows),
            Step::SubagentFailed { name, failure } => {
                provider::note_failure(self.machine, self.recorder, &failure, Some(name))?
            }
            Step::Ask(asked) => {
                let (policy, request) = (Policy::of(self.recorder), asked.request.clone());
                self.questions.ask(self.recorder, asked, policy);
                self.recorder.flush()?;
                if let (Some(request), Some(instead)) = (request, policy.instead()) {
                    self.drive(|driver, steps| driver.reply(&request, Reply::Unanswered(instead), steps))?;
                }
                // A request with no question in it is answered already.
                self.pass_on_answers()?;
            }
            Step::Withdrawn(request)
                if self.questions.groups.iter().any(|group| group.request.as_ref() == Some(&request)) =>
            {
                self.questions.unblock()
            }
            Step::Withdrawn(approval_id) => {
                let by = ApprovalAnswered::WITHDRAWN.to_owned();
                self.answers.push_back(ApprovalAnswered { approval_id, allow: false, by });
                self.send_answers()?;
            }
            Step::Ready => self.is_ready = true,
            Step::Record(Payload::AgentConfigured(configured)) => {
                let compared = compare(self.settings, &configured.effective, self.driver.model_aliases());
                self.recorder.record(configured);
                compared?;
            }
            Step::Record(Payload::ApprovalRequested(request)) => {
                let (approval_id, policy) = (request.approval_id.clone(), self.settings.approvals);
                self.recorder.record(request);
                self.recorder.flush()?;
                if policy != Approvals::Ask {
                    let by = format!("{}{policy}", ApprovalAnswered::POLICY);
                    self.answers.push_back(ApprovalAnswered {
                        approval_id,
                        allow: policy == Approvals::Allow,
                        by,
                    });
                    self.send_answers()?;
                }
            }
            Step::Record(payload) => self.recorder.record(payload),
        }
        Ok(())
    }

    fn exited(&mut self) -> Failure {
        let ended = self.process.stop();
        let when = if self.opening.is_some() { "before it was ready" } else { "in mid-turn" };
        let said =
            one_line(spine_core::text::tail(&self.machine.timeline.redactor().text(&ended.output), 600), 600);
        let said = if said.is_empty() { said } else { format!(": {said}") };
        // A job tries a step again if it was Spine's own process that died.
        let is_lost = self.process.lost_its_keeper() && self.recorder.record.queued.links.job.is_some();
        if is_lost { Reason::RunnerLost } else { Reason::AgentExited }.because(
            format!("the agent ended {when} ({ended}){said}"),
            "`spine doctor` tries the agent on its own.",
        )
    }

    /// Asks, then closes the agent's input, then leaves it to the keeper. Events that arrive meanwhile are recorded.
    fn wind_down(&mut self, early: bool) {
        // Whatever fails from here on, the cycle's outcome is already decided.
        let working = early && self.opening.take().is_none() && self.done.is_none();
        if working && !self.closed {
            self.drive(|driver, steps| driver.interrupt(steps)).ok();
            self.listen_while(|session| session.done.is_none());
        }
        self.process.close_input();
        self.listen_while(|_| true);
        let ended = self.process.stop();
        self.listen_while(|_| true);
        self.drive(|driver, steps| {
            driver.close(steps);
            Ok(())
        })
        .ok();
        let left_running = self.recorder.running_tools();
        if !early && !left_running.is_empty() {
            self.recorder.warn(format!(
                "{} still ran when the agent had finished, and was stopped",
                some_of(&left_running)
            ));
        }
        self.questions.unblock();
        self.recorder.close_tools();
        if let Some(survivors) = ended.survivors {
            self.recorder.warn(survivors);
        }
    }

    fn listen_while(&mut self, wanted: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !self.closed && wanted(self) && started.elapsed() < GRACE {
            self.listen().ok();
            self.recorder.flush_due().ok();
        }
    }
}
