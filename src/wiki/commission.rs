//! `spine wiki commission`: one cycle in a draft, whose check is the wiki's.

use std::env;

use serde::Serialize;
use spine_core::{
    Context, Error, Receipt, Request, Result, Sandbox,
    text::{exposed_line, shell_word},
};
use spine_runner::Host;
use spine_wiki::{
    Published, Wiki,
    draft::{Delivery, Draft, Source},
};

use super::{args::CommissionArgs, view};
use crate::{
    Verdict,
    commands::{interrupt_flag, person, print_receipt, run_here},
    config, output,
};

#[derive(Serialize)]
struct Commissioned<'a> {
    #[serde(flatten)]
    receipt: &'a Receipt,
    published: &'a [Published],
    /// Where the pages are, if they were not published.
    draft: Option<String>,
}

pub fn commission(wiki: &Wiki, args: CommissionArgs, json: bool) -> Result<Verdict> {
    let host = config::open()?;
    if args.sandbox == Sandbox::ReadOnly {
        return Err(Error::new("a read-only agent can write no page").hint("Leave --sandbox out."));
    }
    let private = [Some(host.home.data.as_path()), host.home.config_file.parent()];
    if args.sandbox.confines() && private.into_iter().flatten().any(|folder| wiki.root.starts_with(folder)) {
        return Err(Error::new("the wiki is inside Spine's own folder, which a sandboxed agent cannot read")
            .hint("Move the wiki elsewhere."));
    }
    let sources: Vec<Source> =
        args.sources.iter().map(|place| Source::fetch(place)).collect::<Result<_>>()?;
    let (draft, prompt) =
        Draft::prepare(wiki, &args.entity, args.accent.as_ref(), &sources, args.force.into())?;
    let receipt = match write(&host, &draft, prompt, &args) {
        Ok(receipt) => receipt,
        Err(error) => {
            draft.remove_if_untouched();
            return Err(error);
        }
    };
    let delivery = receipt.verified.then(|| draft.publish(args.force.into()));
    let published = match &delivery {
        Some(Ok(Delivery::Published(pages))) => pages.as_slice(),
        _ => &[],
    };
    let kept = published.is_empty().then(|| draft.folder.to_string_lossy().into_owned());
    if json {
        output::json(&Commissioned { receipt: &receipt, published, draft: kept.clone() })?;
    } else {
        print_receipt(&receipt, false)?;
        match &delivery {
            Some(Ok(Delivery::Refused(checked))) => view::checked(checked, false)?,
            _ => view::published(published, false)?,
        }
    }
    let Some(folder) = kept else {
        draft.remove();
        return Ok(Verdict::Good);
    };
    let (root, entity) = (wiki.root.to_string_lossy(), shell_word(args.entity.as_str()));
    let command =
        format!("spine wiki --root {} publish -- {entity} {}", shell_word(&root), shell_word(&folder));
    output::aside(&format!("Nothing was published. Mend the draft, then: {}", exposed_line(&command)));
    delivery.transpose().map(|_| Verdict::Bad)
}

fn write(host: &Host, draft: &Draft<'_>, prompt: String, args: &CommissionArgs) -> Result<Receipt> {
    let program = env::current_exe().context("cannot find the spine program")?;
    let [program, root] =
        [&program, &draft.wiki.root].map(|path| shell_word(&path.to_string_lossy()).into_owned());
    let check = format!(
        "{program} wiki --root {root} check --finished --draft . -- {}",
        shell_word(args.entity.as_str())
    );
    let request = Request {
        prompt: format!("{prompt}\nYou can run the check yourself: {check}\n"),
        agent: args.agent.clone(),
        cwd: Some(draft.folder.clone()),
        model: args.model.clone(),
        effort: args.effort.clone(),
        sandbox: Some(args.sandbox),
        network: args.network.then_some(true),
        add_dirs: Some(Vec::new()),
        checks: vec![check.clone()],
        fix: Some(args.fix),
        timeout: args.timeout,
        budget_usd: args.budget,
        ..Request::default()
    };
    let mut task = host.resolve(request, &person())?;
    // The agent's usual checks are for its usual folder.
    task.queued.spec.checks = vec![check];
    run_here(host, task, None, args.quiet, &*interrupt_flag()?)
}
