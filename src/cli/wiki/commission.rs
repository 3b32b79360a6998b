//! `spine wiki commission`.

use serde::Serialize;
use spine_app::commission::{Commission, Commissioned};
use spine_core::{
    Receipt, Request, Result,
    text::{exposed_line, shell_word},
};
use spine_wiki::{Published, Wiki, draft::Delivery};

use super::args::CommissionArgs;
use crate::{
    cli::{input::person, open::open, run::run_here, signals::interrupt_flag, verdict::Verdict},
    render::{output, receipt, wiki as shown},
};

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    receipt: &'a Receipt,
    published: &'a [Published],
    /// Where the pages are, if they were not published.
    draft: Option<String>,
}

pub fn commission(wiki: &Wiki, args: CommissionArgs, json: bool) -> Result<Verdict> {
    let (app, entity) = (open()?, &args.entity);
    let options = Request {
        agent: args.agent,
        model: args.model,
        effort: args.effort,
        sandbox: Some(args.sandbox),
        network: if args.network { Some(true) } else { None },
        fix: Some(args.fix),
        timeout: args.timeout,
        budget_usd: args.budget,
        ..Request::default()
    };
    let (accent, sources, replace) = (args.accent.as_ref(), &args.sources, args.force.into());
    let Commissioned { receipt, draft, delivery } =
        Commission { wiki, entity, accent, sources, replace, options }.carry_out(
            &app,
            &person(),
            |submission| run_here(&app, submission, None, args.quiet, &*interrupt_flag()?),
        )?;
    let published = match &delivery {
        Some(Ok(Delivery::Published(pages))) => pages.as_slice(),
        _ => &[],
    };
    let kept = published.is_empty().then(|| draft.folder.to_string_lossy().into_owned());
    if json {
        output::json(&Report { receipt: &receipt, published, draft: kept.clone() })?;
    } else {
        receipt::print(&receipt, false)?;
        match &delivery {
            Some(Ok(Delivery::Refused(checked))) => shown::checked(checked, false)?,
            _ => shown::published(published, false)?,
        }
    }
    let Some(folder) = kept else {
        return Ok(Verdict::Good);
    };
    let (root, entity) = (wiki.root.to_string_lossy(), shell_word(args.entity.as_str()));
    let command =
        format!("spine wiki --root {} publish -- {entity} {}", shell_word(&root), shell_word(&folder));
    output::aside(&format!("Nothing was published. Mend the draft, then: {}", exposed_line(&command)));
    delivery.transpose().map(|_| Verdict::Bad)
}
