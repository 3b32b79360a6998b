//! The one check that a request asks for no more than a worker, a parent cycle or a bot may give.

use std::path::{Path, PathBuf};

use crate::{Approvals, DriverKind, Sandbox};

/// What a request asks to be allowed. What it leaves out is the caller's to cut to size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access<'a> {
    pub cwd: Option<&'a Path>,
    pub add_dirs: &'a [PathBuf],
    pub hidden_files: Option<&'a Path>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    pub network: bool,
    pub trust_checks: bool,
    pub params: bool,
    /// Checks, commits and worktrees write even when the agent cannot.
    pub writes_beside_agent: bool,
    pub on_finish: bool,
}

/// The most that may be asked for.
pub struct Permissions<'a> {
    pub sandbox: Sandbox,
    pub approvals: Approvals,
    pub network: bool,
    pub writes_beside_agent: bool,
    pub may_work_in: &'a dyn Fn(&Path) -> bool,
    pub may_add: &'a dyn Fn(&Path) -> bool,
}

/// The first way in which a request goes too far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess<'a> {
    Folder(&'a Path),
    Sandbox,
    Approvals,
    Network,
    TrustChecks,
    Params,
    Writes,
    /// Its commands run outside any sandbox, so only a machine's own user or config names them.
    OnFinish,
}

impl Permissions<'_> {
    /// Whatever lets a command out of the sandbox counts as a wider one.
    pub fn excess<'a>(&self, asked: Access<'a>, driver: DriverKind) -> Option<Excess<'a>> {
        let Access {
            cwd,
            add_dirs,
            hidden_files,
            sandbox,
            approvals,
            network,
            trust_checks,
            params,
            writes_beside_agent,
            on_finish,
        } = asked;
        let cwd = cwd.into_iter().chain(hidden_files).find(|folder| !(self.may_work_in)(folder));
        if let Some(folder) = cwd.or(add_dirs.iter().map(PathBuf::as_path).find(|dir| !(self.may_add)(dir))) {
            return Some(Excess::Folder(folder));
        }
        let confined = self.sandbox.confines();
        let rules = [
            (sandbox > Some(self.sandbox), Excess::Sandbox),
            (approvals > Some(self.approvals) && driver.approvals_lift_sandbox(), Excess::Approvals),
            (network && !self.network, Excess::Network),
            (trust_checks && confined, Excess::TrustChecks),
            (params && confined, Excess::Params),
            (writes_beside_agent && !self.writes_beside_agent, Excess::Writes),
            (on_finish, Excess::OnFinish),
        ];
        rules.into_iter().find(|(broken, _)| *broken).map(|(_, excess)| excess)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_beyond_the_narrowest_permissions_is_found_and_the_widest_allow_all_but_hooks() {
        let inside = |path: &Path| path.starts_with("/app");
        let narrow = Permissions {
            sandbox: Sandbox::ReadOnly,
            approvals: Approvals::Deny,
            network: false,
            writes_beside_agent: false,
            may_work_in: &inside,
            may_add: &inside,
        };
        let wide = Permissions {
            sandbox: Sandbox::FullAccess,
            approvals: Approvals::Allow,
            network: true,
            writes_beside_agent: true,
            may_work_in: &|_| true,
            may_add: &|_| true,
        };
        let (none, dirs, etc) = (Access::default(), ["/app/x".into(), "/etc".into()], Path::new("/etc"));
        let cases = [
            (Access { cwd: Some(etc), ..none }, Excess::Folder(etc)),
            (Access { add_dirs: &dirs, ..none }, Excess::Folder(etc)),
            (Access { sandbox: Some(Sandbox::WorkspaceWrite), ..none }, Excess::Sandbox),
            (Access { approvals: Some(Approvals::Ask), ..none }, Excess::Approvals),
            (Access { network: true, ..none }, Excess::Network),
            (Access { trust_checks: true, ..none }, Excess::TrustChecks),
            (Access { params: true, ..none }, Excess::Params),
            (Access { writes_beside_agent: true, ..none }, Excess::Writes),
        ];
        for (asked, excess) in cases {
            let found = [&narrow, &wide].map(|limit| limit.excess(asked, DriverKind::Codex));
            assert_eq!(found, [Some(excess), None]);
        }
        assert_eq!(narrow.excess(none, DriverKind::Codex), None);
        assert_eq!(
            narrow.excess(Access { approvals: Some(Approvals::Allow), ..none }, DriverKind::Acp),
            None
        );
        assert_eq!(
            wide.excess(Access { on_finish: true, ..none }, DriverKind::Codex),
            Some(Excess::OnFinish)
        );
    }
}
