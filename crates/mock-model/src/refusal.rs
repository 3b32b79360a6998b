//! The ways in which a provider refuses a call.

use axum::{
    http::StatusCode,
    response::{AppendHeaders, IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::script::Refusal;

const WEEK_LATER: i64 = 400_000;

pub(crate) fn response(refusal: Refusal, is_openai: bool) -> Response {
    let (status, error, headers) = match (refusal, is_openai) {
        (Refusal::Status(status), _) => {
            (status, json!({"type": "api_error", "message": format!("scripted {status}")}), Vec::new())
        }
        (Refusal::UsageLimit(reset), true) => {
            let headers = [
                ("primary-used-percent", 100),
                ("primary-window-minutes", 300),
                ("primary-reset-at", reset),
                ("secondary-used-percent", 41),
                ("secondary-window-minutes", 10080),
                ("secondary-reset-at", reset + WEEK_LATER),
            ];
            let headers = headers.map(|(name, value)| (format!("x-codex-{name}"), value.to_string()));
            (
                429,
                json!({"type": "usage_limit_reached", "message": "scripted limit", "plan_type": "plus", "resets_at": reset}),
                headers.into(),
            )
        }
        (Refusal::UsageLimit(reset), false) => {
            let (reset, week) = (reset.to_string(), (reset + WEEK_LATER).to_string());
            let headers = [
                ("status", "rejected"),
                ("reset", &reset),
                ("representative-claim", "five_hour"),
                ("overage-status", "rejected"),
                ("5h-status", "rejected"),
                ("5h-utilization", "1.0"),
                ("5h-reset", &reset),
                ("7d-utilization", "0.41"),
                ("7d-reset", &week),
            ];
            let headers = headers
                .map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.to_owned()));
            (429, json!({"type": "rate_limit_error", "message": "scripted limit"}), headers.into())
        }
        (Refusal::NoCredit, true) => (
            429,
            json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": "scripted quota"}),
            Vec::new(),
        ),
        (Refusal::NoCredit, false) => {
            (400, invalid("Your credit balance is too low to access the API."), Vec::new())
        }
        (Refusal::Policy, _) => (
            400,
            json!({"type": "invalid_request_error", "code": "cyber_policy", "message": "scripted refusal"}),
            Vec::new(),
        ),
    };
    let (status, body) = (
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        json!({"type": "error", "error": error}),
    );
    (status, [("content-type", "application/json")], AppendHeaders(headers), body.to_string()).into_response()
}

fn invalid(message: &str) -> Value {
    json!({"type": "invalid_request_error", "message": message})
}
