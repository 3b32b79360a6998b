//! What a cycle looks like in a chat: its progress, its approvals and its answer.

use serde_json::{Value, json};
use spine_core::{
    CycleId, Receipt, SpanId, Status,
    kinds::{ApprovalAnswered, ApprovalRequested},
    reading::Reading,
    text::{counted, exposed, one_line, printable},
};
use spine_timeline::now;

use crate::rich::{MAX_MESSAGE, Rich, Style};

/// An answer that needs more messages than this is sent as a file.
const MAX_PARTS: usize = 3;
/// Of the 1,024 units that a caption may have, the rest are for the stamp.
const CAPTION: usize = 700;
const HEARD_CHARS: usize = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Button {
    Stop,
    Decide { allow: bool, approval: SpanId },
}

impl Button {
    /// An approval's own id may not fit in a button's 64 bytes.
    pub fn name_of(cycle: CycleId, request: &ApprovalRequested) -> SpanId {
        cycle.span("approval", &request.approval_id)
    }

    fn labelled(self, label: &str, cycle: CycleId) -> Value {
        let data = match self {
            Self::Stop => format!("stop:{cycle}"),
            Self::Decide { allow, approval } => {
                format!("{}:{cycle}:{approval}", if allow { "approve" } else { "deny" })
            }
        };
        json!({"text": label, "callback_data": data})
    }

    pub fn parse(data: &str) -> Option<(CycleId, Self)> {
        match data.split(':').collect::<Vec<_>>()[..] {
            ["stop", cycle] => Some((cycle.parse().ok()?, Self::Stop)),
            [verb @ ("approve" | "deny"), cycle, approval] => Some((
                cycle.parse().ok()?,
                Self::Decide { allow: verb == "approve", approval: approval.parse().ok()? },
            )),
            _ => None,
        }
    }
}

/// One message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Card {
    pub rich: Rich,
    pub buttons: Vec<Value>,
    /// With this file, `rich` is its caption.
    pub file: Option<String>,
}

impl Card {
    /// As many messages as the text needs, the last with the buttons.
    pub fn series(rich: &Rich, buttons: Vec<Value>) -> Vec<Self> {
        let mut cards: Vec<Self> =
            rich.split(MAX_MESSAGE).map(|rich| Self { rich, ..Self::default() }).collect();
        if let Some(last) = cards.last_mut() {
            last.buttons = buttons;
        }
        cards
    }
}

fn text(text: &str) -> Rich {
    Rich::default().plain(text)
}

fn heard(words: Option<&str>) -> Rich {
    words.map_or_else(Rich::default, |words| {
        text("Heard: ").styled(&one_line(words, HEARD_CHARS), Style::Italic)
    })
}

/// `step` is the last thing that the agent did. `task` is for a chat that did not ask for it.
pub fn progress(
    receipt: &Receipt,
    step: Option<&Reading>,
    task: bool,
    words: Option<&str>,
    url: &str,
) -> Card {
    let running = !receipt.status.is_final();
    let calls = (receipt.tools.calls > 0).then(|| counted(receipt.tools.calls, "tool call"));
    // Whole minutes, so that a cycle which is only thinking costs few edits.
    let minutes = Some(receipt.elapsed(now()).as_secs() / 60)
        .filter(|minutes| running && *minutes > 0)
        .map(|minutes| format!("{minutes} min"));
    let cost = (running && receipt.spend.usage.calls > 0).then(|| receipt.spend.cost_text());
    let parts = [Some(receipt.status.to_string()), Some(one_line(&receipt.agent, 40)), calls, minutes, cost];
    let mut rich = text(&format!(
        "{} {} · ",
        receipt.status.mark(),
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    ))
    .styled(&receipt.id.short(), Style::Code);
    if task {
        rich = rich.plain("\n").plain(&one_line(receipt.task(), 200));
    }
    if let Some(step) = step.filter(|step| running && !step.text.is_empty()) {
        rich = rich.plain(&format!("\n{} ", step.label)).styled(&one_line(&step.text, 120), Style::Code);
    }
    let open = json!({"text": "Open", "url": format!("{url}/cycles/{}", receipt.id)});
    let buttons =
        running.then(|| Button::Stop.labelled("Stop", receipt.id)).into_iter().chain([open]).collect();
    Card { rich: rich.then(heard(words)), buttons, file: None }
}

/// The whole action, so that nothing is approved unseen.
pub fn approval(cycle: CycleId, request: &ApprovalRequested) -> Vec<Card> {
    let asks =
        Rich::default().styled(&format!("{} asks for approval", cycle.short()), Style::Bold).plain("\n");
    let reason = request
        .reason
        .as_ref()
        .map(|reason| text(&format!("It says: {}", one_line(reason, 500))))
        .unwrap_or_default();
    let button = |label: &str, allow: bool| {
        Button::Decide { allow, approval: Button::name_of(cycle, request) }.labelled(label, cycle)
    };
    Card::series(
        &asks.styled(&exposed(&request.action), Style::Block(None)).then(reason),
        vec![button("Approve", true), button("Deny", false)],
    )
}

/// What an approval's last message becomes.
pub fn decided(request: &ApprovalRequested, answer: Option<&ApprovalAnswered>) -> Card {
    let verdict = match answer {
        Some(answer) => format!(
            "{} by {}\n",
            if answer.allow { "✓ Approved" } else { "✗ Denied" },
            one_line(&answer.by, 80)
        ),
        None => "– Not answered before the cycle ended\n".to_owned(),
    };
    Card {
        rich: text(&verdict).styled(&one_line(&exposed(&request.action), 1500), Style::Block(None)),
        ..Card::default()
    }
}

/// What the agent said, what came of it, and last the stamp.
pub fn answer(receipt: &Receipt, task: bool, words: Option<&str>) -> Vec<Card> {
    let title = if task {
        Rich::default().styled(&one_line(receipt.task(), 200), Style::Bold)
    } else {
        Rich::default()
    };
    let failed = receipt.status != Status::Completed;
    let why = [&receipt.error, &receipt.hint]
        .into_iter()
        .flatten()
        .filter(|_| failed)
        .map(|line| one_line(line, 600));
    let (why, source) = (why.collect::<Vec<_>>().join("\n"), receipt.answer.as_deref().unwrap_or_default());
    // Beside a failure, the agent's words are only a claim.
    let claim = if failed && !source.is_empty() { text("It said:") } else { Rich::default() };
    let body = title.then(heard(words)).then(text(&why)).then(claim).then(Rich::of_markdown(source));

    let facts = [
        (!receipt.changes.is_empty()).then(|| format!("changed {}", receipt.changes.summary())),
        receipt.merge.as_ref().map(|merge| one_line(merge, 150)),
        (!receipt.repeats.is_empty())
            .then(|| format!("it has failed this way {} times", receipt.repeats.len() + 1)),
        Some(format!("{} {} · {}", receipt.status.mark(), receipt.verdict(), receipt.figures(now()))),
    ];
    let stamp = text(&facts.into_iter().flatten().collect::<Vec<_>>().join("\n"));
    let whole = body.clone().then(stamp.clone());
    if whole.split(MAX_MESSAGE).nth(MAX_PARTS).is_none() {
        return Card::series(&whole, Vec::new());
    }
    let opening = body.split(CAPTION).next().unwrap_or_default().plain(" …");
    vec![Card { rich: opening.then(stamp), buttons: Vec::new(), file: Some(printable(source)) }]
}
