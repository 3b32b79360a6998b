//! Compute Engine through its API: paging, retries, refusals, and the token's whereabouts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Ran, Rig,
    cloud::{Call, Cloud, Reply, TOKEN, compute},
    gce::{EXPECTED, Fleet, NOW, SECRET, found, named, report, substance},
    has, like,
};

fn configure(rig: &Rig, cloud: &Cloud, login: &str) {
    let table = format!("[audit.gce]\nprojects = ['agents', 'tools']\napi_url = '{}'\n{login}\n", cloud.url);
    rig.write("spine/config.toml", &table);
}

fn live(rig: &Rig, token: &str) -> Value {
    report(rig.command(&["audit", "--json", "--now", NOW]).env("GCE_RO", token).output().unwrap().into())
}

/// Audits [`Fleet::ten`] through an API in which `meddle` may answer first.
fn through(
    rig: &Rig,
    mut meddle: impl FnMut(&Call, &Fleet) -> Option<Reply> + Send + 'static,
) -> (Value, Cloud) {
    let fleet = Fleet::ten();
    let cloud = Cloud::start(move |call| meddle(call, &fleet).unwrap_or_else(|| compute(&fleet, call)));
    configure(rig, &cloud, "token_env = 'GCE_RO'");
    (live(rig, TOKEN), cloud)
}

fn stored(rig: &Rig) -> String {
    rig.spine(&["events", "--json", "--full"]).exits(0).stdout
}

#[test]
fn the_fleet_has_exactly_the_expected_findings_from_files_and_from_a_failing_api() {
    let rig = Rig::new();
    let from_files = Fleet::ten().audit(&rig, &[]);
    assert_eq!(found(&from_files), EXPECTED);
    let verdict = "At risk: 13 of 15 disks backed up on schedule; 4 findings (2 critical, 2 medium).";
    like(&from_files, json!({"complete": true, "verdict": verdict}));
    assert_eq!(["instances", "disks"].map(|key| from_files[key].as_array().unwrap().len()), [11, 16]);

    let mut calls = 0;
    let (from_api, cloud) = through(&rig, move |call, fleet| {
        calls += 1;
        match (calls % 12, compute(fleet, call)) {
            (2, _) => Some(Reply::Error(503, "Backend unavailable".to_owned())),
            (3, _) => Some(Reply::Error(429, "Too many requests".to_owned())),
            (6, _) => Some(Reply::Error(403, "rateLimitExceeded".to_owned())),
            (9, Reply::Json(page)) => Some(Reply::Cut(page)),
            _ => None,
        }
    });
    assert_eq!(substance(&from_api), substance(&from_files));
    let calls = cloud.calls();
    let distinct: BTreeSet<&str> = calls.iter().map(|call| call.url.as_str()).collect();
    assert!(calls.len() >= distinct.len() + 8 && distinct.iter().any(|url| url.contains("pageToken")));
    assert!(calls.iter().all(|call| call.method == "GET" && call.body.is_empty()), "{calls:?}");
    let stored = stored(&rig);
    assert!(stored.contains("recovery-1") && !stored.contains(SECRET) && !stored.contains(TOKEN));
}

#[test]
fn a_call_that_fails_leaves_a_gap_and_invents_nothing() {
    let rig = Rig::new();
    let with_gap = |rest: &[&str]| -> Vec<String> {
        let (critical, lesser): (Vec<&str>, Vec<&str>) =
            rest.iter().partition(|line| line.starts_with("critical"));
        [critical, vec!["high incomplete tools"], lesser].concat().into_iter().map(str::to_owned).collect()
    };
    // The project `tools` has nothing wrong, so a gap in it may add only itself.
    for (path, page, status) in [
        ("tools/aggregated/instances", None, 403),
        ("tools/aggregated/disks", None, 500),
        ("tools/aggregated/resourcePolicies", None, 403),
        ("tools/global/snapshots", None, 403),
        ("tools/global/snapshots", Some("to+page/1="), 500),
        ("tools/regions/europe-west4/snapshots", None, 403),
    ] {
        let (report, _) = through(&rig, move |call, _| {
            let refused = call.url.path().ends_with(path) && call.query("pageToken").as_deref() == page;
            refused.then(|| Reply::Error(status, "No way".to_owned()))
        });
        assert_eq!((found(&report), &report["complete"]), (with_gap(&EXPECTED), &json!(false)), "{path}");
        has(report["findings"][2]["message"].as_str().unwrap(), &[&format!("HTTP {status}"), "No way"]);
        like(&report, json!({"vanished": []}));
        assert!(report["verdict"].as_str().unwrap().starts_with("Incomplete"));
    }
}

