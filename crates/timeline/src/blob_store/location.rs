//! From a folder's path or a bucket's URL to its blob store.

use std::sync::Arc;

use spine_core::{Context, Error, Result};

use super::{
    BlobStore, Folder,
    bucket::{Bucket, SHAPE},
};
use crate::Access;

/// The blob store at `part` of a folder or of `s3://BUCKET/PREFIX`. Nothing is created or contacted yet.
pub fn open(location: &str, part: &str, access: &Access) -> Result<Arc<dyn BlobStore>> {
    match location.split_once("://") {
        Some(("s3", _)) => Ok(Arc::new(Bucket::at(location, part, access)?)),
        None if !location.is_empty() => {
            let folder = std::path::absolute(location).context(format_args!("cannot find {location}"))?;
            Ok(Arc::new(Folder(if part.is_empty() { folder } else { folder.join(part) })))
        }
        // It is not quoted, since it may hold a password.
        _ => Err(Error::new("that is neither a folder nor a bucket").hint(SHAPE)),
    }
}
