//! `spine audit`.

use std::path::PathBuf;

use clap::Args;
use spine_app::App;
use spine_audit::Request;
use spine_core::{Error, Result, kinds::Severity};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::{input::person, verdict::Verdict},
    render::output,
};

#[derive(Args)]
pub struct AuditArgs {
    /// Read saved gcloud, hcloud or API replies, and call no cloud
    #[arg(long, value_name = "DIR")]
    from: Vec<PathBuf>,
    /// Count ages to this time, such as 2026-01-24T09:30:00Z
    #[arg(long, value_name = "T")]
    now: Option<String>,
    /// A machine that is approved for deletion, as NAME or PROJECT/NAME
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    retired: Vec<String>,
    /// Exit 1 for findings from this up: low, medium, high or critical. An incomplete audit or a lost disk always does
    #[arg(long, value_name = "SEVERITY", default_value = "low", value_parser = severity)]
    fail_on: Severity,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Leave this audit off the timeline, so that the next is not compared with it
    #[arg(long)]
    no_record: bool,
    /// Print the last recorded audit, and make no new one
    #[arg(long, conflicts_with_all = ["from", "now", "retired", "no_record"])]
    last: bool,
}

/// Also in the words of other linters.
fn severity(text: &str) -> Result<Severity> {
    match text.to_lowercase().as_str() {
        "info" => Ok(Severity::Low),
        "warn" | "warning" => Ok(Severity::Medium),
        "error" => Ok(Severity::High),
        word => word.parse(),
    }
}

pub fn audit(app: &App, args: AuditArgs, json: bool) -> Result<Verdict> {
    let report = if args.last {
        spine_audit::latest(&app.timeline)?
            .ok_or_else(|| Error::new("no audit has been recorded").hint("Run `spine audit`."))?
    } else {
        let time = |text: String| period::parse(&text, &period::zone(None)?, now()).map(|(start, _)| start);
        let request =
            Request { from: args.from, now: args.now.map(time).transpose()?, retired: args.retired };
        spine_audit::look(&app.timeline, &app.config.audit, &request)?
    };
    // A full disk must not cost the reader the report.
    let recorded = if args.last || args.no_record {
        Ok(())
    } else if report.as_of > now() {
        output::warning(
            "an audit of the future is not recorded, or the next real one would be compared with it",
        );
        Ok(())
    } else {
        spine_audit::record(&app.timeline, &report, &app.name, &person())
    };
    if json {
        output::json(&report)?;
    } else if args.markdown {
        output::verbatim(spine_audit::markdown(&report))?;
    } else {
        crate::render::audit::print(&report)?;
    }
    recorded.map_err(|error| error.about("the audit was not recorded"))?;
    Ok(Verdict::good_if(report.complete && report.lost() == 0 && report.worst() < Some(args.fail_on)))
}
