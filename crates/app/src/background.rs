//! The bodies of Spine's background processes: a detached runner, a delivery, a job and the dispatcher.

use std::{
    ffi::OsString,
    io::{self, Write},
    sync::atomic::AtomicBool,
};

use spine_core::{CycleId, Error, Result, text::one_line};
use spine_dispatch::{Local, delivery, outbox};
use spine_process::background::{Role, enter};
use spine_runner::Home;
use spine_timeline::offline::retry_while_offline;

use crate::{app::App, dispatching, live_config::LiveConfig, locations::database_access, logging};

/// `args` are its subject and its home.
pub fn main(role: Role, args: &[OsString], interrupted: &AtomicBool) -> Result<()> {
    enter();
    let [subject, config_file, data, cache] = args else {
        return Err(Error::new("this command is for Spine's own use"));
    };
    let home = Home { config_file: config_file.into(), data: data.into(), cache: cache.into() };
    logging::to_file(&home, None);
    let subject = subject.to_string_lossy();
    let about = if role == Role::Dispatcher { "" } else { &subject };
    let _span =
        tracing::error_span!("process", pid = std::process::id(), role = role.as_str(), about).entered();
    let done = match role {
        Role::Runner => run(home, &subject, interrupted),
        Role::Job => drive(home, &subject, interrupted),
        Role::Delivery => deliver(home, &subject, interrupted),
        Role::Dispatcher => dispatch(home, &subject, interrupted),
    };
    done.inspect_err(|error| tracing::error!("{}", error.sentences()))
}

fn run(home: Home, cycle: &str, interrupted: &AtomicBool) -> Result<()> {
    let app = retry_while_offline(interrupted, || App::open(home.clone(), &database_access()))?;
    Local(&app).run_detached(cycle.parse()?, interrupted)
}

fn drive(home: Home, job: &str, interrupted: &AtomicBool) -> Result<()> {
    let app = retry_while_offline(interrupted, || App::open(home.clone(), &database_access()))?;
    spine_jobs::drive(&app, &app.forges(), job.parse()?, interrupted)
}

fn deliver(home: Home, name: &str, interrupted: &AtomicBool) -> Result<()> {
    let app = App::open(home, &database_access())?;
    delivery::deliver(&app, name, interrupted)?;
    // Its place is free for one that had no room.
    outbox::start_due(&app)
}

/// `cycles` are those that its starter found without an owner.
fn dispatch(home: Home, cycles: &str, interrupted: &AtomicBool) -> Result<()> {
    let named: Vec<CycleId> = cycles.split(',').filter_map(|id| id.parse().ok()).collect();
    let live = LiveConfig::load(home, database_access());
    let app = live.open();
    let recovered =
        app.as_ref().map_err(Clone::clone).and_then(|app| dispatching::recovery_pass(&live, app, &named));
    // Its starter may be waiting for this line.
    let problem = recovered.err().map(|error| one_line(&error.sentences(), 600)).unwrap_or_default();
    writeln!(io::stdout(), "{problem}").ok();
    if !problem.is_empty() {
        tracing::warn!("recovery failed: {problem}");
    }
    let app = app.or_else(|_| retry_while_offline(interrupted, || live.open()))?;
    dispatching::until_idle(&live, app, interrupted)
}
