//! Seeded Claude Code transcripts. Each block of a message is a line, and tool results have a heavy tail.

use std::{fs, path::Path};

use serde_json::{Value, json};
use spine_core::Time;

const BYTES: f64 = 500e6;
const FILES: usize = 1000;
const MODELS: [&str; 3] = ["claude-sonnet-4-20250514", "claude-opus-4-20250514", "claude-haiku-4-5-20251001"];

pub struct Dice {
    state: u64,
    /// Words with a natural spread of frequencies, from which all text is cut.
    prose: String,
}

impl Default for Dice {
    fn default() -> Self {
        Self::seeded(1)
    }
}

impl Dice {
    pub fn seeded(state: u64) -> Self {
        let mut dice = Self { state, prose: String::new() };
        let letter = |dice: &mut Self| char::from(b"etaoinshrdlucmfwyp"[dice.below(18)]);
        let words: Vec<String> =
            (0..20_000).map(|_| (0..2 + dice.below(9)).map(|_| letter(&mut dice)).collect()).collect();
        let breaks = ["\n    ", "\n", "(\"", "\");\n", ".", "_", " = ", " → "];
        for _ in 0..700_000 {
            let (word, gap) = (&words[20_000_f64.powf(dice.unit()) as usize - 1], breaks.get(dice.below(20)));
            dice.prose.extend([word, *gap.unwrap_or(&" ")]);
        }
        dice
    }

    /// SplitMix64.
    pub fn roll(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn unit(&mut self) -> f64 {
        (self.roll() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.roll() % limit as u64) as usize
    }

    fn log_normal(&mut self, mean: f64, spread: f64) -> f64 {
        let normal = (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos();
        (mean + spread * normal).exp()
    }

    fn size(&mut self, mean: f64, spread: f64, most: usize) -> usize {
        (10 + self.log_normal(mean, spread) as usize).min(most)
    }

    pub fn text(&mut self, length: usize) -> String {
        let start = self.below(self.prose.len() - length);
        self.prose[self.prose.ceil_char_boundary(start)..self.prose.floor_char_boundary(start + length)]
            .to_owned()
    }

    fn some_text(&mut self, mean: f64, spread: f64, most: usize) -> String {
        let length = self.size(mean, spread, most);
        self.text(length)
    }

    fn id(&mut self, prefix: &str) -> String {
        format!("{prefix}{:016x}{:08x}", self.roll(), self.roll() as u32)
    }

    fn uuid(&mut self) -> String {
        let hex = format!("{:016x}{:016x}", self.roll(), self.roll());
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}

struct Session {
    id: String,
    cwd: String,
    micros: i64,
    last: Option<String>,
    text: String,
}

impl Session {
    fn add(&mut self, dice: &mut Dice, kind: &str, message: Value, (key, more): (&str, Value)) {
        self.micros += 1000 * (50 + dice.below(5950) as i64);
        let uuid = dice.uuid();
        let line = json!({
            "parentUuid": self.last.replace(uuid.clone()), "isSidechain": false, "userType": "external", "cwd": self.cwd,
            "sessionId": self.id, "version": "2.1.0", "gitBranch": "main", "type": kind, "message": message, "uuid": uuid,
            "timestamp": format!("{:.3}", Time::from_micros(self.micros).timestamp()), key: more,
        });
        self.text += &format!("{line}\n");
    }
}

/// Returns the bytes written, and the true total of output tokens.
pub fn write(projects: &Path, size: usize) -> (usize, usize) {
    let dice = &mut Dice::default();
    let weights: Vec<f64> = (0..FILES * size).map(|_| dice.log_normal(0.0, 1.1)).collect();
    let (all_weights, mut bytes, mut all_output) = (weights.iter().sum::<f64>(), 0, 0);
    for (number, weight) in weights.iter().enumerate() {
        let micros = (1_788_220_800 + dice.below(90 * 86_400) as i64) * 1_000_000;
        let mut session = Session {
            id: dice.uuid(),
            cwd: format!("/srv/app{}", number % 25),
            micros,
            last: None,
            text: String::new(),
        };
        let (model, mut context) = (MODELS[[0, 0, 0, 0, 0, 0, 1, 1, 1, 2][dice.below(10)]], 12_000);
        while (session.text.len() as f64) < BYTES * size as f64 * weight / all_weights {
            if session.last.is_none() || dice.unit() < 0.08 {
                let prompt = json!({"role": "user", "content": dice.some_text(5.0, 1.0, 5000)});
                session.add(dice, "user", prompt, ("permissionMode", "default".into()));
            }
            let (input, written, output) =
                (1 + dice.below(30), dice.size(7.0, 1.0, 30_000), dice.size(5.5, 1.0, 8000));
            let (message, request, tool) = (dice.id("msg_"), dice.id("req_"), dice.id("toolu_"));
            let thinking = json!({"type": "thinking", "thinking": dice.some_text(6.0, 1.0, 8000), "signature": dice.id("").repeat(12)});
            let text = json!({"type": "text", "text": dice.some_text(5.0, 1.0, 4000)});
            let call = json!({"type": "tool_use", "id": tool, "name": "Bash", "input": {"command": dice.some_text(5.0, 1.2, 20_000)}});
            for (block, chance) in [(thinking, 0.5), (text, 0.7), (call, 1.0)] {
                let last = block["type"] == "tool_use";
                let usage = json!({
                    "input_tokens": input, "cache_creation_input_tokens": written, "cache_read_input_tokens": context,
                    "output_tokens": if last { output } else { 2 }, "service_tier": "standard",
                });
                let line = json!({
                    "id": message, "type": "message", "role": "assistant", "model": model, "content": [block],
                    "stop_reason": last.then_some("tool_use"), "stop_sequence": null, "usage": usage,
                });
                if dice.unit() < chance {
                    session.add(dice, "assistant", line, ("requestId", json!(request)));
                }
            }
            (context, all_output) =
                (if context > 150_000 { 12_000 } else { context + written }, all_output + output);
            let printed = dice.some_text(7.0, 1.5, 200_000);
            let result = json!({"role": "user", "content": [{"tool_use_id": tool, "type": "tool_result", "content": printed}]});
            session.add(
                dice,
                "user",
                result,
                ("toolUseResult", json!({"stdout": printed, "stderr": "", "interrupted": false})),
            );
        }
        let folder = projects.join(session.cwd.replace('/', "-"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{}.jsonl", session.id)), &session.text).unwrap();
        bytes += session.text.len();
    }
    (bytes, all_output)
}
