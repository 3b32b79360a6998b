//! Sending cycles to workers, and controlling them from elsewhere.

use std::{os::unix::fs::symlink, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use spine_app::{App, Home, Order, Submission, wait::Wait};
use spine_core::{Request, Sandbox};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, Running, eventually,
    fleet::{FULL_OFFER, Fleet, HOLD, OFFER, id},
    has, like,
    postgres::PASSWORD,
    seaweed::KEYS,
};
use spine_timeline::Access;

/// The owner's machine in this process, which is quicker than a command for each cycle.
fn in_process(fleet: &Fleet) -> App {
    let access = Access::default().to_database(Some(&fleet.cluster.url()));
    App::open(Home::at(&fleet.hq.path("spine")), &access).unwrap()
}

#[test]
fn three_workers_run_each_of_300_cycles_exactly_once() {
    let fleet = Fleet::start();
    let config = format!("{}[cycles]\nmax_running = 2\n", FULL_OFFER.replace("= 1", "= 30"));
    let machines = ["a", "b", "c"].map(|host| fleet.machine(host, &["pool"], &config));
    // Codex starts sooner with no sandbox, and with no look at the user's shell.
    for machine in &machines {
        machine.sh("sed -i '1i features.shell_snapshot = false' ../home/.codex/config.toml");
    }
    let (_workers, hq) = (machines.each_ref().map(Rig::work), in_process(&fleet));
    let send = |n| {
        let (prompt, on) = (format!("task-{n};"), Some("pool".to_owned()));
        let request = Request { prompt, on, sandbox: Some(Sandbox::FullAccess), ..Request::default() };
        hq.submit(Submission::new(Order::Run(request), "tester")).unwrap().id
    };
    let cycles: Vec<_> = (0..300).map(send).collect();
    assert!(Wait::new(&hq, &cycles).until_finished(Some(Duration::from_secs(600)), drop).unwrap());

    let (receipts, asked) = (
        Vec::from_iter(
            hq.ledger.listed(&hq.timeline, None).unwrap().into_iter().map(|id| hq.receipt(id).unwrap()),
        ),
        machines.each_ref().map(|machine| machine.model.requests()),
    );
    assert_eq!((receipts.len(), asked.iter().map(Vec::len).sum::<usize>()), (300, 300));
    for receipt in &receipts {
        like(&json!(receipt), json!({"status": "completed", "usage": {"calls": 1}}));
        // The models are the witnesses: one was asked once, on the machine that the receipt names.
        let times =
            asked.each_ref().map(|asked| asked.iter().filter(|body| body.contains(&receipt.prompt)).count());
        assert_eq!(
            times,
            ["a", "b", "c"].map(|host| usize::from(receipt.host == host)),
            "{}",
            receipt.prompt
        );
    }
    let shares = asked.each_ref().map(Vec::len);
    assert!(shares.iter().all(|share| *share > 0), "{shares:?}");
    let by_host = fleet.hq.json(&["cost", "--by", "host"]);
    let calls = |host: &str| {
        by_host["rows"].as_array().unwrap().iter().find(|row| row["key"]["host"] == host).unwrap()["usage"]["calls"].clone()
    };
    assert_eq!(["a", "b", "c"].map(calls), shares.map(|share| json!(share)));
    machines.iter().for_each(|machine| {
        eventually("empty folders", || machine.sh("ls ../spine/run | grep -c ^0 || true") == "0\n")
    });
}

#[test]
fn a_cycle_is_followed_approved_steered_continued_and_cancelled_from_another_machine() {
    let fleet = Fleet::start();
    let (hq, far) = (&fleet.hq, fleet.machine("far", &["gpu"], &format!("{OFFER}approvals = 'ask'\n")));
    let _worker = far.work();
    let escalated =
        json!({"cmd": HOLD, "sandbox_permissions": "require_escalated", "justification": "it is needed"});
    far.model.script([Step::tool("exec_command", escalated), Step::say("Did it."), Step::say("In French.")]);
    let cycle = hq.detach("the task", &["--on", "gpu", "--approvals", "ask", "--check", "test -e go"]);
    let follower = Running::spawn(&mut hq.command(&["follow", &cycle]));
    hq.await_status(&cycle, "waiting");
    far.spine(&["approve", &cycle]).refused(&["row-level security", "A worker's role"]);
    hq.spine(&["approve", &cycle]).exits(0);
    far.await_file("repo/started");
    hq.spine(&["steer", &cycle, "say it in French"]).exits(0);
    eventually("the steer", || hq.events("message.sent").len() == 2);
    far.write("repo/go", "");
    let expected = json!({
        "status": "completed", "verified": true, "host": "far", "requested_by": "tester", "approvals": {"allowed": 1},
        "config": {"requested": {"cwd": far.path("repo")}}, "changes": {"files": [{"path": "go"}, {"path": "started"}]},
    });
    like(&hq.wait(&cycle), expected);
    has(far.model.requests().last().unwrap(), &["say it in French"]);
    has(&follower.finish().exits(0).stdout, &["taken by far", "approved", "completed"]);

    let sequel = hq.spine(&["continue", &cycle, "one more thing", "--json"]).receipt();
    like(&sequel, json!({"status": "completed", "host": "far", "continues": cycle}));
    has(far.model.requests().last().unwrap(), &["the task", "one more thing"]);

    far.model.script([Step::shell("touch again; sleep 600")]);
    let again = hq.json(&["retry", &cycle, "--detach"]);
    far.await_file("repo/again");
    like(&hq.json(&["cancel", id(&again)]), json!({"status": "cancelled", "host": "far", "retries": cycle}));
    assert_eq!(hq.model.requests(), [""; 0]);
}

