//! Where each job last stood, so that a list of jobs reads only those that it shows.

use rusqlite::params;
use spine_core::{
    Seq, Time, TraceId,
    job::{JobId, JobStatus},
    kinds::{JobQueued, JobState},
};

use super::{Derived, Fault};

pub(super) const SCHEMA: &str = "
CREATE TABLE job_heads (
    seq INTEGER PRIMARY KEY, id BLOB UNIQUE, retries BLOB, labels TEXT, status TEXT, since INTEGER,
    is_closed INTEGER DEFAULT FALSE, is_settled INTEGER DEFAULT FALSE, last_worked INTEGER DEFAULT 0
);
CREATE INDEX job_heads_retries ON job_heads (retries) WHERE retries IS NOT NULL;
CREATE INDEX job_heads_open ON job_heads (seq) WHERE NOT is_settled;
";

#[derive(Clone, Copy, Debug)]
pub enum JobFilter {
    All,
    /// Neither discarded, nor merged with nothing left to say, nor retried since it was last worked on.
    Open,
    RetriesOf(JobId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobHead {
    pub id: JobId,
    pub labels: Vec<String>,
    /// Its last recorded status and when that was, unless a step or a command has come since.
    pub state: Option<(JobStatus, Time)>,
}

impl JobHead {
    /// The status that it has stopped with, if it has.
    pub fn stopped(&self) -> Option<JobStatus> {
        self.state.map(|(status, _)| status).filter(|status| status.has_stopped())
    }
}

impl Derived<'_> {
    pub fn add_job(&self, seq: Seq, id: JobId, queued: &JobQueued) -> Result<(), Fault> {
        let labels = Some(&queued.request.labels).filter(|labels| !labels.is_empty());
        let labels = labels.map(|labels| serde_json::json!(labels).to_string());
        let sql = "INSERT OR IGNORE INTO job_heads (seq, id, retries, labels) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![seq.0, bytes(id), queued.retries.map(bytes), labels]).map(drop)
    }

    /// For a step or a command. Nothing changes a job that is closed.
    pub fn note_job_work(&self, id: JobId, seq: Seq) -> Result<(), Fault> {
        let sql = "UPDATE job_heads SET status = NULL, last_worked = ? WHERE id = ? AND NOT is_closed";
        self.execute(sql, params![seq.0, bytes(id)]).map(drop)
    }

    pub fn set_job_state(&self, id: JobId, at: Time, state: &JobState) -> Result<(), Fault> {
        let is_closed = state.status.is_closed();
        let is_settled = is_closed && state.error.is_none();
        let sql = "UPDATE job_heads SET status = ?, since = ?, is_closed = ?, is_settled = ? WHERE id = ? AND NOT is_closed";
        self.execute(sql, params![state.status.as_str(), at.micros(), is_closed, is_settled, bytes(id)])
            .map(drop)
    }

    /// Oldest first.
    pub fn job_heads(&self, filter: JobFilter) -> Result<Vec<JobHead>, Fault> {
        let (condition, earlier) = match filter {
            JobFilter::All => ("TRUE", None),
            JobFilter::Open => (
                "NOT is_settled AND NOT EXISTS (SELECT 1 FROM job_heads later WHERE later.retries = job.id AND later.seq > job.last_worked)",
                None,
            ),
            JobFilter::RetriesOf(earlier) => ("retries = ?", Some(bytes(earlier))),
        };
        let sql =
            format!("SELECT id, labels, status, since FROM job_heads job WHERE {condition} ORDER BY seq");
        self.rows(&sql, rusqlite::params_from_iter(earlier), |row| {
            let labels = row.get_ref(1)?.as_str_or_null()?.and_then(|list| serde_json::from_str(list).ok());
            let status = row.get_ref(2)?.as_str_or_null()?.and_then(|status| status.parse().ok());
            Ok(JobHead {
                id: TraceId(row.get(0)?).into(),
                labels: labels.unwrap_or_default(),
                state: status.zip(row.get::<_, Option<_>>(3)?.map(Time::from_micros)),
            })
        })
    }
}

fn bytes(id: JobId) -> [u8; 16] {
    id.as_cycle().trace().0
}
