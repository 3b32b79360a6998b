//! Opens the user's Spine for a command.

use spine_app::{App, database_access, home};
use spine_core::Result;
use spine_dispatch::start_dispatcher::if_work_is_unowned;

use crate::render::{output, progress};

/// With a bar while the ledger catches up.
pub fn open() -> Result<App> {
    let mut app = open_quietly()?;
    app.machine.ledger.tell_of_long_counts(progress::counting());
    Ok(app)
}

/// Waits until the dispatcher has picked up whatever a dead process left.
pub fn open_quietly() -> Result<App> {
    let app = open_as_it_is()?;
    if let Err(error) = if_work_is_unowned(&app) {
        output::warning(&format!("work that a dead process left could not be picked up: {error}"));
    }
    Ok(app)
}

pub fn open_as_it_is() -> Result<App> {
    App::open(home()?, &database_access())
}
