//! Snapshots, diffs and commits, against real git.
#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use spine_core::{Approvals, Result, Sandbox, Settings, changes::Commit};
use spine_workspace::Workspace;
use tempfile::TempDir;

const REPOSITORY: &str =
    "git init -q -b main && seq 20 > a && echo b > b && git add . && git commit -qm first";

struct Scene {
    folder: PathBuf,
    root: TempDir,
}

impl Scene {
    fn new(setup: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().canonicalize().unwrap().join("work");
        fs::create_dir(&folder).unwrap();
        let scene = Self { folder, root };
        scene.sh(setup);
        scene
    }

    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn snapshot_in(&self, subfolder: &str) -> Workspace {
        let cwd = self.folder.join(subfolder).canonicalize().unwrap();
        let settings = Settings {
            sandbox: Sandbox::WorkspaceWrite,
            network: false,
            add_dirs: vec![],
            cwd,
            model: None,
            effort: None,
            approvals: Approvals::Deny,
        };
        let scratch = self.root.path().join("scratch");
        fs::create_dir(&scratch).unwrap();
        let mut workspace =
            Workspace::snapshot(&scratch, &settings, &[self.folder.join("own")], &[]).unwrap();
        workspace.keeps_new_files = true;
        workspace
    }
}

fn commit(workspace: &mut Workspace, message: &str) -> Result<Option<Commit>> {
    workspace.commit(&workspace.plan_commit()?, message, true)
}

fn listed(workspace: &mut Workspace) -> Vec<String> {
    workspace
        .changes()
        .unwrap()
        .changes
        .files
        .iter()
        .map(|file| format!("{} {}", file.status, file.path))
        .collect()
}

#[test]
fn placeholders_in_a_shared_folder_stay_until_the_last_cycle_ends() {
    let scene = Scene::new("mkdir one two shared");
    let begin = |name: &str| {
        let (cwd, add_dirs) = (scene.folder.join(name), vec![scene.folder.join("shared")]);
        let (sandbox, approvals) = (Sandbox::WorkspaceWrite, Approvals::Deny);
        let settings =
            Settings { sandbox, network: false, add_dirs, cwd, model: None, effort: None, approvals };
        fs::create_dir(scene.root.path().join(name)).unwrap();
        Workspace::snapshot(&scene.root.path().join(name), &settings, &[], &[".codex", ".mcp.json"]).unwrap()
    };
    let (mut first, mut second) = (begin("one"), begin("two"));
    scene.sh("mkdir one/.codex shared/.codex; touch shared/.mcp.json");
    assert_eq!(first.changes().unwrap().changes.files, []);
    assert_eq!(scene.sh("ls -A one; ls -A shared"), ".codex\n.mcp.json\n");
    drop(first);
    second.changes().unwrap();
    assert_eq!(scene.sh("ls -A shared"), "");
}

#[test]
fn only_the_agents_changes_are_listed() {
    let cases: &[(&str, &str, &str, &[&str])] = &[
        ("echo x >> a; echo y > mine; git add a", ".", "echo z >> b; touch a", &["modified b"]),
        ("echo x >> a; echo y > mine", ".", "git checkout a; rm mine", &["modified a", "deleted mine"]),
        (
            "true",
            ".",
            "mv a 'c d'; chmod +x b; ln -s b link",
            &["deleted a", "modified b", "added c d", "added link"],
        ),
        ("mkdir sub; touch sub/f", "sub", "echo x > sub/f; echo x > b", &["modified b", "modified sub/f"]),
        ("echo out > .gitignore; mkdir out", "out", "touch out/f", &["added f"]),
        ("echo .env > .gitignore; touch .env", ".", "rm .gitignore", &["deleted .gitignore"]),
        ("true", ".", "git init -q inner; touch inner/f", &["added inner/f"]),
        ("head -c 9000000 /dev/zero | tee big > same", ".", "echo x >> big", &["modified big"]),
        ("true", ".", "head -c 9000000 /dev/zero > big; mkfifo pipe", &["added big"]),
        ("true", ".", r"touch $(printf 'caf\351') -- -rf", &["added -rf", "added caf\u{fffd}"]),
        (
            "git checkout -qb other; echo 1 > b; git commit -qam 1; git checkout -q main; echo 2 > b; git commit -qam 2; ! git merge other",
            ".",
            "echo 3 > b",
            &["modified b"],
        ),
        (
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib",
            ".",
            "echo x >> lib/a",
            &["modified lib/a"],
        ),
        (
            "git update-index --assume-unchanged a; git update-index --skip-worktree b",
            ".",
            "echo x | tee -a a b",
            &["modified a", "modified b"],
        ),
        ("true", ".", "mkdir own; touch own/log", &[]),
        ("rm -rf .git; git init -q", ".", "rm a", &["deleted a"]),
        ("rm -rf .git", ".", "git init -q; echo x >> a", &["modified a"]),
    ];
    for (setup, cwd, work, expected) in cases {
        let scene = Scene::new(&format!("{REPOSITORY}; {setup}"));
        let mut workspace = scene.snapshot_in(cwd);
        scene.sh(work);
        assert_eq!(listed(&mut workspace), *expected, "{setup}; {work}");
    }
}

