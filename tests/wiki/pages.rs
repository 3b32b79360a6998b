//! Making a wiki, and putting pages in it.

use std::{fs, thread};

use serde_json::json;
use spine_test_support::{Ran, Rig, Running, has, like};

#[test]
fn init_makes_ten_folders_and_never_overwrites() {
    let rig = Rig::new();
    rig.wiki(&["list"]).refused(&["there is no wiki in my wiki", "spine wiki init"]);
    assert_eq!(rig.wiki(&["init", "--json"]).exits(0).json()["created"].as_array().unwrap().len(), 11);
    has(&rig.page("0.foo/404.html"), &["Dictionary"]);
    has(&rig.page("9.foo/404.html"), &["Hyperstition"]);
    rig.write_page("2.foo/404.html", "mine");
    rig.sh("rm -r 'my wiki/5.foo'");
    like(&rig.wiki(&["init", "--json"]).json(), json!({"created": ["5.foo/404.html"]}));
    assert_eq!(rig.page("2.foo/404.html"), "mine");
    rig.wiki(&["init", "--domain", "bar"]).refused(&["already holds a wiki, for the domain foo"]);
    rig.wiki(&["init", "--domain", "../x"]).refused(&["is not a domain"]);
    assert!(!rig.path("spine").exists());
}

#[test]
fn the_registers_file_is_editable_and_optional() {
    let rig = Rig::with_wiki("Example.org");
    let usual = rig.page("registers.toml");
    rig.write_page(
        "registers.toml",
        &format!("\u{feff}{}", usual.replace("Data", "Facts & <b>").replace('\n', "\r\n")),
    );
    rig.wiki(&["new", "Noma"]).exits(0);
    has(
        &rig.page("0.example.org/Noma.html"),
        &["<a href=\"//2.example.org/Noma\"><b>2</b> Facts &amp; &lt;b&gt;</a>"],
    );
    rig.write_page("registers.toml", &usual.replace("3 = { name", "3 = { nmae"));
    rig.wiki(&["list"]).refused(&["registers.toml: line 9", "did you mean `name`?"]);
    rig.write_page("registers.toml", &usual.replace("9 = ", "10 = "));
    rig.wiki(&["list"]).refused(&["`10` is not a register"]);
    rig.sh("rm 'my wiki/registers.toml'");
    like(
        &rig.wiki(&["list", "--json"]).json(),
        json!({"domain": "example.org", "entities": [{"name": "Noma"}]}),
    );
}

#[test]
fn the_root_is_the_wiki_around_you_or_the_configured_one() {
    let rig = Rig::with_wiki("foo");
    let mut inside = rig.command(&["wiki", "new", "Noma"]);
    Ran::from(inside.current_dir(rig.path("repo/my wiki/3.foo")).output().unwrap()).exits(0);
    rig.write("spine/config.toml", "[wiki]\nroot = '../repo/my wiki'");
    has(&rig.spine(&["wiki", "list"]).exits(0).stdout, &["Noma"]);
}

#[test]
fn starters_are_written_once() {
    let rig = Rig::with_wiki("foo");
    rig.wiki(&["new", "C++ <i>\"é\"", "--accent", "c2410c"]).exits(0);
    let page = rig.page("7.foo/C++ <i>\"é\".html");
    has(&page, &["--accent: #c2410c;", "<h1>C++ &lt;i&gt;\"é\"</h1>"]);
    let nav = page.split_once("<nav").unwrap().1.split_once("</nav>").unwrap().0;
    let links: Vec<&str> = nav.split("href=\"").skip(1).map(|rest| rest.split_once('"').unwrap().0).collect();
    assert_eq!(links, (0..10).map(|n| format!("//{n}.foo/C++%20%3Ci%3E%22%C3%A9%22")).collect::<Vec<_>>());
    assert!(!page.contains("<script") && !page.contains("<link"));
    rig.wiki(&["check"]).exits(0);

    rig.wiki(&["new", "Noma"]).exits(0);
    let starter = rig.page("1.foo/Noma.html");
    rig.write_page("0.foo/Noma.html", "no nav here");
    rig.write_page("2.foo/Noma.html", &rig.page("2.foo/Noma.html").replace("not been", "been"));
    rig.write_page("3.foo/Noma.html", &rig.page("3.foo/Noma.html").replace('\n', "\r\n"));
    rig.sh("rm 'my wiki/9.foo/Noma.html'");
    insta::assert_snapshot!(rig.wiki(&["list"]).exits(0).stdout);
    let outcomes = rig.wiki(&["new", "Noma", "--accent", "teal", "--json"]).exits(0).json();
    like(&outcomes[9], json!({"file": "9.foo/Noma.html", "outcome": "created"}));
    assert_eq!(
        [rig.page("0.foo/Noma.html"), rig.page("1.foo/Noma.html")],
        ["no nav here".to_owned(), starter]
    );
}

