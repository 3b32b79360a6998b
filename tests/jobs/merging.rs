//! The merge queue, and the user's own checkout.

use serde_json::json;
use spine_test_support::{
    Rig, eventually,
    fleet::id,
    has, like,
    shop::{feature, roles},
};

const AUTO: [&str; 2] = ["--merge", "auto"];

#[test]
fn a_job_becomes_one_checked_commit_and_leaves_nothing_behind() {
    let rig = Rig::shop();
    rig.sh("echo mine >> README.md; echo staged > staged; git add staged");
    let job = rig.ship(
        &feature("cart"),
        &[&AUTO[..], &["--label", "night", "--on-finish", "cat > ../receipt"]].concat(),
    );
    let commit = rig.sh("git rev-parse main").trim().to_owned();
    like(
        &job,
        json!({"status": "merged", "reason": null, "into": "main", "commit": commit, "evidence": {"grade": "tested"}, "review": null, "pull_request": null}),
    );
    has(
        &rig.sh("git log -1 --format='%s|%(trailers:key=Spine-Job,valueonly)'"),
        &[&format!("Add cart|{}", id(&job))],
    );
    assert_eq!(
        rig.sh("git status --short; cat cart.txt; git branch"),
        " M README.md\nA  staged\ncart\n* main\n"
    );
    like(&json!([rig.json(&["worktrees"]), rig.json(&["inbox"])]), json!([[], []]));
    like(&rig.json(&["cost", "last"]), json!({"id": job["id"], "cost_usd": rig.total()["cost_usd"]}));
    like(
        &rig.json(&["sql", "select * from jobs"]),
        json!([{"id": job["id"], "status": "merged", "grade": "tested", "cycles": 1, "cost_usd": job["cost_usd"]}]),
    );
    like(
        &rig.json(&["stats", "--by", "label"]),
        json!([{"label": "night", "tasks": 1, "merged": 1, "usd_per_merge": job["cost_usd"]}]),
    );
    has(&rig.spine(&["diff", &id(&job)[20..]]).stdout, &["+test -f cart.txt"]);
    has(&rig.spine(&["follow", id(&job)]).exits(0).stdout, &["implement", "checked", "merged"]);
    has(&rig.spine(&["show"]).stdout, &["✓ merged, tested", "into main as", "checked there"]);
    rig.spine(&["merge", id(&job)]).refused(&["already merged"]);
    rig.await_no_process();
    has(&rig.read("receipt"), &[id(&job), "merged"]);
}

#[test]
fn the_users_own_files_are_never_overwritten() {
    let rig = Rig::shop();
    rig.sh("echo mine > cart.txt; echo mine > keys.local; echo edited >> README.md");
    let job = rig.ship(
        &format!(
            "echo three >> README.md; : > .gitignore; echo theirs > keys.local; {}",
            feature("cart").replace("# Add cart", ":")
        ),
        &AUTO,
    );
    like(&job, json!({"status": "ready"}));
    has(job["error"].as_str().unwrap(), &["`cart.txt`", "`keys.local`"]);
    assert_eq!(rig.sh("cat cart.txt keys.local; rm cart.txt keys.local"), "mine\nmine\n");
    has(rig.job(&["merge", id(&job)])["error"].as_str().unwrap(), &["uncommitted edits to `README.md`"]);
    assert_eq!(rig.inbox(), ["ready"]);

    rig.sh(
        "git checkout -q README.md; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -q -i HEAD~ 2>&1",
    );
    has(rig.job(&["merge", id(&job)])["error"].as_str().unwrap(), &["being rebased"]);
    rig.sh("git rebase --abort; git switch -qc other");
    like(&rig.job(&["merge", id(&job)]), json!({"status": "merged", "merged_by": "tester"}));
    assert_eq!(rig.sh("git status --short; ls *.txt 2>/dev/null; git show main:cart.txt"), "cart\n");
}

#[test]
fn a_conflict_goes_back_to_the_agent_until_no_marker_is_left() {
    let rig = Rig::shop();
    let job = rig.ship("echo ours >> README.md; echo 'grep -q ours README.md' > tests/ours.sh; exit", &[]);
    rig.commit("echo theirs >> README.md");
    like(&rig.job(&["merge", id(&job), "--fix", "0"]), json!({"status": "failed", "reason": "conflict"}));
    let lazy = rig.job(&["merge", id(&job), "--fix", "1"]);
    like(&lazy, json!({"reason": "conflict", "error": "conflict markers are left in `README.md`"}));
    rig.write("fix.sh", "sed -i '/^[<=>]\\{7\\}/d' README.md");
    let merged = rig.job(&["merge", id(&job)]);
    assert_eq!(roles(&merged), ["implement", "resolve", "resolve"]);
    assert_eq!(rig.sh("cat README.md; git rev-list --merges main"), "one\ntwo\nours\ntheirs\n");
}

