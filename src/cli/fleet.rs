//! `spine fleet`.

use spine_app::App;
use spine_core::{Result, kinds::MemberKind, text::one_line};
use spine_digest::roster::{Member, State, roster};
use spine_timeline::now;

use crate::{
    cli::verdict::Verdict,
    render::{output, output::DIM, style::toned, table},
};

pub fn fleet(app: &App, json: bool) -> Result<Verdict> {
    let (now, roster) = (now(), roster(app, &app.config.digest_setup(spine_app::USUAL_URL), now())?);
    let verdict = Verdict::good_if(roster.silent() == 0);
    if json {
        return output::json(&roster).map(|()| verdict);
    }
    if roster.agents.is_empty() && roster.hosts.is_empty() {
        return output::line(
            "No agent has reported yet. `spine run`, `spine import` and `spine emit heartbeat` all count.",
        )
        .map(|()| verdict);
    }
    for (kind, members) in roster.groups().into_iter().filter(|(_, members)| !members.is_empty()) {
        let audited = kind == MemberKind::Host && roster.audited_at.is_some();
        let headings =
            [kind.as_str()].into_iter().chain(Member::HEADINGS).chain(audited.then_some("protection"));
        let headings: Vec<String> = headings.map(str::to_uppercase).collect();
        let row = |member: &Member| {
            let [state, cells @ ..] = member.cells(now).map(|cell| one_line(&cell, 80));
            let protection = roster
                .protection(member)
                .filter(|_| audited)
                .map(|(tone, word)| toned((tone, word.to_owned())));
            [one_line(&member.name, 40), toned((member.state.tone(), state))]
                .into_iter()
                .chain(cells)
                .chain(protection)
                .collect()
        };
        table::print(
            &headings.iter().map(String::as_str).collect::<Vec<_>>(),
            members.iter().map(row).collect(),
        )?;
        output::line("")?;
    }
    for trouble in roster.hosts.iter().filter_map(|host| host.trouble.as_ref()) {
        output::warning(trouble);
    }
    output::line(&format!("{}.", roster.headline()))?;
    if roster.agents.iter().any(|agent| agent.state == State::Unwatched) {
        output::line(&format!(
            "{DIM}An unwatched one may be dead or only idle. Give it `expect_every` in the config to be told.{DIM:#}"
        ))?;
    }
    Ok(verdict)
}
