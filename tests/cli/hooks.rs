//! Hearing back.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, eventually, has, like};

#[test]
fn a_command_gets_the_receipt_and_is_retried() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[cycles]\non_finish = ['test -f tried || { touch tried; exit 9; }; cat > ../got; mv ../got ../got.json']\n");
    let receipt = rig.run(&[&FULL[..], &["--on-finish", "echo $SPINE_CYCLE >> ../own"]].concat());
    rig.await_file("got.json");
    rig.await_no_process();
    assert_eq!(serde_json::from_str::<Value>(&rig.read("got.json")).unwrap(), receipt);
    assert_eq!(rig.read("own").trim(), receipt["id"]);
    has(&rig.spine(&["events", "--kind", "hook."]).stdout, &["exit status: 9", "delivered"]);
    assert_eq!(rig.sh("ls ../spine/outbox"), "");
}

#[test]
fn a_webhook_is_retried_until_it_accepts_and_its_url_is_not_stored() {
    let (rig, server) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/s3cret-path", server.local_addr().unwrap());
    let receipt = rig.run(&[&FULL[..], &["--check", "false", "--on-finish", &url]].concat());
    for status in [503, 204] {
        let mut request = BufReader::new(server.accept().unwrap().0);
        let head: Vec<String> =
            request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let mut body =
            vec![
                0;
                head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()
            ];
        request.read_exact(&mut body).unwrap();
        has(
            &head.join("\n"),
            &[
                "POST /s3cret-path",
                "application/json",
                &format!("idempotency-key: {}", receipt["id"].as_str().unwrap()),
            ],
        );
        assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), receipt);
        write!(request.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
    }
    rig.await_no_process();
    like(&json!(rig.events("hook.")), json!([{"data": {"delivered": false}}, {"data": {"delivered": true}}]));
    assert!(!json!(rig.events("")).to_string().contains("s3cret"));
}

#[test]
fn a_receipt_is_delivered_although_runner_and_courier_are_killed() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch started; sleep 600")]);
    let runner = rig
        .start(&[&FULL[..], &["--on-finish", "touch ../tried; test -f ../up && cat > ../got.json"]].concat());
    rig.await_file("repo/started");
    runner.signal(Signal::KILL);
    runner.finish();
    rig.spine(&["list"]).exits(0);
    rig.await_file("tried");
    let (pid, _) = rig.processes().into_iter().find(|(_, line)| line.contains("__courier")).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    rig.await_no_process();
    rig.write("up", "");
    eventually("the delivery", || rig.spine(&["events", "--kind", "hook."]).stdout.contains("delivered"));
    like(&serde_json::from_str(&rig.read("got.json")).unwrap(), json!({"reason": "runner_lost"}));
    rig.await_no_process();
}
