//! Advice is written for the terminal. Here its flags become the forms' fields, and its commands links.

use maud::{Markup, html};
use spine_core::text::printable;

use super::fields::label_of_flag;
use crate::{call::link, problem::Problem};

#[derive(Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Code(String),
    /// Its words, and its URL.
    Link(&'static str, String),
}

pub fn markup(text: &str) -> Markup {
    html! {
        @for part in parts(text) {
            @match part {
                Part::Text(text) => (text),
                Part::Code(text) => code { (text) },
                Part::Link(words, url) => a href=(url) { (words) },
            }
        }
    }
}

/// For a refusal that the script shows as plain text.
pub fn for_page(mut problem: Problem) -> Problem {
    problem.message = plain(&problem.message);
    problem
}

fn plain(text: &str) -> String {
    let words = |part| match part {
        Part::Text(text) => text,
        Part::Code(text) => format!("`{text}`"),
        Part::Link(words, _) => words.to_owned(),
    };
    parts(text).into_iter().map(words).collect()
}

fn parts(text: &str) -> Vec<Part> {
    let text = printable(text);
    if !text.matches('`').count().is_multiple_of(2) {
        return vec![Part::Text(text)];
    }
    let part = |(place, piece): (usize, &str)| match place % 2 {
        0 => Part::Text(with_fields(piece)),
        _ => place_of(piece).unwrap_or_else(|| Part::Code(piece.to_owned())),
    };
    text.split('`').enumerate().map(part).collect()
}

/// Where the pages do what a command does. Those that set a machine up have no such place.
fn place_of(command: &str) -> Option<Part> {
    let words: Vec<&str> = command.strip_prefix("spine ")?.split(' ').collect();
    let is_id = |word: &&&str| word.len() >= 6 && word.chars().all(|c| c.is_ascii_alphanumeric());
    let id = words[1..].iter().find(is_id).copied();
    let on_cycle = |rest: &str| id.map_or(rest.to_owned(), |id| format!("/cycles/{id}{rest}"));
    let (words, url) = match words[0] {
        "run" => ("New task", "/?new=1".to_owned()),
        "list" => ("Cycles", "/cycles".to_owned()),
        "jobs" => ("Jobs", "/jobs".to_owned()),
        "inbox" => ("Inbox", "/".to_owned()),
        "merge" => ("Merge", on_cycle("#receipt")),
        "discard" => ("Discard", on_cycle("#receipt")),
        "approve" => ("Approve", on_cycle("#asks")),
        "fleet" => ("Fleet", "/fleet".to_owned()),
        "retry" => ("Retry", on_cycle("#receipt")),
        "continue" => ("Continue", on_cycle("#say")),
        "answer" => ("Answer", on_cycle("#asks")),
        "limits" => ("Usage limits", "/fleet#limits".to_owned()),
        "steer" => ("Steer", on_cycle("#say")),
        "diff" => ("Changes", on_cycle("#changes")),
        "show" if !words.contains(&"--checks") => ("Receipt", on_cycle("#receipt")),
        "show" | "follow" => ("Transcript", on_cycle("#transcript")),
        "events" => ("Timeline", link("/timeline", &[("cycle", id.unwrap_or_default())])),
        "wiki" if words.get(1) == Some(&"history") => ("History", "/wiki/history".to_owned()),
        _ => return None,
    };
    Some(Part::Link(words, url))
}

/// `--fix N` as `“Tries at fixing a check”`.
fn with_fields(text: &str) -> String {
    let (mut written, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("--") {
        let (flag, after) =
            after.split_at(after.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(after.len()));
        written += before;
        rest = after;
        let Some(label) = label_of_flag(flag) else {
            written += &format!("--{flag}");
            continue;
        };
        written += &format!("“{label}”");
        for placeholder in [" AGENT", " CMD", " GLOB", " N"] {
            if let Some(after) =
                rest.strip_prefix(placeholder).filter(|after| !after.starts_with(char::is_alphanumeric))
            {
                rest = after;
            }
        }
    }
    written + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_fields_and_commands_places() {
        let cases = [
            ("Raise --budget, or use a cheaper model.", "Raise “Budget in dollars”, or use a cheaper model."),
            (
                "`spine show 7F3K2A --checks` has its output, and --fix N hands that back.",
                "Transcript has its output, and “Tries at fixing a check” hands that back.",
            ),
            (
                "Run `spine doctor`, or `git log --check`; --param too",
                "Run `spine doctor`, or `git log --check`; --param too",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(plain(text), expected);
        }
        assert_eq!(
            markup("Answer <with> `spine continue 7F3K2A TEXT`.").0,
            r#"Answer &lt;with&gt; <a href="/cycles/7F3K2A#say">Continue</a>."#
        );
    }
}
