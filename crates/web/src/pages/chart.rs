//! Stacked bars, as SVG in which every bar and every piece is a link.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};
use spine_core::{Spend, Usd, text::one_line};

/// The style sheet has this many colours, and a grey for the rest.
const COLOURS: usize = 6;
const HEIGHT: f64 = 150.0;

/// One day or month.
pub struct Bar {
    pub key: String,
    pub label: String,
    /// By series.
    pub parts: BTreeMap<String, Spend>,
}

/// Which of a bar's series a link leads to.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    All,
    Only(&'a str),
    AllBut(&'a [&'a str]),
}

impl Bar {
    fn spend(&self, part: Part<'_>) -> Spend {
        let mut sum = Spend::default();
        for (name, spend) in &self.parts {
            let is_wanted = match part {
                Part::All => true,
                Part::Only(only) => name == only,
                Part::AllBut(names) => !names.contains(&name.as_str()),
            };
            if is_wanted {
                sum += *spend;
            }
        }
        sum
    }
}

/// The least of 1, 2, 2.5 and 5 times a power of ten that is not below `most`.
fn ceiling(most: Usd) -> Usd {
    let steps =
        (5..19).flat_map(|power| [10, 20, 25, 50].map(|step: u64| step.saturating_mul(10_u64.pow(power))));
    steps.map(Usd::from_nanos).find(|step| *step >= most).unwrap_or(most)
}

/// The series that get a colour of their own, dearest first.
fn dearest(bars: &[Bar]) -> Vec<&str> {
    let mut totals: BTreeMap<&str, Spend> = BTreeMap::new();
    for (name, spend) in bars.iter().flat_map(|bar| &bar.parts) {
        *totals.entry(name).or_default() += *spend;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, spend)| Reverse(spend.total()));
    totals.into_iter().map(|(name, _)| name).take(COLOURS).collect()
}

/// `url` leads to what made a part of one bar, or of all bars.
pub fn stacked(title: &str, bars: &[Bar], url: impl Fn(Option<&Bar>, Part<'_>) -> String) -> Markup {
    let named = dearest(bars);
    let series = named.iter().map(|name| (one_line(name, 60), Part::Only(name)));
    let series: Vec<_> = series.chain([("others".to_owned(), Part::AllBut(&named))]).collect();
    let top = ceiling(bars.iter().map(|bar| bar.spend(Part::All).total()).max().unwrap_or_default());
    let (height, step) = (|cost: Usd| HEIGHT * cost.dollars() / top.dollars(), 100.0 / bars.len() as f64);
    let across = |bars: f64| format!("{:.3}%", step * bars);
    let column = |place: f64, bar: &Bar| {
        let (whole, mut base) = (bar.spend(Part::All), Usd::ZERO);
        let mut pieces = Vec::new();
        for (colour, (name, part)) in series.iter().enumerate() {
            let spend = bar.spend(*part);
            base = base + spend.total();
            if spend.total() > Usd::ZERO {
                let label = format!("{}, {name}: {}", bar.label, spend.cost_text());
                pieces.push((
                    colour,
                    url(Some(bar), *part),
                    label,
                    HEIGHT - height(base),
                    height(spend.total()),
                ));
            }
        }
        let label = format!("{}: {}", bar.label, whole.cost_text());
        // The table below has the links for the keyboard.
        html! {
            @if whole.usage.calls > 0 {
                a.target href=(url(Some(bar), Part::All)) aria-label=(label) tabindex="-1" {
                    rect x=(across(place)) width=(across(1.0)) height=(HEIGHT) { title { (label) } }
                }
            }
            @for (colour, url, label, y, height) in pieces {
                a.piece href=(url) aria-label=(label) tabindex="-1" {
                    rect class={ "series-" (colour) } x=(across(place + 0.1)) width=(across(0.8))
                        y=(format!("{:.2}", y.min(HEIGHT - 1.0))) height=(format!("{:.2}", height.max(1.0))) { title { (label) } }
                }
            }
            @if whole.unknown_calls() > 0 {
                text aria-hidden="true" x=(across(place + 0.5)) y=(format!("{:.2}", (HEIGHT - height(base) - 4.0).max(10.0))) { "?" }
            }
        }
    };
    let in_all = |part: Part<'_>| {
        let mut sum = Spend::default();
        for bar in bars {
            sum += bar.spend(part);
        }
        sum
    };
    html! {
        figure.chart {
            figcaption { h2 { (title) } }
            .plot {
                .scale aria-hidden="true" { span { (top) } span { (Usd::from_nanos(top.nanos() / 2)) } span { "$0" } }
                .scroller tabindex="0" role="group" aria-label=(title) {
                    .bars {
                        svg height=(HEIGHT) {
                            @for level in [0.5, HEIGHT / 2.0, HEIGHT - 0.5] { line x1="0" x2="100%" y1=(level) y2=(level) {} }
                            @for (place, bar) in bars.iter().enumerate() { (column(place as f64, bar)) }
                        }
                        .ticks aria-hidden="true" { @for bar in bars { span { (bar.label.replace(' ', "\n")) } } }
                    }
                }
                .axis aria-hidden="true" {
                    @for bar in [bars.first(), bars.get(bars.len() / 2), bars.last()].into_iter().flatten() { span { (bar.label) } }
                }
            }
            ul.legend {
                @for (colour, (name, part)) in series.iter().enumerate() {
                    @let spend = in_all(*part);
                    @if spend.usage.calls > 0 {
                        li { span class={ "swatch series-" (colour) } {} a href=(url(None, *part)) { (name) } span { (spend.cost_text()) } }
                    }
                }
                @if in_all(Part::All).unknown_calls() > 0 { li { span.warn { "?" } span { "leaves out unpriced calls" } } }
            }
        }
    }
}
