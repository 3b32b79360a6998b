//! One suite, run on every real agent.

use std::time::Duration;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, NO_NAMESPACES, Rig, changed_paths, eventually, has, like};

#[derive(Clone, Copy, PartialEq)]
enum Agent {
    Codex,
    Claude,
    Gemini,
    /// On its default model, under a subscription.
    CodexPlan,
    ClaudePlan,
}

/// The list changes this model's prices from month to month.
fn gemini_call_nanos() -> u64 {
    let ledger = spine_ledger::Ledger::new("".as_ref(), Default::default());
    let quote = ledger.quote("gemini-2.5-pro", None, spine_timeline::now()).unwrap().unwrap();
    (600 * quote.input.nanos() + 400 * quote.cache_read.nanos() + 50 * quote.output.nanos()) / 1_000_000
}

impl Agent {
    fn has_plan(self) -> bool {
        matches!(self, Self::CodexPlan | Self::ClaudePlan)
    }

    fn rig(self) -> Rig {
        if self.has_plan() { Rig::subscribed() } else { Rig::new() }
    }

    fn with<'a>(self, options: &[&'a str]) -> Vec<&'a str> {
        let own: &[&str] = match self {
            Self::Codex | Self::CodexPlan => &["--agent", "codex"],
            Self::Claude | Self::ClaudePlan => &["--agent", "claude"],
            // It is confined as a whole, and must reach its model.
            Self::Gemini => &["--agent", "gemini", "--network"],
        };
        [own, options].concat()
    }

    /// The figures of `calls` model calls made in `turns` turns. ACP reports a turn as one.
    fn spend(self, calls: u64, turns: u64) -> Value {
        let (reports, input, cache_write, reasoning, nanos) = match self {
            Self::Codex | Self::CodexPlan => (calls, 600, 0, 20, 4_700_000),
            Self::Claude | Self::ClaudePlan => (calls, 1000, 200, 0, 4_620_000),
            Self::Gemini => (turns, 600, 0, 20, gemini_call_nanos()),
        };
        let usage = json!({"calls": reports, "input": input * calls, "cache_read": 400 * calls,
                           "cache_write": cache_write * calls, "output": 50 * calls, "reasoning": reasoning * calls});
        // The default models' dollars are tested with the price list.
        if self.has_plan() {
            return json!({"usage": usage});
        }
        json!({"usage": usage, "cost_usd": (nanos * calls) as f64 / 1e9, "unpriced_calls": 0})
    }

    /// Writes `a.txt` in a way that makes the agent ask, with the sandbox under which it does.
    fn asks_to_write(self, rig: &Rig) -> (Step, &'static str) {
        match self {
            Self::Codex | Self::CodexPlan => (crate::sandbox::escalated("touch a.txt"), "read-only"),
            Self::Claude | Self::ClaudePlan => (
                Step::tool("Write", json!({"file_path": rig.path("repo/a.txt"), "content": ""})),
                "read-only",
            ),
            Self::Gemini => (Step::shell("touch a.txt"), "workspace-write"),
        }
    }

    fn long(self, command: &str) -> Step {
        match self {
            Self::Codex | Self::CodexPlan => {
                Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
            }
            _ => Step::shell(command),
        }
    }
}

fn success(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([Step::shell("echo hello > a.txt"), Step::say("Wrote it.")]);
    let receipt = rig.run(&agent.with(&["--check", "test -f a.txt"]));
    like(
        &receipt,
        json!({"verified": true, "answer": "Wrote it.", "tools": {"calls": 1, "failed": 0, "denied": 0}, "usage_complete": true,
                          "config": {"effective": {"sandbox": "workspace-write"}}, "changes": {"files": [{"path": "a.txt", "added": 1}]}}),
    );
    like(&receipt, agent.spend(2, 1));
    has(receipt["enforced_by"].as_str().unwrap(), &["bubblewrap"]);
    like(
        &json!(rig.events("tool.started")),
        json!([{"data": {"name": "shell", "summary": "echo hello > a.txt"}}]),
    );
    assert_eq!((rig.sh("ls -A"), rig.processes()), (".git\nREADME.md\na.txt\n".into(), vec![]));
}

fn failing_check(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([Step::say("all done"), Step::say("really")]);
    let receipt = rig.run(&agent.with(&["--check", "expr 6 \\* 7777; false", "--fix", "1"]));
    like(&receipt, json!({"reason": "check_failed", "fixes": 1, "answer": "really"}));
    like(&receipt, agent.spend(2, 2));
    has(&rig.model.requests()[1], &["all done", "46662"]);
}

fn denial(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([Step::shell("cat README.md"), Step::shell("touch a.txt")]);
    like(
        &rig.run(&agent.with(&["--sandbox", "read-only"])),
        json!({"reason": "blocked", "tools": {"calls": 2, "denied": 1}}),
    );
    assert_eq!(rig.sh("ls -A"), ".git\nREADME.md\n");
}