#[test]
fn an_unreachable_zone_hides_only_itself() {
    let (report, _) = through(&Rig::new(), |call, fleet| {
        let Reply::Json(mut page) = compute(fleet, call) else { return None };
        if call.url.path().ends_with("agents/aggregated/disks") {
            if call.query("returnPartialSuccess").as_deref() != Some("true") {
                return Some(Reply::Error(400, "A zone is unreachable".to_owned()));
            }
            page["items"]["zones/us-east1-c"] = json!({"warning": {"code": "UNREACHABLE"}});
            page["unreachables"] = json!(["zones/us-east1-c"]);
        }
        Some(Reply::Json(page))
    });
    assert_eq!(found(&report), [EXPECTED[0], EXPECTED[1], "high incomplete agents", EXPECTED[2]]);
    like(&report["findings"][2], json!({"location": "us-east1-c"}));
    like(named(&report["instances"], "agent-2"), json!({"protection": "unknown", "loss": "unknown"}));
    like(named(&report["instances"], "agent-1"), json!({"protection": "protected", "loss_seconds": 1200}));
}

#[test]
fn a_strange_reply_is_a_gap_and_the_token_follows_no_redirect() {
    let (rig, elsewhere) = (Rig::new(), Cloud::start(|_| Reply::Json(json!({}))));
    let target = elsewhere.url.clone();
    let (report, _) = through(&rig, move |call, fleet| match call.url.path().rsplit_once("projects/")?.1 {
        "tools/aggregated/instances" => Some(Reply::Redirect(target.clone())),
        "tools/aggregated/disks" => Some(Reply::Json(json!({"login": "required"}))),
        "tools/global/snapshots" => Some(Reply::Json(fleet.pages("tools", "snapshots", 50).swap_remove(0))),
        _ => None,
    });
    has(&report["findings"].to_string(), &["HTTP 307", "not a list of disks", "pages repeat"]);
    assert!(elsewhere.calls().is_empty());
}

#[test]
fn regional_snapshots_count() {
    let (report, _) = through(&Rig::new(), |call, fleet| {
        let mut snapshot = fleet.clone().snapshot("recovery-1", 90).clone();
        snapshot["selfLink"] = snapshot["selfLink"].as_str()?.replace("global", "regions/us-east1").into();
        let page = json!({"kind": "compute#snapshotList", "items": [snapshot]});
        call.url.path().ends_with("agents/regions/us-east1/snapshots").then_some(Reply::Json(page))
    });
    like(named(&report["disks"], "recovery-1"), json!({"loss_seconds": 5400, "protection": "unprotected"}));
}

#[test]
fn the_iam_policy_is_the_only_post() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.instance("web")["serviceAccounts"][0]["scopes"] =
        json!(["https://www.googleapis.com/auth/cloud-platform"]);
    let cloud = Cloud::start(move |call| match call.url.path() {
        "/v1/projects/agents:getIamPolicy" => Reply::Json(json!({"bindings": [
            {"role": "roles/editor", "members": ["serviceAccount:fleet@agents.iam.gserviceaccount.com"]},
        ]})),
        _ => compute(&fleet, call),
    });
    configure(&rig, &cloud, "token_env = 'GCE_RO'");
    let report = live(&rig, TOKEN);
    assert_eq!(
        (found(&report), &report["complete"]),
        (vec!["critical can-delete-backups web".to_owned()], &json!(true))
    );
    let others: Vec<String> = (cloud.calls().iter().filter(|call| call.method != "GET"))
        .map(|call| format!("{} {}", call.method, call.url.path()))
        .collect();
    assert_eq!(others, ["POST /v1/projects/agents:getIamPolicy", "POST /v1/projects/tools:getIamPolicy"]);
}

#[test]
fn each_source_of_a_token_works() {
    let (rig, fleet) = (Rig::new(), Fleet::ten());
    let cloud = Cloud::start(move |call| match call.url.path() {
        "/token" => Reply::Json(json!({"access_token": TOKEN})),
        "/computeMetadata/v1/instance/service-accounts/default/token"
            if call.headers.contains("flavor: Google") =>
        {
            Reply::Json(json!({"access_token": TOKEN}))
        }
        _ => compute(&fleet, call),
    });
    rig.write("spine/gce.token", &format!("\u{feff}{TOKEN}\r\n"));
    rig.write("spine/plain.token", TOKEN);
    let pem = rig.sh("openssl genpkey -quiet -algorithm RSA | tee key.pem");
    let key =
        json!({"client_email": "audit@x", "private_key": pem, "token_uri": format!("{}/token", cloud.url)});
    rig.write("spine/key.json", &key.to_string());
    let metadata = format!("metadata_url = '{}'", cloud.url);
    let asked_metadata = || cloud.calls().iter().any(|call| call.url.path().starts_with("/computeMetadata"));
    for login in
        ["token_file = 'gce.token'", "token_command = ['cat', 'plain.token']", "key_file = 'key.json'"]
    {
        configure(&rig, &cloud, &format!("{login}\n{metadata}"));
        assert_eq!(found(&live(&rig, "")), EXPECTED, "{login}");
    }
    assert!(!asked_metadata());
    configure(&rig, &cloud, &format!("use_metadata_server = true\n{metadata}"));
    assert_eq!((found(&live(&rig, "")), asked_metadata()), (EXPECTED.map(str::to_owned).to_vec(), true));

    // OpenSSL checks the assertion's signature.
    let form = cloud.calls().into_iter().find(|call| call.url.path() == "/token").unwrap().body;
    let (signed, signature) = form.split_once("&assertion=").unwrap().1.rsplit_once('.').unwrap();
    let decode =
        |text: &str| format!("echo {text}{} | basenc -d --base64url", "=".repeat((4 - text.len() % 4) % 4));
    rig.sh(&format!(
        "{} > sig; printf %s {signed} | openssl dgst -sha256 -prverify key.pem -signature sig",
        decode(signature)
    ));
    let claims = rig.sh(&decode(signed.split_once('.').unwrap().1));
    has(
        &claims,
        &[
            "\"iss\":\"audit@x\"",
            "auth/compute.readonly https://www.googleapis.com/auth/cloud-platform.read-only\"",
        ],
    );
}

