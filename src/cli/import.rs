//! `spine import`.

use std::{
    collections::{HashMap, HashSet},
    env,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError, atomic::Ordering},
    thread,
    time::Duration,
};

use clap::Args;
use spine_app::App;
use spine_core::{
    Error, Result,
    text::{counted, grouped, one_line},
};
use spine_ingest::{
    import::{ImportPath, Importer, Summary, relay::Relay},
    sources::log_folders,
};

use crate::{
    cli::{input::origin, signals::interrupt_flag, verdict::Verdict},
    render::{output, output::DIM, progress, style::local},
};

/// How often `--watch` looks. It also sees folders that are new, or on a network disk.
const WATCH_TIME: Duration = Duration::from_secs(1);
/// Of each sort of complaint. `--json` has the rest.
const MAX_SHOWN: usize = 20;
const FORMATS: &str = "Spine imports Claude Code transcripts, Codex rollouts, the logs of OpenClaw, Gemini CLI, OpenCode, Pi, Qwen Code, Copilot CLI, Cline and Hermes, OTLP/JSON, Telegram Desktop's result.json and `spine events --json --full`.";

#[derive(Args)]
pub struct ImportArgs {
    /// Files or folders, recognised by content; `-` is standard input [default: the agents' own folders]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Keep importing what is added, until Ctrl-C
    #[arg(long)]
    pub watch: bool,
    /// Send the logs to this `spine serve`, with the token in SPINE_TOKEN, and keep no copy here
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,
}

pub fn import(app: &App, args: &ImportArgs, json: bool) -> Result<Verdict> {
    let named = |path: &PathBuf| ImportPath {
        path: if path == "-" { "/dev/stdin".into() } else { path.clone() },
        is_log_folder: false,
    };
    let roots = || -> Vec<ImportPath> {
        if args.paths.is_empty() {
            log_folders(app.agents.values())
        } else {
            args.paths.iter().map(named).collect()
        }
    };
    let paths = roots();
    let interrupted = interrupt_flag()?;
    let known = Mutex::new(HashMap::new());
    let relay = args.to.as_deref().map(relay).transpose()?;
    let is_under_way = |id| {
        // On a shared timeline, it may be running anywhere.
        let elsewhere = || {
            spine_cycles::is_dispatched(&app.timeline, id) != Ok(false)
                && !app.record(id).is_ok_and(|record| record.finished.is_some())
        };
        app.is_under_way_here(id)
            || (app.timeline.shared().is_some()
                && *known.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert_with(elsewhere))
    };
    let importer = Importer {
        timeline: &app.timeline,
        ledger: &app.ledger,
        origin: origin(app),
        is_under_way: &is_under_way,
        relay: relay.as_ref(),
        interrupted: &interrupted,
    };
    let mut away = false;
    let summary = loop {
        match round(&importer, &paths) {
            Err(error) if args.watch && error.outage && !interrupted.load(Ordering::Relaxed) => {
                wait_out(&error, &mut away)
            }
            summary => break summary?,
        }
    };
    let is_named = |file: &PathBuf| paths.iter().any(|each| each.path == *file);
    let (strangers, others): (Vec<_>, Vec<_>) = summary.unknown_files.iter().partition(|file| is_named(file));
    let mut warned = HashSet::new();
    warn(&summary, &mut warned);
    warn_of_drift(&importer, &summary, &mut warned)?;
    warn_of_new(summary.unfinished.iter().map(ToString::to_string), &mut warned);
    warn_of_new(
        others.iter().map(|file| format!("{}: of no known format, so it was passed over", file.display())),
        &mut warned,
    );
    match (json, args.watch) {
        (true, true) => output::json_line(&summary)?,
        (true, false) => output::json(&summary)?,
        (false, _) if summary.files.is_empty() && !summary.unknown_files.is_empty() => {}
        (false, _) => output::line(&describe(&summary, &paths))?,
    }
    if !strangers.is_empty()
        || (summary.files.is_empty() && !others.is_empty() && !args.watch && !args.paths.is_empty())
    {
        let message = match &strangers[..] {
            [] => "none of these files is of a known format".to_owned(),
            files => format!(
                "of no known format: {}",
                files.iter().map(|file| shown(file)).collect::<Vec<_>>().join(", ")
            ),
        };
        return Err(Error::new(message).hint(FORMATS));
    }
    if !args.watch {
        return Ok(Verdict::good_if(summary.unreadable_files == 0 && !summary.interrupted));
    }
    output::aside(&format!("{DIM}Watching for more. Ctrl-C ends this.{DIM:#}"));

    while !interrupted.load(Ordering::Relaxed) && !output::closed() {
        thread::sleep(WATCH_TIME);
        // What is being watched may be moved away and come back.
        let paths =
            Vec::from_iter(roots().into_iter().filter(|each| each.path.is_dir() || each.path.is_file()));
        let summary = match round(&importer, &paths) {
            Err(error) if error.outage => {
                wait_out(&error, &mut away);
                continue;
            }
            summary => summary?,
        };
        away = false;
        warn(&summary, &mut warned);
        warn_of_drift(&importer, &summary, &mut warned)?;
        match summary.new_events {
            0 => {}
            _ if json => output::json_line(&summary)?,
            _ => output::line(&format!(
                "{DIM}{}{DIM:#} {}",
                local(spine_timeline::now(), "%H:%M:%S"),
                news(&summary)
            ))?,
        }
    }
    Ok(Verdict::Good)
}

