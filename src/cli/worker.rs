//! `spine worker`.

use serde_json::json;
use spine_app::{
    logging,
    worker::{self, Worker, WorkerNews},
};
use spine_core::{
    Result,
    text::{listed, one_line},
};
use spine_timeline::now;

use crate::{
    cli::{open::open_as_it_is, signals::interrupt_flag},
    render::{output, output::DIM, style::local},
};

pub fn worker(json: bool) -> Result<()> {
    logging::to_file(&spine_app::home()?, Some(output::warning));
    let (app, interrupted) = (open_as_it_is()?, interrupt_flag()?);
    let worker = Worker::join(&app, &app.config.worker)?;
    if let Err(error) = super::db::check_upgraded(&app) {
        tracing::warn!("{error}");
    }
    if app.timeline.shared().is_some() && !app.has_role() {
        output::warning(
            "this is the owner's URL, with which an agent that has full access here could erase history or command \
             other machines; `spine db role add HOST` makes one that cannot",
        );
    }
    let offer = &worker.beat.offer;
    let names = [&app.name].into_iter().chain(&offer.labels).map(String::as_str);
    let ready = format!(
        "Taking cycles for {}: {}, up to {}, {} at a time.",
        listed(names),
        listed(offer.agents.keys().map(String::as_str)),
        offer.sandbox,
        worker.beat.max_running
    );
    let say = |value: serde_json::Value, text: &str| {
        let line = format!("{DIM}{}{DIM:#} {}", local(now(), "%H:%M:%S"), one_line(text, 300));
        // A log that cannot be written is no reason to stop working.
        if json { output::json_line(&value) } else { output::line(&line) }.ok();
    };
    say(json!({"ready": worker.beat}), &ready);
    worker::run(app, worker, &interrupted, |news| match news {
        WorkerNews::Took(cycle) => {
            // The prompt is the timeline's copy, which is redacted.
            let (id, queued) = (cycle.id, &cycle.queued);
            say(
                json!({"took": id}),
                &format!("{} for {}: {}", id.short(), queued.requested_by, one_line(&queued.spec.prompt, 80)),
            );
        }
        WorkerNews::Refused(cycle, why) => {
            say(
                json!({"refused": cycle.id, "why": why.message}),
                &format!("{} refused: {}", cycle.id.short(), why.message),
            );
        }
        WorkerNews::Recovered => say(json!({"recovered": true}), "Working again."),
    })
}
