//! What scripts rely on. Each test checks that all in `released` is still there, and then takes a snapshot for review.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use spine_test_support::{
    Client, Rig, has,
    served::{Served, TOKEN, answer},
    spine_program,
};

use crate::{help, openapi, scene};

#[test]
fn commands_and_flags() {
    let (rig, mut reference, mut unvisited) = (Rig::new(), String::new(), vec![String::new()]);
    while let Some(command) = unvisited.pop() {
        let help = rig.spine(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).exits(0).stdout;
        unvisited.extend(help::commands(&help).into_iter().rev().map(|name| format!("{command} {name}")));
        reference += &format!("## spine{command}\n\n{help}\n");
    }
    let (released, offered) =
        (help::spellings(include_str!("released/0.1.0/help.txt")), help::spellings(&reference));
    assert!(released.contains("spine wiki put -f --force"));
    assert_eq!(Vec::from_iter(released.difference(&offered)), [] as [&String; 0]);
    insta::assert_snapshot!(reference);
}

#[test]
fn bash_completes_commands_and_flags() {
    let rig = Rig::new();
    let complete = r#"source <("$0" completions bash); COMP_WORDS=(spine "$@"); COMP_CWORD=$#
        _spine spine "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (words, offered) in [("db ba", "backup\n"), ("run --work", "--worktree\n")] {
        assert_eq!(rig.sh(&format!("bash -c '{complete}' '{}' {words}", spine_program())), offered);
    }
    has(&rig.spine(&["completions", "zsh"]).exits(0).stdout, &["#compdef spine"]);
    has(&rig.spine(&["completions", "fish"]).exits(0).stdout, &["complete -c spine"]);
}

#[test]
fn openapi() {
    let rig = Rig::new();
    let (status, mut document) = answer(Served::start(&rig).get("/api/v1/openapi.json").bearer_auth(TOKEN));
    assert_eq!((status, document["info"]["version"].take()), (200, env!("CARGO_PKG_VERSION").into()));
    assert_eq!(
        openapi::breaks(&serde_json::from_str(openapi::RELEASED).unwrap(), &document),
        [] as [&str; 0]
    );
    insta::assert_snapshot!(format!("{document:#}"));
}

#[test]
fn mcp_tools() {
    let rig = Rig::new();
    let mut client = Client::start(&mut rig.command(&["mcp"]));
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
    client.call("initialize", hello);
    client.write(b"{\"jsonrpc\": \"2.0\", \"method\": \"notifications/initialized\"}\n");
    let offered = client.call("tools/list", json!({}));
    let released: Value = serde_json::from_str(include_str!("released/0.1.0/mcp-tools.json")).unwrap();
    for tool in released["tools"].as_array().unwrap() {
        let name = &tool["name"];
        let same = offered["tools"].as_array().unwrap().iter().find(|other| other["name"] == *name);
        let (before, now) =
            (&tool["inputSchema"], &same.unwrap_or_else(|| panic!("{name} is gone"))["inputSchema"]);
        for argument in before["properties"].as_object().unwrap().keys() {
            assert!(now["properties"].get(argument).is_some(), "{name} lost {argument}");
        }
        for argument in now["required"].as_array().into_iter().flatten() {
            let was_required =
                before["required"].as_array().is_some_and(|required| required.contains(argument));
            assert!(was_required, "{name} now requires {argument}");
        }
    }
    insta::assert_snapshot!(format!("{offered:#}"));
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
    let released = include_str!("released/0.1.0/json-shapes.txt").lines();
    assert_eq!(Vec::from_iter(released.filter(|line| !still_holds(line, &shapes))), [] as [&str; 0]);
    let lines =
        shapes.into_iter().map(|(path, types)| format!("{path} {}\n", Vec::from_iter(types).join(" | ")));
    insta::assert_snapshot!(lines.collect::<String>());
}

/// The types that each path was seen to have.
type Shapes = BTreeMap<String, BTreeSet<&'static str>>;

/// Whether a line such as `spine run: .model null | text` has its path, with each of its types but null.
fn still_holds(line: &str, shapes: &Shapes) -> bool {
    let mut parts = line.split(" | ");
    let (path, first) = parts.next().unwrap().rsplit_once(' ').unwrap();
    // An object with fields has no line of its own.
    let has_fields = shapes.keys().any(|other| other.starts_with(&format!("{path}.")));
    parts.chain([first]).all(|name| match (name, shapes.get(path)) {
        ("null" | "object", _) if has_fields => true,
        (_, Some(types)) => name == "null" || types.contains(name),
        (_, None) => false,
    })
}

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
