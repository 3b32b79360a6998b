//! The parts of a forge's replies that Spine reads. GitHub and Gitea mostly share them.

use serde::Deserialize;
use spine_core::{Result, Time};

use crate::client::Client;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Debug, Deserialize)]
pub struct Repository {
    pub default_branch: String,
    pub permissions: Option<Permissions>,
}

#[derive(Debug, Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    pub body: Option<String>,
    pub state: String,
    pub labels: Option<Vec<Label>>,
    pub updated_at: Time,
    pub pull_request: Option<serde::de::IgnoredAny>,
}

impl Issue {
    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().flatten().any(|label| label.name.eq_ignore_ascii_case(name))
    }
}

/// On an issue, on a pull request or on one of its lines; or a review.
#[derive(Clone, Debug, Deserialize)]
pub struct Comment {
    pub id: u64,
    /// `None` for an account that was deleted.
    pub user: Option<User>,
    pub body: Option<String>,
    /// A review has none.
    pub created_at: Option<Time>,
    /// A review's.
    pub state: Option<String>,
    pub comments_count: Option<u64>,
    pub path: Option<String>,
    /// GitHub's line in the file. Gitea's is `position`.
    pub line: Option<u64>,
    pub position: Option<u64>,
    pub pull_request_review_id: Option<u64>,
}

impl Comment {
    pub fn login(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default().trim()
    }
}

#[derive(Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    pub node_id: Option<String>,
    pub title: String,
    pub body: Option<String>,
    pub state: String,
    #[serde(default)]
    pub draft: bool,
    #[serde(default)]
    pub merged: bool,
    pub merge_commit_sha: Option<String>,
    pub head: Side,
    pub base: Side,
}

#[derive(Debug, Deserialize)]
pub struct Side {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    pub repo: Option<RepositoryId>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct RepositoryId {
    id: u64,
}

pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

impl Client<'_> {
    pub fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        self.all(&format!("issues/{number}/comments"))
    }

    pub fn pull(&self, number: u64) -> Result<Pull> {
        self.get(&format!("pulls/{number}"))
    }

    /// Under this name, what a person does on the forge is recorded.
    pub fn requester(&self, login: &str) -> String {
        format!("{}:{login}", self.config.kind)
    }

    /// For the two things that GitHub's REST API cannot do.
    pub fn graphql(&self, query: &str, variables: serde_json::Value) -> Result<serde_json::Value> {
        let mut reply: serde_json::Value = self.send(
            reqwest::Method::POST,
            "/graphql",
            &serde_json::json!({"query": query, "variables": variables}),
        )?;
        match reply["errors"][0]["message"].as_str() {
            Some(said) => Err(spine_core::Error::new(format!(
                "GitHub refused a query: {}",
                spine_core::text::one_line(said, 200)
            ))),
            None => Ok(reply.get_mut("data").map(serde_json::Value::take).unwrap_or_default()),
        }
    }
}