#[test]
fn a_worker_runs_only_what_its_own_config_allows() {
    let fleet = Fleet::start();
    let (hq, far) = (&fleet.hq, fleet.machine("far", &["gpu"], OFFER));
    let mut worker = far.work();
    let secret = format!("log in with {PASSWORD}");
    let cases: [(&[&str], &str); 9] = [
        (&["t", "--on", "gpo"], "Did you mean `gpu`?"),
        (&["t", "--on", "a;b"], "is not a name"),
        (&["t", "--on", "far", "--agent", "claude"], "it runs only `codex`"),
        (&["t", "--on", "gpu", "--cwd", "/etc"], "/etc is outside its folders"),
        (&["t", "--on", "far", FULL[0], FULL[1]], "widest sandbox is workspace-write"),
        (&["t", "--on", "far", "--approvals", "allow"], "approval policy is deny"),
        (&["t", "--on", "far", "--on-finish", "touch x"], "--on-finish"),
        (&[" ", "--on", "far"], "the prompt is empty"),
        (&[&secret, "--on", "far"], "has a secret in it"),
    ];
    for (args, expected) in cases {
        hq.spine(&[&["run"], args].concat()).refused(&[expected]);
    }
    assert_eq!(hq.json(&["list"]), json!([]));

    // What only the worker can see.
    symlink(far.path("home"), far.path("repo/link")).unwrap();
    for (cwd, expected) in [("link", "home is outside its folders"), ("absent", "does not exist")] {
        let receipt = hq.run(&["--on", "gpu", "--cwd", cwd]);
        like(&receipt, json!({"status": "failed", "reason": "refused", "host": "far"}));
        has(receipt["error"].as_str().unwrap(), &[expected]);
    }

    // The sender's check is a courtesy: here it goes by an offer that has since been narrowed.
    drop(worker);
    far.write("spine/config.toml", FULL_OFFER);
    worker = far.work();
    worker.signal(Signal::TERM);
    worker.finish().exits(0);
    let [named, labelled] = ["far", "gpu"].map(|on| hq.detach("t", &["--on", on, FULL[0], FULL[1]]));
    let last = hq.detach("t", &["--on", "far", "--agent", "codex", "--cwd", "absent"]);
    far.write("spine/config.toml", OFFER);
    let _worker = far.work();
    like(
        &hq.wait(&named),
        json!({"reason": "refused", "error": "far did not run it: its widest sandbox is workspace-write"}),
    );
    hq.wait(&last);
    like(&hq.json(&["show", &labelled]), json!({"status": "queued", "host": "gpu"}));
    like(&hq.json(&["cancel", &labelled]), json!({"status": "cancelled"}));
    assert_eq!(far.model.requests(), [""; 0]);
}

#[test]
fn a_worker_that_is_not_set_up_says_what_is_missing() {
    let fleet = Fleet::start();
    let far = fleet.machine("far", &[], "");
    let cases = [
        (String::new(), "agents = [\"codex\"]"),
        (format!("{OFFER}labels = ['gpu']"), "spine db role add far --label gpu"),
        (format!("{OFFER}name = 'near'"), "is that of far"),
        (OFFER.replace("repo", "absent"), "absent does not exist"),
        (OFFER.replace("codex", "codx"), "did you mean `codex`?"),
    ];
    for (config, expected) in cases {
        far.write("spine/config.toml", &config);
        far.spine(&["worker"]).refused(&[expected]);
    }
    let (mut twin, slow) = (Rig::new(), OFFER.replace("= 1", "= 600"));
    twin.variables.clone_from(&far.variables);
    [&far, &twin].iter().for_each(|machine| machine.write("spine/config.toml", &slow));
    let _worker = far.work();
    far.spine(&["worker"]).refused(&["another worker is running in this home"]);
    twin.spine(&["worker"]).refused(&["already named far"]);
}

