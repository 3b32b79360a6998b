//! The roster.

use maud::html;
use spine_core::{kinds::MemberKind, text::one_line};
use spine_digest::roster::{Member, roster};
use spine_timeline::now;

use super::{
    Frame, Live,
    parts::{ago, cycle_url},
};
use crate::call::{Answer, Call, link};

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, setup, now) =
        (Frame::new(call, "/fleet")?, call.app.config.digest_setup(spine_app::USUAL_URL), now());
    let roster = roster(call.app, &setup, now)?;
    let main = html! {
        #fleet data-live {
            h1 { (roster.headline()) }
            @for trouble in roster.hosts.iter().filter_map(|host| host.trouble.as_ref()) { p.card.bad { (super::parts::sentence(trouble)) } }
            @for (kind, members) in roster.groups() {
                @let audited = kind == MemberKind::Host && roster.audited_at.is_some();
                @if !members.is_empty() {
                    table.roster {
                        thead { tr { th { (kind) } @for heading in Member::HEADINGS { th { (heading) } } @if audited { th { "protection" } } } }
                        tbody {
                            @for member in members {
                                @let [state, seen, expected, outcome, streak, spend] = member.cells(now);
                                @let own = |path: &str| link(path, &[(kind.as_str(), &member.name)]);
                                tr {
                                    th scope="row" {
                                        @if member.last_activity.is_some() { a href=(own("/timeline")) data-row { (one_line(&member.name, 60)) } }
                                        @else { (one_line(&member.name, 60)) }
                                    }
                                    td.(member.state.tone()) { (state) }
                                    td data-label="seen" { (seen) }
                                    td data-label="expected" { (expected) }
                                    td data-label="last" { @if let Some(last) = &member.last_outcome { a href=(cycle_url(last.cycle)) { (outcome.replace('_', " ")) } } }
                                    td.warn { @if !streak.is_empty() { a href=(own("/cycles")) { (streak) } } }
                                    td data-label="7 days" { (spend) }
                                    @if let Some((tone, word)) = roster.protection(member).filter(|_| audited) { td.(tone) { a href="/audit" { (word) } } }
                                }
                            }
                        }
                    }
                }
            }
            @if roster.agents.is_empty() && roster.hosts.is_empty() {
                p.empty { "No agent has reported yet. " code { "spine run" } ", " code { "spine import" } " and " code { "spine emit heartbeat" } " all count." }
            } @else {
                p.dim {
                    "An unwatched one may be dead or only idle. Give it " code { "expect_every" } " in the config to be told."
                    @if let Some(at) = roster.audited_at { " Protection was audited " (ago(at, &call.zone)) "." }
                }
            }
            (super::limits::section(call)?)
        }
    };
    frame.show("Fleet", Live::Refresh(5000), main)
}
