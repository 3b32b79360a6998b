//! `spine show`, `list` and `diff`.

use std::io::{self, IsTerminal};

use spine_core::{
    Error, Payload, Receipt, Result, Status,
    kinds::CheckCompleted,
    text::{compact, one_line, printable},
    time::brief,
};
use spine_runner::Host;
use spine_timeline::{Query, now};

use super::run::print_receipt;
use crate::{
    args::{DiffArgs, ListArgs, ShowArgs},
    output::{self, BOLD, CYAN, GREEN, RED},
    view::{self, local, status_mark, table},
};

const SCREENFUL: usize = 20;

pub fn show(host: &Host, args: &ShowArgs, json: bool) -> Result<()> {
    let receipt = host.full_receipt(host.find(&args.id)?)?;
    print_receipt(&receipt, json)?;
    if args.checks && !json {
        for event in host.timeline.read_full(&Query::cycle(receipt.id).kinds(&[CheckCompleted::KIND]))? {
            if let Some(Payload::CheckCompleted(check)) = event.payload() {
                let (command, printed) = (one_line(&check.result.command, 200), printable(&check.output));
                output::line(&format!("\n{BOLD}$ {command}{BOLD:#}\n{}", printed.trim_end()))?;
            }
        }
    }
    Ok(())
}

pub fn list(host: &Host, args: &ListArgs, json: bool) -> Result<()> {
    let limit = args.limit.or((!json && !args.all).then_some(SCREENFUL));
    let receipts = host.list(limit)?;
    if json {
        return output::json(&receipts);
    }
    if receipts.is_empty() {
        output::aside("No cycles yet. Start one with `spine run \"…\"`, or try `spine demo`.");
        return Ok(());
    }
    let headings = ["ID", "QUEUED", "OUTCOME", "AGENT", ">TIME", ">FILES", ">TOKENS", ">COST", "TASK"];
    table::print(&headings, receipts.iter().map(row).collect())?;
    if limit
        .is_some_and(|limit| host.listed(Some(limit.saturating_add(1))).is_ok_and(|ids| ids.len() > limit))
    {
        output::aside("There are older cycles: `spine list --all`.");
    }
    Ok(())
}

fn row(receipt: &Receipt) -> Vec<String> {
    let (mark, style) = status_mark(receipt.status);
    let outcome = receipt.status.word(receipt.reason, receipt.verified);
    vec![
        receipt.id.short(),
        local(receipt.queued_at, "%b %d %H:%M"),
        format!("{style}{mark} {outcome}{style:#}"),
        one_line(&receipt.agent, 20),
        brief(receipt.elapsed(now())),
        if receipt.status == Status::Imported {
            "–".to_owned()
        } else {
            receipt.changes.files.len().to_string()
        },
        compact(receipt.spend.usage.tokens.total()),
        receipt.spend.cost_text(),
        one_line(receipt.task(), 80),
    ]
}

pub fn diff(host: &Host, args: &DiffArgs, json: bool) -> Result<()> {
    let id = host.find(&args.id)?;
    if let Some(other) = &args.other {
        let comparison = host.compare([id, host.find(other)?])?;
        return if json {
            output::json(&comparison)
        } else {
            output::line(&view::receipt::comparison(&comparison))
        };
    }
    let changed = match host.changes(id)? {
        Some(changed) => changed,
        None if !host.is_dispatched(id)? => {
            return Err(Error::new(format!(
                "Spine did not run {}, so it has no record of its changes",
                id.short()
            ))
            .hint(format!("`spine follow {}` shows its tool calls.", id.short())));
        }
        None if host.receipt(id)?.status.is_final() => Default::default(),
        None => {
            return Err(Error::new(format!(
                "cycle {} is still running, and its changes are listed when its agent stops",
                id.short()
            ))
            .hint(format!("Watch it with `spine follow {}`.", id.short())));
        }
    };
    if json {
        return output::json(&changed);
    }
    if changed.changes.files.is_empty() {
        output::aside(&format!("Cycle {} changed no files.", id.short()));
    }
    for file in changed.changes.files.iter().filter(|file| file.added.is_none()) {
        output::aside(&format!(
            "{} was {}; it is binary or too large to compare.",
            one_line(&file.path, 200),
            file.status
        ));
    }
    if !io::stdout().is_terminal() {
        // Unchanged, so that `git apply` takes it.
        return output::verbatim(&changed.patch);
    }
    printable(&changed.patch).lines().try_for_each(|line| {
        let style = match line.bytes().next() {
            _ if ["diff ", "+++ ", "--- "].iter().any(|start| line.starts_with(start)) => BOLD,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b'@') => CYAN,
            _ => anstyle::Style::new(),
        };
        output::line(&format!("{style}{line}{style:#}"))
    })
}