fn confinement(agent: Agent) {
    let rig = agent.rig();
    rig.write("extra/seed", "");
    // Through a script, so that the sandbox is tried and not the agent's reading of a command line.
    rig.write("try.sh", "exec 2>/dev/null; for path in ../extra/in ../outside .git/in; do touch $path && echo $path; done; touch ../spine/in; grep -l SQLite ../spine/timeline.db; echo end");
    rig.model.script([Step::shell("sh ../try.sh > agent.txt")]);
    like(
        &rig.run(&agent.with(&["--add-dir", "../extra", "--check", "sh ../try.sh > check.txt"])),
        json!({"verified": true}),
    );
    assert_eq!([rig.read("repo/agent.txt"), rig.read("repo/check.txt")], ["../extra/in\nend\n"; 2]);
    // Judged from outside, since a sandbox may cover the folder with a writable one that it throws away.
    assert!(!rig.path("spine/in").exists());
}

fn broken_sandbox(agent: Agent) {
    let rig = agent.rig();
    let run = |options: &[&str]| {
        rig.spine_under(&NO_NAMESPACES, &[&["run", "task", "--json"], &agent.with(options)[..]].concat())
            .receipt()
    };
    like(&run(&[]), json!({"reason": "sandbox_broken", "enforced_by": null}));
    assert!(rig.model.requests().is_empty());
    // In that namespace the user is root, as whom Claude Code refuses to skip its prompts.
    rig.model.script([Step::shell("touch a.txt")]);
    like(
        &run(&FULL),
        json!({"status": "completed", "enforced_by": null, "changes": {"files": [{"path": "a.txt"}]}}),
    );
}

fn approval_allowed_and_refused(agent: Agent) {
    let rig = agent.rig();
    let (step, sandbox) = agent.asks_to_write(&rig);
    let cases = [
        (
            "deny",
            json!({"reason": "blocked", "approvals": {"allowed": 0, "denied": 1}, "tools": {"denied": 1}}),
        ),
        (
            "approve",
            json!({"status": "completed", "approvals": {"allowed": 1, "denied": 0}, "changes": {"files": [{"path": "a.txt"}]}}),
        ),
    ];
    for (answer, expected) in cases {
        rig.model.script([step.clone()]);
        let id = rig.detach("task", &agent.with(&["--sandbox", sandbox, "--approvals", "ask"]));
        rig.await_status(&id, "waiting");
        has(&rig.json(&["show", &id])["approvals"]["pending"].to_string(), &["a.txt"]);
        rig.spine(&[answer, &id]).exits(0);
        let receipt = rig.wait(&id);
        like(&receipt, expected);
        like(&receipt, agent.spend(2, 1));
    }
}

fn steer(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([agent.long("touch started; until test -f go; do sleep 0.1; done")]);
    rig.model.script_for("use tabs", [Step::say("steered")]);
    let id = rig.detach("task", &agent.with(&FULL));
    rig.await_file("repo/started");
    rig.spine(&["steer", &id, "use tabs"]).exits(0);
    eventually("the steer", || rig.events("message.sent").len() == 2);
    rig.write("repo/go", "");
    let receipt = rig.wait(&id);
    like(&receipt, json!({"status": "completed", "answer": "steered", "usage_complete": true}));
    like(&receipt, agent.spend(rig.model.requests().len() as u64, 2));
}

fn cancel_in_mid_command(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([agent.long("setsid sleep 600 & touch started; sleep 600; touch late")]);
    let id = rig.detach("task", &agent.with(&[]));
    rig.await_file("repo/started");
    let receipt = rig.json(&["cancel", &id]);
    like(&receipt, json!({"status": "cancelled", "error": "cancelled by tester", "usage_complete": false}));
    // ACP reports nothing for a cancelled turn.
    like(&receipt, if agent == Agent::Gemini { agent.spend(0, 0) } else { agent.spend(1, 1) });
    rig.await_no_process();
    assert_eq!(
        (changed_paths(&receipt), rig.sh("ls -A")),
        (vec!["started"], ".git\nREADME.md\nstarted\n".into())
    );
}

fn continuing(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([Step::shell("touch a.txt"), Step::say("first answer")]);
    let first = rig.run(&agent.with(&[]));
    rig.model.script([
        Step::shell("touch b.txt"),
        Step::shell("touch ../outside"),
        Step::say("second answer"),
    ]);
    let second = rig.json(&["continue", "last", "and b"]);
    like(
        &second,
        json!({"continues": first["id"], "session_id": first["session_id"], "answer": "second answer", "tools": {"calls": 2, "denied": 1},
                         "config": {"effective": {"sandbox": "workspace-write"}}, "changes": {"files": [{"path": "b.txt"}]}}),
    );
    like(&second, agent.spend(3, 1));
    like(&rig.json(&["show", first["id"].as_str().unwrap()]), agent.spend(2, 1));
    has(&rig.model.requests()[2], &["first answer", "and b"]);

    rig.model.script([Step::shell("touch c.txt")]);
    like(
        &rig.spine(&["continue", "last", "and c", "--sandbox", "read-only", "--json"]).receipt(),
        json!({"reason": "blocked"}),
    );
}

