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
        let path = text.split_once('?').map_or(text, |(path, _)| path);
        let start = path.find("projects/").unwrap_or(0);
        let (mut link, mut parts) = (Self::default(), path[start..].split('/'));
        while let Some(part) = parts.next() {
            match part {
                "projects" => link.project = parts.next(),
                "zones" | "regions" => link.location = parts.next().map(|name| (name, part == "regions")),
                "global" | "aggregated" => {}
                _ => return Self { collection: Some(part), name: parts.next(), ..link },
            }
        }
        link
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
            let text = format!("{host}projects/example.com:zones/regions/us-east1/disks/projects?alt=json");
            assert_eq!(Link::parse(&text), expected);
        }
        assert_eq!(Link::parse("projects/p/aggregated/disks").listing(), Some(Listing::Disks));
    }
}
