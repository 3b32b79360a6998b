//! The message of a cycle's commit.

use spine_core::{
    fold::Record,
    text::{front_matter, one_line, printable, task},
};
use spine_timeline::Timeline;

const SUBJECT_CHARS: usize = 72;
/// A clause that is shorter than this says too little to stand for its sentence.
const CLAUSE_CHARS: usize = 20;
const BODY_CHARS: usize = 4000;

/// `earlier` are the cycles of its task before it, newest first.
pub(crate) fn of(timeline: &Timeline, record: &Record, earlier: &[Record]) -> String {
    // The commit holds the work of those that made none, so it is named for the first of them.
    let uncommitted = earlier.iter().take_while(|cycle| cycle.work.changes.commits.is_empty());
    let first = uncommitted.filter(|cycle| !cycle.work.changes.files.is_empty()).last().unwrap_or(record);
    let redacted = |text: &str| printable(&timeline.redactor().text(text));
    let message = match &record.queued.spec.message {
        Some(given) => redacted(given).trim().to_owned(),
        None => from_task(&redacted(task(&first.queued.spec.prompt))),
    };
    format!("{message}\n\nSpine-Cycle: {}\n", record.id)
}

/// Its title or first sentence, and below that the task, unless that is all of it.
pub fn from_task(task: &str) -> String {
    let rest = front_matter(task).1.trim();
    let task = if rest.is_empty() { task.trim() } else { rest };
    let task = &printable(task);
    let lines = task.lines().map(str::trim);
    let opening = match task.strip_prefix('#') {
        Some(_) => lines.take(1).collect::<String>(),
        // A sentence may be wrapped, and a list ends it.
        None => Vec::from_iter(
            lines
                .enumerate()
                .take_while(|(number, line)| *number == 0 || line.starts_with(char::is_lowercase))
                .map(|(_, line)| line),
        )
        .join(" "),
    };
    let subject = shortened(first_sentence(opening.trim_start_matches(['#', ' ', '-', '*'])));
    if task.trim_start_matches(['#', ' ']).trim_end_matches('.') == subject {
        return subject;
    }
    let cut =
        task.char_indices().nth(BODY_CHARS).map_or(task.to_owned(), |(end, _)| format!("{}…", &task[..end]));
    // Indented, so that git takes none of its lines for a comment or a trailer.
    let body: Vec<String> = cut.lines().map(|line| format!("    {line}").trim_end().to_owned()).collect();
    format!("{subject}\n\nThe task:\n\n{}", body.join("\n"))
}

fn first_sentence(text: &str) -> &str {
    let ends = text.match_indices(['.', '!', '?']).map(|(end, _)| end);
    let is_last_word = |end: &usize| {
        text[end + 1..].strip_prefix(' ').is_some_and(|next| next.starts_with(char::is_uppercase))
    };
    let sentence = ends.into_iter().find(is_last_word).map_or(text, |end| &text[..end]);
    sentence.trim_end_matches(['.', ':', ' '])
}

fn shortened(sentence: &str) -> String {
    let sentence = one_line(sentence, usize::MAX);
    let Some((limit, _)) = sentence.char_indices().nth(SUBJECT_CHARS) else {
        return if sentence.is_empty() { "Do the task".to_owned() } else { sentence };
    };
    let start = &sentence[..limit];
    let breaks = [", ", "; ", ": ", " (", " so that ", " because ", " and ", " which ", " when ", " by "];
    match breaks.iter().filter_map(|word| start.rfind(word)).filter(|end| *end >= CLAUSE_CHARS).max() {
        Some(end) => start[..end].trim_end_matches(',').to_owned(),
        None => start
            .rsplit_once(' ')
            .map_or_else(|| one_line(start, SUBJECT_CHARS - 1), |(words, _)| format!("{words}…")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_a_title_a_sentence_or_a_whole_clause() {
        let cases = [
            ("Fix the cart.", "Fix the cart"),
            ("---\nafter: [a.md]\n---\n\n# Add a discount code\nIt is 10%.", "Add a discount code"),
            ("Fix e.g. the cart in shop.py. Then run the tests.", "Fix e.g. the cart in shop.py"),
            ("Make the cart\r\nround its total:\r\n- to cents", "Make the cart round its total"),
            (
                "Make the checkout page remember the last address that was used, so that returning customers need not type it",
                "Make the checkout page remember the last address that was used",
            ),
            (&"word ".repeat(30), "word word word word word word word word word word word word word word…"),
            ("#", "Do the task"),
        ];
        for (task, subject) in cases {
            assert_eq!(from_task(task).lines().next(), Some(subject));
        }
        assert_eq!(from_task("Fix the cart."), "Fix the cart");
        assert_eq!(
            from_task("Fix it\n\nSigned-off-by: x"),
            "Fix it\n\nThe task:\n\n    Fix it\n\n    Signed-off-by: x"
        );
        assert!(from_task(&"é".repeat(9000)).chars().count() < BODY_CHARS + 200);
    }
}