#[test]
fn a_silent_host_is_shown_as_silent_and_its_cycle_is_not_run_elsewhere() {
    let fleet = Fleet::start();
    let (hq, [a, b]) = (&fleet.hq, ["a", "b"].map(|host| fleet.machine(host, &["pool"], FULL_OFFER)));
    let worker = a.work();
    a.model.script([Step::shell(HOLD)]);
    let cycle = hq.detach("first", &["--on", "pool", FULL[0], FULL[1]]);
    a.await_file("repo/started");
    drop(worker);
    let runner = hq.events("cycle.started")[0]["data"]["pid"].as_i64().unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_raw(runner as i32).unwrap(), Signal::KILL)
        .unwrap();
    a.await_no_process();

    let _other = b.work();
    eventually("silence", || {
        hq.json(&["show", &cycle])["warnings"].to_string().contains("on a has been silent")
    });
    like(&hq.run(&["--on", "pool"]), json!({"status": "completed", "host": "b"}));
    like(&hq.json(&["show", &cycle]), json!({"status": "running", "host": "a"}));
    like(
        &json!(spine_cycles::workers::workers(&in_process(&fleet).timeline).unwrap()),
        json!([{"host": "a", "silent": true}, {"host": "b"}]),
    );

    // It comes back with a new disk.
    a.sh("rm -r ../spine/run ../spine/worker.lock");
    let _worker = a.work();
    like(&hq.wait(&cycle), json!({"reason": "runner_lost", "host": "a"}));
    assert_eq!((a.model.requests().len(), b.model.requests().len()), (1, 1));
}

#[test]
fn a_workers_role_is_enough_to_delegate_and_its_secrets_reach_no_agent() {
    let fleet = Fleet::start();
    let config = format!("{FULL_OFFER}[agents.codex]\ndelegate = ['codex']\non_finish = ['env > hooked']\n");
    let (hq, far) = (&fleet.hq, fleet.machine("far", &[], &config));
    let url = &far.variables.last().unwrap().1;
    let password = url.split([':', '@']).nth(2).unwrap();
    far.sh("printf '#!/bin/sh\nenv > ../git-env\ncat' > ../bin/spy; chmod +x ../bin/spy; git config filter.spy.clean spy");
    let _worker = far.work();
    let spy = format!(
        "echo '* filter=spy' > .gitattributes; env > ../agent-env; cat /proc/*/cmdline > ../arguments; echo {}$(echo {})",
        &password[..9],
        &password[9..]
    );
    let child = json!({"prompt": "build it", "wait": true, "checks": ["false"]});
    far.model.script([Step::shell(spy), Step::tool("mcp__spine.dispatch", child)]);
    far.model.script_for(
        r#""text":"build it"#,
        [Step::shell("ls -A ../spine/run/* ../spine/shared > seen 2>/dev/null; true")],
    );
    let receipt = hq.run(&["--on", "far", FULL[0], FULL[1], "--check", "env > ../check-env"]);
    like(&receipt, json!({"status": "completed", "tree": {"children": [{"reason": "check_failed"}]}}));
    assert_eq!(far.read("repo/seen"), "", "the sandboxed child sees Spine's files");
    eventually("the hooks", || hq.events("hook.").len() == 2);

    let events = hq.spine(&["events", "--full"]).exits(0).stdout;
    has(&events, &["[redacted]", "cycle.failure"]);
    let seen = ["agent-env", "check-env", "git-env", "spine/hooked"].map(|file| far.read(file));
    seen.iter().for_each(|variables| has(variables, &["PATH="]));
    for text in seen.iter().chain([
        &events,
        &String::from_utf8_lossy(&std::fs::read(far.path("arguments")).unwrap()).into_owned(),
    ]) {
        assert!(![password, KEYS[1].1].iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn a_worker_needs_no_database_server() {
    let rig = Rig::new();
    rig.write("spine/config.toml", &format!("{OFFER}name = 'here'\n"));
    let _worker = rig.work();
    rig.model.script([Step::shell("touch made")]);
    let receipt = rig.run(&["--on", "here", "--worktree"]);
    like(
        &receipt,
        json!({"status": "completed", "host": "here", "changes": {"commits": [{"subject": "the task"}]}}),
    );
}
