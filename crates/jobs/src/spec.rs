//! A spec, and what its front matter asks for.

use spine_core::{
    Error, Result,
    text::{front_matter, one_line},
};
use yaml_rust2::{Yaml, YamlLoader};

/// Also bounds what aliases could expand to, since none is allowed.
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;
const KEYS: [&str; 6] = ["after", "check", "checks", "unguard", "label", "labels"];

#[derive(Clone, Debug)]
pub struct Spec {
    /// Its file's whole path.
    pub name: Option<String>,
    pub text: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct FrontMatter {
    pub after: Vec<String>,
    pub checks: Vec<String>,
    pub unguard: Vec<String>,
    pub labels: Vec<String>,
}

impl FrontMatter {
    /// Other keys are some other tool's, and are left alone.
    pub fn of(spec: &str) -> Result<Self> {
        // Checks must not be dropped for how a file's lines end.
        let spec = &spec.replace("\r\n", "\n").replace('\r', "\n");
        let names_a_key = |line: &str| {
            line.split_once(':').is_some_and(|(key, _)| KEYS.contains(&&*key.trim().to_lowercase()))
        };
        let Some(text) = front_matter(spec).0.filter(|text| text.lines().any(names_a_key)) else {
            if spec.trim_start().starts_with("---")
                && front_matter(spec).0.is_none()
                && spec.trim_start().lines().nth(1).is_some_and(names_a_key)
            {
                return Err(Error::new("its front matter has no end").hint("Close it with a line of `---`."));
            }
            return Ok(Self::default());
        };
        let refuse = |why: String| {
            Error::new(format!("its front matter {why}")).hint(
                "Write a list such as `checks: [\"pytest -q\"]`, with quotes around each pattern or command.",
            )
        };
        if text.len() > MAX_FRONT_MATTER_BYTES {
            return Err(refuse("is over the limit of 16 KiB".to_owned()));
        }
        check_plain(text).map_err(refuse)?;
        let documents =
            YamlLoader::load_from_str(text).map_err(|cause| refuse(format!("is not YAML: {cause}")))?;
        let keys = documents
            .first()
            .and_then(Yaml::as_hash)
            .ok_or_else(|| refuse("is not a list of keys and values".to_owned()))?;
        let mut read = Self::default();
        for (key, value) in keys {
            let key = key.as_str().unwrap_or_default().to_lowercase();
            let list = match key.as_str() {
                "after" => &mut read.after,
                "check" | "checks" => &mut read.checks,
                "unguard" => &mut read.unguard,
                "label" | "labels" => &mut read.labels,
                _ => continue,
            };
            for item in value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match item {
                    Yaml::Null => {}
                    Yaml::String(text) | Yaml::Real(text) => list.push(text.clone()),
                    Yaml::Integer(number) => list.push(number.to_string()),
                    Yaml::Boolean(word) => list.push(word.to_string()),
                    _ => {
                        return Err(refuse(format!(
                            "has something other than text under `{}`",
                            one_line(&key, 20)
                        )));
                    }
                }
            }
        }
        Ok(read)
    }
}

/// An alias can expand without end, and deep nesting can exhaust the stack.
fn check_plain(text: &str) -> Result<(), String> {
    use yaml_rust2::{Event, parser::Parser};
    const MAX_DEPTH: usize = 20;
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0_usize);
    loop {
        match parser.next_token().map_err(|cause| format!("is not YAML: {cause}"))?.0 {
            Event::StreamEnd => return Ok(()),
            Event::Alias(_) => return Err("has an alias".to_owned()),
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err("is nested too deeply".to_owned());
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        let expected = FrontMatter {
            after: vec!["a.md".into()],
            checks: vec!["pytest -q".into(), "true".into()],
            ..FrontMatter::default()
        };
        for text in [
            "---\nafter: a.md\nchecks: [pytest -q, true]\n---\nDo it",
            "---\rafter: a.md\rchecks: [pytest -q, true]\r---\rDo it",
            "\n---  \r\ntitle: x\r\nAfter: [\"a.md\"]  # first\r\nlabels:\r\ncheck:\r\n- pytest -q\r\n- 'true'\r\n---\r\n",
        ] {
            assert_eq!(FrontMatter::of(text).unwrap(), expected, "{text}");
        }
        for text in ["Do it", "---\nA rule: and [prose\n---\n", "Do it\n---\nafter: a.md\n---\n"] {
            assert_eq!(FrontMatter::of(text).unwrap(), FrontMatter::default(), "{text}");
        }
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        for (text, why) in [
            ("---\nafter: a.md\nDo it", "no end"),
            ("---\nunguard: *.snap\n---\n", "not YAML"),
            ("---\nchecks:\n- echo a: b\n---\n", "other than text"),
            ("---\nx: &x [a]\nafter: *x\n---\n", "alias"),
            ("---\nafter:a.md\n---\n", "keys and values"),
        ] {
            assert!(FrontMatter::of(text).unwrap_err().message.contains(why), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_quoted_check_is_read_as_it_was_written(check in "[ -~]{0,40}") {
            let text = format!("---\nchecks: [{}]\n---\n", serde_json::json!(check));
            prop_assert_eq!(FrontMatter::of(&text).unwrap().checks, [check]);
        }
    }
}
