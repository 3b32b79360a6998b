//! Each stated limit on input, tried with far too much or with the costliest input inside it, under caps on memory
//! and processor time. Run with `cargo bench --bench limits`, which needs GNU `time`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use spine_test_support::{Ran, Rig, spine_program};

const CAPS: &str = "--data=2000000000 --cpu=30";

/// `many N TEXT` prints TEXT that many times. `post PATH TYPE [OPTION]…` sends standard input to a capped server.
const PRELUDE: &str = r#"
many() { yes "$2" | head -n "$1" | tr -d '\n'; }
spine() { /usr/bin/time -f '%e %M' -o ../usage prlimit $CAPS "$SPINE" "$@"; }
post() {
  path=$1 type=$2; shift 2; cat > ../body
  SPINE_TOKEN=a-token-for-benchmarks prlimit $CAPS "$SPINE" serve --listen 127.0.0.1:0 --json > ../started &
  until [ -s ../started ]; do sleep 0.05; done
  curl -sS -w '%{stderr}%{time_total}' -H 'Authorization: Bearer a-token-for-benchmarks' -H "Content-Type: application/$type" \
    --data-binary @../body "$@" "$(grep -o 'http://[0-9.:]*' ../started | head -n 1)$path" 2> ../usage
  awk '/VmHWM/ { print "", $2 }' /proc/$!/status >> ../usage; kill $!
}
line='{"type":"user","sessionId":"s","uuid":"u","timestamp":"2026-01-24T12:00:00Z","message":{"role":"user","content":'
span='{"resourceSpans":[{"scopeSpans":[{"spans":['
ids='{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174"'
"#;

/// What is tried, how, and what must be said.
const CASES: [(&str, &str, &str); 26] = [
    ("A task with no end", "yes | spine run -", "1 MiB"),
    ("A query with no end", "yes | spine sql -", "1 MiB"),
    ("A search of 100 KB", "spine search \"$(many 50000 'a ')\"", "1000 bytes"),
    ("An event with no end", "yes | spine emit a.b -", "4 MiB"),
    (
        "An event of 4 MiB of numbers",
        "{ echo '{\"a\":['; many 1990000 0,; echo '0]}'; } | spine emit a.b - --json",
        "stored",
    ),
    (
        "An event of 200,000 keys",
        "{ echo {; seq -f '\"%g\":0,' 200000; echo '\"a\":0}'; } | spine emit a.b - --json",
        "stored",
    ),
    ("An event a million levels deep", "many 1000000 '{\"\":' | spine emit a.b -", "128 levels"),
    ("A log line of 1 GB", "{ echo \"$line\"'\"a\"}}'; head -c 1G /dev/zero; } | spine import -", "64 MiB"),
    (
        "A log line of 63 MiB of text",
        "{ printf '%s\"' \"$line\"; many 6600000 'ten bytes '; echo '\"}}'; } > a; spine import a",
        "Imported",
    ),
    (
        "A log line of 60 MB of numbers",
        "{ echo \"$line\"'\"a\"}}'; printf '%s[' \"$line\"; many 30000000 0,; echo '0]}}'; } > a; spine import a",
        "2,000,000 values",
    ),
    (
        "Indented JSON that inflates to 1 GB",
        "{ echo {; yes '\"a\": 0,' | head -c 1G; } | gzip -1 > a; spine import a",
        "256 MiB",
    ),
    (
        "Indented JSON of 200 MB of objects",
        "{ printf '{\\n%s' \"${span#?}\"; many 66000000 {},; echo '{}]}]}]}'; } > a; spine import a",
        "2,000,000 values",
    ),
    (
        "A chat export of 200 MB of empty messages",
        "{ printf '{\\n\"type\":\"group\",\"id\":1,\"messages\":['; many 66000000 {},; echo '{}]}'; } > a; spine import a",
        "no id",
    ),
    ("An OTLP body of 100 MB", "head -c 100M /dev/zero | post /v1/traces json", "32 MiB"),
    (
        "An OTLP body that inflates to 1 GB",
        "head -c 1G /dev/zero | gzip | post /v1/traces json -H 'Content-Encoding: gzip'",
        "32 MiB",
    ),
    (
        "OTLP JSON of a million spans",
        "{ echo $span; many 900000 {},; echo '{}]}]}]}'; } | post /v1/traces json",
        "100,000",
    ),
    (
        "OTLP JSON of 30 MB of objects",
        "{ echo $span; many 10000000 {},; echo '{}]}]}]}'; } | post /v1/traces json",
        "2,000,000 values",
    ),
    (
        "An OTLP span of 99,000 events",
        "{ echo \"$span$ids\"',\"events\":['; many 99000 {},; echo '{}]}]}]}]}'; } | post /v1/traces json",
        "{}",
    ),
    (
        "An OTLP span of 1.3 million objects",
        "{ echo \"$span$ids\"',\"other\":['; many 660000 '{\"a\":{}},'; echo '{}]}]}]}]}'; } | post /v1/traces json",
        "500,000 values",
    ),
    (
        "OTLP protobuf of 30 MB of messages",
        "yes | head -c 30000000 | tr 'y\\n' '\\n\\0' | post /v1/traces x-protobuf",
        "2,000,000 values",
    ),
    ("Posted events of 100 MB", "head -c 100M /dev/zero | post /api/v1/events json", "4 MiB"),
    (
        "A relayed import of 30 MB of numbers",
        "{ echo '{\"host\":\"a\",\"records\":[{\"otlp\":{\"a\":['; many 15000000 0,; echo '0]}}]}'; } | post /api/v1/import json",
        "500,000 values",
    ),
    ("A posted task of 100 MB", "head -c 100M /dev/zero | post /api/v1/cycles json", "MiB"),
    (
        "An inventory of 3 GB",
        "mkdir a; printf '[{\"kind\":\"compute#disk\"' > a/b.json; truncate -s 3G a/b.json; spine audit --from a",
        "2 GiB",
    ),
    (
        "A wiki page with no end",
        "\"$SPINE\" wiki --root w init; yes | spine wiki --root w put 1 A -",
        "64 MiB",
    ),
    (
        "A wiki page of 60 MB of open tags",
        "\"$SPINE\" wiki --root w init; many 20000000 '<b>' > w/1.foo/A.html; spine wiki --root w check",
        "A",
    ),
];

fn main() {
    let (wanted, mut missed) =
        (std::env::args().nth(1).filter(|word| word != "--bench").unwrap_or_default(), 0);
    println!("| Input | Time | Peak memory | Its answer names |\n|---|---|---|---|");
    for (name, script, answer) in CASES.into_iter().filter(|case| case.0.contains(&wanted)) {
        let rig = Rig::new();
        let mut shell = rig.program("bash");
        shell
            .args(["-c", &format!("{PRELUDE}{script}")])
            .envs([("SPINE", spine_program().as_str()), ("CAPS", CAPS)]);
        let (ran, usage) = (Ran::from(shell.output().unwrap()), rig.read("usage"));
        let said = ran.stdout + &ran.stderr;
        let figures: Vec<f64> =
            usage.lines().last().unwrap().split(' ').filter_map(|word| word.parse().ok()).collect();
        match figures[..] {
            [seconds, kibibytes] if said.contains(answer) && !usage.contains("signal") => {
                println!("| {name} | {seconds:.2} s | {:.0} MB | {answer} |", kibibytes * 1024.0 / 1e6);
            }
            _ => {
                missed += 1;
                println!("| {name} | MISSED: {} |", spine_core::text::one_line(&(usage + &said), 400));
            }
        }
    }
    assert_eq!(missed, 0);
}
