//! Whatever state the user's repository is in, and whatever the agent does there, nobody's work is lost, only the agent's
//! is committed, and a verified commit passes its check in a fresh clone.

use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use spine_test_support::{Rig, warnings};

/// `F` is a tracked file of 30 lines, and `M` a mark that is found nowhere else.
const USER: &[&str] = &[
    "sed -i '2a M' F",
    "sed -i '2a M' F; git add F",
    "sed -i '2a M' F; git add F; sed -i '4a M+' F",
    "git update-index --skip-worktree F; sed -i '2a M' F",
    "git update-index --assume-unchanged F; sed -i '2a M' F",
    "git update-index --skip-worktree F",
    "echo M > F.new",
    "echo M > F.new; git add F.new",
    "echo M > F.new; git add -N F.new",
    "echo M > F.ignored",
    "echo M >> lib/README.md",
    "echo M > lib/untracked",
];
const AGENT: &[&str] = &[
    "echo M >> F",
    "sed -i '2a M' F",
    "echo M > F.made",
    "echo M >> F.new",
    "mv F F.moved; echo M >> F.moved",
    "cp F F.copy; echo M >> F.copy",
    "mv F.new F.taken",
    "echo M >> F.ignored",
    "echo M > lib/made",
    "git init -q inner; echo hidden > inner/.gitignore; echo M > inner/hidden; echo M+ > inner/shown",
    "chmod +x F",
];
const FILES: &[&str] = &["a", "b", "dir/c"];

fn script(who: &str, steps: &[(&str, &str)]) -> String {
    let step = |(number, (step, file)): (usize, &(&str, &str))| {
        step.replace("READM", "@")
            .replace('F', file)
            .replace('M', &format!("{who}-{number}"))
            .replace('@', "READM")
    };
    Vec::from_iter(steps.iter().enumerate().map(step)).join("\n") + "\ntrue"
}

/// Every mark, with its file.
fn marks(rig: &Rig, command: &str) -> BTreeSet<String> {
    rig.sh(&format!("{command} || true")).lines().map(str::to_owned).collect()
}

const ON_DISK: &str = "grep -rE --exclude-dir=.git '^(user|agent)-' .";

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(16), failure_persistence: None, max_shrink_iters: 30, ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_lost_or_committed_unasked_and_verified_means_that_a_clone_passes(
        user in vec((select(USER), select(FILES)), 0..4),
        agent in vec((select(AGENT), select(FILES)), 1..4),
        needed in prop_oneof![3 => Just("agent-0"), 1 => Just("agent-1"), 1 => Just("user-0")],
    ) {
        let rig = Rig::mock();
        rig.commit("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; mkdir dir
                    for name in a b dir/c; do seq 30 | sed \"s|^|$name |\" > $name; done; echo '*.ignored' > .gitignore");
        rig.sh(&script("user", &user));
        let users_index = || (marks(&rig, "git grep --cached '^user-'"), marks(&rig, "git ls-files -v | grep -v ^H"));
        let (staged, flags) = users_index();
        // The agent's last act is to note what is on disk, which Spine must leave as it is.
        let work = format!("{}; {ON_DISK} > ../left", script("agent", &agent));
        let (check, ignored_by_user) = (format!("grep -rq --exclude-dir=.git ^{needed} ."), rig.sh(&format!("grep -rl --include='*.ignored' ^{needed} . || true")));
        let receipt = rig.run_task(&work, &["--commit", "--check", &check]);
        let warned = warnings(&receipt);

        prop_assert!(receipt["status"] == "completed" || receipt["reason"] == "check_failed", "{receipt}");
        prop_assert_eq!(marks(&rig, ON_DISK), marks(&rig, "cat ../left"));
        prop_assert_eq!(marks(&rig, "git grep -e '^user-' HEAD"), BTreeSet::new(), "{}", receipt);
        prop_assert_eq!(marks(&rig, "git ls-tree -r --name-only HEAD | grep -E 'ignored|hidden'"), BTreeSet::new());
        let still_tracked = marks(&rig, "git ls-files");
        let flags = flags.into_iter().filter(|flag| still_tracked.contains(&flag[2..])).collect();
        prop_assert_eq!(users_index(), (staged, flags));
        if receipt["status"] == "completed" {
            let committed = marks(&rig, "git grep -e '^agent-' HEAD | cut -d: -f2-");
            for mark in marks(&rig, "grep :agent- ../left | grep -vE 'ignored|hidden' | cut -c3-") {
                let file = mark.split(':').next().unwrap();
                let is_named = warned.contains(&format!("`{file}`")) || (file.starts_with("lib/") && warned.contains("lib/"));
                prop_assert!(committed.contains(&mark) || is_named, "{mark} in {receipt}");
            }
        }
        // The user's ignored files are the project's environment, as a `.env` is.
        if receipt["verified"] == true && !warned.contains("ignored files") && ignored_by_user.is_empty() {
            prop_assert_eq!(receipt["checked_tree"].as_str().unwrap(), rig.sh("git rev-parse 'HEAD^{tree}'").trim().to_owned());
            rig.sh(&format!("git -c protocol.file.allow=always clone -q --recurse-submodules . ../clone; cd ../clone; {check}"));
        }
    }
}
