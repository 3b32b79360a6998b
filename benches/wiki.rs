//! `spine wiki check` on 10,000 pages. Run with `cargo bench --bench wiki`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use spine_test_support::{
    Rig,
    timing::{seconds, verdict},
};

const ENTITIES: usize = 1000;
const SECTIONS: usize = 12;
const ROUNDS: usize = 7;
const TARGET_SECONDS: f64 = 2.0;

fn main() {
    let rig = Rig::new();
    let bytes = generate(&rig);
    let time = |command: &str, code| {
        let round = |_| {
            let (seconds, ran) = seconds(|| rig.spine(&["wiki", command, "--json"]));
            (seconds, ran.exits(code).json())
        };
        let mut rounds: Vec<_> = (0..=ROUNDS).map(round).skip(1).collect();
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        rounds.swap_remove(ROUNDS / 2)
    };
    let (seconds, checked) = time("check", 1);
    assert_eq!(checked["problems"].as_array().unwrap().len(), 2 * ENTITIES / 10);
    let verdict = verdict(seconds < TARGET_SECONDS);
    let (pages, links, size) = (&checked["pages"], &checked["links"], bytes / 1_000_000);
    println!(
        "check: {pages} pages, {links} links, {size} MB: {seconds:.2} s (target {TARGET_SECONDS} s: {verdict})"
    );
    println!("list: {:.2} s", time("list", 0).0);
}

/// Each page is a starter with twelve sections, which each link to a section of another page. One page in a
/// hundred also has a dead link and a dead anchor.
fn generate(rig: &Rig) -> usize {
    rig.spine(&["wiki", "init"]).exits(0);
    rig.spine(&["wiki", "new", "NAME"]).exits(0);
    let prose = "A <em>fern</em> has neither seeds nor flowers, and spreads by spores &amp; by its rhizome. "
        .repeat(7);
    let mut bytes = 0;
    for register in 0..10 {
        let starter = rig.read(&format!("repo/{register}.foo/NAME.html"));
        for entity in 0..ENTITIES {
            let section = |n: usize| {
                let link =
                    format!("//{}.foo/Entity-{}#s{n}", (register + n) % 10, (entity * 31 + n * 7) % ENTITIES);
                format!(
                    "<h2 id=\"s{n}\">Part {n}</h2>\n<p class=\"body\">{prose}<a href=\"{link}\">More</a></p>\n"
                )
            };
            let faults = if entity % 100 == 0 { "<a href=/Nobody></a><a href=#nowhere></a>" } else { "" };
            let (name, body) = (format!("Entity-{entity}"), (0..SECTIONS).map(section).collect::<String>());
            let page = starter.replace("NAME", &name).replace("</main>", &format!("{body}{faults}</main>"));
            rig.write(&format!("repo/{register}.foo/{name}.html"), &page);
            bytes += page.len();
        }
    }
    rig.sh("rm ?.foo/NAME.html");
    bytes
}
