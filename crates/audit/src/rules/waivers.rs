//! Findings that the owner has accepted for a time.

use std::collections::{HashMap, HashSet};

use spine_core::{
    Time,
    kinds::{Finding, Rule},
};

use crate::{config::Waiver, report::Waived};

/// Takes the waived ones out of `findings`. With `notes`, names the waivers that fit none.
pub fn apply(
    waivers: &[Waiver],
    findings: &mut Vec<Finding>,
    now: Time,
    notes: Option<&mut Vec<String>>,
) -> Vec<Waived> {
    let mut by_name: HashMap<(Rule, &str), Vec<&Waiver>> = HashMap::new();
    for waiver in waivers {
        by_name.entry((waiver.rule, &waiver.resource)).or_default().push(waiver);
    }
    let (mut waived, mut used) = (Vec::new(), HashSet::new());
    findings.retain_mut(|finding| {
        let full = format!("{}/{}", finding.project.as_deref().unwrap_or_default(), finding.resource);
        let fitting =
            [&finding.resource, &full].into_iter().filter_map(|name| by_name.get(&(finding.rule, name)));
        used.extend(fitting.clone().flatten().map(|waiver| (waiver.rule, &waiver.resource)));
        let Some(waiver) = fitting.flatten().max_by_key(|waiver| waiver.expires) else { return true };
        let (reason, expires) = (waiver.reason.clone(), waiver.expires.to_string());
        if waiver.has_expired(now) {
            finding.evidence.push(format!("its waiver ended on {expires}: {reason}"));
            return true;
        }
        waived.push(Waived { finding: finding.clone(), reason, expires });
        false
    });
    if let Some(notes) = notes {
        let idle = waivers.iter().filter(|waiver| !used.contains(&(waiver.rule, &waiver.resource)));
        notes.extend(
            idle.map(|waiver| {
                format!("The waiver of {} for {} fits no finding.", waiver.rule, waiver.resource)
            }),
        );
    }
    waived
}
