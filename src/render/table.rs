//! Plain aligned columns.

use console::{Alignment, Term, measure_text_width, pad_str};
use spine_core::Result;

use crate::render::{output, output::DIM, style::fit};

/// Prints a table. A heading that starts with `>` aligns its column to the right.
pub fn print(headings: &[&str], rows: Vec<Vec<String>>) -> Result<()> {
    let head =
        headings.iter().map(|heading| format!("{DIM}{}{DIM:#}", heading.trim_start_matches('>'))).collect();
    let rows: Vec<Vec<String>> = [head].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max()
    };
    let widths: Vec<usize> = (0..headings.len()).filter_map(width).collect();
    let terminal = Term::stdout();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(headings).zip(&widths).map(|((cell, heading), width)| {
            pad_str(
                cell,
                *width,
                if heading.starts_with('>') { Alignment::Right } else { Alignment::Left },
                None,
            )
        });
        output::line(&fit(cells.collect::<Vec<_>>().join("  ").trim_end(), &terminal))
    })
}
