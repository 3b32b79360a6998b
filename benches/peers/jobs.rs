//! Spine's time for each merged job, beside the same steps scripted with git and `codex exec`. The model answers at once.

use std::{os::unix::fs::symlink, path::Path};

use spine_mock_model::Step;
use spine_test_support::{Rig, install_folder, shop::SHIP, timing::seconds};

use crate::{Table, table::figure};

/// Build and prove; review in a fresh worktree; merge in another and prove there; and move the branch.
const SCRIPT: &str = r#"
set -e
for spec in ../specs/*.md; do
  git worktree add -q -b job ../build main
  (cd ../build; codex exec -s workspace-write - < $spec; git add -A; prove $(git write-tree); git commit -qm job)
  git worktree add -q --detach ../review job
  (cd ../review; { echo 'Review a change that another agent made'; cat $spec; git diff main job; } | codex exec -s read-only - | grep -q ship)
  git worktree add -q --detach ../merge main
  (cd ../merge; git merge -q --squash job; prove job; git commit -qm merged)
  git merge -q --ff-only $(git -C ../merge rev-parse HEAD)
  for folder in build review merge; do git worktree remove --force ../$folder; done
  git branch -qD job
done >/dev/null 2>&1
"#;

/// The runs by which Spine grades such a change: the check, the original tests, the new tests on the old code, and the check
/// again. They run what the agent wrote, so they too are sandboxed.
const AS_SPINE_DOES: &str = r#"
check() { $sandbox pytest -q --junitxml=.pytest_cache/report.xml; }
without() { git checkout -q HEAD -- $1; check && passed=yes || passed=no; git checkout -q $2 -- $1; }
prove() { check; without tests $1; test $passed = yes; without shop $1; test $passed = no; check; }
"#;
const SANDBOX: &str = "sandbox='codex sandbox -c sandbox_mode=workspace-write --'";
/// Half of those runs. They would miss a weakened test, and a flaky one.
const HASTILY: &str =
    "prove() { pytest -q; git checkout -q HEAD -- shop; pytest -q && exit 1; git checkout -q $1 -- shop; }";

/// Each job rewrites one module and adds to one test file, so the checks grow by one small test a job.
fn project(jobs: usize) -> Rig {
    let rig = Rig::new();
    rig.write("repo/pytest.ini", "[pytest]\npythonpath = .\n");
    rig.write("repo/shop/stock.py", "ITEMS = 0\n");
    rig.write(
        "repo/tests/test_stock.py",
        "from shop import stock\n\ndef test_start(): assert stock.ITEMS >= 0\n",
    );
    rig.commit("printf '__pycache__\\n.pytest_cache\\n' > .gitignore");
    symlink(install_folder().join("runners/python/bin/pytest"), rig.path("bin/pytest")).unwrap();
    rig.write("spine/config.toml", &rig.project("checks = ['pytest -q']"));
    for number in 0..jobs {
        // One after another, as the script does them.
        let after = number
            .checked_sub(1)
            .map(|earlier| format!("---\nafter: {earlier:04}.md\n---\n"))
            .unwrap_or_default();
        rig.write(&format!("specs/{number:04}.md"), &format!("{after}Stock one more item.\n"));
    }
    let work = r#"n=$(grep -c ^def tests/test_stock.py); echo "ITEMS = $n # $(seq -s '' $n)" > shop/stock.py; echo "def test_$n(): assert stock.ITEMS >= $n" >> tests/test_stock.py # built"#;
    rig.model.choose(move |request| {
        Some(match (request.contains("Review a change"), request.contains("# built")) {
            (true, _) => Step::say(SHIP),
            (false, true) => Step::say("Done."),
            (false, false) => Step::shell(work),
        })
    });
    rig
}

pub fn measure(table: &Table, _: &Path) {
    let jobs = 10 * table.size;
    let each = |script: &str| {
        let rig = project(jobs);
        let (time, _) = seconds(|| rig.sh(script));
        assert_eq!(rig.read("repo/shop/stock.py").split(' ').nth(2), Some(&*jobs.to_string()));
        time / jobs as f64
    };
    let ours = each(&format!(
        "{} ship -q --review-with codex --merge auto --file ../specs/*.md",
        spine_test_support::spine_program()
    ));
    let peer = ("git and `codex exec`", each(&[SANDBOX, AS_SPINE_DOES, SCRIPT].concat()));
    table.compare(&format!("Each of {jobs} merged jobs"), "s", ours, peer, 1.3);
    if table.size == 1 {
        for (how, proof) in
            [("no sandbox for its checks", AS_SPINE_DOES), ("half of their runs, too", HASTILY)]
        {
            table.note(
                &format!("The script with {how}"),
                &format!("{} s", figure(each(&[proof, SCRIPT].concat()))),
            );
        }
    }
}
