//! What keeps a sandboxed agent out of Spine's own files. The timeline is a command channel, so reading or
//! writing it would let an agent approve its own requests.

use std::path::PathBuf;

use spine_core::{Failure, Reason, Sandbox, kinds::SandboxProbed, text::last_line};

use crate::Steps;

pub const BROKEN_SANDBOX: &str = "The sandbox needs bubblewrap and unprivileged user namespaces; `spine doctor` says what is \
    missing. On a machine you can afford to lose, --sandbox danger-full-access runs without one.";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shield {
    /// Neither readable nor writable.
    pub hidden: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// Writable folders above those. Each is mounted on itself, so it cannot be renamed to carry them out
    /// from under their cover.
    pub pinned: Vec<PathBuf>,
    /// A hidden file that is not empty, for a probe to try.
    pub canary: PathBuf,
}

impl Shield {
    /// A shell command that says what a sandbox really allows.
    pub fn probe(&self) -> Vec<String> {
        let script =
            r#"echo ran; test -w . && echo writes; test -s "$1" && test -r "$1" && echo sees; exit 0"#;
        ["/bin/sh", "-c", script, "probe", &self.canary.to_string_lossy()].map(str::to_owned).to_vec()
    }

    /// Records what [`Self::probe`] printed, and fails unless the sandbox is what it claims to be.
    pub fn judge(
        sandbox: Sandbox,
        stdout: &str,
        stderr: &str,
        enforcer: String,
        steps: &mut Steps,
    ) -> Result<(), Failure> {
        let fault = Self::fault(sandbox, stdout, stderr);
        let enforced_by = (fault.is_none() && sandbox.confines()).then_some(enforcer);
        steps.record(SandboxProbed { passed: fault.is_none(), enforced_by, detail: fault.clone() });
        fault.map_or(Ok(()), |fault| {
            Err(Reason::SandboxBroken
                .because(format!("the {sandbox} sandbox does not work here: {fault}"), BROKEN_SANDBOX))
        })
    }

    fn fault(sandbox: Sandbox, stdout: &str, stderr: &str) -> Option<String> {
        use Sandbox::{FullAccess, ReadOnly, WorkspaceWrite};
        let says = |word: &str| stdout.lines().any(|line| line == word);
        match sandbox {
            _ if !says("ran") => Some(format!("no command can run: {}", last_line(stderr))),
            FullAccess => None,
            _ if says("sees") => Some("a sandboxed command can read Spine's timeline".to_owned()),
            ReadOnly if says("writes") => {
                Some("a command can write to the folder under read-only".to_owned())
            }
            WorkspaceWrite if !says("writes") => Some("a command cannot write to the folder".to_owned()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Launch;

    #[test]
    fn the_probe_notices_that_nothing_confines_it() {
        let folder = tempfile::tempdir().unwrap();
        let shield = Shield { canary: folder.path().join("canary"), ..Shield::default() };
        let fault = |sandbox| {
            let probe = shield.probe();
            let ran = Launch::new(&probe[0], &probe[1..]).in_folder(folder.path()).run().unwrap();
            Shield::fault(sandbox, &ran.stdout, &ran.stderr)
        };
        assert!(fault(Sandbox::ReadOnly).unwrap().contains("can write"));
        std::fs::write(&shield.canary, "x").unwrap();
        assert!(fault(Sandbox::WorkspaceWrite).unwrap().contains("can read"));
        assert_eq!(fault(Sandbox::FullAccess), None);
    }
}
