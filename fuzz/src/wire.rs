//! An agent's messages, through its driver.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde_json::Value;
use spine_agents::{Agent, AgentConfig, Driver, Invocation, Step, Steps};
use spine_core::{Approvals, CycleId, DriverKind, Failure, Payload, Sandbox, Settings};

use crate::facts::{self, NOW};

/// All that a driver runs is Codex's schema generator. This one's schema allows any parameters.
const PROGRAM: &str = r#"[ "$1" = --version ] && exec echo 0.0.0
for method in initialize initialized thread/start thread/resume command/exec turn/start turn/steer turn/interrupt; do
  list="$list${list:+,}{\"properties\": {\"method\": {\"enum\": [\"$method\"]}, \"params\": {}}}"
done
for name in ServerRequest ClientRequest ClientNotification; do echo "{\"oneOf\": [$list]}" > "$5/$name.json"; done"#;

/// The first line names the driver, and each later one is a message.
pub fn agent_wire(bytes: &[u8]) {
    let recorded = recorded(bytes);
    facts::check(
        recorded.iter().enumerate().map(|(number, payload)| facts::fact(number, NOW, payload)).collect(),
    );
}

fn recorded(bytes: &[u8]) -> Vec<Payload> {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let Some(kind) = lines.next().and_then(|line| str::from_utf8(line).ok()?.parse().ok()) else {
        return Vec::new();
    };
    let (mut driver, mut steps) = (driver(kind), Steps::default());
    driver.open(&mut steps).unwrap();
    // The runner would stop at a failure. Going on reaches more.
    for message in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
        hear(driver.as_mut(), message, &mut steps).ok();
    }
    driver.tick(Instant::now() + Duration::from_secs(60), &mut steps).ok();
    driver.interrupt(&mut steps).ok();
    driver.close(&mut steps);
    steps
        .0
        .into_iter()
        .filter_map(|step| if let Step::Record(payload) = step { Some(payload) } else { None })
        .collect()
}

fn hear(driver: &mut dyn Driver, message: Value, steps: &mut Steps) -> Result<(), Failure> {
    let (seen, mut new) = (steps.0.len(), Steps::default());
    let received = driver.receive(message, &mut new);
    steps.0.extend(new.0.clone());
    received?;
    for step in new.0 {
        match step {
            Step::Ready => driver.say("the task", steps)?,
            Step::Record(Payload::ApprovalRequested(asked)) => {
                driver.answer(&asked.approval_id, seen.is_multiple_of(2), steps)?
            }
            _ => {}
        }
    }
    driver.tick(Instant::now(), steps)
}

fn driver(kind: DriverKind) -> Box<dyn Driver> {
    let cache = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tmp/fuzz");
    let command = Some(["/bin/sh", "-c", PROGRAM, "sh"].map(str::to_owned).to_vec());
    let config = AgentConfig { driver: Some(kind), command, ..AgentConfig::default() };
    let settings = Settings {
        sandbox: Sandbox::FullAccess,
        network: true,
        add_dirs: Vec::new(),
        cwd: "/".into(),
        model: None,
        effort: None,
        approvals: Approvals::Deny,
    };
    let invocation = Invocation {
        cycle: CycleId::of_session("fuzz"),
        settings,
        params: Vec::new(),
        resume: None,
        protected: Default::default(),
        round: 0,
        resumptions: 0,
        answer_schema: None,
        instructions: None,
        mcp: None,
        package_cache: None,
        scratch: cache.clone(),
    };
    Agent::locate("fuzz", config, &cache).unwrap().drive(invocation).unwrap()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_seed_gets_as_far_as_a_tool_call_and_its_usage() {
        for name in ["codex", "claude", "acp"] {
            let seed =
                std::fs::read(format!("{}/seeds/agent_wire/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let kinds = Vec::from_iter(super::recorded(&seed).iter().map(spine_core::Payload::kind));
            assert!(
                kinds.contains(&"tool.completed") && kinds.contains(&"llm.reported"),
                "{name}: {kinds:?}"
            );
        }
    }
}
