//! Copies a bulk writer's log into the database on another thread, so that its commits do not wait for that.

use std::{
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use rusqlite::{Connection, hooks::Wal};

/// Copying begins at this length of the log. At twice it, the writer waits.
const PAGES: i32 = 1500;

struct Copier {
    path: PathBuf,
    /// Kept until the log has begun again.
    thread: Option<JoinHandle<()>>,
}

impl Copier {
    /// A failure only leaves the log longer, and the commit stands.
    fn after_commit(&mut self, log: &mut Wal, pages: i32) {
        match &self.thread {
            _ if pages < PAGES => self.wait(),
            None => {
                let path = self.path.clone();
                self.thread = thread::Builder::new().spawn(move || drop(copy(&path))).ok();
            }
            Some(thread) if !thread.is_finished() && pages < 2 * PAGES => {}
            // The log begins again only once all of it is copied, so the writer does what it has added since.
            Some(_) => {
                self.wait();
                log.checkpoint().ok();
            }
        }
    }

    fn wait(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        self.wait();
    }
}

fn copy(path: &Path) -> rusqlite::Result<()> {
    super::connection::reopen(path)?.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

pub fn in_background(connection: &mut Connection, path: &Path) -> rusqlite::Result<()> {
    let mut copier = Copier { path: path.to_owned(), thread: None };
    connection.wal_hook(Some(move |log: &mut Wal, pages| {
        copier.after_commit(log, pages);
        Ok(())
    }))
}

#[cfg(test)]
mod tests {
    use super::{super::PAGE_BYTES, *};

    #[test]
    fn a_writer_that_never_pauses_keeps_a_short_log_and_every_row() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.db");
        let mut connection = Connection::open(&path).unwrap();
        super::super::use_wal(&connection, PAGE_BYTES).unwrap();
        connection.execute_batch("CREATE TABLE rows (bytes)").unwrap();
        in_background(&mut connection, &path).unwrap();
        let log = || std::fs::metadata(folder.path().join("a.db-wal")).unwrap().len();
        for _ in 0..80 {
            connection.execute("INSERT INTO rows VALUES (zeroblob(?))", [100 * PAGE_BYTES]).unwrap();
            assert!(log() < (2 * PAGES as u64 + 200) * u64::from(PAGE_BYTES), "{}", log());
        }
        assert!(log() > PAGES as u64 * u64::from(PAGE_BYTES), "SQLite's own checkpoints are still on");
        drop(connection);
        assert!(!folder.path().join("a.db-wal").exists());
        let count =
            Connection::open(&path).unwrap().query_row("SELECT count(*) FROM rows", [], |row| row.get(0));
        assert_eq!(count, Ok(80));
    }
}
