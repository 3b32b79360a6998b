//! A wiki commission: one cycle in a draft, whose check is the wiki's.

use spine_core::{Error, Receipt, Request, Result, Sandbox, text::shell_word};
use spine_dispatch::{Order, Submission};
use spine_wiki::{
    Accent, Entity, Replace, Wiki,
    draft::{Delivery, Draft, Source},
};

use crate::app::App;

pub struct Commission<'a> {
    pub wiki: &'a Wiki,
    pub entity: &'a Entity,
    pub accent: Option<&'a Accent>,
    /// Files and URLs.
    pub sources: &'a [String],
    pub replace: Replace,
    /// The agent and its options. The prompt, the folder and the check are the commission's.
    pub options: Request,
}

pub struct Commissioned<'a> {
    pub receipt: Receipt,
    /// Its folder is gone if its pages were published.
    pub draft: Draft<'a>,
    /// `None` if the cycle was not verified.
    pub delivery: Option<Result<Delivery>>,
}

impl<'a> Commission<'a> {
    /// `run` submits the cycle, and returns its receipt once it has finished.
    pub fn carry_out(
        self,
        app: &App,
        by: &str,
        run: impl FnOnce(Submission<'_>) -> Result<Receipt>,
    ) -> Result<Commissioned<'a>> {
        let Self { wiki, entity, accent, sources, replace, options } = self;
        let sandbox = options.sandbox.unwrap_or(Sandbox::WorkspaceWrite);
        if sandbox == Sandbox::ReadOnly {
            return Err(Error::new("a read-only agent can write no page").hint("Leave --sandbox out."));
        }
        if sandbox.confines() && app.home.folders().iter().any(|folder| wiki.root.starts_with(folder)) {
            return Err(Error::new(
                "the wiki is inside Spine's own folder, which a sandboxed agent cannot read",
            )
            .hint("Move the wiki elsewhere."));
        }
        let sources: Vec<Source> = sources.iter().map(|place| Source::fetch(place)).collect::<Result<_>>()?;
        let (draft, prompt) = Draft::prepare(wiki, entity, accent, &sources, replace)?;
        let check = check_command(wiki, entity);
        let request = Request {
            prompt: format!("{prompt}\nYou can run the check yourself: {check}\n"),
            cwd: Some(draft.folder.clone()),
            sandbox: Some(sandbox),
            add_dirs: Some(Vec::new()),
            checks: vec![check],
            ..options
        };
        let submission = Submission { only_own_checks: true, ..Submission::new(Order::Run(request), by) };
        let receipt = run(submission).inspect_err(|_| draft.remove_if_untouched())?;
        let delivery = if receipt.verified { Some(draft.publish(replace)) } else { None };
        if matches!(&delivery, Some(Ok(Delivery::Published(pages))) if !pages.is_empty()) {
            draft.remove();
        }
        Ok(Commissioned { receipt, draft, delivery })
    }
}

fn check_command(wiki: &Wiki, entity: &Entity) -> String {
    let [program, root] = [&spine_process::program::installed(), &wiki.root]
        .map(|path| shell_word(&path.to_string_lossy()).into_owned());
    format!("{program} wiki --root {root} check --finished --draft . -- {}", shell_word(entity.as_str()))
}
