//! Reads the commands and flags out of `--help`.

use std::collections::BTreeSet;

/// The commands that one help text lists, under any headings.
pub fn commands(help: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for line in help.lines() {
        let Some(entry) = line.strip_prefix("  ") else { continue };
        let name = entry.split_once("  ").map_or(entry, |(name, _about)| name);
        let is_name = name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.contains(' ');
        if is_name && name != "help" {
            names.push(name);
        }
    }
    names
}

/// Each command and flag in a series of help texts, such as `spine run`, `spine run --file` and `spine run -f --file`.
pub fn spellings(reference: &str) -> BTreeSet<String> {
    let (mut found, mut command) = (BTreeSet::new(), "");
    for line in reference.lines() {
        if let Some(title) = line.strip_prefix("## ") {
            command = title;
            found.insert(command.to_owned());
        } else if line.starts_with("  -") || line.starts_with("      --") {
            let mut words = line.split_whitespace().map(|word| word.trim_end_matches([',', '.']));
            let first = words.next().unwrap();
            if first.starts_with("--") {
                found.insert(format!("{command} {first}"));
            } else {
                let long = words.next().unwrap();
                found.extend([format!("{command} {long}"), format!("{command} {first} {long}")]);
            }
        }
    }
    found
}

#[test]
fn commands_and_flags_are_found_under_any_heading() {
    let help = "## spine\n\nUsage: spine <COMMAND>\n\nRun tasks:\n  run   Give a task\n        and wait\n\nRead:\n  show  Print\n  help  This\n\n\
        Examples:\n  spine run x  Runs x\n\nOptions:\n      --json\n          Print JSON, not\n          --text\n  -h, --help  Print help\n";
    assert_eq!(commands(help), ["run", "show"]);
    assert_eq!(Vec::from_iter(spellings(help)), ["spine", "spine --help", "spine --json", "spine -h --help"]);
}
