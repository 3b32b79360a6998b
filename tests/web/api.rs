//! `/api/v1`, and its OpenAPI document.

use std::{cell::RefCell, collections::BTreeSet, thread};

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    Ran, Rig, eventually,
    gce::{Fleet, project_of},
    has, like,
    served::{Served, TOKEN, answer},
    steps::{escalated, held_until},
};

use crate::{access::token, browser::node};

#[test]
fn every_operation_works_as_its_document_says() {
    let rig = Rig::with_wiki("test");
    rig.write("spine/config.toml", "[budgets]\nday = 10\n[wiki]\nroot = '../repo/my wiki'\n");
    let (served, exchanges) = (Served::start(&rig), RefCell::new(Vec::new()));
    let call = |method: &str, url: &str, sent: Value, expected: u16| {
        let body = if sent.is_null() { String::new() } else { sent.to_string() };
        let (status, reply) =
            answer(served.any(method, &format!("/api/v1{url}")).bearer_auth(TOKEN).body(body));
        assert_eq!(status, expected, "{method} {url}: {reply}");
        exchanges
            .borrow_mut()
            .push(json!({"method": method, "url": url, "sent": sent, "status": status, "reply": reply}));
        reply
    };
    let (get, post) = (
        |url: &str| call("GET", url, Value::Null, 200),
        |url: &str, sent, status| call("POST", url, sent, status),
    );
    let at = |receipt: &Value, rest: &str| format!("/cycles/{}{rest}", receipt["id"].as_str().unwrap());
    let done = |receipt: &Value| rig.wait(receipt["id"].as_str().unwrap());

    rig.model.script([escalated("touch yes"), escalated("touch no"), held_until("go"), Step::say("quince")]);
    let task = json!({"prompt": "the task", "cwd": rig.path("repo"), "approvals": "ask", "checks": ["false"], "budget_usd": 5});
    let first = post("/cycles", task, 201);
    for (asked, action) in [("touch yes", "/approve"), ("touch no", "/deny")] {
        eventually(asked, || rig.json(&["show", "last"])["approvals"]["pending"].to_string().contains(asked));
        post(
            &at(&first, action),
            json!({"approval_id": get(&at(&first, ""))["approvals"]["pending"][0]["approval_id"]}),
            200,
        );
    }
    post(&at(&first, "/approve"), Value::Null, 409);
    post(&at(&first, "/steer"), json!({"text": "hurry"}), 200);
    rig.write("repo/go", "");
    assert_eq!(done(&first), get(&at(&first, "")));
    like(&get(&at(&first, "/diff")), json!({"files": [{"path": "go"}, {"path": "yes"}]}));
    let retried = post(&at(&first, "/retry"), json!({"effort": "low"}), 201);
    done(&retried);
    like(&get(&at(&retried, "")), json!({"repeats": [first["id"]]}));
    rig.model.script([held_until("never")]);
    let continued = post(&at(&first, "/continue"), json!({"text": "go on"}), 201);
    post(&at(&continued, "/cancel"), Value::Null, 200);
    like(
        &done(&continued),
        json!({"status": "cancelled", "prompt": "go on", "continues": first["id"], "requested_by": "owner"}),
    );
    like(&get("/cycles?status=failed&limit=1&agent=codex&since=1h"), json!([{"id": retried["id"]}]));
    call("GET", "/cycles/ZZZZZZ", Value::Null, 404);

    post("/events", json!({"kind": "note", "data": {"text": "word ".repeat(5000)}}), 200);
    post("/import", json!({"host": "laptop", "records": []}), 200);
    let note = get("/events?kind=note")["events"][0].take();
    assert_eq!(get(&format!("/events/{}", note["seq"])), rig.events("note")[0]);
    assert_eq!(get("/events?kind=note&full=true")["events"], json!(rig.events("note")));
    let (mut page, mut paged) = (json!({"cursor": "0", "more": true}), Vec::new());
    while page["more"] == true {
        page =
            get(&format!("/events?after={}&limit=7&kind=tool&full=true", page["cursor"].as_str().unwrap()));
        paged.extend(page["events"].as_array().unwrap().clone());
    }
    assert_eq!(paged, rig.events("tool"));
    has(&get("/search?q=quince&limit=1").to_string(), &["quince"]);
    assert_eq!(get("/cost?by=model&by=agent")["rows"], rig.json(&["cost", "--by", "model,agent"])["rows"]);
    like(&get("/fleet")["agents"], json!([{"name": "codex", "failure_streak": 2}]));
    like(&get("/digest?since=1h")["cycles"], json!({"total": 3, "failed": 2}));
    rig.model.script_for("open a port", [Step::say("QUESTION: Which port?"), Step::no_credit()]);
    let asking = post(
        "/cycles",
        json!({"prompt": "open a port", "cwd": rig.path("repo"), "approvals": "ask", "may_decline": true}),
        201,
    );
    rig.await_status(asking["id"].as_str().unwrap(), "waiting");
    post(&at(&asking, "/answer"), json!({"text": " "}), 400);
    like(
        &post(&at(&asking, "/answer"), json!({"text": "8080", "question": 1}), 200),
        json!({"questions": [{"answer": "8080"}]}),
    );
    done(&asking);
    like(&get("/limits"), json!([{"agent": "codex", "hits": [{"cycle": asking["id"]}]}]));
    like(&get("/agents")[1], json!({"name": "codex"}));
    call("GET", "/audit", Value::Null, 404);
    let mut fleet = Fleet::ten();
    fleet.audit(&rig, &[]);
    fleet.delete_disk("recovery-1");
    fleet.instances.retain(|machine| project_of(machine) == "agents");
    assert_eq!(fleet.audit(&rig, &[]), get("/audit"));
    let upload = served.request("/api/v1/wiki/files?register=3&name=Noma").body("<p>text");
    let published = answer(upload).1;
    exchanges.borrow_mut().push(json!({"method": "POST", "url": "/wiki/files?register=3&name=Noma", "status": 200, "reply": published}));
    answer(served.request("/api/v1/wiki/files?register=3&name=Noma&replace=true").body("<p>other"));
    like(&get("/wiki/versions?register=3&name=Noma"), json!([{"version": 1, "bytes": 7}]));
    has(
        &call("GET", "/wiki/versions?register=3&name=noma", Value::Null, 404).to_string(),
        &["Did you mean `Noma`?"],
    );
    post("/wiki/restore?register=3&name=Noma&version=9", Value::Null, 404);
    like(
        &post("/wiki/restore?register=3&name=Noma", Value::Null, 200),
        json!({"outcome": "replaced", "replaced": 2}),
    );
    assert_eq!(rig.page("3.test/Noma.html"), "<p>text");
    like(&get("/wiki")["entities"], json!([{"name": "Noma"}]));
    post("/tokens", json!({"name": "bot", "scope": "read"}), 201);
    like(&get("/tokens"), json!([{"name": "bot", "issued_by": "owner"}]));
    call("DELETE", "/tokens/bot", Value::Null, 200);

    rig.model.script_for("Do not make this change", [Step::say("a plan")]);
    rig.model.script_for("add a leaf", [Step::shell("touch leaf")]);
    rig.sh("git add -A; git commit -qm 'All so far'");
    let spec = json!({"prompt": "a wish", "cwd": rig.path("repo"), "checks": ["true"], "plan_with": "codex", "labels": ["tree"]});
    let job = format!("/jobs/{}", post("/jobs", spec, 201)["id"].as_str().unwrap());
    let until = |job: &str, key: &str, value: &str| {
        eventually(value, || {
            answer(served.get(&format!("/api/v1{job}")).bearer_auth(TOKEN)).1.pointer(key)
                == Some(&json!(value))
        })
    };
    until(&job, "/waiting_for/kind", "plan");
    post(&format!("{job}/cancel"), Value::Null, 200);
    until(&job, "/status", "cancelled");
    let again = format!(
        "/jobs/{}",
        post(&format!("{job}/retry"), json!({"effort": "low"}), 200)["id"].as_str().unwrap()
    );
    post(&format!("{job}/discard"), Value::Null, 200);
    until(&again, "/waiting_for/kind", "plan");
    post(&format!("{again}/approve"), json!({"spec": "add a leaf"}), 200);
    until(&again, "/status", "ready");
    post(&format!("{again}/continue"), json!({"text": "look again"}), 200);
    until(&again, "/cycles/2/status", "completed");
    until(&again, "/status", "ready");
    like(&get(&format!("{again}/diff")), json!({"files": [{"path": "leaf"}]}));
    post(&format!("{again}/merge"), json!({"commit": "0000000"}), 409);
    post(&format!("{again}/merge"), json!({"commit": get(&again)["commit"]}), 200);
    until(&again, "/status", "merged");
    like(&get("/jobs?status=merged&label=tree&limit=5"), json!([{"merged_by": "owner"}]));
    assert_eq!(get("/stats?by=agent&since=1d"), rig.json(&["stats", "--by", "agent"]));
    let is_listed = |inbox: Value| inbox.as_array().unwrap().iter().any(|item| item["id"] == asking["id"]);
    assert!(is_listed(get("/inbox")) && !is_listed(post("/inbox/dismiss", json!({"id": asking["id"]}), 200)));

    let document = get("/openapi.json");
    rig.write("exchanges.json", &json!({"document": document, "exchanges": exchanges.take()}).to_string());
    let found =
        Ran::from(node(&rig, "tests/web/conform.mjs").arg(rig.path("exchanges.json")).output().unwrap())
            .exits(0)
            .json();
    assert_eq!(found, json!({"faults": [], "untried": ["stream"]}));

    let described = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let controls = path.starts_with("/cycles/{id}/") && methods.get("post").is_some();
        let of_job =
            path.starts_with("/jobs/{id}/") && methods.get("post").is_some() && !path.ends_with("/merge");
        let path = if controls {
            "/cycles/{id}/{action}"
        } else if of_job {
            "/jobs/{id}/{action}"
        } else {
            path
        };
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} /api/v1{path}", method.to_uppercase()))
    });
    let routed = spine_web::routes().into_iter().filter(|(_, path, _)| path.starts_with("/api/"));
    assert_eq!(
        BTreeSet::from_iter(described),
        routed.map(|(method, path, _)| format!("{method} {path}")).collect()
    );
    let refusal = served.post("/api/v1/cycles", &json!({"x": 1})).1["message"].take();
    let accepted: BTreeSet<&str> = refusal.as_str().unwrap().split('`').skip(3).step_by(2).collect();
    assert_eq!(
        accepted,
        document["components"]["schemas"]["Task"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect()
    );
}

