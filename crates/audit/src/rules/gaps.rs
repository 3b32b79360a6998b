//! `incomplete`: what could not be listed.

use spine_core::{
    kinds::{Cloud, Finding, Rule, Severity},
    text::shell_word,
};

use super::command::command;
use crate::{
    coverage::{Coverage, Gap, Listing},
    fix::Fix,
    inventory::key,
};

const MAX_REASONS: usize = 5;

pub fn findings(coverage: &Coverage) -> Vec<Finding> {
    let finding = |(gap, reasons): (&Gap, &std::collections::BTreeSet<String>)| {
        let Gap { cloud, project, listing, location, file } = gap;
        let [project, location, file] =
            [project, location, file].map(|part| part.as_deref().unwrap_or_default());
        let (cloud_name, listed) =
            (cloud.map_or("", Cloud::as_str), listing.map_or("resources", Listing::as_str));
        let resource =
            [file, project, cloud_name].into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let in_location = if location.is_empty() { String::new() } else { format!(" in {location}") };
        let reason = reasons.first().map_or("", |reason| reason.trim_end_matches('.'));
        let message = match file {
            "" => format!("The {listed} of {resource}{in_location} could not all be listed: {reason}."),
            _ => format!("{file} cannot be used, so some {listed} may be missing: {reason}."),
        };
        Finding {
            rule: Rule::Incomplete,
            severity: Severity::High,
            resource: resource.to_owned(),
            message,
            evidence: reasons.iter().skip(1).take(MAX_REASONS).cloned().collect(),
            fix: match cloud {
                Some(cloud) => {
                    command(Fix::List { project, listing: listing.unwrap_or(Listing::Instances) }, *cloud)
                }
                None => format!(
                    "# Save {} again, or remove it.",
                    shell_word(&file.replace(char::is_control, "?"))
                ),
            },
            cloud: *cloud,
            project: gap.project.clone(),
            location: gap.location.clone(),
            key: key(&[cloud_name, project, listed, location, file]),
        }
    };
    coverage.gaps().map(finding).collect()
}