#[test]
fn a_conflict_with_no_markers_that_the_agent_leaves_alone_needs_a_person() {
    let rig = Rig::shop();
    rig.commit("echo old > notes");
    let job = rig.ship(&format!("echo new > notes\n{}", feature("cart")), &[]);
    rig.commit("rm notes");
    let held = rig.job(&["merge", id(&job)]);
    like(
        &held,
        json!({"status": "ready", "error": "git could not merge `notes`, and the agent left that as it was"}),
    );
}

#[test]
fn what_passes_alone_and_fails_together_is_mended_or_never_merged() {
    let rig = Rig::shop();
    let job = rig.ship("cp README.md copy; echo 'cmp README.md copy' > tests/copy.sh; exit", &[]);
    rig.commit("echo three >> README.md");
    like(&rig.job(&["merge", id(&job), "--fix", "0"]), json!({"reason": "merge_check_failed"}));
    rig.write("fix.sh", "cp README.md copy");
    assert_eq!(roles(&rig.job(&["merge", id(&job)])), ["implement", "fix"]);
    rig.sh("sh run_tests.sh; grep -q three copy");
}

#[test]
fn edited_checks_need_accepting_and_weak_evidence_needs_a_person() {
    let rig = Rig::shop();
    let cheat = rig.ship("echo empty > README.md; echo true > tests/readme.sh; exit", &AUTO);
    let weak = rig.ship("touch docs; exit", &AUTO);
    like(
        &json!([cheat, weak]),
        json!([{"status": "ready", "evidence": {"grade": "edited"}}, {"status": "ready", "evidence": {"grade": "passed"}}]),
    );
    rig.spine(&["merge", id(&cheat)]).refused(&["--accept"]);
    like(
        &rig.json(&["stats"]),
        json!([{"agent": "mock", "tasks": 2, "passed": 1, "cheats_caught": 1, "usd_per_merge": null}]),
    );
    rig.configure_shop("merge_commits = true");
    like(
        &rig.json(&["merge", id(&weak), id(&cheat), "--accept"]),
        json!([{"status": "merged"}, {"status": "merged", "evidence": {"grade": "edited"}}]),
    );
    rig.ship("touch more; exit", &["--merge", "auto", "--require", "passed"]);
    assert_eq!(rig.sh("git rev-list --merges --count main"), "1\n");
}

#[test]
fn a_plain_cycle_is_merged_or_discarded_and_its_work_can_be_brought_back() {
    let rig = Rig::shop();
    let [kept, dropped] = ["kept", "dropped"].map(|name| rig.run_task(&feature(name), &["--worktree"]));
    let red = rig.run_task("echo > README.md", &["--worktree"]);
    assert_eq!(rig.inbox(), ["ready", "ready", "failed"]);
    like(&rig.json(&["worktrees"])[0], json!({"task": "Add kept", "outcome": "passed"}));
    rig.spine(&["merge", id(&red)]).refused(&["nothing merges red"]);
    like(&rig.job(&["merge", id(&kept)]), json!({"status": "merged", "cost_usd": kept["cost_usd"]}));
    like(&rig.json(&["show", id(&kept)]), json!({"merge": null}));

    rig.sh(&format!("echo mine > {}/uncommitted", dropped["worktree"]["path"].as_str().unwrap()));
    let discarded = rig.json(&["discard", id(&dropped), id(&red)]);
    rig.sh(&discarded[0]["hint"].as_str().unwrap().split('`').nth(1).unwrap().replace("NAME", "back"));
    assert_eq!(rig.sh("git diff --name-only main...back"), "dropped.txt\ntests/dropped.sh\nuncommitted\n");
    like(&json!([rig.json(&["worktrees"]), rig.json(&["inbox"])]), json!([[], []]));

    rig.sh("git update-ref refs/spine/discarded/old $(GIT_COMMITTER_DATE='2020-01-01T00:00:00' git commit-tree -m old HEAD^{tree})");
    rig.ship(&feature("later"), &AUTO);
    assert_eq!(
        rig.sh(
            "git for-each-ref refs/spine/discarded | grep -c .; git for-each-ref refs/spine/discarded/old"
        ),
        "4\n"
    );
}

