//! One row of a receipt, before any view has laid it out.
//!
//! Spans hold no control characters, but they are plain text, which a page must still escape.

use crate::{CycleId, receipt::Branch, text::one_line, tone::Tone};

/// How much a view shows. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// For a chat.
    Brief,
    /// For a page.
    Normal,
    /// For a terminal, which also needs what a page has a title, a section or a button for.
    Full,
}

/// Neighbouring rows with the same label are shown under it together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub label: &'static str,
    pub tone: Tone,
    /// The least detail at which it is shown.
    pub detail: Detail,
    /// It says what went wrong or what to do about it, so a view that is read from the top puts it first.
    pub urgent: bool,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Spans(Vec<Span>),
    /// An agent's own words, unchanged and hostile.
    Markdown(String),
    Children(Vec<Branch>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Span {
    Text(String),
    Toned(Tone, String),
    Code(String),
    /// One of Spine's own messages, whose `quoted` words are code.
    Message(String),
    Cycle(CycleId),
    /// A link to a section of the cycle's page.
    Link {
        text: String,
        section: &'static str,
    },
}

impl Span {
    /// For a view that cannot show this kind of span in any other way.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text)
            | Self::Toned(_, text)
            | Self::Code(text)
            | Self::Message(text)
            | Self::Link { text, .. } => text.clone(),
            Self::Cycle(id) => id.short(),
        }
    }
}

impl Row {
    pub(crate) fn new(label: &'static str, content: Content) -> Self {
        Self { label, tone: Tone::Plain, detail: Detail::Normal, urgent: false, content }
    }

    pub(crate) fn spans(label: &'static str, spans: impl Into<Vec<Span>>) -> Self {
        Self::new(label, Content::Spans(spans.into()))
    }

    /// One line of text, which may be hostile.
    pub(crate) fn line(label: &'static str, line: &str) -> Self {
        Self::spans(label, [text(one_line(line, 400))])
    }

    pub(crate) fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub(crate) fn at(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    pub(crate) fn urgent(self) -> Self {
        Self { urgent: true, ..self }
    }
}

pub(crate) fn text(text: impl Into<String>) -> Span {
    Span::Text(text.into())
}

pub(crate) fn with_commas(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
    spans.into_iter().flat_map(|span| [text(", "), span]).skip(1).collect()
}
