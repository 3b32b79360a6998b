//! JUnit XML, from pytest or any other tool.

use roxmltree::{Document, Node, ParsingOptions};

use super::tests_run::{Outcome, Results};

/// `None` if it is no such report.
pub fn read(xml: &str) -> Option<Results> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(xml.trim_start(), options).ok()?;
    if !document.root_element().tag_name().name().starts_with("testsuite") {
        return None;
    }
    let mut results = Results::default();
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        // Pytest leaves one like this when a test ends the session.
        if case.attribute("name").is_none() {
            results.cut_short = true;
            continue;
        }
        let child = |tags: &[&str]| case.children().find(|node| tags.contains(&node.tag_name().name()));
        let Some(failure) = child(&["failure", "error"]) else {
            results.add(
                name_of(case),
                if child(&["skipped"]).is_some() { Outcome::Skipped } else { Outcome::Passed },
            );
            continue;
        };
        match failure.attribute("message") {
            Some("collection failure") => {
                results.add(
                    case.attribute("file").map_or_else(|| name_of(case), str::to_owned),
                    Outcome::Unloadable,
                );
                results.explain(
                    failure
                        .text()
                        .unwrap_or_default()
                        .lines()
                        .last()
                        .unwrap_or_default()
                        .trim_start_matches("E "),
                );
            }
            message => {
                results.add(name_of(case), Outcome::Failed);
                results.explain(message.or(failure.text()).unwrap_or_default());
            }
        }
    }
    Some(results)
}

/// For pytest, the name that its command line takes.
fn name_of(case: Node<'_, '_>) -> String {
    let [file, class, name] =
        ["file", "classname", "name"].map(|key| case.attribute(key).unwrap_or_default());
    let module = file.strip_suffix(".py").map(|module| module.replace('/', "."));
    let parts = match module.and_then(|module| class.strip_prefix(&module)) {
        Some(inner) => [file].into_iter().chain(inner.split('.')).chain([name]).collect(),
        None => vec![class, name],
    };
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_case_is_read() {
        let xml = r#"<?xml version="1.0"?><testsuites><testsuite><testsuite>
            <testcase classname="tests.test_a.Cart" file="tests/test_a.py" name="t[1]"/>
            <testcase classname="a.B" name="c"><failure>1 &lt; 2
            more</failure></testcase><testcase name="d"><skipped/></testcase></testsuite></testsuite></testsuites>"#;
        assert_eq!(read(xml).unwrap().brief(), "+tests/test_a.py::Cart::t[1] -a.B::c(1 < 2) ~d");
        assert_eq!([read("<project/>"), read("<testsuite>")], [None, None]);
    }
}
