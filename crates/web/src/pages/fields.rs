//! A task's options as form fields: how each is shown, and how what was typed becomes the API's value.

use maud::{Markup, html};
use serde_json::Value;
use spine_core::{Approvals, Data, Sandbox, Usd, job::MergePolicy, text::one_line, time::Limit};

use crate::{call::Params, problem::Problem};

#[derive(Clone, Copy)]
enum Input {
    Text,
    /// One item a line.
    Lines,
    /// Items with commas between.
    List,
    /// The same, or with spaces between.
    Words,
    Dollars,
    /// A bare number is minutes.
    Duration,
    Count,
    Choice(&'static [&'static str]),
    /// On, off, or left to the config. A checkbox could not turn off what the config turns on.
    Switch,
    Checkbox,
}

struct Field {
    /// The API's key.
    name: &'static str,
    /// The terminal's flag, by which advice names it.
    flag: &'static str,
    label: &'static str,
    input: Input,
    example: &'static str,
}

const fn field(
    name: &'static str,
    flag: &'static str,
    label: &'static str,
    input: Input,
    example: &'static str,
) -> Field {
    Field { name, flag, label, input, example }
}

const CHECKS: Field = field("checks", "check", "Checks", Input::Lines, "npm test");

const OPTIONS: &[Field] = &[
    field("sandbox", "sandbox", "Sandbox", Input::Choice(Sandbox::WORDS), ""),
    field("network", "network", "Network", Input::Switch, ""),
    field("approvals", "approvals", "Approvals", Input::Choice(Approvals::WORDS), ""),
    field("model", "model", "Model", Input::Text, ""),
    field("effort", "effort", "Effort", Input::Text, "high"),
    field("budget_usd", "budget", "Budget in dollars", Input::Dollars, "5"),
    field("timeout", "timeout", "Time limit", Input::Duration, "30m"),
    field("idle_timeout", "idle-timeout", "Limit on silence", Input::Duration, "10m"),
    field("wait_for_provider", "wait-for-provider", "Wait out a limit for", Input::Duration, "6h"),
    field("fallback", "fallback", "Fall back on", Input::Words, "claude, gemini"),
    field("fix", "fix", "Tries at fixing a check", Input::Count, "0"),
    field("worktree", "worktree", "On a branch of its own", Input::Switch, ""),
    field("commit", "commit", "Commit the result", Input::Switch, ""),
    field("message", "message", "Commit message", Input::Text, ""),
    field("after", "after", "After these cycles", Input::Words, "7F3K2A, 9QW4ZB"),
    field("from", "from", "Branch from", Input::Text, "a revision or a cycle"),
    field("labels", "label", "Labels", Input::List, "checkout, urgent"),
    field("require", "require", "Least grade", Input::Choice(&["passed", "tested", "proved"]), ""),
    field("guard", "guard", "Also guard", Input::List, "golden/**"),
    field("unguard", "unguard", "It may change", Input::List, "tests/test_cart.py"),
    field("hidden_files", "hidden-files", "Hidden files", Input::Text, "a folder"),
    field("hidden_checks", "hidden-check", "Hidden tests", Input::Lines, ""),
    field("add_dirs", "add-dir", "Also writes to", Input::Lines, "~/.cache"),
    field("prove", "prove", "Try the old code too", Input::Checkbox, ""),
    field("may_decline", "may-decline", "It may decline", Input::Checkbox, ""),
    field("trust_checks", "trust-checks", "Check outside the sandbox", Input::Checkbox, ""),
];

/// What only a job takes.
const SHIPPING: &[Field] = &[
    field("into", "into", "Merge into", Input::Text, "the current branch"),
    field("plan_with", "plan-with", "Plan with", Input::Text, "an agent"),
    field("review_with", "review-with", "Review with", Input::Text, "an agent"),
    field("agents", "", "Also try", Input::Words, "claude, gemini"),
    field("attempts", "attempts", "Attempts", Input::Count, "1"),
    field("merge", "merge", "Merging", Input::Choice(MergePolicy::WORDS), ""),
    field("pr", "pr", "Pull request", Input::Switch, ""),
];

const ACCEPT: Field = field("accept", "accept", "Accept it", Input::Checkbox, "");

fn all() -> impl Iterator<Item = &'static Field> {
    OPTIONS.iter().chain(SHIPPING).chain([&CHECKS, &ACCEPT])
}

pub fn shipping() -> Markup {
    html! { .fields { @for field in SHIPPING { (field.render("as configured")) } } }
}

/// The label of the first of these fields that only a job takes.
pub fn only_for_jobs(fields: &Data) -> Option<&'static str> {
    SHIPPING.iter().find(|field| fields.contains_key(field.name)).map(|field| field.label)
}

