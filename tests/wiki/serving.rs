//! One behaviour from two servers: `spine wiki serve`, and real nginx with the printed config.

use std::fs;

use proptest::{prelude::*, test_runner::RngSeed};
use spine_test_support::{Ran, Rig, has, servers::free_port, wiki::Server};

const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

enum Body {
    /// Its path from the root.
    File(&'static str),
    Exactly(&'static str),
}

fn furnished() -> Rig {
    let rig = Rig::with_wiki("foo");
    for entity in ["Noma", "Node.js", "C++", "Żółć 猫", "100% sure?#"] {
        rig.wiki(&["new", entity]).exits(0);
    }
    let files = [
        "Node.js",
        "app.js",
        "img/logo.SVG",
        "img/index.html",
        "LICENSE",
        "index.html",
        ".env",
        ".html",
        ".git/HEAD",
    ];
    files.iter().for_each(|file| rig.write_page(&format!("3.foo/{file}"), &format!("this is {file}")));
    rig.write_page("3.foo/Empty.html", "");
    let bytes: Vec<u8> = (0..700_000u32).map(|n| (n % 251) as u8).collect();
    fs::write(rig.path("repo/my wiki/3.foo/big.png"), bytes).unwrap();
    fs::write(rig.path("repo/my wiki/3.foo/Raw.html"), b"\xef\xbb\xbf<p>caf\xe9\r\n\0").unwrap();
    rig.sh(
        "cd 'my wiki'; echo secret > ../secret.html; rm 9.foo/404.html; cd 3.foo; mkfifo Pipe.html; mkdir Folder.html
         ln -s ../../secret.html Out.html; ln -s ../.. up; ln -s .env Env.html",
    );
    rig
}

#[test]
fn one_table_of_requests_gets_the_same_answers_from_spine_and_from_nginx() {
    use Body::{Exactly, File};
    let rig = furnished();
    let page = |request, file| (request, "3.foo", "", 200, HTML, File(file));
    let asset = |request, media_type, file| (request, "3.foo", "", 200, media_type, File(file));
    let missing = |request| (request, "3.foo", "", 404, HTML, File("3.foo/404.html"));
    let malformed = |request| (request, "3.foo", "", 400, TEXT, Exactly("Bad request\n"));
    let stranger = |host| ("GET /Noma", host, "", 404, TEXT, Exactly("Unknown host\n"));
    let with = |headers, status, media_type, body| {
        ("GET /app.js", "3.foo", headers, status, media_type, Exactly(body))
    };
    let (script, whole) = ("text/javascript; charset=utf-8", "this is app.js");
    let table = [
        page("GET /Noma", "3.foo/Noma.html"),
        page("GET /Noma?x=../1", "3.foo/Noma.html"),
        page("GET /Noma.html", "3.foo/Noma.html"),
        page("GET //img/.././%4eoma", "3.foo/Noma.html"),
        page("GET http://3.foo/Noma", "3.foo/Noma.html"),
        page("GET /Node.js", "3.foo/Node.js.html"),
        page("GET /C++", "3.foo/C++.html"),
        page("GET /C%2B%2b", "3.foo/C++.html"),
        page("GET /%C5%BB%C3%B3%C5%82%C4%87%20%E7%8C%AB", "3.foo/Żółć 猫.html"),
        page("GET /Żółć%20猫", "3.foo/Żółć 猫.html"),
        page("GET /100%25%20sure%3F%23", "3.foo/100% sure?#.html"),
        page("GET /Raw", "3.foo/Raw.html"),
        page("GET /Empty", "3.foo/Empty.html"),
        page("GET /", "3.foo/index.html"),
        page("GET /img/", "3.foo/img/index.html"),
        ("GET /Noma", "0.foo", "", 200, HTML, File("0.foo/Noma.html")),
        ("GET /Noma", "9.FOO:8443", "", 200, HTML, File("9.foo/Noma.html")),
        ("GET /Noma", "5.foo.", "", 200, HTML, File("5.foo/Noma.html")),
        ("HEAD /Noma", "3.foo", "", 200, HTML, Exactly("")),
        asset("GET /app.js", script, "3.foo/app.js"),
        asset("GET /img/logo.SVG", "image/svg+xml", "3.foo/img/logo.SVG"),
        asset("GET /big.png", "image/png", "3.foo/big.png"),
        asset("GET /LICENSE", "application/octet-stream", "3.foo/LICENSE"),
        missing("GET /noma"),
        missing("GET /NOMA"),
        missing("GET /Noma.HTML"),
        missing("GET /IMG/logo.SVG"),
        missing("GET /Z%CC%87o%CC%81%C5%82c%CC%81%20%E7%8C%AB"),
        missing("GET /C%20%20"),
        missing("GET /Nobody"),
        missing("GET /absent.png"),
        missing("GET /%ff"),
        missing("GET /Noma/"),
        missing("GET /Noma.html/x"),
        missing("GET /Noma%0a"),
        missing("GET /img"),
        missing("GET /404"),
        missing("GET /404.html"),
        missing("GET /Folder"),
        missing("GET /Pipe"),
        missing("GET /.env"),
        missing("GET /%2eenv"),
        missing("GET /.git/HEAD"),
        missing("GET /.404"),
        missing("GET /.400"),
        missing("GET /Out"),
        missing("GET /Env"),
        missing("GET /up/secret"),
        missing("GET /..%5csecret"),
        missing("GET /%252e%252e/secret"),
        ("GET /", "4.foo", "", 404, HTML, File("4.foo/404.html")),
        ("HEAD /Nobody", "4.foo", "", 404, HTML, Exactly("")),
        ("GET /Nobody", "4.foo", "If-None-Match: *\nRange: bytes=0-1", 404, HTML, File("4.foo/404.html")),
        ("GET /Nobody", "9.foo", "", 404, TEXT, Exactly("Not found\n")),
        malformed("GET /../registers.toml"),
        malformed("GET /../4.foo/Noma"),
        malformed("GET /img/%2e%2e%2f%2e%2e/../secret"),
        malformed("GET /Noma%00"),
        malformed("GET /100%"),
        malformed("GET /%zz"),
        stranger("foo"),
        stranger("10.foo"),
        stranger("3.food"),
        stranger("a.3.foo"),
        stranger("127.0.0.1"),
        stranger("localhost"),
        stranger(".history"),
        ("POST /Noma", "3.foo", "Content-Length: 0", 405, TEXT, Exactly("Method not allowed\n")),
        ("DELETE /Nobody", "3.foo", "", 405, TEXT, Exactly("Method not allowed\n")),
        with("If-None-Match: TAG", 304, "", ""),
        with("If-None-Match: \"other\", W/TAG", 304, "", ""),
        with("If-None-Match: \"other\"", 200, script, whole),
        with("If-Modified-Since: DATE", 304, "", ""),
        with("If-Modified-Since: Fri, 01 Jan 2100 00:00:00 GMT", 304, "", ""),
        with("If-Modified-Since: Sat, 01 Jan 2000 00:00:00 GMT", 200, script, whole),
        with("If-Modified-Since: yesterday", 200, script, whole),
        with("If-Modified-Since: DATE\nIf-None-Match: \"other\"", 200, script, whole),
        with("If-Match: TAG", 200, script, whole),
        with("If-Match: \"other\"", 412, TEXT, "Precondition failed\n"),
        with("If-Unmodified-Since: Sat, 01 Jan 2000 00:00:00 GMT", 412, TEXT, "Precondition failed\n"),
        with("Range: bytes=5-6", 206, script, "is"),
        with("Range: bytes=8-999\nIf-Range: TAG", 206, script, "app.js"),
        with("Range: bytes=-2", 206, script, "js"),
        with("Range: bytes=0-1,5-6", 200, script, whole),
        with("Range: bytes=5-\nIf-Range: \"other\"", 200, script, whole),
        with("Range: bytes=14-", 416, TEXT, "Range not satisfiable\n"),
    ];
    let mut wrong = Vec::new();
    for (name, server) in
        [("spine", Server::built_in(&rig)), ("nginx", Server::nginx(&rig, &[], |config| config))]
    {
        let known = server.get("3.foo", "/app.js");
        for (request, host, headers, status, media_type, body) in &table {
            let headers = headers.replace("TAG", known.header("etag").unwrap());
            let reply =
                server.ask(request, host, &headers.replace("DATE", known.header("last-modified").unwrap()));
            let body = match body {
                File(file) => fs::read(rig.path("repo/my wiki").join(file)).unwrap(),
                Exactly(text) => text.as_bytes().to_vec(),
            };
            let got_type = reply.header("content-type").unwrap_or_default();
            if (reply.status, got_type, &reply.body) != (*status, *media_type, &body) {
                wrong.push(format!(
                    "{name}: {host} {request} {headers}: {} {got_type} {:.60}",
                    reply.status,
                    reply.text()
                ));
            }
        }
        assert_eq!(
            ["cache-control", "x-content-type-options"].map(|name| known.header(name)),
            [Some("no-cache"), Some("nosniff")]
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn any_path_gets_the_same_answer_from_both() {
    let rig = furnished();
    let servers = [Server::built_in(&rig), Server::nginx(&rig, &[], |config| config)];
    let config = ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
    let pieces = r"/(/|/|\.|\.\.|%2e|%2F|%|%25|%3F|%20|\+|;|\?|Noma|img|up|index|404|\.html|secret|env){0,6}";
    proptest!(config, |(path in pieces)| {
        let [ours, theirs] = servers.each_ref().map(|server| server.get("3.foo", &path));
        prop_assert_eq!((ours.status, ours.text()), (theirs.status, theirs.text()));
    });
}

#[test]
fn a_page_that_is_replaced_at_once_by_one_as_long_is_not_taken_for_cached() {
    let rig = Rig::with_wiki("foo");
    for server in [Server::built_in(&rig), Server::nginx(&rig, &[], |config| config)] {
        let put = |text| {
            rig.write("repo/page.html", text);
            rig.wiki(&["put", "3", "Noma", "page.html", "--force"]).exits(0);
        };
        put("one");
        let old = server.get("3.foo", "/Noma");
        put("two");
        for (condition, known) in [("If-None-Match", "etag"), ("If-Modified-Since", "last-modified")] {
            let reply =
                server.ask("GET /Noma", "3.foo", &format!("{condition}: {}", old.header(known).unwrap()));
            assert_eq!(reply.text(), "two");
        }
    }
}

#[test]
fn the_preview_rewrites_links_and_no_file() {
    let rig = Rig::with_wiki("foo");
    let page =
        "<a href='//4.foo/A'></a><a href=HTTPS://5.FOO></a><a href=/B></a> //4.food/A //4.foo.org/A //14.foo";
    rig.write_page("3.foo/Noma.html", page);
    let server = Server::built_in(&rig);
    let local =
        page.replace("//4.foo/", "http://4.localhost:99/").replace("HTTPS://5.FOO", "http://5.localhost:99");
    assert_eq!(server.get("3.localhost:99", "/Noma").text(), local);
    assert_eq!(server.get("3.localhost:99", "/noma").status, 404);
    assert_eq!([server.get("3.foo", "/Noma").text(), rig.page("3.foo/Noma.html")], [page; 2]);
    rig.wiki(&["serve", "--listen", &server.port.to_string()]).refused(&["cannot listen", "--listen"]);
}

#[test]
fn nginx_serves_tls_and_sends_plain_http_there() {
    let rig = Rig::with_wiki("wiki.localhost");
    rig.wiki(&["new", "Noma"]).exits(0);
    rig.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=wiki \
         -addext 'subjectAltName=DNS:*.wiki.localhost' -addext basicConstraints=CA:FALSE",
    );
    let plain = format!("127.0.0.1:{}", free_port());
    let options = ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--redirect-from", &plain];
    let port = Server::nginx(&rig, &options, |config| config);
    let url = format!("https://127.0.0.1:{}", port.port);
    let mut check = rig.command(&["wiki", "--root", "my wiki", "check", "--url", &url]);
    has(
        &Ran::from(check.env("SSL_CERT_FILE", "cert.pem").output().unwrap()).exits(0).stdout,
        &["50 live requests"],
    );
    has(
        &rig.wiki(&["check", "--url", &url]).exits(1).stdout,
        &["0.wiki.localhost cannot be reached", "certificate"],
    );
    let sent = rig.sh(&format!(
        "curl -so /dev/null -w '%{{redirect_url}}' -H 'Host: 7.wiki.localhost' 'http://{plain}/C++?a'"
    ));
    assert_eq!(sent, format!("https://7.wiki.localhost:{}/C++?a", port.port));
}

#[test]
fn the_printed_config_has_the_usual_ports_and_refuses_what_it_cannot_write() {
    let rig = Rig::with_wiki("foo");
    let plain = rig.wiki(&["nginx"]).exits(0);
    has(&plain.stdout, &["listen 80;", "listen [::]:80;"]);
    has(&plain.stderr, &["only over HTTPS"]);
    let secure = rig.wiki(&["nginx", "--tls"]).exits(0);
    has(
        &secure.stdout,
        &["listen 443 ssl;", "/etc/letsencrypt/live/0.foo/privkey.pem", "301 https://$host$request_uri"],
    );
    assert_eq!(secure.stderr, "");
    rig.wiki(&["nginx", "--listen", "80; root /"]).refused(&["not an address"]);
    rig.sh("cp -r 'my wiki' '$uri'");
    rig.spine(&["wiki", "--root", "$uri", "nginx"]).refused(&["no way to write `$`"]);
}