fn relay(url: &str) -> Result<Relay> {
    let token = env::var("SPINE_TOKEN").ok().filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        Error::new("--to needs a token in SPINE_TOKEN")
            .hint("On the server: spine token new NAME --scope ingest")
    })?;
    let relay = Relay::new(url, token.trim())?;
    if relay.is_exposed() {
        output::warning("the token and the logs will cross the network unencrypted; use https");
    }
    Ok(relay)
}

/// The files keep what has not been imported, so nothing is lost by waiting.
fn wait_out(error: &Error, warned: &mut bool) {
    if !std::mem::replace(warned, true) {
        output::warning(&format!("{}; trying again until it answers", error.message));
    }
    thread::sleep(2 * WATCH_TIME);
}

fn round(importer: &Importer<'_>, paths: &[ImportPath]) -> Result<Summary> {
    let bar = progress::bar("importing {bar:30} {decimal_bytes} of {decimal_total_bytes}, {eta} left");
    let summary = importer.import(paths, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    });
    bar.finish_and_clear();
    summary
}

fn warn(summary: &Summary, warned: &mut HashSet<String>) {
    warn_of_new(summary.problems.iter().map(ToString::to_string), warned);
    if summary.problem_count > summary.problems.len() as u64 {
        output::warning(&format!("{} could not be read in all", counted(summary.problem_count, "line")));
    }
}

/// A server that is sent the logs says this itself, in its reports.
fn warn_of_drift(importer: &Importer<'_>, summary: &Summary, warned: &mut HashSet<String>) -> Result<()> {
    const WARNED: &str = "drift";
    if summary.new_reports > 0
        && importer.relay.is_none()
        && !warned.contains(WARNED)
        && let Some(warning) = importer.ledger.unread_usage(importer.timeline)?.warning()
    {
        warned.insert(WARNED.to_owned());
        output::warning(&warning.sentences());
    }
    Ok(())
}

fn warn_of_new(complaints: impl Iterator<Item = String>, warned: &mut HashSet<String>) {
    let fresh: Vec<String> = complaints.filter(|complaint| warned.insert(complaint.clone())).collect();
    for complaint in fresh.iter().take(MAX_SHOWN) {
        output::warning(&one_line(complaint, 1000));
    }
    if fresh.len() > MAX_SHOWN {
        output::warning(&format!("and {} more like these", grouped((fresh.len() - MAX_SHOWN) as u64)));
    }
}

fn describe(summary: &Summary, paths: &[ImportPath]) -> String {
    if summary.files.is_empty() && summary.new_events > 0 {
        return format!("Imported {}, from files that could not be read to their end.", news(summary));
    }
    if summary.files.is_empty() && summary.unreadable_files > 0 {
        return format!(
            "Nothing was imported: {} could not be read.",
            counted(summary.unreadable_files, "file")
        );
    }
    if summary.files.is_empty() && !summary.interrupted {
        let paths: String = paths.iter().map(|each| format!("\n  {}", shown(&each.path))).collect();
        return format!("There is nothing to import in:{paths}");
    }
    let formats: Vec<String> =
        summary.files.iter().map(|(format, count)| format!("{} {format}", grouped(*count))).collect();
    let files = format!("{} ({})", counted(summary.files.values().sum(), "file"), formats.join(", "));
    match summary.new_events {
        _ if summary.interrupted => format!("Interrupted after {}. Run it again to go on.", news(summary)),
        0 => format!("Nothing new in {files}."),
        _ => format!("Imported {} from {files}.\n{DIM}Next: spine cost, spine list{DIM:#}", news(summary)),
    }
}

fn news(summary: &Summary) -> String {
    let parts = [(summary.new_sessions, "session log"), (summary.new_reports, "usage report")];
    let parts: Vec<String> =
        parts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| counted(count, what)).collect();
    let events = counted(summary.new_events, "event");
    if parts.is_empty() { events } else { format!("{events} ({})", parts.join(", ")) }
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy(), 1000)
}
