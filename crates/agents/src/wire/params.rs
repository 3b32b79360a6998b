//! The user's raw `--param` fields.

use serde_json::{Value, json};
use spine_core::{Error, Result, spec::Param, text::listed};

use super::{Protocol, refuse};

/// `message` with the parameters for `method` set in it.
pub fn with_params(params: &[Param], method: &str, mut message: Value) -> Value {
    for param in params.iter().filter(|param| param.method == method) {
        let place = param.key.split('.').fold(&mut message, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
        *place = param.value.clone();
    }
    message
}

impl Protocol {
    /// Refuses an invocation before anything is started, if the agent would not take `messages` whole or a parameter
    /// is for none of them.
    pub fn check_job(&self, params: &[Param], messages: &[(&str, Value)]) -> Result<()> {
        let methods = || messages.iter().map(|(method, _)| *method);
        if let Some(param) = params.iter().find(|param| !methods().any(|method| method == param.method)) {
            return Err(Error::new(format!(
                "--param would have no effect: Spine adds nothing to `{}`",
                param.method
            ))
            .hint(format!("It takes parameters for {}.", listed(methods()))));
        }
        refuse(messages.iter().flat_map(|(method, params)| self.check(method, params)).collect())
    }
}
