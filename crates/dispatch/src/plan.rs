//! Which waiting cycles start now. This is a pure function, and the only place where that is decided.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use spine_core::{
    CycleId, Time,
    provider::Cause,
    waiting::{WaitKind, WaitingFor},
};
use spine_runner::holds::Hold;

use crate::{
    needs::Needs,
    provider_wait::{ProviderWait, longest},
};

#[derive(Clone, Debug)]
pub struct Waiting {
    pub id: CycleId,
    pub needs: Needs,
    /// The cycles that have yet to complete before it may start.
    pub after: Vec<CycleId>,
    pub not_before: Option<Time>,
    pub provider: ProviderWait,
    pub awaits_answer: bool,
}

impl Waiting {
    /// One that waits only for a folder and a place, and tries its agent whatever is known of it.
    pub fn new(id: CycleId, needs: Needs) -> Self {
        let provider = ProviderWait { candidates: Vec::new(), gives_up_at: Some(Time::from_micros(0)) };
        Self { id, needs, after: Vec::new(), not_before: None, provider, awaits_answer: false }
    }

    pub fn choose_agent(&mut self, holds: &[Hold]) {
        if let Some(chosen) = self.provider.choose(holds).cloned() {
            (self.needs.agent, self.needs.model) = (chosen.agent, chosen.model);
        }
    }
}

/// Every cycle that has its turn: at work, starting, paused, or lost and not yet closed.
pub type Running = BTreeMap<CycleId, Needs>;

#[derive(Clone, Debug)]
pub struct Limits {
    /// For the host, and for the children of each cycle.
    pub max_running: usize,
    pub by_agent: BTreeMap<String, usize>,
    pub holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Cycle(CycleId),
    Time,
    Answer,
    /// Its agent is limited until then.
    Provider(Cause, Time),
    Folder,
    Conversation,
    AgentIsFull,
    ParentIsFull,
    HostIsFull,
}

/// What keeps each cycle waiting, in the order given, which must be oldest first. `None` means that it starts.
///
/// A running cycle may be waiting for its descendants. So they use its folder, its place with its agent and its
/// place on the host, and no older stranger holds them up.
pub fn plan(waiting: &[&Waiting], running: &Running, limits: &Limits, now: Time) -> Vec<Option<Obstacle>> {
    let mut board = Board::default();
    for (id, needs) in running {
        board.start(*id, needs, running);
    }
    let decide = |index: usize| {
        let Waiting { id, needs, after, not_before, provider, awaits_answer } = waiting[index];
        if let Some(earlier) = after.first() {
            // It keeps no place in line, since it may wait for another machine.
            return Some(Obstacle::Cycle(*earlier));
        }
        if *awaits_answer {
            return Some(Obstacle::Answer);
        }
        if let Some(hold) = longest(&limits.holds, &needs.agent, needs.model.as_deref())
            && let until = provider.gives_up_at.map_or(hold.until, |end| end.min(hold.until))
            && until > now
        {
            // Nor does this, so that other agents' cycles go on.
            return Some(Obstacle::Provider(hold.cause, until));
        }
        let obstacle = if *not_before > Some(now) {
            Some(Obstacle::Time)
        } else if running.contains_key(id) {
            // It is paused, and has held its folder all along.
            board.lack_of_room(needs, running, limits)
        } else {
            board.clash(needs, running).or_else(|| board.lack_of_room(needs, running, limits))
        };
        match obstacle {
            None => board.start(*id, needs, running),
            Some(_) => board.keep_in_line(needs),
        }
        obstacle
    };
    (0..waiting.len()).map(decide).collect()
}

#[derive(Default)]
struct Board<'a> {
    active: Vec<(CycleId, &'a Needs)>,
    /// By cycles that are active, or that are older and waiting.
    taken: Taken<'a>,
    /// By the older, waiting children of each parent.
    taken_by_siblings: HashMap<CycleId, Taken<'a>>,
    by_agent: HashMap<&'a str, usize>,
    /// `None` is the host.
    by_parent: HashMap<Option<CycleId>, usize>,
}

impl<'a> Board<'a> {
    fn start(&mut self, id: CycleId, needs: &'a Needs, running: &Running) {
        self.active.push((id, needs));
        self.taken.add(needs);
        if needs.paused {
            return;
        }
        *self.by_parent.entry(running_parent(needs, running)).or_default() += 1;
        if !shares_an_ancestors_agent(needs, running) {
            *self.by_agent.entry(&needs.agent).or_default() += 1;
        }
    }

