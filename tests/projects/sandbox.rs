//! The checks' sandbox, which is the same for every agent.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like};

const OWN_SERVER: &str = "import asyncio, http.server, multiprocessing, threading, urllib.request
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
fetch = lambda: urllib.request.urlopen(f'http://localhost:{server.server_port}/README.md').read()
assert asyncio.run(asyncio.to_thread(fetch)) == b'one\\ntwo\\n'
multiprocessing.Lock()
";
const REACH: &str = "import socket, sys
service = socket.create_connection(('localhost', int(sys.argv[1])))
service.sendall(b'x' * 300000)
service.shutdown(socket.SHUT_WR)
assert service.makefile().read() == '300000'
";

/// Answers each connection, once that has ended its side, with the number of bytes that it sent.
fn service() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let length = client.read_to_end(&mut Vec::new()).unwrap();
            write!(client, "{length}").unwrap();
        }
    });
    port
}

#[test]
fn a_check_has_its_own_loopback_and_the_local_ports_and_no_more() {
    let (rig, listed, other) = (Rig::new(), service(), service());
    rig.write("repo/own.py", OWN_SERVER);
    rig.write("repo/reach.py", REACH);
    rig.write("spine/config.toml", &rig.project(&format!("local_ports = [{listed}]")));
    let checks = [
        "python3 own.py".to_owned(),
        format!("python3 reach.py {listed}"),
        format!("! python3 reach.py {other}"),
        format!("! test -s {}", rig.text_path("spine/timeline.db")),
        "! touch ~/file && ! touch .git/file".to_owned(),
        "exit 7".to_owned(),
    ];
    let options = Vec::from_iter(checks.iter().flat_map(|check| ["--check", check]));
    let mut expected = vec![json!({"passed": true, "enforced_by": "Spine's sandbox (bubblewrap)"}); 5];
    expected.push(json!({"exit_code": 7}));
    for agent in ["codex", "claude"] {
        like(&rig.run(&[&["--agent", agent], &options[..]].concat()), json!({"checks": expected}));
    }
    like(
        &rig.run(&["--network", "--check", &format!("python3 reach.py {other}")]),
        json!({"verified": true}),
    );
}

#[test]
fn agents_and_checks_can_write_to_package_caches_and_neither_to_the_users_nor_to_each_others() {
    let rig = Rig::new();
    rig.sh("mkdir -p ~/.npm ~/.cargo/registry; echo own | tee ~/.npm/package > ~/.cargo/registry/crate");
    let write = |who: &str| {
        format!(
            "for cache in $UV_CACHE_DIR $PIP_CACHE_DIR $npm_config_cache $GOCACHE; do test ! -e $cache/agent && echo x > $cache/{who} || exit 1; done"
        )
    };
    let check = format!(
        "{} && grep -q own $npm_config_cache/package && echo bad > $CARGO_HOME/registry/crate",
        write("check")
    );
    for agent in [&["--agent", "codex"][..], &["--agent", "claude"], &["--agent", "gemini", "--network"]] {
        rig.model.script([Step::shell(format!("sh -c '{} && touch wrote'", write("agent")))]);
        let receipt = rig.run(&[agent, &["--check", &check, "--check", "rm wrote"]].concat());
        like(&receipt, json!({"verified": true, "tools": {"denied": 0}}));
        assert!(
            !std::env::temp_dir().join(format!("spine-cache-{}", receipt["id"].as_str().unwrap())).exists()
        );
    }
    assert_eq!(rig.sh("cat ~/.npm/* ~/.cargo/registry/*"), "own\nown\n");

    let (cache, check) = (rig.text_path("home/.npm"), "touch ${npm_config_cache:-~/.npm}/kept");
    like(&rig.run(&["--add-dir", &cache, "--check", check]), json!({"verified": true}));
    assert!(rig.path("home/.npm/kept").exists());
}

#[test]
fn a_machine_with_only_codexs_bubblewrap_still_runs_checks() {
    let rig = Rig::new();
    rig.sh("ln -s /bin/sh /usr/bin/env /usr/bin/touch ../bin");
    let run = |agent: &str| {
        spine_test_support::Ran::from(
            rig.command(&["run", "task", "--agent", agent, "--check", "touch a && ! touch ~/a", "--json"])
                .env("PATH", rig.path("bin"))
                .output()
                .unwrap(),
        )
    };
    like(&run("codex").receipt(), json!({"verified": true}));
    has(&run("claude").stderr, &["bubblewrap"]);
}
