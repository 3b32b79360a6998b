//! Replies that somebody saved, recognised by their content.

mod documents;
mod file;
mod found;
mod pages;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    fs, mem,
    path::{Path, PathBuf},
};

use serde_json::value::RawValue;
use spine_core::{
    Context, Error, Result,
    kinds::Cloud,
    text::{decode, one_line},
};
use walkdir::WalkDir;

use self::{
    documents::{Document, documents},
    found::Found,
};
use crate::{
    coverage::{Gap, Listing},
    gce::{self, iam::Policy},
    hetzner,
    http::complaint,
    inventory::Inventory,
    json::{self, Object},
    project::Project,
};

/// How far lists and wrappers may be nested around a reply.
const MAX_DEPTH: usize = 6;

/// `at_present` is whether they will be judged by today's clock.
pub fn read(paths: &[PathBuf], at_present: bool, inventory: &mut Inventory) -> Result<()> {
    let mut reader = Reader { inventory, found: Found::default(), file: File::default() };
    for root in paths {
        fs::metadata(root).context(format_args!("cannot read {}", root.display()))?;
        let hidden = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !hidden(entry))
        {
            match entry {
                // A pipe is read only if it is named, since one in a folder could block for ever.
                Ok(entry)
                    if entry.file_type().is_file() || (entry.depth() == 0 && !entry.file_type().is_dir()) =>
                {
                    reader.start(root, entry.path());
                    reader.file(entry.path());
                }
                Ok(_) => {}
                Err(cause) if cause.loop_ancestor().is_some() => {}
                Err(cause) => {
                    reader.start(root, cause.path().unwrap_or(root));
                    reader.fault("", &cause.io_error().map(ToString::to_string).unwrap_or_default());
                }
            }
        }
    }
    let Reader { inventory, found, .. } = reader;
    found.settle(at_present, inventory);
    if inventory.coverage.projects().next().is_none() && inventory.coverage.gaps().next().is_none() {
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(Error::new(format!(
            "{} holds no saved list of machines, disks or snapshots",
            names.join(", ")
        ))
        .hint(
            "Save `gcloud compute instances list --format=json`, and disks, snapshots and resource-policies,",
        )
        .hint("or `hcloud server list -o json`, and volume and image."));
    }
    Ok(())
}

#[derive(Default)]
struct File {
    name: String,
    /// Something in it belongs to the audit.
    used: bool,
    /// What its lists held, where no page tells what was asked for.
    held: BTreeSet<(Project, Listing)>,
    /// The same, of the innermost list that is being read.
    in_list: BTreeSet<(Project, Listing)>,
}

struct Reader<'a> {
    inventory: &'a mut Inventory,
    found: Found,
    file: File,
}

