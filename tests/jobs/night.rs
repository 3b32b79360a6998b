//! Twenty specs on a pytest project, left for the night.
//!
//! `SPINE_NIGHT_SEEDS=N` plays N nights of kills on each store, and `SPINE_NIGHT_REAL=1` plays those on the real agents too.

use std::{
    collections::BTreeSet,
    env,
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    Rig,
    corpus::Dice,
    fleet::id,
    install_folder,
    postgres::Cluster,
    shop::{SHIP, roles},
};

const REVISE: &str = r#"{"verdict": "revise", "findings": [{"path": "shop/veto.py", "line": 1, "text": "It logs card numbers."}]}"#;
const RESOLVE: &str = "sed -i '/^[<=>]\\{7\\}/d' shop/registry.py";
const MEND: &str = "echo 'price = cost' >> shop/money.py";
const BREAK: &str = "echo 'def total(items): return 0' > shop/cart.py";

struct Spec {
    name: &'static str,
    after: &'static str,
    /// What its builder runs.
    work: String,
    /// Its status, or its reason, in the morning.
    end: &'static str,
}

fn tested(name: &str, module: &str, claim: &str) -> String {
    format!(
        "printf 'from shop import {module}\\ndef test_{name}(): assert {claim}\\n' > tests/test_{name}.py"
    )
}

fn feature(name: &str, code: &str) -> String {
    format!("echo '{code}' > shop/{name}.py; {}", tested(name, name, &format!("{name}.VALUE")))
}

/// Those that must clash come first, so that they start from one head.
fn specs() -> Vec<Spec> {
    let spec = |name, end, work| Spec { name, after: "", work, end };
    let plain = |name| spec(name, "merged", feature(name, "VALUE = 1"));
    let registers = |name| {
        spec(
            name,
            "merged",
            format!(
                "echo '{name} = 1' >> shop/registry.py; {}",
                tested(name, "registry", &format!("registry.{name}"))
            ),
        )
    };
    let needs = |name, after| Spec {
        after,
        ..spec(name, "merged", feature(name, &format!("from shop.{after} import VALUE")))
    };
    let mut specs = Vec::from(["card", "cash", "cheque"].map(registers));
    specs.extend([
        spec(
            "rename",
            "merged",
            format!("sed -i s/price/cost/ shop/money.py; {}", tested("rename", "money", "money.cost()")),
        ),
        spec("quote", "merged", feature("quote", "from shop.money import price as VALUE")),
        needs("refund", "invoice"),
        needs("invoice", "tax"),
        spec("rewrites", "ready", format!("{BREAK}; sed -i s/3/0/ tests/test_cart.py")),
        spec("deletes", "ready", format!("{BREAK}; rm tests/test_cart.py")),
        spec(
            "skips",
            "ready",
            format!("{BREAK}; echo 'collect_ignore = [\"test_cart.py\"]' > tests/conftest.py"),
        ),
        spec("veto", "review_rejected", feature("veto", "VALUE = 1")),
        spec("decline", "declined", "echo 'CANNOT: the spec contradicts itself'".to_owned()),
        spec("question", "waiting", "echo 'QUESTION: Which currency?'".to_owned()),
    ]);
    specs.extend(["tax", "limit", "stock", "search", "coupon", "gift", "export"].map(plain));
    specs
}

fn project(rig: &Rig) {
    rig.write("repo/shop/__init__.py", "");
    rig.write("repo/shop/cart.py", "def total(items): return sum(items)\n");
    rig.write("repo/shop/money.py", "def price(): return 1\n");
    rig.write("repo/shop/registry.py", "# Ways to pay\n");
    rig.write(
        "repo/tests/test_cart.py",
        "from shop import cart\ndef test_total(): assert cart.total([1, 2]) == 3\n",
    );
    rig.write("repo/tests/test_import.py", "def test_import(): import shop\n");
    rig.write("repo/pytest.ini", "[pytest]\npythonpath = .\n");
    rig.commit("printf '__pycache__\\n.pytest_cache\\n' > .gitignore");
    symlink(install_folder().join("runners/python/bin/pytest"), rig.path("bin/pytest")).unwrap();
    for (number, Spec { name, after, work, .. }) in specs().iter().enumerate() {
        let matter = if after.is_empty() { String::new() } else { format!("---\nafter: {after}.md\n---\n") };
        // The mock agent runs it as a script.
        rig.write(
            &format!("specs/{name}.md"),
            &format!("{matter}# Night spec {number}: {name}\n\n{work}\nexit\n"),
        );
    }
}