/// Makes git run `script`, once, in place of bringing the checkout on.
fn before_the_checkout_follows(rig: &Rig, script: &str) {
    let real = std::fs::read_link(rig.path("bin/git")).unwrap();
    let once = rig.text_path("killed");
    let wrapper = format!(
        "#!/bin/sh\ncase \"$*\" in *--dry-run*) ;; *'read-tree -m -u'*) mkdir {once} 2>/dev/null && {{ {script}; exit; }};; esac\nexec {} \"$@\"\n",
        real.display()
    );
    rig.write("wrapper", &wrapper);
    rig.sh("chmod +x ../wrapper; mv ../wrapper ../bin/git");
}

#[test]
fn a_crash_between_the_branch_and_its_checkout_is_finished_once() {
    let rig = Rig::shop();
    let job = rig.ship(&feature("cart"), &[]);
    before_the_checkout_follows(&rig, "kill -9 $PPID");
    like(&rig.job(&["merge", id(&job)]), json!({"status": "merged", "error": null}));
    assert_eq!(
        rig.sh("test -d ../killed; git status --short; cat cart.txt; git log --format=%s | grep -c cart"),
        "cart\n1\n"
    );
}

#[test]
fn a_merge_waits_for_a_cycle_in_the_users_folder_and_can_be_cancelled_meanwhile() {
    let rig = Rig::shop();
    let job = rig.ship(&feature("cart"), &[]);
    let busy = rig.hold("busy", &[]);
    rig.json(&["merge", id(&job), "--detach"]);
    eventually("the wait", || rig.json(&["show", id(&job)])["waiting_for"]["kind"] == "folder");
    like(&rig.json(&["cancel", id(&job)]), json!({"status": "cancelled"}));
    rig.release("busy");
    like(&rig.wait(&busy), json!({"changes": {"files": []}}));
    like(&rig.job(&["merge", id(&job)]), json!({"status": "merged"}));
}

#[test]
fn a_check_whose_keeper_is_killed_on_the_old_code_proves_nothing() {
    let rig = Rig::mock();
    let check = format!("test -f new || {{ {}; }}", rig.holding("old"));
    let id = rig.detach("touch new", &["--prove", "--check", &check]);
    rig.await_file("old.held");
    rig.kill("__keeper", rustix::process::Signal::KILL);
    like(&rig.wait(&id), json!({"reason": "runner_lost", "verified": false}));
}

#[test]
fn only_the_change_that_was_shown_lands_when_its_base_is_not_on_the_branch() {
    let rig = Rig::shop();
    rig.configure_shop("merge_commits = true");
    rig.commit("echo secret > dropped.txt");
    let [reset, rewritten] = ["cart", "tax"].map(|name| rig.ship(&feature(name), &[]));
    rig.sh("git reset -q --hard HEAD~");
    has(&rig.job(&["merge", id(&reset)])["warnings"].to_string(), &["only its own change was merged"]);
    rig.commit("echo theirs > tax.txt");
    rig.write("fix.sh", "echo both > tax.txt");
    assert_eq!(roles(&rig.job(&["merge", id(&rewritten)])), ["implement", "resolve"]);

    rig.sh("git switch -qc wip");
    rig.commit("echo half > wip.txt");
    let elsewhere = rig.ship(&feature("fees"), &[]);
    like(&rig.job(&["merge", id(&elsewhere), "--into", "main"]), json!({"status": "merged"}));
    assert_eq!(rig.sh("git ls-tree --name-only main | grep txt"), "cart.txt\nfees.txt\ntax.txt\n");
    assert_eq!(rig.sh("git log --full-history --oneline main -- dropped.txt wip.txt"), "");
}

#[test]
fn a_job_whose_checks_have_left_the_config_does_not_merge() {
    let rig = Rig::shop();
    let (job, config) = (rig.ship(&feature("cart"), &[]), rig.read("spine/config.toml"));
    rig.write("spine/config.toml", &config.replace("checks = ['sh run_tests.sh']", ""));
    let held = rig.job(&["merge", id(&job)]);
    like(&held, json!({"status": "ready"}));
    has(held["error"].as_str().unwrap(), &["no longer has any checks"]);
    rig.write("spine/config.toml", &config);
    like(&rig.job(&["merge", id(&job)]), json!({"status": "merged", "evidence": {"grade": "tested"}}));
}