impl Reader<'_> {
    fn start(&mut self, root: &Path, path: &Path) {
        let name = path.strip_prefix(root).ok().filter(|name| !name.as_os_str().is_empty()).unwrap_or(path);
        self.file = File { name: name.display().to_string(), ..File::default() };
    }

    fn file(&mut self, path: &Path) {
        let about = fs::metadata(path).ok();
        let bytes = match file::read(path) {
            Ok(bytes) => bytes,
            Err(cause) => return self.fault("", &cause.to_string()),
        };
        // Valid UTF-8 is not copied. Decoding is lossy, so that a label in a legacy encoding spoils only itself.
        let text = match bytes.as_slice() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => decode(&bytes).unwrap_or_default().into(),
            _ => str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::Borrowed),
        };
        let (mut sound, mut broken, mut failed) = (false, None, None);
        for document in documents(&text) {
            sound |= matches!(document, Document::List(_) | Document::Object(_));
            match document {
                Document::List(items) => self.list(items, 0),
                Document::Object(fields) => self.object(&fields, 0),
                Document::Complaint(line) => failed = Some(line),
                Document::Broken { rest, reason } => broken = Some((rest, reason)),
            }
        }
        if let Some(line) = failed {
            self.fault(&text, &format!("it says: {line}"));
        }
        let named_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        match broken {
            Some((rest, reason)) if self.file.used || named_json || !subjects(rest).is_empty() => {
                self.fault(if subjects(rest).is_empty() { &text } else { rest }, &reason);
            }
            _ if self.file.used => {}
            None if !sound && text.trim().is_empty() && named_json => self.fault("", "it is empty"),
            None if !sound && (named_json || text.contains("kind: compute#")) => {
                self.fault(&text, "it is not JSON")
            }
            _ => return self.found.skipped.push(self.file.name.clone()),
        }
        for (project, listing) in
            mem::take(&mut self.file.held).into_iter().chain(mem::take(&mut self.file.in_list))
        {
            self.inventory.coverage.add_listing(&project, listing, None);
            self.found.plain.insert((project.cloud, listing));
        }
        self.found.newest = self.found.newest.max(about.and_then(|about| about.modified().ok()));
    }

    /// Records a gap for a file that cannot be used. `text` is searched for which listing it should have held.
    fn fault(&mut self, text: &str, reason: &str) {
        let mut subjects: Vec<_> =
            subjects(text).into_iter().map(|(cloud, listing)| (Some(cloud), Some(listing))).collect();
        if subjects.is_empty() {
            subjects.push((None, suggested(&self.file.name)));
        }
        for (cloud, listing) in subjects {
            let gap = Gap { cloud, listing, file: Some(self.file.name.clone()), ..Gap::default() };
            self.inventory.coverage.add_gap(gap, one_line(reason, 400));
        }
        self.file.used = true;
    }

    fn list(&mut self, items: Vec<&RawValue>, depth: usize) {
        if items.is_empty() {
            *self.found.empty.entry(suggested(&self.file.name)).or_default() += 1;
            self.file.used = true;
        }
        let outer = mem::take(&mut self.file.in_list);
        for item in items {
            self.value(item, depth + 1);
        }
        let own = mem::replace(&mut self.file.in_list, outer);
        let projects = own.iter().map(|(project, _)| project).filter(|project| project.cloud == Cloud::Gce);
        self.found.merged |= projects.clone().min() != projects.max();
        self.file.held.extend(own);
    }

    fn value(&mut self, raw: &RawValue, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        if let Some(fields) = json::object(raw) {
            self.object(&fields, depth);
        } else if let Some(items) = json::array(raw) {
            self.list(items, depth);
        }
    }

    fn object(&mut self, fields: &Object<'_>, depth: usize) {
        let (inventory, unnamed) = (&mut *self.inventory, hetzner::project(""));
        if let Some(held) = gce::read::item(fields, None, None, inventory) {
            self.file.in_list.insert(held);
        } else if let Some(page) = gce::read::page(fields, None, inventory) {
            self.found.pages.add_gce(page, fields.text("selfLink").as_deref(), inventory);
        } else if let Some(page) = hetzner::read::page(fields, &unnamed, inventory) {
            self.found.pages.add_hetzner(page, inventory);
        } else if let Some(listing) = hetzner::read::item(fields, &unnamed, inventory) {
            self.file.in_list.insert((unnamed, listing));
        } else if let Some(policy) = Policy::read(fields) {
            self.found.policies.push((self.file.name.clone(), policy));
        } else if let Some(said) = complaint(fields) {
            // A refused IAM policy only leaves findings saying "may".
            if !said.contains("getIamPolicy") {
                self.fault(&said, &format!("it holds an error: {said}"));
            }
        } else {
            return self.wrapper(fields, depth);
        }
        self.file.used = true;
    }

    /// A recorder's `body`, or lists that somebody gathered under names.
    fn wrapper(&mut self, fields: &Object<'_>, depth: usize) {
        let body = fields.text("body").and_then(|body| RawValue::from_string(body.into_owned()).ok());
        if let Some(body) = body {
            self.value(&body, depth + 1);
        }
        if fields.has("kind") || fields.has("id") {
            return;
        }
        for (key, raw) in fields.fields() {
            match json::array(raw).filter(Vec::is_empty).map(|_| suggested(key)) {
                None => self.value(raw, depth + 1),
                Some(None) => {}
                Some(listing) => *self.found.empty.entry(listing).or_default() += 1,
            }
        }
    }
}

fn subjects(text: &str) -> BTreeSet<(Cloud, Listing)> {
    let gce = gce::read::sniff(text).map(|listing| (Cloud::Gce, listing));
    gce.chain(hetzner::read::sniff(text).map(|listing| (Cloud::Hetzner, listing))).collect()
}

/// What a name says a file holds, for when its content cannot.
fn suggested(path: &str) -> Option<Listing> {
    let words: [(&[&str], Listing); 4] = [
        (&["polic", "schedule"], Listing::Schedules),
        (&["snap", "image"], Listing::Snapshots),
        (&["disk", "volume"], Listing::Disks),
        (&["instance", "server", "machine"], Listing::Instances),
    ];
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    words
        .into_iter()
        .find(|(words, _)| words.iter().any(|word| name.contains(word)))
        .map(|(_, listing)| listing)
}
