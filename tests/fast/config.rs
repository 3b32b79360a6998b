//! A config that is edited, or broken, while Spine is at work.

use rustix::process::Signal;
use serde_json::json;
use spine_test_support::{
    Rig, eventually, has, like,
    served::{Served, TOKEN},
};

const TYPO: &str = "[cycles]\nmax_runing = 2\n";

#[test]
fn queued_cycles_wait_out_a_mistake_and_the_log_and_the_pages_name_it() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let get = |path: &str| served.get(path).bearer_auth(TOKEN).send().unwrap().text().unwrap();
    rig.hold("first", &[]);
    let waiting = rig.detach("touch ran", &[]);
    assert!(!get("/spend").contains("mended"));

    rig.configure_mock(TYPO);
    rig.release("first");
    eventually("the reason", || get(&format!("/api/v1/cycles/{waiting}")).contains(r#""kind":"config""#));
    has(&get("/spend"), &["until the config is mended", "max_runing"]);
    has(&rig.read("spine/logs/spine.log"), &["until the config is mended", "max_runing"]);
    has(&served.post("/api/v1/cycles", &json!({"prompt": "true"})).1.to_string(), &["max_runing"]);
    assert!(!rig.path("repo/ran").exists());

    rig.configure_mock("");
    rig.await_file("repo/ran");
    assert!(!get("/spend").contains("mended"));
    served.running.signal(Signal::TERM);
    assert_eq!(served.running.finish().stderr.matches("max_runing").count(), 1);
}

#[test]
fn a_higher_limit_starts_what_waits_for_a_place() {
    let rig = Rig::mock_with("[cycles]\nmax_running = 1\n");
    rig.hold("first", &["--worktree"]);
    rig.detach("touch ran", &[]);
    rig.configure_mock("[cycles]\nmax_running = 2\n");
    rig.await_file("repo/ran");
    rig.release("first");
    rig.await_no_process();
}

#[test]
fn a_worker_takes_no_cycle_while_its_config_is_broken_and_says_why() {
    const OFFER: &str =
        "[worker]\nname = 'w'\nagents = ['mock']\nfolders = ['../repo']\nsandbox = 'danger-full-access'\n";
    let rig = Rig::mock_with(OFFER);
    let (served, worker) = (Served::start(&rig), rig.work());
    let get = |path: &str| served.get(path).bearer_auth(TOKEN).send().unwrap().text().unwrap();
    let first = rig.hold("first", &["--worktree"]);
    let sent = rig.detach("touch ran", &["--on", "w", "--after", &first]);

    rig.configure_mock(&format!("{OFFER}{TYPO}"));
    eventually("its heartbeat", || get("/api/v1/fleet").contains("max_runing"));
    has(&get("/fleet"), &["takes no cycle"]);
    rig.release("first");
    eventually("the first's end", || get(&format!("/api/v1/cycles/{first}")).contains("completed"));
    has(&get(&format!("/api/v1/cycles/{sent}")), &["takes no cycle", "max_runing"]);

    rig.configure_mock(OFFER);
    like(&rig.wait(&sent), json!({"status": "completed", "host": "w", "warnings": []}));
    worker.signal(Signal::TERM);
    has(&worker.finish().exits(0).stderr, &["max_runing"]);
}
