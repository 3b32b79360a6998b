//! No files of a crate import each other in a circle.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::imports::imports;

/// For each group of files that all lead to each other, the imports within it, one a line.
fn circles(root: &Path) -> Vec<String> {
    let imports = imports(root);
    let reached_from = |start: &PathBuf| {
        let (mut reached, mut unvisited) = (BTreeSet::new(), vec![start.clone()]);
        while let Some(file) = unvisited.pop() {
            unvisited.extend(imports[&file].iter().filter(|next| reached.insert(*next)).cloned());
        }
        reached
    };
    let mut groups = BTreeSet::new();
    for file in imports.keys() {
        let group: Vec<_> =
            reached_from(file).into_iter().filter(|other| reached_from(other).contains(file)).collect();
        if !group.is_empty() {
            groups.insert(group);
        }
    }
    let name = |file: &PathBuf| file.strip_prefix(root.parent().unwrap()).unwrap().display().to_string();
    let describe = |group: Vec<&PathBuf>| {
        let line = |file: &&PathBuf| {
            let within = imports[*file].iter().filter(|other| group.contains(other));
            format!("{} -> {}\n", name(file), within.map(name).collect::<Vec<_>>().join(", "))
        };
        group.iter().map(line).collect()
    };
    groups.into_iter().map(describe).collect()
}

#[test]
fn no_crate_has_one() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut roots = vec![workspace.join("src/main.rs"), workspace.join("fuzz/src/lib.rs")];
    roots.extend(
        fs::read_dir(workspace.join("crates")).unwrap().map(|entry| entry.unwrap().path().join("src/lib.rs")),
    );
    let mut report = String::new();
    for root in &roots {
        for circle in circles(root) {
            report += &format!("\nIn {}:\n{circle}", root.parent().unwrap().display());
        }
    }
    assert!(report.is_empty(), "Move what these files share into a file of its own.\n{report}");
}

#[test]
fn one_is_found_however_it_is_written() {
    const BOTH: &str = "mod a; mod b; pub use a::A; pub use b::*;";
    const A_AND_B: &[&str] = &["a.rs -> b/mod.rs\nb/mod.rs -> a.rs\n"];
    const USES_B: &str = "use crate::b::B; pub struct A;";
    let cases: [(&str, &str, &str, &[&str]); 10] = [
        (BOTH, USES_B, "pub struct B;", &[]),
        (BOTH, USES_B, "use crate::a::A; pub struct B;", A_AND_B),
        (BOTH, "use crate::B; pub struct A;", "use super::{A as Other}; pub struct B;", A_AND_B),
        (BOTH, USES_B, "use crate::a::{self}; pub struct B(a::A);", A_AND_B),
        (BOTH, USES_B, r#"pub struct B; fn f() { format!("{}", crate::A); }"#, A_AND_B),
        (BOTH, USES_B, "use crate::A; words! { B { One } }", A_AND_B),
        (BOTH, USES_B, "pub struct B; #[cfg(test)] mod tests { use crate::A; }", &[]),
        ("mod a; pub use a::A; struct Top;", "use crate::Top; pub struct A;", "", &[]),
        (
            "mod a; pub use a::A; struct Top(A);",
            "use crate::Top; pub struct A;",
            "",
            &["a.rs -> lib.rs\nlib.rs -> a.rs\n"],
        ),
        (
            "mod a; mod b; struct Top(a::A);",
            USES_B,
            "pub struct B(super::Top);",
            &["a.rs -> b/mod.rs\nb/mod.rs -> lib.rs\nlib.rs -> a.rs\n"],
        ),
    ];
    for (lib, a, b, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("b")).unwrap();
        for (file, source) in [("lib.rs", lib), ("a.rs", a), ("b/mod.rs", b)] {
            fs::write(folder.path().join(file), source).unwrap();
        }
        assert_eq!(circles(&folder.path().join("lib.rs")), expected, "{lib}\n{a}\n{b}");
    }
}
