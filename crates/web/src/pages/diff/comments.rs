//! The comments of a review, as one message to the agent.

use serde::Deserialize;
use spine_core::text::{exposed_line, one_line};

use crate::{call::Params, problem::Problem};

/// As `assets/review.js` posts it.
#[derive(Deserialize)]
struct Comment {
    path: String,
    line: u32,
    /// The line was removed, so its number is the old file's.
    removed: bool,
    /// The line's text.
    quote: String,
    text: String,
}

/// From the fields of the form under a diff.
pub fn message(form: &Params) -> Result<String, Problem> {
    let mut comments: Vec<Comment> = serde_json::from_str(form.get("comments").unwrap_or("[]"))
        .map_err(|cause| Problem::bad(format!("`comments`: {}", one_line(&cause.to_string(), 300))))?;
    comments.retain(|comment| !comment.text.trim().is_empty());
    comments.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    let mut parts = match form.get("text") {
        Some(text) => vec![text.replace("\r\n", "\n")],
        None if comments.is_empty() => {
            return Err(Problem::bad("Comment on a line first, or say what should change."));
        }
        None => vec!["Address these review comments.".to_owned()],
    };
    for Comment { path, line, removed, quote, text } in comments {
        let place = if removed { format!(", removed line {line}") } else { format!(":{line}") };
        parts.push(format!("{}{place}\n> {}\n{}", exposed_line(&path), one_line(&quote, 200), text.trim()));
    }
    Ok(parts.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn comments_are_sent_in_order_with_their_lines() {
        let comment = |line, removed, text| json!({"path": "a.py", "line": line, "removed": removed, "quote": "  x = 1", "text": text});
        let comments =
            json!([comment(9, true, "Keep this"), comment(2, false, "Why?"), comment(3, false, " ")]);
        let form = Params(vec![("comments".to_owned(), comments.to_string())]);
        assert_eq!(
            message(&form).ok().unwrap(),
            "Address these review comments.\n\na.py:2\n> x = 1\nWhy?\n\na.py, removed line 9\n> x = 1\nKeep this"
        );
        assert!(message(&Params::default()).is_err());
    }
}
