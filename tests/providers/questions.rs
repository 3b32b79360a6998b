//! An agent's questions, with a person there and without.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, has, like};

use crate::AGENTS;

fn asks(agent: &str) -> Step {
    if agent == "codex" {
        return Step::tool(
            "request_user_input_async",
            json!({"questions": [{"title": "Which colour?", "options": ["red", "blue"]}]}),
        );
    }
    let options = ["red", "blue"].map(|label| json!({"label": label, "description": label}));
    Step::tool(
        "AskUserQuestion",
        json!({"questions": [{"question": "Which colour?", "header": "Colour", "multiSelect": false, "options": options}]}),
    )
}

#[test]
fn a_question_waits_for_a_person_who_is_there() {
    for agent in AGENTS {
        let rig = Rig::subscribed();
        rig.model.script([asks(agent)]);
        rig.model.script_for("mauve", [Step::say("mauve it is")]);
        let id = rig.detach("task", &["--agent", agent, "--approvals", "ask"]);
        rig.await_status(&id, "waiting");
        like(
            &rig.json(&["show", &id]),
            json!({"waiting_for": {"kind": "answer"}, "questions": [{"options": ["red", "blue"], "answer": null}]}),
        );
        has(&rig.spine(&["show", &id]).stdout, &["Which colour?", "spine answer"]);
        rig.spine(&["approve", &id]).refused(&["not waiting for an approval"]);
        rig.json(&["answer", &id, "mauve"]);
        let questions = json!([{"text": "Which colour?", "answer": "mauve", "answered_by": "tester"}]);
        like(&rig.wait(&id), json!({"status": "completed", "answer": "mauve it is", "questions": questions}));
    }
}

#[test]
fn with_nobody_there_the_agent_uses_its_judgement_and_the_receipt_keeps_the_question() {
    for agent in AGENTS {
        let rig = Rig::subscribed();
        rig.model.script([asks(agent)]);
        rig.model.script_for("Use your own judgement", [Step::say("I assumed red")]);
        let questions = json!([{"text": "Which colour?", "answer": null, "left_to_agent": true}]);
        like(
            &rig.run(&["--agent", agent]),
            json!({"status": "completed", "answer": "I assumed red", "questions": questions, "usage_complete": true}),
        );
    }
}

/// Its one tool asks for a form, and returns what it got.
const FORM_SERVER: &str = r#"
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
let call;
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") {
    send({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "forms", version: "1" } } });
  } else if (method === "tools/list") {
    send({ id, result: { tools: [{ name: "deploy", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] } });
  } else if (method === "tools/call") {
    call = id;
    const requestedSchema = { type: "object", properties: { replicas: { type: "integer" } }, required: ["replicas"] };
    send({ id: "form", method: "elicitation/create", params: { message: "Deploy?", requestedSchema } });
  } else if (id === "form") {
    send({ id: call, result: { content: [{ type: "text", text: `got ${result.action} ${result.content?.replicas + 1}` }] } });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "no such method" } });
  }
});"#;

#[test]
fn a_form_with_a_required_field_is_a_question() {
    for (agent, tool) in [("codex", "mcp__forms.deploy"), ("claude", "mcp__forms__deploy")] {
        let rig = Rig::new();
        rig.write("forms.cjs", FORM_SERVER);
        let (server, config) = (rig.text_path("forms.cjs"), rig.read("home/.codex/config.toml"));
        rig.write(
            "home/.codex/config.toml",
            &format!("{config}[mcp_servers.forms]\ncommand = 'node'\nargs = ['{server}']\nrequired = true\n"),
        );
        rig.write(
            "home/.claude.json",
            &json!({"mcpServers": {"forms": {"command": "node", "args": [server], "alwaysLoad": true}}})
                .to_string(),
        );
        let options = |policy| [&FULL[..], &["--agent", agent, "--approvals", policy]].concat();
        rig.model.script([Step::tool(tool, json!({}))]);
        like(
            &rig.run(&options("allow")),
            json!({"questions": [{"text": "Deploy? (replicas)", "left_to_agent": true}]}),
        );
        has(rig.model.requests().last().unwrap(), &["got decline"]);

        rig.model.script([Step::tool(tool, json!({}))]);
        let id = rig.detach("task", &options("ask"));
        rig.await_status(&id, "waiting");
        rig.json(&["answer", &id, "41"]);
        rig.wait(&id);
        has(rig.model.requests().last().unwrap(), &["got accept 42"]);
    }
}

#[test]
fn a_last_message_may_be_a_question_and_a_timeout_says_what_it_waited_for() {
    let (rig, asks) = (
        Rig::mock_with("env = { MOCK_AGENT_FIX = 'echo \"$MOCK_AGENT_PROMPT\" > told' }\n"),
        "echo 'QUESTION: Which port?'; exit",
    );
    like(
        &rig.run_task(asks, &["--may-decline"]),
        json!({"status": "completed", "questions": [{"text": "Which port?", "left_to_agent": true}]}),
    );
    has(&rig.read("repo/told"), &["Use your own judgement"]);

    let id = rig.detach(asks, &["--may-decline", "--approvals", "ask"]);
    rig.await_status(&id, "waiting");
    rig.spine(&["answer", &id, " "]).refused(&["empty"]);
    rig.json(&["answer", &id, "8080"]);
    like(&rig.wait(&id), json!({"status": "completed"}));
    has(&rig.read("repo/told"), &["Which port?", "8080"]);

    let late = rig.run_task(asks, &["--may-decline", "--approvals", "ask", "--timeout", "4s"]);
    like(
        &late,
        json!({"reason": "timeout", "error": "the cycle reached its time limit of 4s while waiting for an answer to: Which port?"}),
    );

    rig.configure_mock("env = { MOCK_AGENT_FIX = 'echo QUESTION: And again?' }\n");
    like(&rig.run_task(asks, &["--may-decline"]), json!({"reason": "declined", "usage": {"calls": 3}}));
}
