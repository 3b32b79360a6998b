//! `spine steer`, `approve` and `deny`.

use clap::Args;
use serde_json::json;
use spine_app::App;
use spine_core::{Result, text::exposed};

use crate::{cli::input::person, render::output};

#[derive(Args)]
pub struct DecideArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    /// Which request, by its `approval_id`; without it, the only one that is waiting
    #[arg(long, value_name = "ID")]
    pub approval: Option<String>,
}

pub fn steer(app: &App, id: &str, text: &str, json: bool) -> Result<()> {
    let id = app.find(id)?;
    spine_app::steer(app, id, text, None, &person())?;
    if json {
        output::json(&json!({"id": id, "steered": true}))
    } else {
        output::line(&format!("Sent to {}.", id.short()))
    }
}

pub fn decide(app: &App, args: &DecideArgs, allow: bool, json: bool) -> Result<()> {
    let id = app.find(&args.id)?;
    let request = spine_app::decide(app, id, args.approval.as_deref(), allow, &person())?;
    if json {
        return output::json(&json!({"id": id, "allowed": allow, "approval": request}));
    }
    output::line(&format!(
        "{} for {}: {}",
        if allow { "Approved" } else { "Refused" },
        id.short(),
        exposed(&request.action)
    ))
}