#[test]
fn the_users_repository_is_not_written_to_and_no_hook_runs() {
    let hook = "printf '#!/bin/sh\ntouch hook-ran\n' > .git/hooks/post-index-change; chmod +x .git/hooks/*";
    let scene = Scene::new(&format!("{REPOSITORY}; echo x >> a; echo '*.log' > .gitignore; {hook}"));
    let fingerprint = || scene.sh("find .git -type f | sort | xargs cksum");
    let before = fingerprint();
    let mut workspace = scene.snapshot_in(".");
    scene.sh("echo new > c; touch out.log");
    assert_eq!(
        (listed(&mut workspace), workspace.changes().unwrap().changes.ignored),
        (vec!["added c".into()], vec!["out.log".into()])
    );
    assert_eq!(fingerprint(), before);
}

#[test]
fn a_commit_holds_the_agents_lines_and_none_of_the_users() {
    let scene = Scene::new(&format!(
        "{REPOSITORY}; sed -i.bak 1s/1/user/ a; rm a.bak; echo draft > mine; echo staged > s; git add s"
    ));
    let mut workspace = scene.snapshot_in(".");
    scene.sh("echo agent >> a; echo agent >> mine; rm b; echo new > c; head -c 9000000 /dev/zero > big");
    workspace.changes().unwrap();
    commit(&mut workspace, "Subject\n").unwrap().unwrap();
    assert_eq!(
        scene.sh("git show --format=%s --name-status; git show HEAD:a | sed -n '1p;$p'"),
        "Subject\n\nM\ta\nD\tb\nA\tbig\nA\tc\n1\nagent\n"
    );
    assert_eq!(scene.sh("git fsck --no-dangling; git status --short"), " M a\nA  s\n?? mine\n");
    assert!(workspace.warnings[0].ends_with("`mine`"), "{:?}", workspace.warnings);
}

#[test]
fn a_commit_takes_nothing_of_the_users_and_nothing_that_a_cloned_repository_ignores() {
    let add = "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib";
    let mine = "sed -i '1a mine' a";
    // The user's state, what happens during the cycle, a question afterwards, and its answer.
    let cases = [
        (
            format!("git update-index --skip-worktree a; {mine}"),
            "echo x >> a",
            "git ls-files -v a; git show HEAD:a | sed -n '2p;$p'",
            "S a\n2\nx\n",
        ),
        ("git update-index --assume-unchanged b".into(), "echo x >> b", "git ls-files -v b", "h b\n"),
        (
            "true".into(),
            "echo staged > b; git add b; echo later > b",
            "git show :b HEAD:b",
            "staged\nlater\n",
        ),
        (
            mine.into(),
            "mv a c; echo x >> c",
            "git ls-files; git show HEAD:c | sed -n '2p;$p'; git status -s",
            "b\nc\n2\nx\n M c\n",
        ),
        (mine.into(), "mv a b", "git ls-files; git show HEAD:b | sed -n 2p", "b\n2\n"),
        (mine.into(), "cp a c", "git show HEAD:c | sed -n 2p", "2\n"),
        (format!("{mine}; git add a"), "mv a c; touch d", "git ls-tree --name-only HEAD", "a\nb\nd\n"),
        ("seq 40 60 > draft".into(), "mv draft c; touch d", "git ls-tree --name-only HEAD", "a\nb\nd\n"),
        (
            "echo '*.log' > .git/info/exclude".into(),
            "git clone -q . inner; cd inner; printf '.env\\nnode_modules\\n' > .gitignore; mkdir node_modules; touch .env node_modules/x y.log",
            "git ls-files inner",
            "inner/.gitignore\ninner/a\ninner/b\n",
        ),
        ("git clone -q . users".into(), "touch users/new d", "git ls-files", "a\nb\nd\n"),
        (
            "true".into(),
            add,
            "git ls-tree -r HEAD | cut -c1-6; git status -s",
            "100644\n100644\n100644\n160000\n",
        ),
        (
            "true".into(),
            r"head -c 9000000 /dev/zero > $(printf 'caf\351')",
            "git ls-files -- 'c*'; git status -s",
            "\"caf\\351\"\n",
        ),
    ];
    for (state, work, question, answer) in cases {
        let scene = Scene::new(&format!("{REPOSITORY}; {state}"));
        let mut workspace = scene.snapshot_in(".");
        scene.sh(work);
        workspace.changes().unwrap();
        commit(&mut workspace, "Subject\n").unwrap().unwrap();
        assert_eq!(scene.sh(question), answer, "{state}; {work}");
    }
}