#[test]
fn names_and_colours_that_would_do_harm_are_refused() {
    let rig = Rig::with_wiki("foo");
    rig.wiki(&["new", "Cafe\u{301}"]).exits(0);
    rig.write("repo/page.html", "text");
    let before = rig.sh("find . | sort");
    assert!(before.contains("0.foo/Caf\u{e9}.html"));
    let long = "x".repeat(201);
    for (name, why) in [
        ("../../x", "dot"),
        ("a/b", "slash"),
        (".env", "dot"),
        (" ", "empty"),
        ("a\x1b[2J", "control character"),
        (&long, "200 bytes"),
        ("CAFÉ", "only in letter case"),
    ] {
        rig.wiki(&["new", name]).refused(&[why]);
        rig.wiki(&["put", "3", name, "page.html"]).refused(&[why]);
    }
    rig.wiki(&["new", "404"]).refused(&["fallback"]);
    rig.wiki(&["put", "10", "Noma", "page.html"]).refused(&["`10` is not a register"]);
    rig.wiki(&["put", "3", "img/../../x", "page.html", "--asset"]).refused(&["dot"]);
    for accent in ["red;}</style>", "rde", "url(x)"] {
        rig.wiki(&["new", "Noma", "--accent", accent]).refused(&["not a colour"]);
    }
    assert_eq!(rig.sh("find . | sort"), before);
}

#[test]
fn put_replaces_only_when_asked_and_loses_nothing() {
    let rig = Rig::with_wiki("foo");
    let put = |text: &str, options: &[&str]| {
        rig.write("repo/page.html", text);
        rig.wiki(&[&["put", "data", "Node.js", "page.html", "--json"], options].concat())
    };
    rig.wiki(&["new", "Node.js"]).exits(0);
    like(&put("first", &[]).exits(0).json(), json!({"file": "2.foo/Node.js.html", "outcome": "replaced"}));
    like(&put("first", &[]).exits(0).json(), json!({"outcome": "unchanged"}));
    put("second", &[]).refused(&["2.foo/Node.js.html already exists", "--force"]);
    put("", &["--force"]).refused(&["is empty"]);
    assert_eq!(rig.page("2.foo/Node.js.html"), "first");
    like(&put("second", &["--force"]).exits(0).json(), json!({"replaced": 2}));

    rig.wiki(&["restore", "2.foo", "Node.js"]).exits(0);
    assert_eq!(rig.page("2.foo/Node.js.html"), "first");
    like(
        &rig.wiki(&["history", "2", "Node.js", "--json"]).json(),
        json!([{"version": 1}, {"bytes": 5}, {"bytes": 6}]),
    );
    rig.wiki(&["restore", "2", "Node.js", "3"]).exits(0);
    assert_eq!(rig.page("2.foo/Node.js.html"), "second");
    rig.wiki(&["restore", "2", "Node.js", "9"]).refused(&["has no version 9"]);
    assert_eq!(
        rig.sh("ls -A 'my wiki/2.foo'; stat -c %a 'my wiki/2.foo/Node.js.html' page.html | uniq | wc -l"),
        "404.html\nNode.js.html\n1\n"
    );
}

#[test]
fn assets_keep_their_names_and_nothing_is_written_through_a_link() {
    let rig = Rig::with_wiki("foo");
    rig.sh("echo 1 > IMG.PNG; echo 2 > Node.js; echo 3 > 'my wiki/3.foo/Node.js.html'; mkdir out; truncate -s 65M big.png
            ln -s ../../out 'my wiki/3.foo/linked'; ln -s ../../README.md 'my wiki/3.foo/Link.html'");
    like(
        &rig.wiki(&["put", "3", "img/logo.png", "IMG.PNG", "--json"]).json(),
        json!({"address": "3.foo/img/logo.png"}),
    );
    rig.wiki(&["put", "3", "img/logo.png", "Node.js", "--asset", "--force"]).exits(0);
    rig.wiki(&["restore", "3", "img/logo.png"]).exits(0);
    assert_eq!(rig.page("3.foo/img/logo.png"), "1\n");
    rig.wiki(&["put", "3", "IMG/new.png", "IMG.PNG"]).refused(&["only in letter case"]);
    rig.wiki(&["put", "3", "Noma", "IMG.PNG"]).refused(&["not HTML"]);
    rig.wiki(&["put", "3", "Node.js", "Node.js"]).refused(&["a page has that address"]);
    rig.wiki(&["put", "3", "big.png", "big.png"]).refused(&["64 MiB"]);
    rig.wiki(&["put", "3", "linked/a.png", "IMG.PNG", "--force"]).refused(&["linked is in the way"]);
    rig.wiki(&["put", "3", "Link", "Node.js", "--force"]).refused(&["Link.html is in the way"]);
    assert_eq!(rig.sh("ls out; cat README.md"), "one\ntwo\n");
}

#[test]
fn a_reader_never_sees_half_a_page_and_one_of_two_writers_wins() {
    let rig = Rig::with_wiki("foo");
    let versions = ["a", "b", "c", "d"];
    versions.iter().for_each(|letter| rig.write(&format!("repo/{letter}"), &letter.repeat(2 << 20)));
    let race = |options: &[&str]| {
        let put = |file| {
            Running::spawn(
                rig.command(&["wiki", "--root", "my wiki", "put", "3", "Noma", file]).args(options),
            )
        };
        versions
            .map(put)
            .map(|running| running.finish().code == Some(0))
            .into_iter()
            .filter(|won| *won)
            .count()
    };
    assert_eq!(race(&[]), 1);
    thread::scope(|scope| {
        let writers = scope.spawn(|| (0..3).map(|_| race(&["--force"])).sum::<usize>());
        while !writers.is_finished() {
            let page = fs::read(rig.path("repo/my wiki/3.foo/Noma.html")).unwrap();
            assert_eq!((page.len(), page.first()), (2 << 20, page.last()));
        }
        assert_eq!(writers.join().unwrap(), 12);
    });
}
