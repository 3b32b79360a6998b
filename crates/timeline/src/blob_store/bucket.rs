//! A blob store in S3, or in anything that speaks its protocol.

use std::{sync::OnceLock, time::Duration};

use futures_util::TryStreamExt;
use object_store::{
    ClientOptions, Error as Failure, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
};
use spine_core::{Error, Result, Time, error::root_cause, text::one_line};
use url::Url;

use super::{BlobStore, Item};
use crate::{
    Access, Redactor,
    access::{KEY_ID, SECRET_KEY},
    runtime::block_on,
};

pub const SHAPE: &str =
    "Give a folder, or s3://BUCKET/PREFIX, with ?region=NAME and &endpoint=URL if need be.";

/// S3 cannot delete on condition of age. So an item is first moved here, where readers still find it, and is
/// deleted by a later prune if nothing has come to use it.
const LEAVING: &str = "leaving/";

pub struct Bucket {
    url: String,
    prefix: Path,
    builder: AmazonS3Builder,
    access: Access,
    /// Made on first use, since loading certificates takes longer than most commands.
    client: OnceLock<Result<AmazonS3>>,
}

impl Bucket {
    pub fn at(location: &str, part: &str, access: &Access) -> Result<Self> {
        let refuse = |why: &str| Error::new(format!("the bucket's URL {why}")).hint(SHAPE);
        let url = Url::parse(location).map_err(|cause| refuse(&format!("is not valid: {cause}")))?;
        let name = url.host_str().filter(|name| !name.is_empty()).ok_or_else(|| refuse("names no bucket"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refuse("must hold no keys").hint(keys_hint()));
        }
        let mut options = ClientOptions::new()
            .with_connect_timeout(Duration::from_secs(5))
            .with_read_timeout(Duration::from_secs(30))
            .with_timeout_disabled();
        let mut builder = AmazonS3Builder::new().with_bucket_name(name);
        for (key, value) in url.query_pairs() {
            builder = match (&*key, Url::parse(&value).ok()) {
                ("region", _) => builder.with_region(value),
                ("endpoint", Some(url)) if url.scheme().starts_with("http") && url.password().is_none() => {
                    let plain = url.scheme() == "http";
                    options = options.with_allow_http(plain).with_no_system_certificates(plain);
                    builder.with_endpoint(value.trim_end_matches('/'))
                }
                ("endpoint", _) => return Err(refuse("has an endpoint that is not an http or https URL")),
                _ => return Err(refuse(&format!("has an unknown option, `{}`", one_line(&key, 40)))),
            };
        }
        let prefix = Path::from_url_path(format!("{}/{part}", url.path().trim_end_matches('/')))
            .map_err(|_| refuse("has an empty or unusable part in its prefix"))?;
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..Default::default() };
        Ok(Self {
            url: format!("s3://{name}/{prefix}").trim_end_matches('/').to_owned(),
            prefix,
            builder: builder.with_client_options(options).with_retry(retry).with_disable_bulk_delete(true),
            access: access.clone(),
            client: OnceLock::new(),
        })
    }

    fn ask<T>(&self, work: impl AsyncFnOnce(&AmazonS3) -> Result<T, Failure>) -> Result<T> {
        let client = self.client.get_or_init(|| {
            // Without keys, the client would go looking for the machine's own identity, which agents share.
            let Some((id, secret)) = self.access.key_id.as_ref().zip(self.access.secret_key.as_ref()) else {
                return Err(Error::new(format!("there are no keys for {}", self.url)).hint(keys_hint()));
            };
            // The client panics on what cannot go in a header.
            if !id
                .chars()
                .chain(self.access.session_token.iter().flat_map(|token| token.chars()))
                .all(|c| c.is_ascii_graphic())
            {
                return Err(Error::new("a bucket's key has a space or a stray character").hint(keys_hint()));
            }
            let builder = self.builder.clone().with_access_key_id(id).with_secret_access_key(secret);
            let builder = self.access.session_token.iter().fold(builder, AmazonS3Builder::with_token);
            builder.build().map_err(|cause| self.explain(&cause))
        });
        let client = client.as_ref().map_err(Error::clone)?;
        block_on(async { work(client).await.map_err(|cause| self.explain(&cause)) })
    }

    fn explain(&self, cause: &Failure) -> Error {
        // A server's refusal may quote the key.
        let said = one_line(&Redactor::for_variables(self.access.secrets()).text(&root_cause(cause)), 300);
        let error = Error::new(format!("cannot use {}: {said}", self.url));
        match cause {
            Failure::Generic { .. } => {
                error.hint("Check that the bucket's endpoint and region are right and within reach.").outage()
            }
            Failure::NotFound { .. } => error.hint("Create the bucket first."),
            _ => error.hint(format!("Check what the keys in {KEY_ID} and {SECRET_KEY} may do there.")),
        }
    }

    fn path(&self, key: &str) -> Path {
        self.prefix.parts().chain(key.split('/').map(Into::into)).collect()
    }
}

fn keys_hint() -> String {
    format!("Set {KEY_ID} and {SECRET_KEY}.")
}

impl BlobStore for Bucket {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.ask(async |bucket| bucket.put(&self.path(key), bytes.into()).await.map(drop))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.ask(async |bucket| {
            for key in [key, &format!("{LEAVING}{key}")] {
                match bucket.get(&self.path(key)).await {
                    Err(Failure::NotFound { .. }) => {}
                    found => return Ok(Some(found?.bytes().await?.into())),
                }
            }
            Ok(None)
        })
    }

    fn list(&self) -> Result<Vec<Item>> {
        let item = |object: object_store::ObjectMeta| Item {
            key: object.location.prefix_match(&self.prefix).into_iter().flatten().collect::<Path>().into(),
            written: Time::from_micros(object.last_modified.timestamp_micros()),
            bytes: object.size,
        };
        self.ask(async |bucket| bucket.list(Some(&self.prefix)).map_ok(item).try_collect().await)
    }

    fn discard(&self, key: &str, before: Time) -> Result<bool> {
        let path = self.path(key);
        self.ask(async |bucket| {
            match bucket.head(&path).await {
                Ok(object) if object.last_modified.timestamp_micros() < before.micros() => {}
                Ok(_) | Err(Failure::NotFound { .. }) => return Ok(false),
                Err(cause) => return Err(cause),
            }
            if !key.starts_with(LEAVING) {
                bucket.copy(&path, &self.path(&format!("{LEAVING}{key}"))).await?;
            }
            bucket.delete(&path).await.map(|()| true)
        })
    }

    fn name(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }
}
