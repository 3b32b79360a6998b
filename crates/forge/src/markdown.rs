//! A job's receipt as a forge shows it. No transcript and no hidden check is in it, and an agent's words stay inert.

use spine_core::{
    job::JobStatus,
    job_receipt::JobReceipt,
    text::{counted, one_line, printable},
    waiting::WaitKind,
};

/// Begins Spine's one comment on an issue.
pub const MARKER: &str = "<!-- spine -->";
/// Begins the body of a pull request that Spine made a draft.
pub const DRAFT_NOTE: &str = "**This is a draft**";
pub const REFUSAL: &str = "<!-- spine -->\nSpine has started no job for this:";
const MAX_LISTED: usize = 20;
const WORD_JOINER: char = '\u{2060}';

/// It looks the same, and mentions nobody, closes no issue and links nowhere.
pub fn inert(text: &str) -> String {
    text.chars().flat_map(|c| [Some(c), "@#!/-".contains(c).then_some(WORD_JOINER)]).flatten().collect()
}

/// A title is not Markdown, so only what a forge would act on is broken up.
pub fn title(text: &str) -> String {
    let line = one_line(text, 100);
    line.split(' ')
        .map(|word| {
            if word.contains(['@', '#', '!', '/']) || word.starts_with("GH-") {
                inert(word)
            } else {
                word.to_owned()
            }
        })
        .collect::<Vec<_>>()
        .join(" ")
}

/// One line in a code span, where no markup, mention or reference is read.
pub fn code(text: &str) -> String {
    let line = one_line(text, 1000).replace('`', "'").replace('|', "¦");
    format!(
        "`{}`",
        String::from_iter(
            line.chars().flat_map(|c| [Some(c), "@#".contains(c).then_some(WORD_JOINER)]).flatten()
        ) + if line.is_empty() { " " } else { "" }
    )
}

fn block(text: &str) -> String {
    let text: String = printable(text).replace('`', "'").chars().take(20_000).collect();
    format!("```text\n{}\n```", text.replace('@', "@\u{2060}").replace(" #", " #\u{2060}"))
}

pub fn pull_request(job: &JobReceipt, doubt: Option<&str>) -> String {
    let mut parts = Vec::from_iter(doubt.map(|why| format!("{DRAFT_NOTE}, because {}.", code(why))));
    let commit = job.commit.as_deref().unwrap_or_default();
    let mut rows = Vec::from_iter(job.evidence.iter().map(|evidence| {
        format!("- **Evidence** for {commit}: **{}**. {}", evidence.grade, code(&evidence.why))
    }));
    let guarded = job.evidence.iter().flat_map(|evidence| &evidence.guarded).take(MAX_LISTED);
    rows.extend(guarded.map(|file| format!("  - {} is {}", code(&file.path), file.status)));
    rows.push(match (&job.review, &job.reviewer) {
        (Some(review), Some(reviewer)) => format!(
            "- **Review** by {}: **{}**, after {}",
            code(reviewer),
            review.verdict,
            counted(job.revisions as u64, "revision")
        ),
        _ => "- **Review**: no agent has reviewed it".to_owned(),
    });
    rows.extend(
        job.review
            .iter()
            .flat_map(|review| &review.findings)
            .take(MAX_LISTED)
            .map(|finding| format!("  - {}", code(&finding.to_string()))),
    );
    rows.push(format!(
        "- **Cost**: {} at list prices, in {} built by {}",
        code(&job.spend.cost_text()),
        counted(job.cycles.len() as u64, "cycle"),
        code(&job.agent)
    ));
    parts.push(rows.join("\n"));
    parts.extend(job.issue.as_ref().map(|issue| format!("Closes #{}", issue.number)));
    parts.push(format!("Spine job `{}`", job.id));
    parts.join("\n\n")
}

pub fn issue_comment(job: &JobReceipt) -> String {
    let mut parts = vec![format!(
        "{MARKER}\nSpine job `{}` is **{}**, and has cost {}.",
        job.id.short(),
        job.verdict(),
        code(&job.spend.cost_text())
    )];
    parts.extend(
        job.pull_request
            .as_ref()
            .map(|pull_request| format!("Its pull request is #{}.", pull_request.number)),
    );
    parts.extend(job.error.as_deref().map(code));
    if let Some(question) = job.questions.first() {
        parts.extend([
            "The agent asks:".to_owned(),
            block(&[std::slice::from_ref(&question.text), &question.options].concat().join("\n- ")),
        ]);
        parts.push("An operator's next comment here is the answer.".to_owned());
    } else if let Some(why) = &job.waiting_for {
        parts.push(format!("It waits: {}", code(&why.message)));
        if let (WaitKind::Plan, Some(plan)) = (why.kind, &job.plan) {
            parts.extend([
                block(plan),
                "An operator's next comment here is added to the plan, and starts the build.".to_owned(),
            ]);
        }
    } else if job.status == JobStatus::Failed && !job.attempts.is_empty() {
        parts.push("An operator's next comment here goes back to the agent.".to_owned());
    }
    parts.join("\n\n")
}

pub fn refusal(why: &str) -> String {
    format!("{REFUSAL} {}", code(why))
}

/// What a reader of the page saw: its HTML comments and invisible characters are left out.
pub fn as_shown(body: &str) -> String {
    let is_invisible =
        |c: char| matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    let (body, mut shown) = (printable(body).replace(is_invisible, ""), String::new());
    let mut rest = body.as_str();
    for (event, range) in pulldown_cmark::Parser::new(&body).into_offset_iter() {
        let (start, is_html) = (
            body.len() - rest.len(),
            matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_)),
        );
        let mut from = range.start.max(start);
        while let Some(opening) =
            body.get(from..range.end).filter(|_| is_html).and_then(|html| html.find("<!--"))
        {
            shown += &body[body.len() - rest.len()..from + opening];
            rest = body[from + opening..].split_once("-->").map_or("", |(_, after)| after);
            from = body.len() - rest.len();
        }
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn an_issue_is_read_as_its_page_shows_it() {
        let body = "Fix <!-- and\nleak -->it\u{e0041}.\n\n<!-- one --> <!--\ntwo\n-->\n```html\n<!-- kept -->\n```\n<!-- never closed\nsecret";
        assert_eq!(as_shown(body), "Fix it.\n\n \n```html\n<!-- kept -->\n```\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_agents_words_are_only_ever_code(words in "(`|```|~~~|\n|\r| |@ada|closes #1|!\\[a\\]\\(http://a/b\\)|<img src=a>|\\\\|\\|){0,12}") {
            let (page, mut in_block) = (format!("{}\n\n{}", code(&words), block(&words)), false);
            for event in Parser::new(&page) {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => in_block = true,
                    Event::End(TagEnd::CodeBlock) => in_block = false,
                    Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                    other => prop_assert!(in_block, "{other:?} in {page}"),
                }
            }
            prop_assert!(!title(&words).contains("@ada") && !title(&words).contains("#1") && !page.contains("@ada"));
            prop_assert!(as_shown(&words).len() <= words.len());
        }
    }
}
