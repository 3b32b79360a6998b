//! The cycles that a query asks for.

use std::{cmp::Reverse, collections::HashMap};

use axum::http::StatusCode;
use spine_app::Narrowing;
use spine_core::{CycleId, Event, Receipt, Status};
use spine_ledger::period::{EARLIEST, LATEST};
use spine_timeline::derived::{CycleFilter, Stage};

use crate::{
    call::Call,
    filters,
    problem::{Problem, Refuse},
};

pub const KEYS: &[&str] = &[
    "q",
    "status",
    "agent",
    "host",
    "project",
    "requester",
    "model",
    "label",
    "since",
    "until",
    "before",
    "tz",
];
/// A search looks at this many of the latest matching events.
pub const SEARCH_REACH: usize = 2000;

pub struct Listing {
    pub filter: CycleFilter,
    /// Several folders can have the name that was asked for. If there are any, each stands in for `filter.project`.
    pub folders: Vec<String>,
    narrowing: Narrowing,
    /// Each cycle's latest match for the search.
    pub hits: HashMap<CycleId, Event>,
    /// The search has matches beyond its reach.
    pub cut_short: bool,
}

impl Listing {
    pub fn of(call: &Call<'_>) -> Result<Self, Problem> {
        let (app, query) = (call.app, &call.query);
        let (status, (since, until)) =
            (query.parsed::<Status>("status")?, filters::range(query, &call.zone)?);
        let (mut hits, mut cut_short, mut among) = (HashMap::new(), false, None);
        if let Some(text) = query.get("q") {
            let found =
                app.timeline.search_traces(text, SEARCH_REACH).refuse(StatusCode::BAD_REQUEST, app)?;
            hits.extend(found.0.into_iter().filter_map(|event| Some((event.cycle()?, event))));
            // A few letters would fit some id by chance.
            let named = (text.len() >= 6).then(|| app.find(text).ok()).flatten();
            (cut_short, among) = (found.1, Some(hits.keys().copied().chain(named).collect()));
        }
        let mut filter = CycleFilter {
            agent: query.text("agent"),
            host: query.text("host"),
            requester: query.text("requester"),
            model: query.text("model"),
            during: since.or(until).map(|_| since.unwrap_or(EARLIEST)..until.unwrap_or(LATEST)),
            among,
            below: query.parsed("before")?,
            ..CycleFilter::default()
        };
        let folder = query.get("project").and_then(|name| app.project_folder(name));
        filter.project = query.text("project").filter(|_| folder.is_none());
        let narrowing =
            Narrowing::new(&mut filter, status, folder, query.all("label").map(str::to_owned).collect());
        Ok(Self { filter, folders: Vec::new(), narrowing, hits, cut_short })
    }

    /// Newest first. A cycle that this version cannot read is left out.
    pub fn receipts(
        &self,
        call: &Call<'_>,
        filter: &CycleFilter,
        limit: usize,
    ) -> Result<Vec<Receipt>, Problem> {
        let most = if filter.stage != Some(Stage::Unfinished) && self.narrowing.is_empty() {
            Some(limit)
        } else {
            None
        };
        let (ledger, timeline) = (&call.app.ledger, &call.app.timeline);
        let mut heads =
            if self.folders.is_empty() { ledger.cycles(timeline, filter, most)? } else { Vec::new() };
        for folder in &self.folders {
            heads.extend(ledger.cycles(
                timeline,
                &CycleFilter { project: Some(folder.clone()), ..filter.clone() },
                most,
            )?);
        }
        heads.sort_by_key(|head| Reverse((head.at, head.id)));
        let receipts = heads.into_iter().filter_map(|head| call.app.receipt(head.id).ok());
        Ok(receipts.filter(|receipt| self.narrowing.admits(receipt)).take(limit).collect())
    }
}