pub fn label_of_flag(flag: &str) -> Option<&'static str> {
    let others = [("cwd", "Folder"), ("agent", "Agent"), ("on", "Host or label")];
    all()
        .map(|field| (field.flag, field.label))
        .chain(others)
        .find(|(each, _)| *each == flag && !flag.is_empty())
        .map(|(_, label)| label)
}

pub fn checks() -> Markup {
    CHECKS.render("")
}

/// `unset` says what a choice that is left alone comes to.
pub fn options(unset: &str) -> Markup {
    let (boxes, others): (Vec<&Field>, Vec<&Field>) =
        OPTIONS.iter().partition(|field| matches!(field.input, Input::Checkbox));
    html! {
        .fields { @for field in others { (field.render(unset)) } }
        p.switches { @for field in boxes { (field.render(unset)) } }
    }
}

/// A form's fields as the API's, without its idempotency key.
pub fn posted(form: &Params) -> Result<Data, Problem> {
    let mut fields = Data::new();
    for (name, text) in form.0.iter().filter(|(name, _)| name != "key") {
        let text = text.replace("\r\n", "\n");
        let value = match all().find(|field| field.name == name) {
            Some(field) => field
                .value(text.trim())
                .map_err(|why| Problem::bad(format!("{}: {}", field.label, one_line(&why, 300))))?,
            None if name == "prompt" || name == "text" || name == "spec" => text.into(),
            None if name == "question" => form.parsed::<usize>(name)?.into(),
            None => text.trim().into(),
        };
        fields.insert(name.clone(), value);
    }
    Ok(fields)
}

impl Field {
    fn render(&self, unset: &str) -> Markup {
        let Self { name, label, example, .. } = *self;
        let select = |words: &[&str]| {
            html! {
                label { (label) select name=(name) { option value="" { (unset) } @for word in words { option { (word) } } } }
            }
        };
        match self.input {
            Input::Choice(words) => select(words),
            Input::Switch => select(&["on", "off"]),
            Input::Checkbox => html! { label { input type="checkbox" name=(name); " " (label) } },
            Input::Count => {
                html! { label { (label) input name=(name) type="number" min="0" placeholder=(example); } }
            }
            Input::Dollars => {
                html! { label { (label) input name=(name) inputmode="decimal" placeholder=(example); } }
            }
            Input::Lines => html! {
                label.wide { (label) ", one a line" textarea.mono name=(name) rows="1" placeholder=(example) autocapitalize="none" spellcheck="false" {} }
            },
            Input::Text | Input::List | Input::Words | Input::Duration => html! {
                label { (label) input name=(name) placeholder=(example) autocapitalize="none"; }
            },
        }
    }

    fn value(&self, text: &str) -> Result<Value, String> {
        let items = |separators: &[char]| {
            text.split(separators).map(str::trim).filter(|item| !item.is_empty()).collect()
        };
        Ok(match self.input {
            Input::Text | Input::Choice(_) => text.into(),
            Input::Lines => items(&['\n']),
            Input::List => items(&[',']),
            Input::Words => items(&[',', ' ']),
            Input::Switch | Input::Checkbox => (text != "off").into(),
            Input::Count => {
                text.parse::<u32>().map_err(|_| format!("`{text}` is not a whole number"))?.into()
            }
            Input::Dollars => text.parse::<Usd>().map_err(|error| error.message)?.dollars().into(),
            Input::Duration => {
                let with_unit =
                    if text.parse::<f64>().is_ok() { format!("{text}m") } else { text.to_owned() };
                with_unit.parse::<Limit>().map_err(|error| error.message)?;
                with_unit.into()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(form: &str) -> Result<Value, String> {
        posted(&Params::parse(form.as_bytes())).map(Value::Object).map_err(|problem| problem.message)
    }

    #[test]
    fn what_a_person_types_means_what_they_would_expect() {
        assert_eq!(
            read(
                "budget_usd=$0.5&timeout=5&idle_timeout=90s&network=off&commit=on&after=a,+b+c&key=k&model="
            ),
            Ok(
                json!({"budget_usd": 0.5, "timeout": "5m", "idle_timeout": "90s", "network": false, "commit": true, "after": ["a", "b", "c"]})
            )
        );
        assert_eq!(
            read("budget_usd=five"),
            Err("Budget in dollars: `five` is not an amount of dollars; write 5 or 0.25".to_owned())
        );
    }

    #[test]
    fn every_field_is_an_option_of_a_task_or_a_job() {
        let (task, job) =
            (spine_core::Request::default().fields(), json!(spine_core::job::JobOptions::default()));
        assert_eq!(
            OPTIONS.iter().chain([&CHECKS]).map(|field| field.name).find(|name| !task.contains_key(*name)),
            None
        );
        assert_eq!(SHIPPING.iter().map(|field| field.name).find(|name| job.get(name).is_none()), None);
    }
}
