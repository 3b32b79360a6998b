//! The one way in. Every front door turns what it was given into a [`Submission`].

use std::path::Path;

use spine_core::{CycleId, Links, Request, Result, Sandbox, fold::Record, kinds::Destination};
use spine_runner::{Machine, Probe};

use crate::{
    attached::Attached,
    follow_up,
    idempotency::{self, Earlier},
    record::{Recorded, detach, record_here},
    resolve::resolve,
    send,
    task::{Order, Task},
};

pub struct Submission<'a> {
    pub order: Order,
    /// Who asks.
    pub by: &'a str,
    /// With a key, a later submission by the same requester and key starts nothing.
    pub key: Option<&'a str>,
    /// A chat that is shown the cycle.
    pub notify: Option<Destination>,
    /// The caller will run the cycle in its own process, through [`Submitted::attached`].
    pub attached: bool,
    /// Leaves out projects' tables and the checks in the agent's, for a task that is not in its usual folder.
    pub only_own_checks: bool,
}

impl<'a> Submission<'a> {
    /// Detached, with no key.
    pub fn new(order: Order, by: &'a str) -> Self {
        Self { order, by, key: None, notify: None, attached: false, only_own_checks: false }
    }
}

pub struct Submitted<'m> {
    pub id: CycleId,
    /// Set if the key had already started this cycle.
    pub earlier: Option<Earlier>,
    pub attached: Option<Attached<'m>>,
}

/// Resolves a request, checks it, records it, and starts or queues it. One that is refused leaves no trace.
pub fn submit<'m>(machine: &'m Machine, submission: Submission<'_>) -> Result<Submitted<'m>> {
    let Submission { order, by, key, notify, attached, only_own_checks } = submission;
    let resolve = || task_for(machine, order.clone(), by, only_own_checks);
    let (task, _turn) = match key {
        None => (resolve()?, None),
        Some(key) => match idempotency::reserve(machine, &order, key, by, resolve)? {
            Ok((task, turn)) => (task, Some(turn)),
            Err((id, earlier)) => return Ok(Submitted { id, earlier: Some(earlier), attached: None }),
        },
    };
    let id = task.id;
    machine.ledger.admit(&machine.timeline, &task.queued.spec.agent, by)?;
    tracing::debug!(cycle = %id, by, "submitted");
    let attached = if task.queued.links.request.is_some() {
        send::send(&machine.timeline, task, notify)?;
        attached.then(|| Attached::remote(machine, id))
    } else if attached {
        Some(Attached::local(machine, record_here(machine, task, true, notify)?))
    } else {
        let Recorded { folder, has_turn, .. } = record_here(machine, task, false, notify)?;
        detach(machine, folder, has_turn)?;
        None
    };
    Ok(Submitted { id, earlier: None, attached })
}

fn task_for(machine: &Machine, order: Order, by: &str, only_own_checks: bool) -> Result<Task> {
    let id = machine.new_cycle_id();
    let (Order::Run(request) | Order::Continue(_, request) | Order::Retry(_, request)) = &order;
    let own_checks = request.checks.clone();
    let mut task = match order {
        Order::Run(request) => resolve(
            machine,
            id,
            request,
            Links { outside_projects: only_own_checks, ..Links::default() },
            by,
        )?,
        Order::Continue(of, changes) => follow_up::continuation(machine, id, of, changes, by)?,
        Order::Retry(of, changes) => follow_up::retry(machine, id, of, changes, by)?,
    };
    if only_own_checks {
        task.queued.spec.checks = own_checks;
    }
    Ok(task)
}

/// Tries an agent and its sandbox in `cwd`, without calling a model or recording anything.
pub fn probe(machine: &Machine, agent: &str, sandbox: Sandbox, cwd: &Path) -> Result<Probe> {
    let request = Request {
        prompt: "probe".into(),
        agent: Some(agent.to_owned()),
        sandbox: Some(sandbox),
        // Only a driver that confines the whole process needs the network, and a probe uses none.
        network: Some(machine.agent(agent)?.driver.needs_network()),
        cwd: Some(cwd.to_owned()),
        ..Request::default()
    };
    let task = resolve(
        machine,
        machine.new_cycle_id(),
        request,
        Links { outside_projects: true, ..Links::default() },
        "probe",
    )?;
    spine_runner::probe(machine, &Record::new(task.id, spine_timeline::now(), task.queued))
}
