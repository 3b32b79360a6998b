//! Cycles as a table.

use spine_core::{
    Receipt, Result, Status,
    text::{compact, one_line},
    time::brief,
};
use spine_timeline::now;

use crate::render::{
    style::{local, status_mark},
    table,
};

pub fn print(receipts: &[Receipt]) -> Result<()> {
    let headings = ["ID", "QUEUED", "OUTCOME", "AGENT", ">TIME", ">FILES", ">TOKENS", ">COST", "TASK"];
    table::print(&headings, receipts.iter().map(row).collect())
}

fn row(receipt: &Receipt) -> Vec<String> {
    let (mark, style) = status_mark(receipt.status, receipt.evidence.as_ref());
    let outcome = receipt.word();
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
