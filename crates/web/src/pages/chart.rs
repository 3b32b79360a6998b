//! Stacked bars, as SVG in which every piece is a link.

use std::collections::BTreeMap;

use maud::{Markup, html};
use spine_core::{Usd, text::one_line};

/// The style sheet has this many colours, and a grey for the rest.
const COLOURS: usize = 6;
const HEIGHT: f64 = 150.0;

/// One day or month.
pub struct Bar {
    pub key: String,
    pub label: String,
    pub parts: BTreeMap<Option<String>, Usd>,
}

/// The least of 1, 2, 2.5 and 5 times a power of ten that is not below `most`.
fn ceiling(most: Usd) -> Usd {
    let steps =
        (5..19).flat_map(|power| [10, 20, 25, 50].map(|step: u64| step.saturating_mul(10_u64.pow(power))));
    steps.map(Usd::from_nanos).find(|step| *step >= most).unwrap_or(most)
}

/// `url` leads to the cycles of a bar, or of all bars; and of one series, or of all.
pub fn stacked(title: &str, bars: &[Bar], url: impl Fn(Option<&Bar>, Option<&str>) -> String) -> Markup {
    let mut totals: BTreeMap<Option<&str>, Usd> = BTreeMap::new();
    for (name, cost) in bars.iter().flat_map(|bar| &bar.parts) {
        totals.entry(name.as_deref()).and_modify(|total| *total = *total + *cost).or_insert(*cost);
    }
    let mut series: Vec<(Option<&str>, Usd)> =
        totals.into_iter().filter(|(_, cost)| *cost > Usd::ZERO).collect();
    series.sort_by_key(|(_, cost)| std::cmp::Reverse(*cost));
    let others: Usd = series.iter().skip(COLOURS).map(|(_, cost)| *cost).sum();
    series.truncate(COLOURS);
    let total = |bar: &Bar| bar.parts.values().copied().sum::<Usd>();
    let top = ceiling(bars.iter().map(total).max().unwrap_or_default());
    let (height, step) = (|cost: Usd| HEIGHT * cost.dollars() / top.dollars(), 100.0 / bars.len() as f64);
    let name = |name: Option<&str>| one_line(name.unwrap_or("(unnamed)"), 60);
    let pieces = |bar: &Bar| {
        let mut base = Usd::ZERO;
        let named = series.iter().map(|(key, _)| {
            (*key, name(*key), bar.parts.get(&key.map(str::to_owned)).copied().unwrap_or_default())
        });
        let rest = total(bar).saturating_sub(named.clone().map(|(.., cost)| cost).sum());
        let pieces = named
            .chain([(None, "others".to_owned(), rest)])
            .enumerate()
            .filter(|(_, (.., cost))| *cost > Usd::ZERO);
        let stack = |(colour, (key, name, cost)): (usize, (Option<&str>, String, Usd))| {
            base = base + cost;
            (
                colour,
                url(Some(bar), key),
                format!("{}, {name}: {cost}", bar.label),
                HEIGHT - height(base),
                height(cost),
            )
        };
        pieces.map(stack).collect::<Vec<_>>()
    };
    html! {
        figure.chart {
            figcaption { h2 { (title) } }
            .plot {
                .scale aria-hidden="true" { span { (top) } span { (Usd::from_nanos(top.nanos() / 2)) } span { "$0" } }
                svg height=(HEIGHT) role="group" aria-label=(title) {
                    @for level in [0.5, HEIGHT / 2.0, HEIGHT - 0.5] { line x1="0" x2="100%" y1=(level) y2=(level) {} }
                    @for (place, bar) in bars.iter().enumerate() {
                        @for (colour, url, label, y, height) in pieces(bar) {
                            // The table below has the same links, for the keyboard.
                            a href=(url) aria-label=(label) tabindex="-1" {
                                rect class={ "series-" (colour) } x=(format!("{:.3}%", step * (place as f64 + 0.1))) width=(format!("{:.3}%", step * 0.8))
                                    y=(format!("{:.2}", y.min(HEIGHT - 1.0))) height=(format!("{:.2}", height.max(1.0))) { title { (label) } }
                            }
                        }
                    }
                }
                .axis aria-hidden="true" {
                    @for bar in [bars.first(), bars.get(bars.len() / 2), bars.last()].into_iter().flatten() { span { (bar.label) } }
                }
            }
            ul.legend {
                @for (colour, (key, cost)) in series.iter().enumerate() {
                    li { span class={ "swatch series-" (colour) } {} a href=(url(None, *key)) { (name(*key)) } span { (cost) } }
                }
                @if others > Usd::ZERO { li { span class={ "swatch series-" (COLOURS) } {} span { "others" } span { (others) } } }
            }
        }
    }
}
