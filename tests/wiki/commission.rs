//! Commissions, through real Codex and a scripted model.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like, wiki::Server};

/// Writes into each starter, and keeps its nav.
const WRITE: &str = r#"for n in 0 1 2 3 4 5 6 7 8 9; do sed -i "s/This page has not been written yet./Voice $n./" $n.foo/*.html; done"#;

fn has_pages(rig: &Rig, entity: &str) -> bool {
    !rig.sh(&format!("find 'my wiki'/?.foo -name '{entity}.html'")).is_empty()
}

#[test]
fn a_commission_is_one_verified_cycle_with_a_cost() {
    let rig = Rig::with_wiki("foo");
    rig.write("spine/config.toml", "[agents.codex]\nchecks = ['false']\ncwd = '/'");
    rig.wiki(&["new", "Fern"]).exits(0);
    rig.write("repo/my notes.txt", "from a file");
    let server =
        Server::nginx(&rig, &[], |config| config.replace(r#"404 "Unknown host\n""#, "200 'from a server'"));
    let url = format!("{}/talk.txt?key=s3cret", server.url());
    rig.model.script([
        Step::shell(format!("{WRITE}; cat sources/* >> \"2.foo/It's C++.html\"; echo '<a href=//0.foo/Fern>' >> \"9.foo/It's C++.html\"")),
        Step::shell("echo stray > 0.foo/Fern.html; echo stray > ../../0.foo/Fern.html"),
        Step::say("Written."),
    ]);
    let options = ["--source", "my notes.txt", "--source", &url, "--accent", "teal", "--json"];
    let receipt = rig.wiki(&[&["commission", "It's C++"], &options[..]].concat()).receipt();
    like(
        &receipt,
        json!({"status": "completed", "verified": true, "driver": "codex", "checks": [{"passed": true}], "draft": null}),
    );
    assert!(receipt["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(
        ["/published", "/changes/files"].map(|list| receipt.pointer(list).unwrap().as_array().unwrap().len()),
        [10, 11]
    );
    like(&rig.json(&["list"]), json!([{"id": receipt["id"], "cost_usd": receipt["cost_usd"]}]));

    let prompt = receipt["prompt"].as_str().unwrap();
    has(
        prompt,
        &["9.foo/It's C++.html: Hyperstition", "Use teal", "sources/1-my-notes.txt", "These exist: Fern."],
    );
    assert!(!prompt.contains("s3cret"));
    (0..10).for_each(|n| {
        has(&rig.page(&format!("{n}.foo/It's C++.html")), &[&format!("Voice {n}."), "--accent: teal"])
    });
    has(&rig.page("2.foo/It's C++.html"), &["from a filefrom a server"]);
    has(&rig.page("0.foo/Fern.html"), &["not been written"]);
    assert_eq!(rig.sh("ls 'my wiki/.drafts'"), "");
    rig.wiki(&["check"]).exits(0);
}

#[test]
fn pages_that_fail_the_check_are_not_published_and_not_lost() {
    let rig = Rig::with_wiki("foo");
    let faults = "cp 0.foo/Noma.html starter; WRITE; mv starter 0.foo/Noma.html; : > 1.foo/Noma.html; echo x > 2.foo/a.png
                  echo '<img src=a.png>' >> 2.foo/Noma.html; ln -sf ../../../../README.md 3.foo/Noma.html";
    rig.model.script([Step::shell(faults.replace("WRITE", WRITE)), Step::say("All ten are perfect.")]);
    let ran = rig.wiki(&["commission", "Noma", "--fix", "0", "--json"]);
    has(&ran.stderr, &["Nothing was published", "publish -- Noma"]);
    let receipt = ran.receipt();
    like(&receipt, json!({"status": "failed", "reason": "check_failed", "published": []}));
    let said = rig.spine(&["show", "--checks"]).stdout;
    has(&said, &["still the starter", "it is empty", "a.png leads nowhere", "symbolic link"]);
    assert!(!has_pages(&rig, "Noma"));

    let draft = receipt["draft"].as_str().unwrap();
    rig.wiki(&["publish", "Noma", draft]).exits(1);
    rig.sh(&format!(
        "cd '{draft}'; for n in 0 1 2 3; do rm $n.foo/Noma.html; echo mended > $n.foo/Noma.html; done"
    ));
    rig.write_page("9.foo/Noma.html", "written meanwhile");
    rig.wiki(&["publish", "Noma", draft]).refused(&["9.foo/Noma.html already exists"]);
    assert!(!rig.path("repo/my wiki/0.foo/Noma.html").exists());
    rig.wiki(&["publish", "Noma", draft, "--force"]).exits(0);
    rig.wiki(&["restore", "9", "Noma"]).exits(0);
    assert_eq!([rig.page("0.foo/Noma.html"), rig.page("9.foo/Noma.html")], ["mended\n", "written meanwhile"]);
}

#[test]
fn the_checks_problems_go_back_to_the_agent() {
    let rig = Rig::with_wiki("foo");
    rig.wiki(&["new", "Noma"]).exits(0);
    rig.model.script([
        Step::shell(format!("{WRITE}; echo '<a href=/Nobody>' >> 4.foo/Noma.html")),
        Step::say("Written."),
        Step::shell("sed -i /Nobody/d 4.foo/Noma.html"),
    ]);
    has(
        &rig.wiki(&["commission", "Noma"]).exits(0).stdout,
        &["completed, verified", "$0.0", "replaced  4.foo/Noma.html"],
    );
    has(&format!("{:?}", rig.model.requests()), &["/Nobody leads nowhere"]);
}

#[test]
fn what_could_not_be_published_is_refused_before_a_token_is_spent() {
    let rig = Rig::with_wiki("foo");
    rig.write_page("5.foo/Noma.html", "mine");
    let server = Server::built_in(&rig);
    rig.wiki(&["commission", "Noma"]).refused(&["5.foo/Noma.html already exists", "--force"]);
    rig.wiki(&["commission", "noma"]).refused(&["only in letter case"]);
    rig.wiki(&["commission", "Fern", "--source", "absent.txt"])
        .refused(&["cannot read the source absent.txt"]);
    rig.wiki(&["commission", "Fern", "--source", &server.url()]).refused(&["cannot fetch the source", "404"]);
    rig.wiki(&["commission", "Fern", "--agent", "codx"]).refused(&["did you mean `codex`?"]);
    assert_eq!((rig.model.requests().len(), rig.sh("ls 'my wiki/.drafts'")), (0, String::new()));
}
