//! Each agent's usage windows, and the limits that it has met.

use std::cmp::Reverse;

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use spine_core::{Result, kinds::Scope, text::one_line};
use spine_cycles::limits::AgentLimits;
use spine_timeline::now;

use super::parts::{ago, clock, cycle_link};
use crate::{
    call::{Answer, Call, Params},
    problem::Problem,
};

const HITS_SHOWN: usize = 10;

pub fn section(call: &Call<'_>) -> Result<Markup> {
    let all = call.app.limits()?;
    let mut hits =
        Vec::from_iter(all.iter().flat_map(|limits| limits.hits.iter().map(|hit| (&limits.agent, hit))));
    hits.sort_by_key(|(_, hit)| Reverse(hit.at));
    Ok(html! {
        @if !all.is_empty() {
            section #limits aria-label="Usage limits" {
                h2 { "Usage limits" }
                @for limits in &all { (agent(call, limits)) }
                ol.issues {
                    @for (agent, hit) in hits.iter().take(HITS_SHOWN) {
                        li {
                            span.dim { (clock(hit.at, &call.zone)) }
                            span {
                                (one_line(agent, 60)) " " (hit.cause.trouble())
                                @if let Some(cycle) = hit.cycle { " in " (cycle_link(cycle)) }
                                span.quiet { ": " (one_line(&hit.message, 200)) }
                            }
                        }
                    }
                }
            }
        }
    })
}

fn agent(call: &Call<'_>, limits: &AgentLimits) -> Markup {
    let may_lift = call.bearer.scope.allows(Scope::Dispatch) && limits.host == call.app.name;
    html! {
        .verdict {
            p {
                strong { (one_line(&limits.agent, 60)) } span.dim { " on " (one_line(&limits.host, 60)) } " · "
                @match limits.limited_until {
                    Some(until) => span.warn { "limited until " (clock(until, &call.zone)) },
                    None => "no known limit",
                }
                @if let Some(at) = limits.reported_at { span.dim { " · reported " (ago(at, &call.zone)) } }
            }
            @if may_lift && limits.limited_until.is_some() {
                form method="post" action="/fleet/lift" data-act data-weighty {
                    input type="hidden" name="agent" value=(limits.agent);
                    button title="Let its queued cycles try again, as after a change of plan" { "Try again now" }
                }
            }
        }
        ul.budgets {
            @for (window, text) in limits.windows.iter().zip(limits.window_texts(now())) {
                @let used = if window.resets_at.is_some_and(|reset| reset <= now()) { 0 } else { window.used_percent.min(100) };
                @let tone = if used == 100 { "warn" } else { "plain" };
                li {
                    svg aria-hidden="true" { rect.(tone) height="100%" width={ (used) "%" } {} }
                    span.(tone) { (one_line(&text, 100)) }
                }
            }
        }
    }
}

pub fn lift(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    call.app.lift_limit(form.get("agent").ok_or_else(|| Problem::bad("name the `agent`"))?)?;
    Ok(Redirect::to("/fleet").into_response())
}
