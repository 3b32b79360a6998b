//! Comments and attributes that switch a linter off for a whole file. They are settings that live in the code.

const DIRECTIVES: &[&str] = &[
    "# ruff: noqa",
    "# flake8: noqa",
    "# mypy: ignore-errors",
    "# type: ignore",
    "# pylint: skip-file",
    "// @ts-nocheck",
    "/* eslint-disable",
    "#![allow(",
];

/// `code`, without the directives that `original` lacks. `None` if it has no such.
pub fn removed(code: &str, original: &str) -> Option<String> {
    let is_new = |line: &str| {
        let line = line.trim_end();
        let is_whole = line.matches(['(', '[']).count() == line.matches([')', ']']).count();
        is_whole && DIRECTIVES.iter().any(|start| line.starts_with(start)) && !original.contains(line)
    };
    code.lines().any(is_new).then(|| code.split_inclusive('\n').filter(|line| !is_new(line)).collect())
}
