//! What was requested against what the agent says is in effect.

use std::{env, path::PathBuf};

use spine_core::{Failure, Reason, Sandbox, Settings, spec::Effective};

pub fn compare(requested: &Settings, effective: &Effective, aliases: &[&str]) -> Result<(), Failure> {
    let mut differences = Vec::new();
    let mut compare = |name: &str, wanted: Option<String>, got: Option<String>| {
        if let Some(wanted) = wanted.filter(|wanted| got.as_ref() != Some(wanted)) {
            differences.push(format!(
                "{name} `{wanted}` was requested, but `{}` is in effect",
                got.as_deref().unwrap_or("none")
            ));
        }
    };
    let path = |path: &PathBuf| path.display().to_string();
    compare("sandbox", Some(requested.sandbox.to_string()), effective.sandbox.clone());
    // An agent that names no folder is in the one that it was started in.
    compare("folder", effective.cwd.as_ref().map(|_| path(&requested.cwd)), effective.cwd.as_ref().map(path));
    // A name with no version, such as `sonnet`, stands for whichever model the agent gives it to.
    // What follows in brackets, as in `opus[1m]`, is an option of that model.
    let is_alias = |name: &String| {
        let (family, in_effect) =
            (name.split('[').next().unwrap_or_default(), effective.model.as_deref().unwrap_or_default());
        let has_version = family.contains(|c: char| c.is_ascii_digit());
        aliases.contains(&family) || in_effect == family || (!has_version && in_effect.contains(family))
    };
    compare("model", requested.model.clone().filter(|name| !is_alias(name)), effective.model.clone());
    compare("effort", requested.effort.clone(), effective.effort.clone());
    if effective.sandbox.as_deref() == Some(requested.sandbox.as_str()) && requested.sandbox.confines() {
        compare("network", Some(requested.network.to_string()), effective.network.map(|on| on.to_string()));
    }
    if let (Some(granted), Sandbox::WorkspaceWrite) = (&effective.add_dirs, requested.sandbox) {
        // Every workspace-write sandbox has these, and an agent may or may not list them.
        let usual = [requested.cwd.clone(), "/tmp".into(), env::temp_dir()];
        let lacking = |dirs: &[PathBuf], among: &[PathBuf]| -> Vec<String> {
            dirs.iter()
                .filter(|dir| !among.iter().chain(&usual).any(|root| dir.starts_with(root)))
                .map(path)
                .collect()
        };
        differences.extend(
            lacking(&requested.add_dirs, granted)
                .iter()
                .map(|dir| format!("{dir} was requested, but is not writable")),
        );
        differences.extend(
            lacking(granted, &requested.add_dirs)
                .iter()
                .map(|dir| format!("{dir} is writable, but was not requested")),
        );
    }
    if differences.is_empty() {
        return Ok(());
    }
    let next_step =
        "The agent was stopped. Remove the --param or the agent's own setting that overrides the request.";
    Err(Reason::ConfigMismatch.because(differences.join("; "), next_step))
}

#[cfg(test)]
mod tests {
    use spine_core::Approvals;

    use super::*;

    #[test]
    fn every_setting_is_compared() {
        let requested = Settings {
            sandbox: Sandbox::WorkspaceWrite,
            network: false,
            add_dirs: vec!["/data".into()],
            cwd: "/app".into(),
            model: Some("a".into()),
            effort: Some("high".into()),
            approvals: Approvals::Deny,
        };
        let same = Effective {
            sandbox: Some("workspace-write".into()),
            network: Some(false),
            add_dirs: Some(vec!["/data".into(), "/app".into()]),
            cwd: Some("/app".into()),
            model: Some("a".into()),
            effort: Some("high".into()),
            approval_policy: None,
        };
        assert_eq!(compare(&requested, &same, &[]), Ok(()));
        let cases = [
            (
                Effective { sandbox: Some("read-only".into()), ..same.clone() },
                "sandbox `workspace-write` was requested, but `read-only` is in effect",
            ),
            (
                Effective { network: Some(true), ..same.clone() },
                "network `false` was requested, but `true` is in effect",
            ),
            (
                Effective { cwd: Some("/".into()), ..same.clone() },
                "folder `/app` was requested, but `/` is in effect",
            ),
            (
                Effective { model: Some("b".into()), ..same.clone() },
                "model `a` was requested, but `b` is in effect",
            ),
            (
                Effective { effort: None, ..same.clone() },
                "effort `high` was requested, but `none` is in effect",
            ),
            (
                Effective { add_dirs: Some(vec!["/etc".into()]), ..same.clone() },
                "/data was requested, but is not writable; /etc is writable, but was not requested",
            ),
        ];
        for (effective, expected) in cases {
            assert_eq!(compare(&requested, &effective, &[]).unwrap_err().error.message, expected);
        }
    }
}