#[test]
fn a_token_reaches_no_report_event_or_agent() {
    let (rig, fleet, wrong) = (Rig::new(), Fleet::one(), "wr0ng-t0ken");
    let cloud = Cloud::start(move |call| compute(&fleet, call));
    configure(&rig, &cloud, "token_env = 'GCE_RO'");
    let mut shown = live(&rig, wrong).to_string();
    has(&shown, &["HTTP 401", "Bearer [redacted]"]);
    shown += &live(&rig, &format!("{wrong}\nX-More: 1")).to_string();

    rig.model.script([Step::shell("env > agent.env")]);
    let mut run = rig.command(&["run", "the task", "--json", "--check", "env > check.env"]);
    Ran::from(run.args(FULL).env("GCE_RO", wrong).env("OTHER", "inherited").output().unwrap()).exits(0);
    for file in ["repo/agent.env", "repo/check.env"] {
        has(&rig.read(file), &["OTHER=inherited"]);
        shown += &rig.read(file);
    }

    let command =
        format!("token_command = ['sh', '-c', 'echo {wrong}; echo ERROR: {wrong} has expired >&2; exit 3']");
    configure(&rig, &cloud, &command);
    shown += &live(&rig, "").to_string();
    has(&shown, &["is not a token", "has expired"]);
    assert!(!(shown + &stored(&rig)).contains(wrong));
}

#[test]
fn nothing_is_called_unless_it_is_configured() {
    let (rig, cloud) = (Rig::new(), Cloud::start(|_| Reply::Json(json!({}))));
    // Any call, to any host, would come to the stand-in as to a proxy.
    let audit = |options: &[&str]| -> Ran {
        let mut command = rig.command(&[&["audit"], options].concat());
        command.env("ALL_PROXY", &cloud.url).env("HCLOUD_TOKEN", TOKEN).output().unwrap().into()
    };
    audit(&[]).refused(&["no cloud to audit", "[audit.gce]", "--from"]);
    configure(&rig, &cloud, "token_env = 'GCE_RO'");
    has(&audit(&[]).exits(1).stdout, &["Incomplete", "the variable GCE_RO is not set"]);
    Fleet::one().save(&rig);
    rig.write("spine/gce.token", TOKEN);
    configure(&rig, &cloud, "token_file = 'gce.token'");
    audit(&["--from", "saved", "--now", NOW]).exits(0);
    assert!(cloud.calls().is_empty());
}

#[test]
fn a_mistake_in_the_config_is_named() {
    let rig = Rig::new();
    let waiver = "[[audit.waivers]]\nresource = 'a'\nrule = 'no-schedule'";
    for (table, phrase) in [
        ("[audit.gce]\nprojects = ['a']", "exactly one of"),
        ("[audit.gce]\nprojects = ['a']\ntoken_env = 'A'\nkey_file = 'k'", "exactly one of"),
        ("[audit.gce]\nprojects = ['a/../b']\ntoken_env = 'A'", "not the id of a project"),
        ("[audit.gce]\nproject = ['a']", "Did you mean `projects`?"),
        ("[audit.hetzner.a]\ntoken_env = 'A'\napi_url = 'ftp://127.0.0.1'", "not https"),
        ("[audit.hetzner.a]\ntoken_env = 'p4stedT0ken'", "its variable's name"),
        ("[audit.windows]\n'tier=db' = 'soon'", "`soon` is not a duration"),
        (&format!("{waiver}\nreason = 'r'"), "missing field `expires`"),
        (&format!("{waiver}\nreason = ' '\nexpires = 2026-01-01"), "`reason`"),
        (&format!("{waiver}\nreason = 'r'\nexpires = '1/2/26'"), "not a date"),
        (
            "[[audit.waivers]]\nresource = 'a'\nrule = 'incomplete'\nreason = 'r'\nexpires = 2026-01-01",
            "can be waived",
        ),
    ] {
        rig.write("spine/config.toml", table);
        // With --from, so that a config which was wrongly accepted would still call nothing.
        let ran = rig.spine(&["audit", "--from", "."]);
        assert!(!ran.stderr.contains("p4sted"));
        ran.refused(&["config.toml: line ", phrase]);
    }
}