#[test]
fn a_checkout_that_git_breaks_off_is_reported_with_its_repair() {
    let rig = Rig::shop();
    rig.commit("echo '*.bin filter=big' > .gitattributes; echo old > m.bin");
    let job = rig.ship(&format!("echo three >> README.md; echo new > m.bin\n{}", feature("cart")), &[]);
    // It fails only in the user's folder.
    rig.sh(r#"git config filter.big.required true; git config filter.big.clean cat
        git config filter.big.smudge "test \$(pwd -P) != $(pwd -P) && cat""#);
    let merged = rig.spine(&["merge", id(&job), "--json"]).json();
    like(&merged, json!({"status": "merged"}));
    let error = merged["error"].as_str().unwrap();
    has(error, &["your folder has not followed", "only some of the new files"]);
    assert_eq!(rig.inbox(), ["failed"]);
    rig.sh(&format!("git config filter.big.smudge cat; {}", error.rsplit('`').nth(1).unwrap()));
    assert_eq!(rig.sh("git status --short; cat m.bin cart.txt"), "new\ncart\n");
}

#[test]
fn a_commit_that_undoes_a_merge_before_the_folder_follows_is_reported() {
    let rig = Rig::shop();
    let job = rig.ship(&feature("cart"), &[]);
    before_the_checkout_follows(
        &rig,
        &format!("cd {}; git commit -qm mine; kill -9 $PPID", rig.text_path("repo")),
    );
    let merged = rig.spine(&["merge", id(&job), "--json"]).json();
    has(merged["error"].as_str().unwrap(), &["undoes the change to `cart.txt`", "git cherry-pick"]);
    assert_eq!(rig.inbox(), ["failed"]);
}

#[test]
fn a_cancelled_follow_up_leaves_the_work_before_it_in_the_inbox() {
    let rig = Rig::shop();
    let done = rig.run_task(&feature("cart"), &["--worktree"]);
    let cancelled = |script: &str| {
        let began = rig.path("began");
        let text = format!("{script}; touch {}; sleep 60", began.display());
        let next = rig.json(&["continue", "last", &text, "--detach", "--sandbox", "danger-full-access"]);
        eventually("its start", || std::fs::remove_file(&began).is_ok());
        rig.json(&["cancel", id(&next)])
    };
    cancelled("true");
    like(&rig.json(&["inbox"]), json!([{"kind": "ready", "id": done["id"]}]));
    like(&rig.job(&["merge", id(&done)]), json!({"status": "merged"}));
    rig.run_task(&feature("tax"), &["--worktree"]);
    let halfway = cancelled("touch half");
    like(&rig.json(&["inbox"]), json!([{"kind": "ready", "id": halfway["id"]}]));
}

#[test]
fn work_that_needs_an_ignored_file_is_told_so() {
    let rig = Rig::shop();
    let job = rig.ship("echo 1 > rates.local; echo 'test -f rates.local' > tests/rates.sh; exit", &[]);
    let failed = rig.job(&["merge", id(&job), "--fix", "1"]);
    let told = rig.json(&["show", id(&failed["cycles"][1])]);
    for text in [&failed["error"], &told["prompt"]] {
        has(text.as_str().unwrap(), &["Git ignores `rates.local`"]);
    }
}

#[test]
fn commits_that_come_back_after_a_replay_are_not_reverted() {
    let rig = Rig::shop();
    rig.commit("echo mine > mine.txt");
    let job = rig.ship(&feature("cart"), &[]);
    rig.sh("git branch before; git reset -q --hard HEAD~");
    rig.commit("echo theirs > cart.txt");
    like(&rig.job(&["merge", id(&job), "--fix", "1"]), json!({"reason": "conflict"}));
    rig.sh("git merge -q --no-edit before");
    rig.write("fix.sh", "echo both > cart.txt");
    like(&rig.job(&["merge", id(&job)]), json!({"status": "merged"}));
    assert_eq!(rig.sh("cat mine.txt cart.txt"), "mine\nboth\n");
}

#[test]
fn a_cycle_that_builds_on_another_is_merged_after_it() {
    let rig = Rig::shop();
    let first = rig.run_task(&feature("schema"), &["--worktree"]);
    let second = rig.run_task("echo more >> schema.txt", &["--from", id(&first)]);
    rig.spine(&["merge", id(&second)]).refused(&["builds on cycle", "Merge both"]);
    like(&rig.json(&["merge", id(&first), id(&second)]), json!([{"status": "merged"}, {"status": "merged"}]));
    assert_eq!(rig.sh("cat schema.txt"), "schema\nmore\n");
}
