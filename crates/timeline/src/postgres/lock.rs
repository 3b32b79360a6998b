//! An advisory lock, on a connection of its own.

use spine_core::Result;

use super::{
    Postgres,
    link::{Link, REPLY_TIME},
};

pub struct AdvisoryLock(Link);

impl Postgres {
    pub(crate) fn try_lock(&self, key: i64) -> Result<Option<AdvisoryLock>> {
        let link = Link::to(self.link.address.clone())?;
        let sql = format!("SELECT WHERE pg_try_advisory_lock('{key}'::bigint)");
        let taken = !link.rows(&sql, &[], REPLY_TIME, |_| Ok(()))?.is_empty();
        if taken { Ok(Some(AdvisoryLock(link))) } else { Ok(None) }
    }
}

impl AdvisoryLock {
    pub fn is_held(&self) -> bool {
        let sql = "SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'";
        self.0.rows(sql, &[], REPLY_TIME, |_| Ok(())).is_ok_and(|locks| !locks.is_empty())
    }
}

impl Drop for AdvisoryLock {
    /// Closing the connection would free it too, but a moment later.
    fn drop(&mut self) {
        self.0.script("SELECT pg_advisory_unlock_all()").ok();
    }
}
