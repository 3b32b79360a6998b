//! What a cycle looks like in a chat: its progress, its approvals and its answer.

use serde_json::{Value, json};
use spine_core::{
    CycleId, Receipt, SpanId,
    event_summary::EventSummary,
    kinds::{ApprovalAnswered, ApprovalRequested, QuestionAsked},
    receipt_rows::{Content, Detail, Span},
    text::{counted, exposed, one_line, printable},
    tone::Tone,
};
use spine_timeline::now;

use crate::rich::{MAX_MESSAGE, Rich, Style};

/// An answer that needs more messages than this is sent as a file.
const MAX_PARTS: usize = 3;
/// In UTF-16 units.
const MAX_CAPTION: usize = 1024;
/// How much of a caption is for the answer. The rest is for the stamp.
const CAPTION: usize = 700;
const HEARD_CHARS: usize = 1500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Button {
    Stop,
    /// With the start of the commit that the message showed.
    Merge {
        commit: String,
    },
    Discard,
    Decide {
        allow: bool,
        approval: SpanId,
    },
    /// One of a question's options, by its index.
    Answer {
        question: usize,
        option: usize,
    },
}

impl Button {
    /// An approval's own id may not fit in a button's 64 bytes.
    pub fn name_of(cycle: CycleId, request: &ApprovalRequested) -> SpanId {
        cycle.span("approval", &request.approval_id)
    }

    pub fn labelled(self, label: &str, cycle: CycleId) -> Value {
        let data = match self {
            Self::Stop => format!("stop:{cycle}"),
            Self::Merge { commit } => format!("merge:{cycle}:{commit:.20}"),
            Self::Discard => format!("discard:{cycle}"),
            Self::Answer { question, option } => format!("answer:{cycle}:{question}:{option}"),
            Self::Decide { allow, approval } => {
                format!("{}:{cycle}:{approval}", if allow { "approve" } else { "deny" })
            }
        };
        json!({"text": label, "callback_data": data})
    }

