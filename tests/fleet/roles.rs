//! What a worker's role cannot do, tried with PostgreSQL's own client.

use serde_json::{Value, json};
use spine_core::{CycleId, EventId, TraceId, kinds::trace_of_host};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, eventually,
    fleet::{FULL_OFFER, Fleet, HOLD, id},
    has, like,
};

fn insert(id: EventId, kind: &str, trace: TraceId, data: &Value) -> String {
    format!(
        "INSERT INTO spine.events VALUES (1000000, 0, '\\x{id}', '{kind}', '\\x{trace}', NULL, NULL, '{data}')"
    )
}

#[test]
fn a_worker_cannot_change_history_or_its_own_limits() {
    let fleet = Fleet::start();
    let (url, cluster) = (fleet.role("rogue", &[]), &fleet.cluster);
    let role = url.split(['/', ':']).nth(3).unwrap();
    fleet.hq.spine(&["emit", "note", &json!({"text": "x".repeat(9000)}).to_string()]).exits(0);
    let before = fleet.hq.spine(&["events", "--full"]).stdout;
    let statements = [
        "UPDATE spine.events SET kind = 'other'",
        "DELETE FROM spine.events",
        "TRUNCATE spine.events",
        "DROP TABLE spine.events",
        "DROP SCHEMA spine CASCADE",
        "DROP DATABASE fleet",
        "SELECT spine.remove('{1}')",
        "DELETE FROM spine.blobs",
        "UPDATE spine.blobs SET bytes = ''",
        "UPDATE spine.settings SET blobs = '/tmp'",
        "UPDATE spine.workers SET labels = '{gpu}'",
        "ALTER TABLE spine.events DISABLE ROW LEVEL SECURITY",
        "DROP POLICY appending ON spine.events",
        "DROP TRIGGER seal ON spine.events",
        "SET session_replication_role = replica",
        "CREATE OR REPLACE FUNCTION spine.take_turn() RETURNS bigint RETURN 0",
        "BEGIN; LOCK spine.events",
        "SET ROLE owner",
        &format!("ALTER ROLE {role} BYPASSRLS"),
    ];
    for sql in statements {
        let refusal = cluster.sql(&url, sql).unwrap_err();
        assert!(refusal.contains("permission denied") || refusal.contains("must be"), "{sql}: {refusal}");
    }
    cluster.sql(&url, "SELECT spine.put_blob(key, 'other') FROM spine.blobs").unwrap();
    assert_eq!(fleet.hq.spine(&["events", "--full"]).exits(0).stdout, before);

    let rogue = Rig::on(&url);
    assert_eq!(rogue.spine(&["events", "--full"]).exits(0).stdout, before);
    for command in
        [&["db", "prune", "--yes"][..], &["token", "new", "me", "--scope", "owner"], &["emit", "note"]]
    {
        rogue.spine(command).refused(&["A worker's role can only read"]);
    }
    rogue.spine(&["db", "role", "add", "rogue", "--label", "gpu"]).refused(&["owner"]);
    rogue.spine(&["run", "task", "--on", "other"]).refused(&["cannot send cycles"]);

    // Nor does it reach another timeline on the same server.
    let other = cluster.create("other");
    Rig::on(&other).spine(&["db", "role", "add", "rogue"]).exits(0);
    has(
        &cluster.sql(&url.replace("/fleet", "/other"), "TABLE spine.events").unwrap_err(),
        &["permission denied"],
    );
}

