//! Text on its way to a chat, and to a file's path.

use std::path::{Component, Path};

use spine_core::text::{markdown_text, one_line};
use spine_telegram::rich::Rich;
use spine_wiki::{
    Entity, Item,
    route::{Route, link_to, route},
};

/// Splitting loses nothing, every part fits with its formatting, and escaped text stays text.
pub fn chat_split(bytes: &[u8]) {
    let (source, limit) = (String::from_utf8_lossy(bytes), 2 + bytes.len() % 61);
    let (rich, visible) =
        (Rich::of_markdown(&source), |text: &str| text.split_whitespace().collect::<String>());
    let parts: Vec<Rich> = rich.split(limit).collect();
    assert_eq!(parts.iter().map(|part| visible(&part.text)).collect::<String>(), visible(&rich.text));
    for part in parts {
        let units = part.text.encode_utf16().count() as u64;
        assert!(!part.text.trim().is_empty() && units <= limit as u64);
        for entity in part.entities().as_array().unwrap() {
            let [offset, length] = ["offset", "length"].map(|key| entity[key].as_u64().unwrap());
            assert!(length > 0 && offset + length <= units);
        }
    }
    let line = one_line(&source, 200);
    let escaped = Rich::of_markdown(&markdown_text(&line));
    assert_eq!((visible(&escaped.text), escaped.entities()), (visible(&line), serde_json::json!([])));
}

/// No name or URL leads out of a register or to a dotfile, and an entity's link leads to its page.
pub fn wiki_paths(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let stays_inside = |path: &str| {
        let is_plain =
            |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
        assert!(
            !path.is_empty() && !path.contains('\0') && Path::new(path).components().all(is_plain),
            "{path:?}"
        );
    };
    if let Route::Files(files) = route(&text) {
        files.iter().for_each(|file| stays_inside(&String::from_utf8_lossy(file)));
    }
    [Item::page(&text), Item::asset(&text), Item::guess(&text, "a.png")]
        .iter()
        .flatten()
        .for_each(|item| stays_inside(item.path()));
    if let Ok(entity) = text.parse::<Entity>() {
        let page = entity.page();
        let Route::Files(files) = route(&link_to(page.path())) else { panic!("no link to {entity}") };
        assert_eq!(files.first().map(Vec::as_slice), Some(page.path().as_bytes()));
    }
}
