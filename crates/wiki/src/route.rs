//! From a URL's path to a register's files, exactly as nginx goes with the printed config.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::name::{FALLBACK, INDEX, PAGE};

/// What may stand in a path as it is, and needs no escape in an attribute either.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'+').remove(b'/');

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    /// The first of these that is a file, and else the fallback.
    Files(Vec<Vec<u8>>),
    Malformed,
}

pub fn route(path: &str) -> Route {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    if !path.starts_with('/') || !path.split('%').skip(1).all(is_escape) || decoded.contains(&0) {
        return Route::Malformed;
    }
    let (mut parts, mut folder) = (Vec::new(), true);
    for part in decoded.split(|byte| *byte == b'/') {
        folder = matches!(part, b"" | b"." | b"..");
        if part == b".." && parts.pop().is_none() {
            return Route::Malformed;
        }
        if !folder {
            parts.push(part);
        }
    }
    if folder {
        parts.push(INDEX.as_bytes());
    }
    let file = parts.join(&b'/');
    let page = [&file, PAGE.as_bytes()].concat();
    if parts.iter().any(|part| part.starts_with(b"."))
        || [&file, &page].iter().any(|name| *name == FALLBACK.as_bytes())
    {
        return Route::Files(Vec::new());
    }
    Route::Files(if folder { vec![file] } else { vec![page, file] })
}

/// The URL path of a register's file.
pub fn link_to(file: &str) -> String {
    let is_index = file.rsplit('/').next() == Some(INDEX);
    let name = file.strip_suffix(if is_index { INDEX } else { PAGE }).unwrap_or(file);
    format!("/{}", utf8_percent_encode(name, ESCAPED))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::Entity;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_entitys_link_leads_to_its_page(name in "[a-zé+#?%&\"'<> .:;\u{301}😀]{1,12}") {
            let Ok(entity) = name.parse::<Entity>() else { return Ok(()) };
            let (page, link) = (entity.page(), link_to(entity.page().path()));
            prop_assert!(!link.contains(['"', '\'', '<', '&', '#', '?', ' ']));
            let Route::Files(files) = route(&link) else { panic!("{link}") };
            prop_assert_eq!(&files[0], page.path().as_bytes());
        }

        #[test]
        fn no_path_leads_out_or_to_a_dotfile(path in "/(/|\\.|\\.\\.|%2e|%2f|%|a|%00){0,10}") {
            if let Route::Files(files) = route(&path) {
                let mut parts = files.iter().flat_map(|file| file.split(|byte| *byte == b'/'));
                prop_assert!(parts.all(|part| !part.is_empty() && part[0] != b'.' && !part.contains(&0)));
            }
        }
    }
}
