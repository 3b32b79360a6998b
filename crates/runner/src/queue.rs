//! The queue on one host: runners that wait for locks, oldest first.

use std::{
    fs::{self, File},
    path::Path,
    thread,
    time::Duration,
};

use spine_core::{Approvals, Context, CycleId, DriverKind, Result, Sandbox, fold::Record, kinds::Level};

use crate::{
    Host,
    locks::{Lock, Mode},
    outage::patiently,
    recorder::Recorder,
    run_folder::RunFolder,
    stop::Stop,
    watch::Watch,
    workspace,
};

const POLL: Duration = Duration::from_millis(100);
/// In a waiting runner's folder: the name of what it lacks. It is locked for as long as it is true.
const WAITING: &str = "waiting";

/// Something that a cycle must have before it starts.
struct Need {
    name: String,
    /// How many cycles can have it at once.
    places: usize,
    mode: Mode,
    /// False for one that must only be free.
    held: bool,
    why_not: String,
}

impl Need {
    fn new(name: String, places: usize, why_not: impl Into<String>) -> Self {
        Self { name, places, mode: Mode::Exclusive, held: true, why_not: why_not.into() }
    }
}

impl Host {
    /// Waits until the cycle may start. It has its place for as long as the locks live.
    pub(crate) fn await_turn(
        &self,
        folder: &RunFolder,
        recorder: &mut Recorder<'_>,
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Lock>, Stop> {
        let (id, mut guest) = (recorder.record.id, Vec::new());
        let needs = patiently(watch.interrupted, || self.needs(&recorder.record, &mut guest))?;
        let mut waiting: Option<(&str, File)> = None;
        loop {
            let lacking = match self.take_all(id, &needs)? {
                Ok(locks) => return Ok(locks.into_iter().chain(guest).collect()),
                Err(lacking) => lacking,
            };
            if waiting.as_ref().is_none_or(|(name, _)| *name != lacking.name) {
                let first = waiting.take().is_none();
                waiting = Some((&lacking.name, announce(&folder.path.join(WAITING), &lacking.name)?));
                if first {
                    recorder.record(Level::Info.notice(format!("waiting: {}", lacking.why_not)));
                }
            }
            watch.check(recorder)?;
            thread::sleep(POLL);
        }
    }

    /// All or none, so that nobody holds one thing while waiting for another.
    fn take_all<'n>(&self, id: CycleId, needs: &'n [Need]) -> Result<Result<Vec<Lock>, &'n Need>> {
        let mut locks = Vec::new();
        for need in needs {
            let attempts = (0..need.places)
                .map(|place| Lock::attempt(&self.home, &format!("{} {place}", need.name), need.mode));
            match attempts.filter_map(Result::transpose).next().transpose()? {
                Some(lock) => locks.extend(Some(lock).filter(|_| need.held)),
                None => return Ok(Err(need)),
            }
        }
        let older = RunFolder::all(&self.home).into_iter().filter(|other| *other < id);
        let wanted: Vec<String> = older
            .filter_map(|other| lacked(&self.home.runs().join(other.to_string()).join(WAITING)))
            .collect();
        Ok(needs
            .iter()
            .find(|need| need.mode == Mode::Exclusive && wanted.contains(&need.name))
            .map_or(Ok(locks), Err))
    }

    fn needs(&self, record: &Record, guest: &mut Vec<Lock>) -> Result<Vec<Need>> {
        let (spec, links) = (&record.queued.spec, &record.queued.links);
        let settings = &spec.settings;
        let writes = settings.sandbox != Sandbox::ReadOnly
            || (settings.approvals == Approvals::Allow && spec.driver != DriverKind::Acp);
        let root = writes.then(|| workspace::root_of(&settings.cwd)).transpose()?;
        // A running parent may be waiting for this cycle, so it lends its place, and its folder if they share
        // one. The guest lock keeps outsiders from that folder should the parent end first.
        let has_own_worktree = spec.worktree.as_ref().is_some_and(|worktree| worktree.is_made_by(record.id));
        let mut lent = None;
        if let Some((parent, root)) = links.parent.zip(root.as_ref()) {
            let parents = workspace::root_of(&self.record(parent)?.queued.spec.settings.cwd).ok();
            lent = parents.filter(|parents| {
                (root.starts_with(parents) || parents.starts_with(root)) && !has_own_worktree
            });
            guest.extend(
                lent.iter()
                    .map(|lent| Lock::wait(&self.home, &format!("guests {} 0", lent.display()), Mode::Shared))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        let parent =
            links.parent.filter(|parent| self.record(*parent).is_ok_and(|parent| parent.finished.is_none()));
        let mut needs = Vec::new();
        let busy = |root: &Path| {
            format!("another cycle is writing in {}; --worktree would not wait", root.display())
        };
        match (root, lent.zip(parent)) {
            (Some(root), Some((_, parent))) => {
                needs.push(Need::new(format!("folder of {parent}"), 1, busy(&root)))
            }
            (Some(root), None) => {
                guest.clear();
                needs.push(Need::new(format!("folder {}", root.display()), 1, busy(&root)));
                needs.push(Need {
                    held: false,
                    ..Need::new(format!("guests {}", root.display()), 1, busy(&root))
                });
                let above = root.ancestors().skip(1).filter(|_| spec.worktree.is_none());
                needs.extend(above.map(|above| Need {
                    mode: Mode::Shared,
                    ..Need::new(format!("folder {}", above.display()), 1, busy(above))
                }));
            }
            (None, _) => {}
        }
        if let Some(session) = self.conversation(record)? {
            needs.push(Need::new(
                format!("conversation {session}"),
                1,
                "another cycle is in this conversation",
            ));
        }
        let most = self.policy.max_running.get();
        // An ancestor may be holding the agent's last place while it waits for this cycle.
        let lends_agent = self
            .ancestors(record)?
            .iter()
            .any(|ancestor| ancestor.finished.is_none() && ancestor.queued.spec.agent == spec.agent);
        let own = self.agents.get(&spec.agent).and_then(|agent| agent.max_running).filter(|_| !lends_agent);
        needs.extend(own.map(|own| {
            Need::new(
                format!("agent {}", spec.agent),
                own.get(),
                format!("`{}` is at its max_running of {own}", spec.agent),
            )
        }));
        needs.push(match parent {
            Some(parent) => Need::new(
                format!("children of {parent}"),
                most,
                format!("its parent already has {most} running"),
            ),
            None => Need::new("host".to_owned(), most, format!("this host is at its max_running of {most}")),
        });
        Ok(needs)
    }
}

fn announce(path: &Path, name: &str) -> Result<File> {
    let announce = || {
        fs::write(path, name)?;
        let file = File::open(path)?;
        file.lock().map(|()| file)
    };
    announce().context("cannot join the queue")
}

fn lacked(path: &Path) -> Option<String> {
    File::open(path).ok()?.try_lock_shared().err()?;
    fs::read_to_string(path).ok()
}