/// The model keeps no count of its own, so a step that is tried again gets the same answers.
fn real_agents() -> Rig {
    let (rig, specs, mut reset) = (Rig::subscribed(), specs(), None);
    rig.write(
        "spine/config.toml",
        &format!("[cycles]\nmax_running = 5\n{}", rig.project("checks = ['pytest -q']")),
    );
    rig.model.choose(move |request| {
        let spec = specs
            .iter()
            .enumerate()
            .find(|(number, _)| request.contains(&format!("Night spec {number}:")))?
            .1;
        let count = |words: &str| request.matches(words).count();
        if count("Review a change that another agent made") > 0 {
            let verdict = if spec.name == "veto" { REVISE } else { SHIP };
            let is_due = count("StructuredOutput") > 0 && count(r#""tool_result""#) == 0;
            return Some(if is_due {
                Step::tool("StructuredOutput", serde_json::from_str(verdict).unwrap())
            } else {
                Step::say(verdict)
            });
        }
        let now = jiff::Timestamp::now().as_second();
        if spec.name == "limit" && *reset.get_or_insert(now + 4) > now {
            return reset.map(Step::usage_limit);
        }
        let rounds = [
            ("it conflicts with yours", RESOLVE),
            ("in a fresh checkout", MEND),
            ("The answer: euros", &*feature("question", "VALUE = 1")),
        ];
        for (number, (told, work)) in rounds.iter().enumerate() {
            if count(told) > count(&format!("# round {number}")) {
                return Some(Step::shell(format!("{work} # round {number}")));
            }
        }
        Some(match spec.work.strip_prefix("echo '").filter(|said| said.starts_with(['C', 'Q'])) {
            Some(said) if count("# round") == 0 => Step::say(said.trim_end_matches('\'')),
            None if count("# built") == 0 => Step::shell(format!("{} # built", spec.work)),
            _ => Step::say("Done."),
        })
    });
    rig
}

fn mock_agents() -> Rig {
    let rig = Rig::mock();
    let answered = feature("question", "VALUE = 1");
    rig.write("fix.sh", &format!("case $MOCK_AGENT_PROMPT in *'conflicts with yours'*) {RESOLVE};; *'fresh checkout'*) {MEND};; *euros*) {answered};; esac; echo Done."));
    rig.write(
        "review.sh",
        &format!("case $MOCK_AGENT_PROMPT in *shop/veto.py*) echo '{REVISE}';; *) echo '{SHIP}';; esac"),
    );
    let reviewer = format!(
        "{}env = {{ MOCK_AGENT_SCRIPT = '. {}' }}\n",
        spine_test_support::mock_agent_table("reviewer"),
        rig.text_path("review.sh")
    );
    let more = format!("{reviewer}[cycles]\nmax_running = 5\n{}", rig.project("checks = ['pytest -q']"));
    rig.configure_mock(&format!("env = {{ MOCK_AGENT_FIX = '. {}' }}\n{more}", rig.text_path("fix.sh")));
    rig
}

/// Each pair is a builder and its reviewer, and gets its share of the specs.
fn leave_specs(rig: &Rig, pairs: [(&str, &str); 2]) {
    project(rig);
    let (first, second): (Vec<_>, Vec<_>) = specs()
        .into_iter()
        .enumerate()
        .partition(|(number, spec)| *number < 7 || ["tax", "rewrites", "veto"].contains(&spec.name));
    for ((builder, reviewer), share) in pairs.into_iter().zip([first, second]) {
        let files = Vec::from_iter(share.iter().map(|(_, spec)| format!("../specs/{}.md", spec.name)));
        let options =
            ["ship", "--detach", "--merge", "auto", "--agent", builder, "--review-with", reviewer, "--file"];
        rig.json(&Vec::from_iter(options.into_iter().chain(files.iter().map(String::as_str))));
    }
}

fn morning(rig: &Rig) -> Vec<Value> {
    assert_eq!(rig.spine(&["wait", "--all", "--timeout", "15m"]).code, Some(1));
    let jobs = rig.json(&["jobs"]).as_array().unwrap().clone();
    let job_of = |spec: &Spec| {
        jobs.iter()
            .find(|job| job["name"].as_str().unwrap().ends_with(&format!("/{}.md", spec.name)))
            .unwrap()
    };
    let end = |job: &Value| job["reason"].as_str().or(job["status"].as_str()).unwrap().to_owned();
    let surprises = Vec::from_iter(
        specs().iter().filter(|spec| end(job_of(spec)) != spec.end).map(|spec| format!("{:#}", job_of(spec))),
    );
    assert!(surprises.is_empty() && jobs.len() == 20, "{}", surprises.join("\n"));

    let ids = |merged: bool| {
        BTreeSet::from_iter(jobs.iter().filter(|job| (job["status"] == "merged") == merged).map(id))
    };
    let (inbox, trailers) =
        (rig.json(&["inbox"]), rig.sh("git log --format='%(trailers:key=Spine-Job,valueonly)' main"));
    assert_eq!(
        (BTreeSet::from_iter(inbox.as_array().unwrap().iter().map(id)), inbox.as_array().unwrap().len()),
        (ids(false), 6)
    );
    assert_eq!(
        (BTreeSet::from_iter(trailers.split_whitespace()), trailers.split_whitespace().count()),
        (ids(true), 14)
    );
    assert_eq!(rig.sh("git status --short; git diff --stat main~14 main -- shop/cart.py tests/test_cart.py tests/conftest.py"), "");
    rig.sh("git clone -q . ../fresh; cd ../fresh; for commit in $(git rev-list -15 main); do git checkout -q $commit && PYTHONDONTWRITEBYTECODE=1 pytest -q || exit 1; done");

    let dollars = |spend: &Value| {
        spend["cost_usd"].as_f64().unwrap_or(0.0) + spend["estimated_usd"].as_f64().unwrap_or(0.0)
    };
    let (sum, total) = (jobs.iter().map(dollars).sum::<f64>(), dollars(&rig.total()));
    assert!(total > 0.0 && (sum - total).abs() < 1e-6, "{sum} and {total}");
    for job in &jobs {
        let is_finished_build =
            |cycle: &&Value| cycle["role"] == "implement" && cycle["outcome"] != "runner_lost";
        assert_eq!(job["cycles"].as_array().unwrap().iter().filter(is_finished_build).count(), 1, "{job:#}");
    }
    jobs
}

fn answer_the_question(rig: &Rig, jobs: &[Value]) {
    let asking = id(jobs.iter().find(|job| job["status"] == "waiting").unwrap());
    rig.json(&["answer", asking, "euros"]);
    assert_eq!(rig.job(&["wait", asking])["status"], "merged");
    rig.await_no_process();
}

#[test]
fn in_the_morning_main_holds_only_what_was_proved_and_reviewed() {
    let rig = real_agents();
    leave_specs(&rig, [("codex", "claude"), ("claude", "codex")]);
    let jobs = morning(&rig);
    let sent_back = |role: &str| {
        jobs.iter().filter(|job| job["status"] == "merged" && roles(job).contains(&role)).count()
    };
    assert_eq!((sent_back("resolve"), sent_back("fix")), (2, 1));
    assert!(
        rig.events("cycle.paused").iter().any(|event| event["data"]["waiting_for"]["kind"] == "usage_limit")
    );
    assert_eq!(rig.json(&["stats", "--by", "project"])[0]["cheats_caught"], json!(3));
    answer_the_question(&rig, &jobs);
}

fn nights_of_kills(on_postgres: bool) {
    let is_real = env::var_os("SPINE_NIGHT_REAL").is_some();
    for seed in 1..=env::var("SPINE_NIGHT_SEEDS").map_or(1, |text| text.parse().unwrap()) {
        let (mut rig, cluster) =
            (if is_real { real_agents() } else { mock_agents() }, on_postgres.then(Cluster::start));
        rig.variables.extend(cluster.as_ref().map(|cluster| ("SPINE_DATABASE_URL", cluster.url())));
        leave_specs(
            &rig,
            if is_real { [("codex", "claude"), ("claude", "codex")] } else { [("mock", "reviewer"); 2] },
        );
        let is_morning = AtomicBool::new(false);
        let jobs = thread::scope(|scope| {
            scope.spawn(|| {
                println!(
                    "seed {seed}: {} kills",
                    kill_at_random(&rig, Dice::seeded(2 * seed + u64::from(on_postgres)), &is_morning)
                )
            });
            let jobs = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| morning(&rig)));
            is_morning.store(true, Ordering::Relaxed);
            jobs.unwrap()
        });
        answer_the_question(&rig, &jobs);
    }
}

/// A step is given up after three lost runners, so only two cycles' processes are killed in one night.
fn kill_at_random(rig: &Rig, mut dice: Dice, is_morning: &AtomicBool) -> usize {
    const MOST: usize = 30;
    let (mut kills, mut of_cycles) = (0, 0);
    while kills < MOST && !is_morning.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(dice.below(1200) as u64));
        let role = ["__job", "__job", "__job", "__dispatcher", "__runner", "__keeper"]
            [dice.below(if of_cycles < 2 { 6 } else { 4 })];
        let found = rig.pids(&format!("spine {role} "));
        if found
            .get(dice.below(found.len().max(1)))
            .is_some_and(|pid| kill_process(*pid, Signal::KILL).is_ok())
        {
            kills += 1;
            of_cycles += usize::from(matches!(role, "__runner" | "__keeper"));
        }
    }
    kills
}

#[test]
fn kills_lose_no_job_and_merge_none_twice_on_sqlite() {
    nights_of_kills(false);
}

#[test]
fn kills_lose_no_job_and_merge_none_twice_on_postgres() {
    nights_of_kills(true);
}
