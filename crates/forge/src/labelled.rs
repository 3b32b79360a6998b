//! When an issue may become a task: an operator gave it the label, and it has not been edited since.

use serde::Deserialize;
use serde_json::json;
use spine_core::{Result, Time, text::one_line};

use crate::{
    api::{Issue, Label, User},
    client::Client,
    markdown::as_shown,
};

/// GitHub has `event` and `actor`, where Gitea has `type` and `user`.
#[derive(Deserialize)]
struct Event {
    id: u64,
    #[serde(alias = "type")]
    event: String,
    #[serde(alias = "user")]
    actor: Option<User>,
    created_at: Time,
    label: Option<Label>,
    /// Gitea has "1" here for a label that was added.
    body: Option<String>,
}

pub struct Labelling {
    pub id: u64,
    pub by: String,
    at: Time,
    was_renamed: bool,
}

/// It starts with a heading, so that it can be neither front matter nor an agent's command.
pub fn spec_of(issue: &Issue) -> String {
    format!(
        "# {}\n\n{}",
        one_line(&issue.title, 300),
        as_shown(issue.body.as_deref().unwrap_or_default()).trim()
    )
}

impl Client<'_> {
    /// The last time that the issue was given the label. Ask for it after reading the issue.
    pub fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>> {
        let events: Vec<Event> = self.all(&format!(
            "issues/{}/{}",
            issue.number,
            if self.is_github() { "events" } else { "timeline" }
        ))?;
        let is_labelling = |event: &Event| {
            let adds =
                event.event == "labeled" || (event.event == "label" && event.body.as_deref() == Some("1"));
            adds && event.label.as_ref().is_some_and(|given| given.name.eq_ignore_ascii_case(label))
        };
        Ok(events.iter().rposition(is_labelling).map(|place| Labelling {
            id: events[place].id,
            by: events[place].actor.clone().unwrap_or_default().login,
            at: events[place].created_at,
            was_renamed: events[place..]
                .iter()
                .any(|event| ["renamed", "change_title"].contains(&event.event.as_str())),
        }))
    }

    /// Why the issue may not read as it did when it was labelled, if so.
    pub fn doubt(&self, issue: &Issue, labelling: &Labelling) -> Result<Option<&'static str>> {
        const EDITED: &str =
            "it was edited after it was labelled. An operator must read it, and give it the label again";
        if labelling.was_renamed {
            return Ok(Some(EDITED));
        }
        if issue.updated_at <= labelling.at {
            return Ok(None);
        }
        Ok(match self.last_edit(issue)? {
            Some(edited) => (edited > labelling.at).then_some(EDITED),
            None => Some(
                "something happened to it after it was labelled, which may have been an edit. An operator must give it the label again",
            ),
        })
    }

    /// The start of time if it was never edited. `None` if the forge will not say, as Gitea will not for a private repository.
    fn last_edit(&self, issue: &Issue) -> Result<Option<Time>> {
        let never = Time::from_micros(0);
        if self.is_github() {
            let (owner, name) = self.config.repo.split_once('/').unwrap_or_default();
            let query = "query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }";
            let reply = self.graphql(query, json!({"owner": owner, "name": name, "number": issue.number}))?;
            let Some(edited) = reply["repository"]["issue"].get("lastEditedAt") else { return Ok(None) };
            return Ok(edited.as_str().map_or(Some(never), |time| time.parse().ok()));
        }
        // The menu of an issue's versions, newest first. Only its page has it.
        let Some(menu) = self.page(&format!("issues/{}/content-history/list?comment_id=0", issue.number))?
        else {
            return Ok(None);
        };
        Ok(match menu.get("results").map(|versions| versions[0]["name"].as_str()) {
            None => None,
            Some(None) => Some(never),
            Some(Some(html)) => html
                .rsplit_once("datetime=\"")
                .and_then(|(_, rest)| rest.split('"').next()?.replace("&#43;", "+").parse().ok()),
        })
    }
}
