//! `spine schedule list`.

use serde_json::json;
use spine_app::App;
use spine_core::{Result, Time, text::one_line};
use spine_timeline::now;

use crate::render::{output, table};

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Each schedule with its last and next slot
    List,
}

pub fn list(app: &App, json: bool) -> Result<()> {
    let (mut values, mut rows, mut unseen) = (Vec::new(), Vec::new(), false);
    for (name, schedule) in &app.config.schedules {
        let (history, next, zone) = (
            spine_dispatch::schedule::history(&app.timeline, name, schedule)?,
            schedule.next(now()),
            schedule.zone_name(),
        );
        let shown = |time: Time| time.local(&schedule.zone(), "%a %b %d %H:%M");
        let last = history.last.as_ref().map(|last| {
            format!("{} {}", shown(last.slot), last.error.as_deref().unwrap_or(last.outcome.as_str()))
        });
        let action = [Some(schedule.action().as_str()), schedule.agent()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        let cells = [
            name,
            &schedule.cron.text,
            &zone,
            &action,
            &next.map(shown).unwrap_or_default(),
            &last.unwrap_or_else(|| "never".to_owned()),
        ];
        rows.push(cells.map(|cell| one_line(cell, 120)).to_vec());
        unseen |= history.added.is_none();
        if let Some(folder) = schedule.cwd.as_ref().filter(|folder| schedule.on.is_none() && !folder.is_dir())
        {
            output::warning(&format!(
                "the schedule {name} will fail: its `cwd`, {}, is no folder",
                folder.display()
            ));
        }
        values.push(json!({
            "name": name, "cron": schedule.cron.text, "timezone": zone, "run": schedule.action(), "agent": schedule.agent(), "next": next, "last": history.last,
        }));
    }
    if json {
        return output::json(&values);
    }
    if rows.is_empty() {
        return output::line(&format!(
            "There are no schedules. Add [schedules.NAME] to {}.",
            app.home.config_file.display()
        ));
    }
    table::print(&["NAME", "CRON", "ZONE", "RUNS", "NEXT", "LAST"], rows)?;
    if unseen {
        output::warning("not all of these have been seen by `spine serve`, and they fire only while it runs");
    }
    Ok(())
}
