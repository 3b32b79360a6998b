//! Links to resources. Their host and API version vary, and they may be relative.

use crate::{coverage::Listing, inventory::Address};

/// What a link tells of `projects/P/zones/Z/COLLECTION/NAME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link<'a> {
    pub project: Option<&'a str>,
    /// A zone or region, and whether it is a region.
    pub location: Option<(&'a str, bool)>,
    pub collection: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Link<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut link, mut rest) = (Self::default(), &text[text.find("projects/").unwrap_or(0)..]);
        loop {
            let (part, after) = rest.split_once('/').unwrap_or((rest, ""));
            let (value, beyond) = after.split_once('/').unwrap_or((after, ""));
            match part {
                "projects" => (link.project, rest) = (Some(value), beyond),
                "zones" | "regions" => (link.location, rest) = (Some((value, part == "regions")), beyond),
                "global" | "aggregated" => rest = after,
                // Only a listing's link has a query.
                _ if part.contains('?') => return Self { collection: part.split('?').next(), ..link },
                _ => {
                    return Self {
                        collection: Some(part),
                        name: Some(after).filter(|name| !name.is_empty()),
                        ..link
                    };
                }
            }
        }
    }

    pub fn listing(&self) -> Option<Listing> {
        match self.collection? {
            "instances" => Some(Listing::Instances),
            "disks" => Some(Listing::Disks),
            "resourcePolicies" => Some(Listing::Schedules),
            "snapshots" => Some(Listing::Snapshots),
            _ => None,
        }
    }

    /// What the link leaves out is as in `near`.
    pub fn address(&self, near: &Address) -> Address {
        let (location, regional) = self.location.unwrap_or((&near.location, near.regional));
        Address {
            project: self.project.map_or_else(|| near.project.clone(), super::project),
            location: location.to_owned(),
            regional,
            name: self.name.or(self.collection).unwrap_or_default().to_owned(),
        }
    }
}

/// `us-east1` for `us-east1-b`.
pub fn region_of(address: &Address) -> &str {
    match address.location.rsplit_once('-') {
        Some((region, _)) if !address.regional => region,
        _ => &address.location,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_reads_the_same_on_any_host() {
        let expected = Link {
            project: Some("example.com:zones"),
            location: Some(("us-east1", true)),
            collection: Some("disks"),
            name: Some("projects"),
        };
        for host in
            ["", "https://www.googleapis.com/compute/v1/", "https://compute.googleapis.com/compute/beta/"]
        {
            let text = format!("{host}projects/example.com:zones/regions/us-east1/disks/projects");
            assert_eq!(Link::parse(&text), expected);
        }
        assert_eq!(Link::parse("projects/p/aggregated/disks?pageToken=a/b").listing(), Some(Listing::Disks));
    }
}