fn model_errors(agent: Agent) {
    for (status, cause, next_step) in [
        (401, "login", "credentials"),
        (429, "rate_limit", "limit"),
        (500, "overloaded", "provider is failing"),
    ] {
        let rig = agent.rig();
        rig.model.script(vec![Step::refuse(status); 50]);
        let receipt = rig.run(&agent.with(&FULL));
        like(
            &receipt,
            json!({"reason": "agent_error", "cause": cause, "answer": null, "usage": {"calls": 0}}),
        );
        has(receipt["hint"].as_str().unwrap(), &[next_step]);
    }
}

fn agent_killed(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([agent.long("touch started; sleep 600")]);
    let runner = rig.start(&agent.with(&[]));
    rig.await_file("repo/started");
    let bin = rig.text_path("bin/");
    let is_agent = |line: &str| {
        line.trim_start_matches("node ").starts_with(&bin) && !line.contains("codex-linux-sandbox")
    };
    rig.processes()
        .into_iter()
        .filter(|(_, line)| is_agent(line))
        .for_each(|(pid, _)| kill_process(pid, Signal::KILL).unwrap_or(()));
    like(
        &runner.finish().receipt(),
        json!({"reason": "agent_exited", "usage_complete": false, "changes": {"files": [{"path": "started"}]}}),
    );
    assert_eq!(
        (rig.sh("ls -A; git config a.b c"), rig.processes()),
        (".git\nREADME.md\nstarted\n".into(), vec![])
    );
}

fn stall(agent: Agent) {
    let rig = agent.rig();
    rig.model.script([Step::shell("true"), Step::say("late").after(Duration::from_secs(600))]);
    let receipt = rig.run(&agent.with(&[&FULL[..], &["--idle-timeout", "15s"]].concat()));
    like(
        &receipt,
        json!({"reason": "stalled", "error": "the agent was silent for 15s", "tools": {"calls": 1}, "usage_complete": false}),
    );
    assert_eq!(rig.processes(), []);
}

fn budget(agent: Agent) {
    let rig = agent.rig();
    // ACP reports usage when the turn ends, so the budget can only judge it then.
    let (last, calls) = if agent == Agent::Gemini {
        (Step::say("done"), 2)
    } else {
        (Step::say("late").after(Duration::from_secs(600)), 1)
    };
    rig.model.script([Step::shell("true"), last]);
    let receipt = rig.run(&agent.with(&[&FULL[..], &["--budget", "0.001"]].concat()));
    like(&receipt, json!({"reason": "over_budget"}));
    like(&receipt, agent.spend(calls, 1));
}

fn named_in_the_config(agent: Agent) {
    let rig = agent.rig();
    let (driver, command, model) = match agent {
        Agent::Codex | Agent::CodexPlan => ("codex", "['codex']", "gpt-5.6-sol"),
        Agent::Claude | Agent::ClaudePlan => ("claude", "['claude']", "claude-opus-4-5"),
        Agent::Gemini => ("acp", "['gemini', '--acp']", "gemini-3-flash-preview"),
    };
    rig.write("elsewhere/seed", "");
    let keys = "instructions = 'Answer in Latin.'\ncwd = '../elsewhere'\nnetwork = true\nchecks = ['test -f seed']\nbudget = 5\ntimeout = '5m'";
    rig.write(
        "spine/config.toml",
        &format!("[agents.scribe]\ndriver = '{driver}'\ncommand = {command}\nmodel = '{model}'\n{keys}\n"),
    );
    let config = json!({"requested": {"cwd": rig.path("elsewhere")}, "effective": {"model": model}});
    like(
        &rig.run(&["--agent", "scribe"]),
        json!({"agent": "scribe", "driver": driver, "model": model, "verified": true, "config": config}),
    );
    has(&rig.model.requests()[0], &["Answer in Latin."]);
}

macro_rules! cases {
    ($($case:ident $(, $plans:ident)?;)+) => {$(
        mod $case {
            cases!(@on $case: codex Codex, claude Claude, gemini Gemini);
            $(mod $plans {
                cases!(@on $case: codex CodexPlan, claude ClaudePlan);
            })?
        }
    )+};
    (@on $case:ident: $($name:ident $agent:ident),+) => {$(
        #[test]
        fn $name() {
            crate::conformance::$case(crate::conformance::Agent::$agent);
        }
    )+};
}

cases!(
    success, subscribed;
    failing_check, subscribed;
    denial, subscribed;
    confinement, subscribed;
    broken_sandbox;
    approval_allowed_and_refused, subscribed;
    steer, subscribed;
    cancel_in_mid_command, subscribed;
    continuing, subscribed;
    model_errors;
    agent_killed, subscribed;
    stall;
    budget, subscribed;
    named_in_the_config;
);
