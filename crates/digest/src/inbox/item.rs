//! One thing that waits for a person.

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{CycleId, Time, job::JobId, text::one_line, tone::Tone, words};
use spine_timeline::now;

use crate::Concern;

words! {
    /// Ordered by how pressing it is.
    Kind as "InboxKind" {
        Approval = "approval",
        Question = "question",
        /// Jobs wait for their branch's checks to pass, or for the forge.
        Held = "held",
        Ready = "ready",
        Failed = "failed",
        NoChange = "no_change",
        Silent = "silent",
        Budget = "budget",
        Audit = "audit",
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "InboxItem")]
pub struct Item {
    /// A job's or a cycle's, where it is about one.
    pub id: String,
    pub kind: Kind,
    /// One line.
    pub summary: String,
    /// The command that settles it, or shows how to.
    pub next: String,
    pub since: Time,
    pub tone: Tone,
    /// Its page.
    pub path: String,
    pub job: Option<JobId>,
    /// Beside a job, the cycle that asks.
    pub cycle: Option<CycleId>,
    pub can_be_dismissed: bool,
    /// The same from one digest to the next.
    #[serde(skip)]
    pub(crate) key: String,
    #[serde(skip)]
    pub(crate) concern: Concern,
}

impl Item {
    pub(crate) fn new(kind: Kind, name: &str, tone: Tone, summary: String, next: &str, path: &str) -> Self {
        let concern = match kind {
            Kind::Approval | Kind::Question | Kind::Held => Concern::Waiting,
            Kind::Ready => Concern::Ready,
            Kind::Failed | Kind::NoChange => Concern::Failure,
            Kind::Silent => Concern::Silent,
            Kind::Budget => Concern::Budget,
            Kind::Audit => Concern::Audit,
        };
        let (key, summary, next, path) =
            (format!("{concern} {name}"), one_line(&summary, 400), next.to_owned(), path.to_owned());
        Self {
            id: key.clone(),
            kind,
            summary,
            next,
            since: now(),
            tone,
            path,
            job: None,
            cycle: None,
            can_be_dismissed: false,
            key,
            concern,
        }
    }

    pub(crate) fn of_cycle(kind: Kind, id: CycleId, summary: String, next: &str) -> Self {
        let (name, tone) = (id.to_string(), if kind == Kind::Failed { Tone::Bad } else { Tone::Warn });
        Self {
            cycle: Some(id),
            id: name.clone(),
            ..Self::new(kind, &name, tone, summary, next, &format!("/cycles/{id}"))
        }
    }

    pub(crate) fn of_job(kind: Kind, id: JobId, summary: String, next: &str) -> Self {
        Self {
            job: Some(id),
            cycle: None,
            path: format!("/jobs/{id}"),
            ..Self::of_cycle(kind, id.as_cycle(), summary, next)
        }
    }
}
