//! `spine cancel`.

use std::sync::Arc;

use clap::Args;
use spine_app::{App, CANCEL_TIME, database_access, home, wait::Wait};
use spine_core::{CycleId, Receipt, Result, Status, text::counted};
use spine_dispatch::control::{cancel_all, check_cancellable};

use crate::{
    cli::{
        input::{find_all, person},
        open::open,
    },
    render::{cycles, output, receipt},
};

#[derive(Args)]
pub struct CancelArgs {
    /// Each is an id, a unique prefix or suffix of one, or `last`
    #[arg(value_name = "ID", required_unless_present = "queued")]
    pub ids: Vec<String>,

    /// Cancel every cycle that has not started, and leave the running ones alone
    #[arg(long, conflicts_with = "ids")]
    pub queued: bool,
}

pub fn cancel(args: &CancelArgs, json: bool) -> Result<()> {
    let app = open().or_else(|error| {
        // A typo in the config must not keep a cycle running.
        request(&App::with_config(home()?, &database_access(), Arc::default())?, args)?;
        // A receipt's dollars may depend on the config, so none is shown.
        let what = if args.ids.len() == 1 { "The cycle was" } else { "They were" };
        Err(error.hint(format!("{what} cancelled all the same.")))
    })?;
    let ids = request(&app, args)?;
    if !Wait::new(&app, &ids).with_descendants().until_finished(Some(CANCEL_TIME), drop)? {
        output::warning("a runner has not stopped its cycle yet; the request stands");
    }
    if args.queued && !json {
        return output::line(&format!("Cancelled {}.", counted(ids.len() as u64, "queued cycle")));
    }
    let receipts: Vec<Receipt> = ids.iter().map(|id| app.full_receipt(*id)).collect::<Result<_>>()?;
    match &receipts[..] {
        [only] if args.ids.len() == 1 => receipt::print(only, json),
        _ if json => output::json(&receipts),
        _ => cycles::print(&receipts),
    }
}

/// Returns every cycle that was named. Among several, one that has finished already is no error.
fn request(app: &App, args: &CancelArgs) -> Result<Vec<CycleId>> {
    let ids = if args.queued { queued(app)? } else { find_all(app, &args.ids)? };
    let mut cancellable = Vec::new();
    for id in &ids {
        match if args.queued { Ok(()) } else { check_cancellable(app, *id) } {
            Ok(()) => cancellable.push(*id),
            Err(error) if args.ids.len() > 1 && spine_cycles::has_finished(&app.timeline, *id)? => {
                output::warning(&error.message);
            }
            Err(error) => return Err(error),
        }
    }
    cancel_all(app, &cancellable, &person()).map(|()| ids)
}

fn queued(app: &App) -> Result<Vec<CycleId>> {
    // A worker's role can write to no other host's cycle.
    let host = if app.has_role() { Some(app.name.as_str()) } else { None };
    let mut ids = spine_cycles::unfinished(&app.timeline, &app.ledger, host)?;
    ids.retain(|id| app.record(*id).is_ok_and(|record| record.status() == Status::Queued));
    Ok(ids)
}
