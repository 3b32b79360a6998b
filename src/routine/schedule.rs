//! `spine schedule list`.

use serde_json::json;
use spine_core::{Result, Time, text::one_line};
use spine_digest::Setup;
use spine_runner::Host;
use spine_timeline::now;

use crate::{output, view::table};

pub fn list(host: &Host, setup: &Setup, json: bool) -> Result<()> {
    let (mut values, mut rows, mut unseen) = (Vec::new(), Vec::new(), false);
    for (name, schedule) in &setup.schedules {
        let (history, next, zone) =
            (host.history(name, schedule)?, schedule.next(now()), schedule.zone_name());
        let shown = |time: Time| time.local(&schedule.zone(), "%a %b %d %H:%M");
        let last = history.last.as_ref().map(|last| {
            format!("{} {}", shown(last.slot), last.error.as_deref().unwrap_or(last.outcome.as_str()))
        });
        let job = [Some(schedule.job().as_str()), schedule.agent()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        let cells = [
            name,
            &schedule.cron.text,
            &zone,
            &job,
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
            "name": name, "cron": schedule.cron.text, "timezone": zone, "run": schedule.job(), "agent": schedule.agent(), "next": next, "last": history.last,
        }));
    }
    if json {
        return output::json(&values);
    }
    if rows.is_empty() {
        return output::line(&format!(
            "There are no schedules. Add [schedules.NAME] to {}.",
            host.home.config_file.display()
        ));
    }
    table::print(&["NAME", "CRON", "ZONE", "RUNS", "NEXT", "LAST"], rows)?;
    if unseen {
        output::warning("not all of these have been seen by `spine serve`, and they fire only while it runs");
    }
    Ok(())
}
