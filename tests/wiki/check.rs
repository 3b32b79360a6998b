//! `spine wiki check`, on files and on deployments.

use std::fs;

use serde_json::Value;
use spine_test_support::{Rig, has, servers::free_port, wiki::Server};

/// Each as `FILE KIND`. The exit code must agree.
fn problems(rig: &Rig, options: &[&str]) -> Vec<String> {
    let ran = rig.wiki(&[&["check", "--json"], options].concat());
    let line = |problem: &Value| ["file", "kind"].map(|key| problem[key].as_str().unwrap()).join(" ");
    let lines: Vec<String> = ran.json()["problems"].as_array().unwrap().iter().map(line).collect();
    ran.exits(i32::from(!lines.is_empty()));
    lines
}

fn with_entities(domain: &str) -> Rig {
    let rig = Rig::with_wiki(domain);
    for entity in ["Noma", "Café"] {
        rig.wiki(&["new", entity]).exits(0);
    }
    rig
}

#[test]
fn sound_links_pass_however_they_are_written() {
    let rig = with_entities("foo");
    rig.write_page("4.foo/Café.html", "<h2 id='über uns'></h2><a name=old></a>");
    rig.write_page("3.foo/img/a b.png", "png");
    rig.write_page("3.foo/img/index.html", "<img src='a b.png'><a href=../Noma#here></a>");
    rig.write_page("3.foo/.draft.html", "<a href=/Nowhere>");
    let links = [
        "",
        "#",
        "#top",
        "#here",
        "?a=b#here",
        "Café",
        "./Caf%C3%A9.html",
        " /Caf&eacute; ",
        "img/",
        "img/a%20b.png#x",
        "//4.foo/Café#über uns",
        "HTTPS://4.FOO:443/Caf%c3%a9?x#%C3%BCber%20uns",
        "http://4.foo./Café#old",
        "Café#:~:text=x",
        "https://example.org/Nowhere",
        "//10.foo/Nowhere",
        "//3.food/",
        "mailto:a@3.foo",
        "javascript:go()",
        "data:,x",
    ];
    let page = links.map(|link| format!("<a href=\"{link}\">x</a>\n")).concat();
    rig.write_page(
        "3.foo/Noma.html",
        &format!("<p id=here>{page}<!-- <a href=No> --><code>&lt;a href=No></code>"),
    );
    let utf16: Vec<u8> = "\u{feff}<base href=//3.foo/img/><img src='a b.png'>"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    fs::write(rig.path("repo/my wiki/5.foo/Noma.html"), utf16).unwrap();
    assert_eq!(problems(&rig, &[]), [""; 0]);
}

#[test]
fn each_kind_of_problem_is_named_with_its_place() {
    let rig = with_entities("foo");
    rig.write_page("4.foo/Noma.html", "<h2 id=Origins></h2>");
    let links = [
        "/Nobody",
        "//7.foo/noma",
        "//4.foo/Noma#origins",
        "#absent",
        "Cafe\u{301}",
        "//8.foo/",
        "/.env",
        "Out",
        "/404",
        "/%zz",
    ];
    let page = links.map(|link| format!("<a href=\"{link}\">x</a>\r\n")).concat();
    rig.write_page(
        "3.foo/Noma.html",
        &format!("{page}<img src=logo.png>\n<style>\nb {{ background: url(bg.png) }}</style>"),
    );
    rig.write_page("3.foo/style.css", "@import 'Style.css';");
    ["3.foo/Logo.png", "3.foo/.env", "6.foo/Noma", "6.foo/a/x", "6.foo/A/y"]
        .iter()
        .for_each(|file| rig.write_page(file, "x"));
    fs::write(rig.path("repo/my wiki/5.foo/Noma.html"), b"\n<p>caf\xe9").unwrap();
    rig.sh("cd 'my wiki'; rm 2.foo/404.html; ln -s ../../README.md 3.foo/Out.html");
    for register in 0..10 {
        rig.write_page(&format!("{register}.foo/Stra\u{df}e.html"), "x");
        rig.write_page(&format!("{register}.foo/\u{c5}.html"), "x");
    }
    rig.write_page("1.foo/STRASSE.html", "x");
    rig.write_page("1.foo/A\u{30a}.html", "x");
    insta::assert_snapshot!(rig.wiki(&["check"]).exits(1).stdout);
    assert_eq!(problems(&rig, &["Café"]), [""; 0]);
    assert_eq!(problems(&rig, &["Nobody"]), ["0.foo/Nobody.html incomplete"]);
    assert_eq!(problems(&rig, &["Café", "--finished"]).len(), 10);
}

#[test]
fn a_deployment_must_answer_as_the_files_say() {
    let rig = with_entities("wiki.localhost");
    rig.write_page("3.wiki.localhost/img/a.png", "png");
    let (ours, theirs) = (Server::built_in(&rig), Server::nginx(&rig, &[], |config| config));
    for server in [&ours, &theirs] {
        has(
            &rig.wiki(&["check", "--url", &server.url()]).exits(0).stdout,
            &["No problems", "61 live requests"],
        );
    }
    let faulty = |from: &str, to: &str| {
        let server = Server::nginx(&rig, &[], |config| config.replace(from, to));
        rig.wiki(&["check", "--url", &server.url()]).exits(1).stdout
    };
    has(
        &faulty("=404 /404.html", "=200 /404.html"),
        &["9.wiki.localhost/404.html: live:", "has status 200, and must have 404"],
    );
    let one_folder = faulty("$host\"", "0.wiki.localhost\"");
    has(
        &one_folder,
        &[
            "1.wiki.localhost/404.html: live:",
            "1.wiki.localhost/Noma is not what this file holds",
            "a.png has status 404",
        ],
    );
    assert!(!one_folder.contains("0.wiki.localhost"));
    has(&faulty("max_ranges 1;", "rewrite ^/caf(.*) /Caf$1;"), &["/caf%C3%A9 has status 200"]);
    assert_eq!(problems(&rig, &["--url", &format!("http://127.0.0.1:{}", free_port())]).len(), 10);
    rig.wiki(&["check", "--url", "ftp://127.0.0.1"]).refused(&["not a server's address"]);
}
