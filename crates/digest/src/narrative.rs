//! A few sentences about a digest, by a read-only agent. Whatever happens to it, the digest goes out.

use std::time::{Duration, Instant};

use serde_json::json;
use spine_core::{
    Approvals, Context, Payload, Receipt, Request, Result, Sandbox, Seq, Status,
    kinds::ChatReceived,
    text::{BACKGROUND, one_line, printable, quoted},
    time::Limit,
};
use spine_dispatch::{
    Order, Submission, control::cancel_all, start_dispatcher::if_cycles_are_unowned, submit,
};
use spine_runner::Machine;
use spine_timeline::Filter;

use crate::{Digest, Narrative, Setup};

/// The requester of narratives.
pub(crate) const NARRATOR: &str = "spine:digest";
const TIME: Duration = Duration::from_secs(180);
/// Beyond its time limit, for starting and for waiting its turn.
const SLACK: Duration = Duration::from_secs(60);
const MAX_MESSAGES: usize = 200;
const MAX_CHARS: usize = 1500;

const TASK: &str = "Write the narrative of a digest of a fleet of coding agents: at most 120 words of plain prose, with no headings, \
                    on what mattered and what needs a person. Use only the facts and the chat below, invent no figure, and use no tool.";

/// `None` if no narrator is configured.
pub fn narrate(machine: &Machine, setup: &Setup, digest: &Digest) -> Option<Narrative> {
    let agent = setup.digest.narrator.clone()?;
    let blank =
        Narrative { agent, model: None, cycle: None, text: None, error: None, spend: Default::default() };
    Some(match run(machine, setup, digest, &blank.agent) {
        Err(error) => Narrative { error: Some(one_line(&error.message, 200)), ..blank },
        Ok(receipt) => {
            let text = receipt
                .answer
                .as_deref()
                .filter(|answer| receipt.status == Status::Completed && !answer.trim().is_empty());
            let error = text
                .is_none()
                .then(|| one_line(receipt.error.as_deref().unwrap_or("it gave no answer in time"), 200));
            let text = text.map(|text| printable(text.trim()).chars().take(MAX_CHARS).collect());
            Narrative {
                model: receipt.model,
                cycle: Some(receipt.id),
                text,
                error,
                spend: receipt.spend,
                ..blank
            }
        }
    })
}

fn run(machine: &Machine, setup: &Setup, digest: &Digest, agent: &str) -> Result<Receipt> {
    let filter = Filter {
        kind: Some(ChatReceived::KIND.to_owned()),
        since: Some(digest.since),
        until: Some(digest.until),
        ..Filter::default()
    };
    let chat =
        machine.timeline.sift(&filter, Seq(i64::MAX), MAX_MESSAGES)?.into_iter().rev().filter_map(|event| {
            match event.payload()? {
                Payload::ChatReceived(said) => {
                    Some(format!("{}: {}", one_line(&said.from.name, 60), one_line(&said.text, 500)))
                }
                _ => None,
            }
        });
    let (facts, chat) = (quoted(&json!(digest).to_string()), quoted(&chat.collect::<Vec<_>>().join("\n")));
    let (folder, time) = (
        tempfile::tempdir().context("cannot make an empty folder")?,
        setup.digest.timeout.and_then(|limit| limit.0).unwrap_or(TIME),
    );
    let request = Request {
        prompt: format!("{TASK}{BACKGROUND}\n\nFacts:\n{facts}\n\nChat:\n{chat}"),
        agent: Some(agent.to_owned()),
        cwd: Some(folder.path().to_owned()),
        sandbox: Some(Sandbox::ReadOnly),
        approvals: Some(Approvals::Deny),
        network: Some(false),
        timeout: Some(Limit(Some(time))),
        budget_usd: setup.digest.budget,
        ..Request::default()
    };
    let id = submit(machine, Submission::new(Order::Run(request), NARRATOR))?.id;
    let started = Instant::now();
    while !spine_cycles::has_finished(&machine.timeline, id)? {
        if started.elapsed() > time + SLACK {
            cancel_all(machine, &[id], NARRATOR).ok();
            break;
        }
        if_cycles_are_unowned(machine, &[id])?;
        std::thread::sleep(Duration::from_millis(50));
    }
    spine_cycles::receipt(&machine.timeline, &machine.ledger, id)
}
