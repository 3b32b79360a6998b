//! Waiting for cycles to finish.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use spine_core::{
    CycleId, Result,
    kinds::{ApprovalRequested, CycleFinished, QuestionAsked},
};
use spine_cycles::{family::children, has_finished};
use spine_timeline::{
    Query,
    offline::{RETRY_TIME, none_if_offline},
};

use crate::app::App;

const POLL: Duration = Duration::from_millis(25);
/// How often the cycles are looked over for one whose runner is gone.
const RECOVERY_INTERVAL: Duration = Duration::from_millis(500);

pub enum News {
    Finished(CycleId),
    /// For an approval or an answer.
    Asks(CycleId),
}

pub struct Wait<'a> {
    app: &'a App,
    /// All that it covers, in the order given.
    pub cycles: Vec<CycleId>,
    unfinished: BTreeSet<CycleId>,
    with_descendants: bool,
}

impl<'a> Wait<'a> {
    pub fn new(app: &'a App, cycles: &[CycleId]) -> Self {
        Self {
            app,
            cycles: cycles.to_vec(),
            unfinished: cycles.iter().copied().collect(),
            with_descendants: false,
        }
    }

    #[must_use]
    pub fn with_descendants(self) -> Self {
        Self { with_descendants: true, ..self }
    }

    /// False if some are still unfinished after `limit`. It outlasts a database's outage.
    pub fn until_finished(&mut self, limit: Option<Duration>, mut tell: impl FnMut(News)) -> Result<bool> {
        let (timeline, started) = (&self.app.timeline, Instant::now());
        // Made before anything is read, so that no outcome falls in between.
        let news = Query { after: timeline.head()?, ..Query::default() };
        let mut follower =
            timeline.follow(news.kinds(&[CycleFinished::KIND, ApprovalRequested::KIND, QuestionAsked::KIND]));
        for id in self.cycles.clone() {
            self.look_at(id, &mut tell)?;
        }
        let mut recovered: Option<Instant> = None;
        while !self.unfinished.is_empty() {
            if recovered.is_none_or(|when| when.elapsed() > RECOVERY_INTERVAL) {
                // If that fails, their receipts say so.
                self.app.keep_going(&Vec::from_iter(self.unfinished.iter().copied())).ok();
                recovered = Some(Instant::now());
            }
            let page = none_if_offline(follower.next_page(POLL))?;
            if page.is_none() {
                thread::sleep(RETRY_TIME);
            }
            for id in page.iter().flatten().filter_map(|event| event.cycle()) {
                if self.unfinished.contains(&id) {
                    self.look_at(id, &mut tell)?;
                }
            }
            if limit.is_some_and(|limit| started.elapsed() >= limit) {
                break;
            }
        }
        Ok(self.unfinished.is_empty())
    }

    fn look_at(&mut self, id: CycleId, tell: &mut impl FnMut(News)) -> Result<()> {
        let timeline = &self.app.timeline;
        if !has_finished(timeline, id)? {
            let has_asked = !timeline
                .read(&Query::cycle(id).kinds(&[ApprovalRequested::KIND, QuestionAsked::KIND]).newest(1))?
                .is_empty();
            if has_asked && self.app.record(id)?.waiting_for().is_some_and(|why| why.needs_a_person()) {
                tell(News::Asks(id));
            }
            return Ok(());
        }
        if self.unfinished.remove(&id) {
            tell(News::Finished(id));
        }
        if self.with_descendants {
            for child in children(timeline, id)? {
                if !self.cycles.contains(&child) {
                    self.cycles.push(child);
                    self.unfinished.insert(child);
                    self.look_at(child, tell)?;
                }
            }
        }
        Ok(())
    }
}

/// Returns when the cycle has finished, when it has a question for whoever waits, or after `limit`.
pub fn for_cycle(app: &App, id: CycleId, limit: Duration) -> Result<()> {
    const SLICE: Duration = Duration::from_secs(1);
    let started = Instant::now();
    loop {
        let (left, mut asks) = (limit.saturating_sub(started.elapsed()), false);
        let finished = Wait::new(app, &[id])
            .until_finished(Some(left.min(SLICE)), |news| asks |= matches!(news, News::Asks(_)))?;
        if finished || left <= SLICE || (asks && app.record(id)?.open_question().is_some()) {
            return Ok(());
        }
    }
}
