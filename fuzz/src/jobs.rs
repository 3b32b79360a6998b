//! What a job reads: its spec, its checks' results, its reviewer's verdict and its forge's replies.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, value::RawValue};
use spine_core::job::{Review, Verdict};
use spine_forge::{api, markdown};
use spine_jobs::spec::FrontMatter;
use spine_verify::Reports;

/// The bytes are a check's output and its report files at once. Nothing is added to the output, and the results stay bounded.
pub fn test_results(bytes: &[u8]) {
    let (parent, output) = (tempfile::tempdir().unwrap(), String::from_utf8_lossy(bytes));
    let reports = Reports::create(parent.path(), parent.path(), "check", [parent.path(); 2]).unwrap();
    let folder = fs::read_dir(parent.path()).unwrap().next().unwrap().unwrap().path();
    for name in ["report.json", "report.xml"] {
        fs::write(folder.join(name), bytes).unwrap();
    }
    let (results, kept) = reports.gather(output.to_string());
    assert!(kept.len() <= output.len() && results.tests.len() <= 1_000_000 + bytes.len());
}

/// "Ship" is read only from a message that ends in an object which says so.
pub fn verdicts(bytes: &[u8]) {
    let message = String::from_utf8_lossy(bytes);
    if Review::read(&message).verdict == Verdict::Ship {
        let text = message.trim();
        let text = text.strip_suffix("```").unwrap_or(text);
        let says_ship = |(start, _)| {
            // Other fields stay unread, since JSON has numbers that a `Value` cannot hold.
            let object =
                serde_json::from_str::<BTreeMap<String, &RawValue>>(&text[start..]).unwrap_or_default();
            object.get("verdict").is_some_and(|word| {
                serde_json::from_str::<Value>(word.get()).is_ok_and(|word| word == "ship")
            })
        };
        assert!(text.match_indices('{').any(says_ship));
    }
}

/// Front matter cannot expand, and only a spec that begins with it has any.
pub fn specs(bytes: &[u8]) {
    let spec = String::from_utf8_lossy(bytes);
    if let Ok(FrontMatter { after, checks, unguard, labels }) = FrontMatter::of(&spec) {
        assert!([after, checks, unguard, labels].concat().len() <= spec.len());
    }
    assert!(FrontMatter::of(&format!("# An issue\n\n{spec}")).unwrap().checks.is_empty());
}

/// A stranger's text only loses characters on its way to an agent, and mentions nobody on its way back.
pub fn forge_replies(bytes: &[u8]) {
    let issue = serde_json::from_slice::<api::Issue>(bytes)
        .map(|issue| issue.title + &issue.body.unwrap_or_default());
    let pull = serde_json::from_slice::<api::Pull>(bytes).map(|pull| pull.title);
    let comment = serde_json::from_slice::<api::Comment>(bytes).map(|comment| comment.text().to_owned());
    for text in
        [issue, pull, comment].into_iter().flatten().chain([String::from_utf8_lossy(bytes).into_owned()])
    {
        assert!(markdown::as_shown(&text).len() <= spine_core::text::printable(&text).len());
        for posted in [markdown::title(&text), markdown::code(&text)] {
            assert!(
                !posted.contains('\n')
                    && posted.split(['@', '#']).skip(1).all(|rest| rest.starts_with('\u{2060}'))
            );
        }
    }
}