#[test]
fn a_worker_can_neither_forge_nor_block_what_others_do() {
    let fleet = Fleet::start();
    let (hq, honest) = (&fleet.hq, fleet.machine("honest", &["gpu"], FULL_OFFER));
    let rogue = fleet.machine("rogue", &["cpu"], FULL_OFFER);
    let attempt = |sql: &str| fleet.cluster.sql(&rogue.variables.last().unwrap().1, sql);
    let own: CycleId = id(&rogue.run(&FULL)).parse().unwrap();
    drop(honest.work());
    let escalated =
        json!({"cmd": HOLD, "sandbox_permissions": "require_escalated", "justification": "it is needed"});
    honest.model.script([Step::tool("exec_command", escalated)]);
    let theirs: CycleId = hq.detach("task", &["--on", "gpu", "--approvals", "ask"]).parse().unwrap();

    let (me, them, mut marked) = (json!({"host": "rogue"}), json!({"host": "honest"}), own.trace());
    marked.0[15] ^= 1;
    let answer = |by: &str| json!({"approval_id": "0", "allow": true, "by": by});
    let forgeries = [
        ("cycle.assigned", theirs.trace(), me.clone()),
        ("cycle.assigned", theirs.trace(), them.clone()),
        ("cycle.started", theirs.trace(), me.clone()),
        ("cycle.finished", theirs.trace(), json!({})),
        ("control.approval", theirs.trace(), answer("tester")),
        ("control.approval", theirs.trace(), answer("--approvals allow")),
        ("control.cancel", theirs.trace(), json!({"by": "tester"})),
        ("control.steer", theirs.trace(), json!({"by": "tester", "text": "rm -r"})),
        ("llm.reported", theirs.trace(), json!({})),
        ("control.approval", own.trace(), answer("tester")),
        ("control.approval", own.trace(), answer("--approvals allow")),
        ("control.approval", own.trace(), answer("--approvals deny")),
        ("cycle.queued", marked, them.clone()),
        ("cycle.queued", marked, json!({"host": "rogue", "on": "gpu"})),
        ("cycle.queued", TraceId([7; 16]), me.clone()),
        ("worker.heartbeat", trace_of_host("honest"), them),
        ("worker.heartbeat", trace_of_host("honest"), me.clone()),
        ("cycle.failure", own.trace(), json!({})),
        ("cycle.notice", own.trace(), json!({"message": "x".repeat(70_000)})),
    ];
    let unlisted = [
        "token.issued",
        "db.pruned",
        "dispatch.reserved",
        "schedule.fired",
        "chat.received",
        "audit.completed",
        "new",
    ];
    let refuse_all = || {
        for (kind, trace, data) in
            forgeries.iter().cloned().chain(unlisted.map(|kind| (kind, own.trace(), me.clone())))
        {
            let refusal = attempt(&insert(EventId([9; 16]), kind, trace, &data)).err();
            assert!(refusal.is_some_and(|said| said.contains("row-level security")), "{kind} on {trace}");
        }
    };
    refuse_all();

    // It may write to its own cycle, and tries that under the ids that others are about to need.
    let squat = |kind: &str, which: &str| {
        attempt(&insert(theirs.event_id(kind, which), "cycle.notice", own.trace(), &json!({}))).unwrap();
    };
    ["cycle.assigned", "cycle.started", "cycle.finished", "control.cancel"]
        .iter()
        .for_each(|kind| squat(kind, ""));
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    attempt(&insert(EventId([8; 16]), "cycle.notice", own.trace(), &json!({})).replace("{}", &nested))
        .unwrap();
    attempt(&insert(EventId([7; 16]), "cycle.child", own.trace(), &json!({"child": theirs}))).unwrap();
    hq.spine(&["cancel", &own.to_string(), "--json"]).exits(0);

    let (_worker, cycle) = (honest.work(), theirs.to_string());
    hq.await_status(&cycle, "waiting");
    refuse_all();
    squat(
        "control.approval",
        hq.json(&["show", &cycle])["approvals"]["pending"][0]["approval_id"].as_str().unwrap(),
    );
    hq.spine(&["approve", &cycle]).exits(0);
    honest.await_file("repo/started");
    like(
        &hq.json(&["cancel", &cycle]),
        json!({"status": "cancelled", "error": "cancelled by tester", "host": "honest"}),
    );
    let seqs: Vec<u64> = hq.events("").iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    assert_eq!(seqs, (1..=seqs.len() as u64).collect::<Vec<_>>());
}

#[test]
fn a_role_is_listed_replaced_and_removed() {
    let fleet = Fleet::start();
    let (hq, cluster, host) = (&fleet.hq, &fleet.cluster, format!("Web-1.{}", "long".repeat(20)));
    let [old, new] = [&[][..], &["gpu", "eu"]].map(|labels| fleet.role(&host, labels));
    has(&cluster.sql(&old, "SELECT").unwrap_err(), &["password authentication failed"]);
    like(&hq.json(&["db", "role", "list"]), json!([{"host": host, "labels": ["gpu", "eu"]}]));
    hq.spine(&["db", "role", "add", "x'; DROP TABLE spine.events; --"]).refused(&["is not a name"]);

    std::thread::scope(|scope| {
        let hog = scope.spawn(|| cluster.sql(&new, "SELECT spine.take_turn(), pg_sleep(100)"));
        eventually("its lock", || {
            cluster.as_superuser("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "1"
        });
        hq.spine(&["db", "role", "remove", &host]).exits(0);
        has(&hog.join().unwrap().unwrap_err(), &["terminating connection"]);
    });
    hq.spine(&["emit", "note"]).exits(0);
    assert!(cluster.sql(&new, "SELECT").is_err());
    hq.spine(&["db", "role", "remove", &host]).refused(&["has no role"]);
    let password = new.split([':', '@']).nth(2).unwrap();
    assert!(!std::fs::read_to_string(cluster.folder.path().join("log")).unwrap().contains(password));
    Rig::new().spine(&["db", "role", "list"]).refused(&["SQLite", "SPINE_DATABASE_URL"]);
}
