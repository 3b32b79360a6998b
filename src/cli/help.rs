//! `spine --help`, with the commands grouped by task. Clap has one heading for them all.

use clap::Command;

pub const GROUPS: &[(&str, &[&str])] = &[
    ("Ship changes", &["ship", "inbox", "merge", "discard", "dismiss", "jobs", "stats"]),
    (
        "Run tasks",
        &[
            "run", "wait", "continue", "retry", "steer", "answer", "approve", "deny", "cancel", "check",
            "verify",
        ],
    ),
    (
        "See what happened",
        &["list", "show", "diff", "follow", "cost", "limits", "digest", "search", "worktrees"],
    ),
    ("Get started", &["demo", "init", "doctor", "agents", "completions", "help"]),
    ("Run a fleet", &["serve", "worker", "fleet", "schedule", "telegram", "token", "db", "audit"]),
    ("Bring in and query records", &["import", "emit", "events", "sql", "prices"]),
    ("Other tools", &["wiki", "mcp", "wire"]),
];

pub fn grouped(cli: Command) -> Command {
    let (styles, mut list) = (cli.get_styles(), String::new());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    for (heading, names) in GROUPS {
        list += &format!("{header}{heading}:{header:#}\n");
        for name in *names {
            let about = cli.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
            let about = about
                .unwrap_or_else(|| "Print this message or the help of the given subcommand(s)".to_owned());
            list += &format!("  {literal}{name:<11}{literal:#}  {about}\n");
        }
        list.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}"
    );
    cli.help_template(template)
}