    pub fn parse(data: &str) -> Option<(CycleId, Self)> {
        match data.split(':').collect::<Vec<_>>()[..] {
            ["merge", job, commit] => Some((job.parse().ok()?, Self::Merge { commit: commit.to_owned() })),
            ["discard", job] => Some((job.parse().ok()?, Self::Discard)),
            ["stop", cycle] => Some((cycle.parse().ok()?, Self::Stop)),
            ["answer", cycle, question, option] => Some((
                cycle.parse().ok()?,
                Self::Answer { question: question.parse().ok()?, option: option.parse().ok()? },
            )),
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
    step: Option<&EventSummary>,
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
        receipt.mark(),
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    ))
    .styled(&receipt.id.short(), Style::Code);
    if task {
        rich = rich.plain("\n").plain(&one_line(receipt.task(), 200));
    }
    if let Some(why) = receipt.waiting_for.as_ref().filter(|why| why.until.is_some()) {
        rich = rich.line(text(&one_line(&why.message, 200)));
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

pub fn question(cycle: CycleId, question: &QuestionAsked) -> Vec<Card> {
    const MAX_BUTTONS: usize = 6;
    let mut rich = Rich::default()
        .styled(&format!("{} asks", cycle.short()), Style::Bold)
        .line(text(&printable(&question.text)));
    for (option, number) in question.options.iter().zip(1..) {
        rich = rich.line(text(&format!("{number}. {}", one_line(option, 300))));
    }
    let buttons = question.options.iter().enumerate().take(MAX_BUTTONS).map(|(option, label)| {
        Button::Answer { question: question.number, option }
            .labelled(&format!("{}. {}", option + 1, one_line(label, 24)), cycle)
    });
    Card::series(&rich.then(text("Reply to this message to answer.")), buttons.collect())
}

/// What a question's last message becomes.
pub fn answered(question: &QuestionAsked) -> Card {
    let outcome = match (&question.answer, &question.answered_by) {
        (Some(answer), Some(by)) => format!("✓ {} answered: {}", one_line(by, 80), one_line(answer, 1500)),
        _ => "– Not answered before the cycle ended".to_owned(),
    };
    Card { rich: text(&one_line(&question.text, 1500)).line(text(&outcome)), ..Card::default() }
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
    let (mut trouble, mut said, mut stamp) = (Rich::default(), Rich::default(), Rich::default());
    let mut source = String::new();
    for row in receipt.rows(Detail::Brief) {
        let labelled = match row.tone.mark() {
            Some(mark) => text(&format!("{mark} {}: ", row.label)),
            None => text(&format!("{}: ", row.label)),
        };
        match row.content {
            Content::Spans(spans) if row.urgent => {
                trouble =
                    trouble.line(text(&one_line(&String::from_iter(spans.iter().map(Span::text)), 600)));
            }
            Content::Spans(spans) => stamp = stamp.line(spans.iter().fold(labelled, with_span)),
            Content::Children(children) => stamp = stamp.line(labelled.plain(&children.len().to_string())),
            Content::Markdown(markdown) => {
                // A plain answer needs no label, since it is the message.
                if row.tone != Tone::Plain && !markdown.is_empty() {
                    said = said.then(text(&format!("{}:", capitalised(row.label))));
                }
                said = said.then(Rich::of_markdown(&markdown));
                source += &markdown;
            }
        }
    }
    let body = title.then(heard(words)).then(trouble).then(said);
    let stamp =
        stamp.line(text(&format!("{} {} · {}", receipt.mark(), receipt.verdict(), receipt.figures(now()))));
    let whole = body.clone().then(stamp.clone());
    if source.is_empty() || whole.split(MAX_MESSAGE).nth(MAX_PARTS).is_none() {
        return Card::series(&whole, Vec::new());
    }
    let opening = body.split(CAPTION).next().unwrap_or_default().plain(" …");
    let file = |rich| Card { rich, buttons: Vec::new(), file: Some(printable(&source)) };
    let caption = opening.clone().then(stamp.clone());
    if caption.split(MAX_CAPTION).nth(1).is_none() {
        return vec![file(caption)];
    }
    [vec![file(opening)], Card::series(&stamp, Vec::new())].concat()
}

pub fn with_span(rich: Rich, span: &Span) -> Rich {
    match span {
        Span::Code(_) | Span::Cycle(_) => rich.styled(&span.text(), Style::Code),
        _ => rich.plain(&span.text()),
    }
}

fn capitalised(label: &str) -> String {
    let (first, rest) = label.split_at(label.ceil_char_boundary(1));
    first.to_uppercase() + rest
}

#[cfg(test)]
mod tests {
    use spine_core::Status;

    use super::*;

    fn receipt(answer: &str, warning: &str) -> Receipt {
        let requested = json!({"sandbox": "read-only", "network": false, "add_dirs": [], "cwd": "/x", "approvals": "deny"});
        let queued = json!({
            "agent": "a", "driver": "codex", "prompt": "p", "settings": requested, "timeout": "1m", "idle_timeout": "1m",
            "host": "h", "requested_by": "me",
        });
        let queued = serde_json::from_value(queued).unwrap();
        let record = spine_core::fold::Record::new(CycleId::of_session("s"), now(), queued);
        Receipt {
            status: Status::Failed,
            error: Some("A check failed.".to_owned()),
            hint: Some("Look at it.".to_owned()),
            answer: Some(answer.to_owned()),
            warnings: vec![warning.to_owned()],
            ..record.receipt(spine_core::Spend::default())
        }
    }

    #[test]
    fn an_answer_shows_its_warnings_as_text() {
        let [card] = &answer(&receipt("**Done**", "<b>*late*</b>"), false, None)[..] else { panic!() };
        let expected =
            "A check failed.\nLook at it.\n\nIt said:\n\nDone\n\n! warning: <b>*late*</b>\n✗ failed · ";
        assert!(card.rich.text.starts_with(expected), "{}", card.rich.text);
    }

    #[test]
    fn warnings_that_do_not_fit_a_caption_follow_the_file() {
        let (long, warning) = ("word ".repeat(5000), "w".repeat(400));
        assert_eq!(answer(&receipt(&long, "short"), false, None).len(), 1);
        let [file, stamp] = &answer(&receipt(&long, &warning), false, None)[..] else { panic!() };
        assert_eq!((file.file.as_ref(), stamp.file.as_ref()), (Some(&long), None));
        assert!(stamp.rich.text.contains(&warning), "{}", stamp.rich.text);
    }
}
