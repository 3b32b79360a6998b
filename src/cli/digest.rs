//! `spine digest`.

use clap::{Args, Subcommand};
use serde_json::json;
use spine_app::App;
use spine_core::{Error, Result, kinds::Destination};
use spine_digest::{USUAL_WINDOW, outline::Outline};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::input::person,
    render::{
        output,
        output::{BOLD, DIM},
        style::tone_mark,
    },
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct DigestArgs {
    #[command(subcommand)]
    command: Option<DigestCommand>,
    /// A time, a day, or an age such as 2h [default: 24 hours before --until]
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// The same; a day is included whole [default: now]
    #[arg(long, value_name = "T")]
    until: Option<String>,
    /// The zone of those, and of the times shown [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,
    /// Print Markdown
    #[arg(long, conflicts_with_all = ["json", "html"])]
    markdown: bool,
    /// Print a web page that loads nothing
    #[arg(long, conflicts_with = "json")]
    html: bool,
    /// Have an agent write a narrative [default: `narrator` under [digest]]
    #[arg(long, value_name = "AGENT", num_args = 0..=1)]
    narrate: Option<Option<String>>,
    /// Also have `spine serve` send it to a chat
    #[arg(long, value_name = "BOT[:CHAT[:TOPIC]]")]
    notify: Option<Destination>,
    /// Make and keep the next of the series, as a schedule does
    #[arg(long, conflicts_with_all = ["since", "until"])]
    issue: bool,
}

#[derive(Subcommand)]
enum DigestCommand {
    /// Take a failed cycle off the watch list
    Resolve {
        /// An id, a unique prefix or suffix of one, or `last`
        id: String,
    },
}

pub fn digest(app: &App, args: DigestArgs, json: bool) -> Result<()> {
    if let Some(DigestCommand::Resolve { id }) = &args.command {
        let id = app.find(id)?;
        app.dismiss(&id.to_string(), &person())?;
        return if json {
            output::json(&json!({"resolved": id}))
        } else {
            output::line(&format!("{} is off the watch list.", id.short()))
        };
    }
    app.config.check_destination(args.notify.as_ref())?;
    let mut setup = app.config.digest_setup(spine_app::USUAL_URL);
    if let Some(named) = &args.narrate {
        let narrator = named.clone().or(setup.digest.narrator);
        setup.digest.narrator = Some(narrator.ok_or_else(|| {
            Error::new("no agent is named to write the narrative").hint("Use --narrate AGENT.")
        })?);
    }
    let zone = period::zone(args.tz.as_deref())?;
    let digest = if args.issue {
        spine_digest::issue(app, &setup, args.notify.as_ref(), &zone, USUAL_WINDOW)?
    } else {
        let window =
            period::window(args.since.as_deref(), args.until.as_deref(), USUAL_WINDOW, &zone, now())?;
        let mut digest = spine_digest::of_window(app, &setup, window)?;
        digest.narrative = args.narrate.and_then(|_| spine_digest::narrate(app, &setup, &digest));
        if let Some(to) = &args.notify {
            spine_digest::send(app, to, Outline::of_digest(&digest, &zone).for_chat(&setup.url))?;
        }
        digest
    };
    if args.issue && digest.quiet {
        output::aside("Nothing has happened since the last digest, so none was kept or sent.");
    }
    let outline = Outline::of_digest(&digest, &zone);
    match (json, args.markdown, args.html) {
        (true, ..) => output::json(&digest),
        (_, true, _) => output::verbatim(outline.markdown(&setup.url)),
        (_, _, true) => output::verbatim(outline.page(&setup.url)),
        _ => output::line(&text(&outline)),
    }
}

fn text(outline: &Outline) -> String {
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}\n{DIM}{}{DIM:#}", outline.headline, outline.title)];
    for section in &outline.sections {
        lines.push(format!("\n{BOLD}{}{BOLD:#}", section.heading));
        for line in &section.lines {
            let (mark, style) = tone_mark(line.tone);
            lines.push(format!("{style}{mark}{style:#} {} {DIM}{}{DIM:#}", line.lead, line.rest));
            lines.extend(line.detail.as_ref().map(|detail| format!("    {detail}")));
        }
    }
    lines.join("\n")
}