#[test]
fn what_is_only_in_the_index_survives_a_commit() {
    let scene = Scene::new(&format!("{REPOSITORY}; echo staged >> b; git add b; git show HEAD:b > b"));
    let mut workspace = scene.snapshot_in(".");
    scene.sh("echo agent >> b");
    workspace.changes().unwrap();
    assert_eq!(
        (commit(&mut workspace, "Subject\n").unwrap(), scene.sh("git show :b")),
        (None, "b\nstaged\n".into())
    );
}

#[test]
fn an_edited_ignored_file_is_named_and_an_old_commit_is_not_new() {
    let old = "GIT_COMMITTER_DATE=2020-01-01T00:00Z git commit -q --allow-empty -m old";
    let scene = Scene::new(&format!(
        "{REPOSITORY}; git checkout -qb other; {old}; git checkout -q main; echo '.env*' > .gitignore; touch .env .env2"
    ));
    let mut workspace = scene.snapshot_in(".");
    scene.sh("git checkout -q other; echo x >> .env");
    let changes = workspace.changes().unwrap().changes;
    assert_eq!((changes.ignored, changes.commits), (vec![".env".into()], vec![]));
}

#[test]
fn a_first_commit_works_and_nothing_makes_none() {
    let scene = Scene::new("git init -q");
    let mut workspace = scene.snapshot_in(".");
    workspace.changes().unwrap();
    assert_eq!(commit(&mut workspace, "Nothing\n").unwrap(), None);
    scene.sh("touch a");
    workspace.changes().unwrap();
    assert_eq!(commit(&mut workspace, "First\n").unwrap().unwrap().id, scene.sh("git rev-parse HEAD").trim());
}

/// Writes a file, or with no content removes it, clearing away whatever is in its way.
fn edit(folder: &Path, (name, content): &(String, Option<u8>)) {
    let path = folder.join(name);
    path.ancestors().take_while(|part| *part != folder).for_each(|part| drop(fs::remove_file(part)));
    fs::remove_dir_all(&path).ok();
    if let Some(content) = content {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let walk =
        walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| entry.file_name() != ".git").flatten();
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    walk.filter(|entry| entry.file_type().is_file())
        .map(|entry| (name(entry.path()), fs::read(entry.path()).unwrap()))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_list_is_the_difference_on_disk(
        in_git: bool,
        rounds in vec(vec(("[abc](/[ab])?", proptest::option::weighted(0.7, 0..3u8)), 0..5), 3),
    ) {
        let scene = Scene::new(if in_git { REPOSITORY } else { "true" });
        rounds[0].iter().for_each(|change| edit(&scene.folder, change));
        let (mut workspace, before) = (scene.snapshot_in("."), contents(&scene.folder));
        for round in &rounds[1..] {
            round.iter().for_each(|change| edit(&scene.folder, change));
            let after = contents(&scene.folder);
            let differing: BTreeMap<&String, &str> = before.keys().chain(after.keys())
                .filter(|path| before.get(*path) != after.get(*path))
                .map(|path| (path, if !before.contains_key(path) { "added" } else if after.contains_key(path) { "modified" } else { "deleted" }))
                .collect();
            prop_assert_eq!(listed(&mut workspace), differing.iter().map(|(path, status)| format!("{status} {path}")).collect::<Vec<_>>());
        }
    }
}
