//! Snapshots of what scripts rely on. A line that goes from one of them is a break.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    rig::{Rig, SPINE, has},
    scene,
    served::{Served, TOKEN, answer},
};

#[test]
fn commands_and_flags() {
    let (rig, mut reference, mut unvisited) = (Rig::new(), String::new(), vec![String::new()]);
    while let Some(command) = unvisited.pop() {
        let help = rig.spine(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).exits(0).stdout;
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = Vec::from_iter(listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
        let inner = names.into_iter().rev().filter(|name| !["", "help"].contains(name));
        unvisited.extend(inner.map(|name| format!("{command} {name}")));
        reference += &format!("## spine{command}\n\n{help}\n");
    }
    insta::assert_snapshot!(reference);
}

#[test]
fn bash_completes_commands_and_flags() {
    let rig = Rig::new();
    let complete = r#"source <("$0" completions bash); COMP_WORDS=(spine "$@"); COMP_CWORD=$#
        _spine spine "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (words, offered) in [("db ba", "backup\n"), ("run --work", "--worktree\n")] {
        assert_eq!(rig.sh(&format!("bash -c '{complete}' '{SPINE}' {words}")), offered);
    }
    has(&rig.spine(&["completions", "zsh"]).exits(0).stdout, &["#compdef spine"]);
    has(&rig.spine(&["completions", "fish"]).exits(0).stdout, &["complete -c spine"]);
}

#[test]
fn openapi() {
    let rig = Rig::new();
    let (status, mut document) = answer(Served::start(&rig).get("/api/v1/openapi.json").bearer_auth(TOKEN));
    assert_eq!((status, document["info"]["version"].take()), (200, env!("CARGO_PKG_VERSION").into()));
    insta::assert_snapshot!(format!("{document:#}"));
}

#[test]
fn json_shapes() {
    let mut shapes = Shapes::new();
    for (command, mut document) in scene::play().1 {
        if command == "events" {
            let (kind, data) = (document["kind"].as_str().unwrap().to_owned(), document["data"].take());
            // These depend on timing, or on the machine.
            if !["tool.output", "cycle.notice", "chat.settled", "fleet.silent", "fleet.recovered"]
                .contains(&kind.as_str())
            {
                describe(&data, format!("event {kind}: "), &mut shapes);
            }
        }
        // What a search finds is events, whose data is described above.
        if command == "search" {
            document.as_array_mut().unwrap().iter_mut().for_each(|hit| drop(hit["data"].take()));
        }
        describe(&document, format!("spine {command}: "), &mut shapes);
    }
    let lines =
        shapes.into_iter().map(|(path, types)| format!("{path} {}\n", Vec::from_iter(types).join(" | ")));
    insta::assert_snapshot!(lines.collect::<String>());
}

/// The types that each path was seen to have.
type Shapes = BTreeMap<String, BTreeSet<&'static str>>;

fn describe(value: &Value, path: String, shapes: &mut Shapes) {
    let name = match value {
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().for_each(|(key, field)| describe(field, format!("{path}.{key}"), shapes));
        }
        Value::Array(items) => {
            // Lists of warnings and hints are empty on one machine, and not on another.
            items
                .iter()
                .filter(|item| !item.is_string())
                .for_each(|item| describe(item, format!("{path}[]"), shapes));
            "list"
        }
        Value::Object(_) => "object",
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    shapes.entry(path).or_default().insert(name);
}
