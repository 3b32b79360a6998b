//! Jobs from an agent, a schedule and another machine.

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    Rig, eventually, fleet::id, has, like, postgres::Cluster, served::Served, shop::feature,
};

/// Claude Code may hand work to the mock agent.
fn architect(keys: &str) -> Rig {
    let rig = Rig::new();
    rig.write("repo/run_tests.sh", "set -e\nfor test in tests/*.sh; do sh $test; done\n");
    rig.commit("mkdir tests; echo true > tests/first.sh");
    let agents = format!(
        "{}[agents.claude]\ndelegate = ['mock']\nsandbox = 'danger-full-access'\n{keys}\n",
        spine_test_support::mock_agent_table("mock")
    );
    rig.write("spine/config.toml", &(agents + &rig.project("checks = ['sh run_tests.sh']\nmerge = 'auto'")));
    rig
}

fn tool(name: &str, arguments: Value) -> Step {
    Step::tool(format!("mcp__spine__{name}"), arguments)
}

#[test]
fn a_child_merges_only_if_it_may_and_its_parents_receipt_leads_with_what_is_left() {
    let rig = architect("");
    let ship = tool("ship", json!({"spec": feature("cart"), "wait": true}));
    let failing = tool("dispatch", json!({"prompt": "true", "checks": ["false"], "wait": true}));
    rig.model.script([
        tool("ship", json!({"spec": "x", "merge": "auto"})),
        ship,
        tool("merge", json!({"id": "last"})),
        failing,
        tool("inbox", json!({})),
        Step::say("Shipped."),
    ]);
    let parent = rig.run(&["--agent", "claude"]);
    has(
        rig.model.requests().last().unwrap(),
        &["may not merge, or open", "a person merges it", "spine retry"],
    );
    let job = rig.json(&["jobs"])[0].clone();
    like(&parent, json!({"unsettled_children": [{"id": job["id"], "failed": false}, {"failed": true}]}));
    has(
        &rig.spine(&["show", id(&parent)]).stdout,
        &["! completed, but a child failed", "is not merged: Add cart"],
    );
    like(&job, json!({"status": "ready"}));
}

#[test]
fn an_architect_that_may_merge_continues_a_child_and_merges_it() {
    let rig = architect("may_merge = true");
    let dispatch = tool("dispatch", json!({"prompt": feature("cart"), "worktree": true, "wait": true}));
    let go_on = tool("continue", json!({"id": "last", "text": feature("more")}));
    rig.model.script([
        dispatch,
        go_on,
        tool("wait", json!({"id": "last"})),
        tool("merge", json!({"id": "last"})),
    ]);
    like(&rig.run(&["--agent", "claude"]), json!({"status": "completed", "unsettled_children": []}));
    assert_eq!(
        rig.sh("git show --format=%s --name-only main"),
        "Add cart\n\ncart.txt\nmore.txt\ntests/cart.sh\ntests/more.sh\n"
    );
}

#[test]
fn a_schedule_ships() {
    let rig = Rig::shop();
    let keys = format!(
        "cron = '* * * * * *'\nrun = 'ship'\nagent = 'mock'\ncwd = '../repo'\nmerge = 'auto'\nprompt = {}",
        json!(feature("cart"))
    );
    rig.configure_shop(&format!("[schedules.often]\n{keys}"));
    let served = Served::start(&rig);
    rig.await_file("repo/cart.txt");
    drop(served);
    rig.spine(&["wait", "--all"]);
    let jobs = rig.json(&["jobs"]);
    like(
        jobs.as_array().unwrap().last().unwrap(),
        json!({"status": "merged", "requested_by": "schedule:often"}),
    );
    assert_eq!(rig.json(&["jobs", "--status", "merged"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_worker_runs_a_job_and_obeys_a_merge_from_elsewhere() {
    let (cluster, mut hq, mut far) = (Cluster::start(), Rig::mock(), Rig::shop());
    hq.point_at(&cluster.url());
    far.point_at(hq.spine(&["db", "role", "add", "far", "--label", "pool"]).exits(0).stdout.trim());
    far.configure_shop(
        "[worker]\nagents = ['mock']\nfolders = ['../repo']\nsandbox = 'danger-full-access'\n",
    );
    let _worker = far.work();
    hq.write("cart.md", &feature("cart"));
    let [job, again] = [(); 2].map(|()| hq.job(&["ship", "--file", "../cart.md", "--on", "pool"]));
    assert_eq!(again["id"], job["id"]);
    like(&job, json!({"status": "ready", "host": "far", "into": "main"}));
    like(
        &hq.job(&["merge", id(&job)]),
        json!({"status": "merged", "commit": far.sh("git rev-parse main").trim()}),
    );
    let refused = hq.ship(&feature("more"), &["--on", "pool", "--review-with", "reviewer"]);
    like(&refused, json!({"reason": "refused", "cycles": []}));
    like(&far.ship(&feature("own"), &["--merge", "auto"]), json!({"status": "merged"}));
    eventually("an empty inbox but for the refusal", || hq.inbox() == ["failed"]);
}
