//! The wiki in a terminal.

use serde_json::json;
use spine_core::{
    Result,
    text::{counted, exposed_line, grouped},
};
use spine_wiki::{Grid, Outcome, Published, Register, State, Version, Wiki, check::Checked};

use crate::render::{
    output,
    output::{BOLD, DIM, GREEN, RED, YELLOW},
    style::local,
    table,
};

pub fn made(wiki: &Wiki, made: &[String], json: bool) -> Result<()> {
    if json {
        return output::json(
            &json!({"root": wiki.root.to_string_lossy(), "domain": wiki.domain, "created": made}),
        );
    }
    let (root, files) = (exposed_line(&wiki.root.to_string_lossy()), counted(made.len() as u64, "new file"));
    output::line(&format!("{GREEN}✓{GREEN:#} {root} holds 0.{0} to 9.{0} ({files})", wiki.domain))?;
    output::line(&format!("  {DIM}Name the registers in registers.toml, then: spine wiki new ENTITY{DIM:#}"))
}

pub fn one(page: Published, json: bool) -> Result<()> {
    if json { output::json(&page) } else { published(&[page], false) }
}

pub fn published(pages: &[Published], json: bool) -> Result<()> {
    if json {
        return output::json(&pages);
    }
    pages.iter().try_for_each(|page| {
        let style = if matches!(page.outcome, Outcome::Created | Outcome::Replaced) { GREEN } else { DIM };
        let kept = page.replaced.map(|version| format!("  {DIM}the old one is version {version}{DIM:#}"));
        output::line(&format!(
            "{style}{:<9}{style:#} {}{}",
            page.outcome,
            exposed_line(&page.file),
            kept.unwrap_or_default()
        ))
    })
}

pub fn versions(versions: &[Version], json: bool) -> Result<()> {
    if json {
        return output::json(&versions);
    }
    if versions.is_empty() {
        return output::line("It has no earlier version.");
    }
    let row = |old: &Version| {
        let (when, path) =
            (local(old.replaced_at, "%Y-%m-%d %H:%M:%S"), exposed_line(&old.path.to_string_lossy()));
        vec![old.version.to_string(), when, grouped(old.bytes), path]
    };
    table::print(&[">VERSION", "REPLACED", ">BYTES", "FILE"], versions.iter().map(row).collect())
}

pub fn grid(grid: &Grid, json: bool) -> Result<()> {
    if json {
        return output::json(grid);
    }
    if grid.entities.is_empty() {
        return output::line("There is no entity yet. Start one: spine wiki new ENTITY");
    }
    let mark = |state| match state {
        State::Written => format!("{GREEN}●{GREEN:#}"),
        State::Starter => format!("{YELLOW}○{YELLOW:#}"),
        State::Missing => format!("{RED}·{RED:#}"),
    };
    let rows =
        grid.entities.iter().map(|row| vec![exposed_line(row.name.as_str()), row.pages.map(mark).join(" ")]);
    table::print(&["ENTITY", &Register::ALL.map(|register| register.to_string()).join(" ")], rows.collect())?;
    let key =
        [State::Written, State::Starter, State::Missing].map(|state| format!("{} {state}", mark(state)));
    output::line(&format!("\n{}\n{}", key.join("  "), grid.summary()))
}

pub fn checked(checked: &Checked, json: bool) -> Result<()> {
    if json {
        return output::json(checked);
    }
    for problem in &checked.problems {
        let (file, line) =
            (exposed_line(&problem.file), problem.line.map(|line| format!(":{line}")).unwrap_or_default());
        output::line(&format!(
            "{BOLD}{file}{line}:{BOLD:#} {RED}{}:{RED:#} {}",
            problem.kind,
            exposed_line(&problem.message)
        ))?;
    }
    let (mark, style) = if checked.problems.is_empty() { ('✓', GREEN) } else { ('✗', RED) };
    output::line(&format!("{style}{mark}{style:#} {}", checked.summary()))
}