#[test]
fn a_key_starts_one_cycle_however_often_and_wherever_it_is_sent() {
    let rig = Rig::new();
    let servers = [Served::start(&rig), Served::start(&rig)];
    let send = |served: &Served, token: &str, task: &Value| {
        answer(
            served
                .any("POST", "/api/v1/cycles")
                .bearer_auth(token)
                .header("idempotency-key", "job-7")
                .body(task.to_string()),
        )
    };
    let task = json!({"prompt": "the task", "sandbox": "danger-full-access"});
    // A request that is refused does not use its key up.
    let ignored =
        json!({"prompt": "x", "params": [{"method": "thread/start", "key": "sandboxPolicy", "value": "x"}]});
    assert_eq!(send(&servers[0], TOKEN, &ignored).0, 400);
    let replies: Vec<(u16, Value)> = thread::scope(|scope| {
        let senders: Vec<_> =
            servers.iter().cycle().take(6).map(|served| scope.spawn(|| send(served, TOKEN, &task))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    let mut statuses: Vec<u16> = replies.iter().map(|(status, _)| *status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 201]);
    assert!(replies.iter().all(|(_, receipt)| receipt["id"] == replies[0].1["id"]));
    assert_eq!(send(&servers[1], TOKEN, &json!({"prompt": "another task"})).0, 422);
    like(&rig.wait("last"), json!({"status": "completed"}));
    assert_eq!((rig.events("cycle.queued").len(), rig.model.requests().len()), (1, 1));
    assert_eq!(send(&servers[1], &token(&rig, "dispatch"), &task).0, 201);
    rig.wait("last");
}

#[test]
fn a_mistake_is_named_and_starts_nothing() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let tasks = [
        (json!({"prompt": "x", "sandboxPolicy": "read-only"}), "did you mean `sandbox`?"),
        (json!({"prompt": "x", "sandbox": "readonly"}), "did you mean `read-only`?"),
        (json!({"prompt": "x", "checks": "true"}), "`checks`: invalid type"),
        (json!({"prompt": "x", "agent": "codx"}), "did you mean `codex`?"),
        (json!({"prompt": "x".repeat(2 << 20)}), "over the limit"),
        (json!({}), "the prompt is empty"),
        (json!([]), "a JSON object"),
    ];
    let posted = tasks.map(|(task, phrase)| (served.post("/api/v1/cycles", &task), phrase));
    let queries = [
        ("cycles?staus=failed", "did you mean `status`?"),
        ("cycles?limit=0", "from 1 to 500"),
        ("events?since=soon", "is not a time"),
        ("events?span=0000000000000001", "needs `cycle`"),
        ("stream?after=x", "is not a cursor"),
        ("cost?by=modle", "did you mean `model`?"),
        ("search?q=%2A", "no word"),
    ];
    let asked = queries
        .map(|(query, phrase)| (answer(served.get(&format!("/api/v1/{query}")).bearer_auth(TOKEN)), phrase));
    for ((status, reply), phrase) in posted.into_iter().chain(asked) {
        assert_eq!(status, 400, "{reply}");
        has(reply["message"].as_str().unwrap(), &[phrase]);
    }
    assert!(rig.events("").is_empty());
}
