//! `spine cost ID`.

use serde_json::json;
use spine_app::{App, Subject};
use spine_core::{Result, text::one_line};
use spine_cycles::family::tree_spend;

use crate::render::{output, table};

pub fn print(app: &App, id: &str, json: bool) -> Result<()> {
    let (id, total, steps) = match app.subject(id)? {
        Subject::Job(id) => app.job(id).map(|job| (id.as_cycle(), job.spend, job.cycles))?,
        Subject::Cycle(id) => (id, tree_spend(&app.timeline, &app.ledger, id)?, Vec::new()),
    };
    if json {
        return output::json(
            &json!({"id": id, "cost_usd": total.cost_usd, "estimated_usd": total.estimated_usd, "total": total, "cycles": steps}),
        );
    }
    let rows = steps.iter().map(|step| {
        vec![
            step.id.short(),
            step.role.to_string(),
            one_line(&step.agent, 20),
            step.spend.usage.calls.to_string(),
            step.spend.cost_text(),
        ]
    });
    let total = vec![
        "total".to_owned(),
        String::new(),
        String::new(),
        total.usage.calls.to_string(),
        total.cost_text(),
    ];
    table::print(&["CYCLE", "STEP", "AGENT", ">CALLS", ">COST"], rows.chain([total]).collect())
}