    /// So that no younger cycle overtakes it in its folder or its conversation.
    fn keep_in_line(&mut self, needs: &'a Needs) {
        self.taken.add(needs);
        if let Some(parent) = needs.parent {
            self.taken_by_siblings.entry(parent).or_default().add(needs);
        }
    }

    fn clash(&self, needs: &Needs, running: &Running) -> Option<Obstacle> {
        if needs.ancestors.iter().any(|ancestor| running.contains_key(ancestor)) {
            let mut strangers = Taken::default();
            for (id, other) in &self.active {
                if !needs.ancestors.contains(id) {
                    strangers.add(other);
                }
            }
            strangers.clash(needs).or_else(|| self.taken_by_siblings.get(&needs.parent?)?.clash(needs))
        } else {
            self.taken.clash(needs)
        }
    }

    fn lack_of_room(&self, needs: &Needs, running: &Running, limits: &Limits) -> Option<Obstacle> {
        if let Some(most) = limits.by_agent.get(&needs.agent)
            && self.by_agent.get(needs.agent.as_str()) >= Some(most)
            && !shares_an_ancestors_agent(needs, running)
        {
            return Some(Obstacle::AgentIsFull);
        }
        match running_parent(needs, running) {
            parent if self.by_parent.get(&parent) < Some(&limits.max_running) => None,
            Some(_) => Some(Obstacle::ParentIsFull),
            None => Some(Obstacle::HostIsFull),
        }
    }
}

fn running_parent(needs: &Needs, running: &Running) -> Option<CycleId> {
    needs.parent.filter(|parent| running.contains_key(parent))
}

fn shares_an_ancestors_agent(needs: &Needs, running: &Running) -> bool {
    needs.ancestors.iter().filter_map(|id| running.get(id)).any(|ancestor| ancestor.agent == needs.agent)
}

/// Sets, so that a plan takes time in step with the queue's length, and not with its square.
#[derive(Default)]
struct Taken<'a> {
    folders: HashSet<&'a Path>,
    above_folders: HashSet<&'a Path>,
    conversations: HashSet<&'a str>,
}

impl<'a> Taken<'a> {
    fn add(&mut self, needs: &'a Needs) {
        if let Some(folder) = &needs.folder
            && self.folders.insert(folder)
            && !needs.in_worktree
        {
            self.above_folders.extend(folder.ancestors().skip(1));
        }
        self.conversations.extend(needs.conversation.as_deref());
    }

    fn clash(&self, needs: &Needs) -> Option<Obstacle> {
        let overlaps = |folder: &Path| {
            self.folders.contains(folder)
                || self.above_folders.contains(folder)
                || (!needs.in_worktree && folder.ancestors().any(|above| self.folders.contains(above)))
        };
        if needs.folder.as_deref().is_some_and(overlaps) {
            Some(Obstacle::Folder)
        } else if needs.conversation.as_deref().is_some_and(|session| self.conversations.contains(session)) {
            Some(Obstacle::Conversation)
        } else {
            None
        }
    }
}

impl Obstacle {
    pub fn describe(self, needs: &Needs, limits: &Limits) -> WaitingFor {
        let most = limits.max_running;
        let (kind, message) = match self {
            Self::Cycle(earlier) => return WaitingFor::cycle(earlier),
            Self::Provider(cause, until) => return WaitingFor::provider(&needs.agent, cause, until),
            Self::Answer => (WaitKind::Answer, "a person must answer its question".to_owned()),
            Self::Time => {
                (WaitKind::Place, "its runner ended before it started, and is tried again".to_owned())
            }
            Self::Folder => {
                let folder = needs.folder.clone().unwrap_or_default();
                let way_out = if needs.in_worktree { "" } else { "; --worktree would not wait" };
                (WaitKind::Folder, format!("another cycle is writing in {}{way_out}", folder.display()))
            }
            Self::Conversation => (WaitKind::Cycle, "another cycle is in this conversation".to_owned()),
            Self::AgentIsFull => {
                let own = limits.by_agent.get(&needs.agent).unwrap_or(&most);
                (WaitKind::Place, format!("`{}` is at its max_running of {own}", needs.agent))
            }
            Self::ParentIsFull => (WaitKind::Place, format!("its parent already has {most} running")),
            Self::HostIsFull => (WaitKind::Place, format!("this host is at its max_running of {most}")),
        };
        WaitingFor::new(kind, message)
    }
}

#[cfg(test)]
mod tests;
