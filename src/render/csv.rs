//! CSV that a spreadsheet reads as data.

use spine_core::text::printable;

/// A cell of outside text. A spreadsheet would run one that starts like a formula, so that gets a leading `'`.
pub fn text(text: &str) -> String {
    let text = printable(text);
    let guard =
        if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with('\t') { "'" } else { "" };
    if text.contains([',', ';', '"', '\n', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

pub fn line(cells: impl Iterator<Item = String>) -> String {
    cells.collect::<Vec<_>>().join(",") + "\n"
}
