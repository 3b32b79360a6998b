//! Tokens from a service account's key, and from the metadata server.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reqwest::{Url, header::CONTENT_TYPE};
use rustls_pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::json;
use spine_core::{Error, Result, text::one_line};

use crate::{
    endpoint::{endpoint, is_loopback},
    http::{self, Refusal},
    json::Object,
};

/// The second is for the IAM policy. Neither allows a change.
const SCOPES: &str = "https://www.googleapis.com/auth/compute.readonly https://www.googleapis.com/auth/cloud-platform.read-only";
const ATTEMPTS: u32 = 3;

/// Trades a signed assertion for a token, as in RFC 7523.
pub fn with_key(file: &str) -> Result<String> {
    let not_a_key =
        || Error::new("it is not a service account's key; for other log-ins, use `token_command`");
    let key: Object<'_> = serde_json::from_str(file).map_err(|_| not_a_key())?;
    let field = |name| key.text(name).ok_or_else(not_a_key);
    let der =
        PrivatePkcs8KeyDer::from_pem_slice(field("private_key")?.as_bytes()).map_err(|_| not_a_key())?;
    let pair = RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).map_err(|_| not_a_key())?;
    let (audience, now) = (field("token_uri")?, spine_timeline::now().timestamp().as_second());
    let claims = json!({"iss": field("client_email")?, "scope": SCOPES, "aud": audience, "iat": now, "exp": now + 3600});
    let parts =
        [json!({"alg": "RS256", "typ": "JWT"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let (signed, mut signature) = (parts.join("."), vec![0; pair.public_modulus_len()]);
    pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| not_a_key())?;
    let assertion = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
    let form =
        format!("grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion={assertion}");
    let url = endpoint(&audience)?;
    let client = http::client(is_loopback(&url))?;
    let post = || {
        client.post(url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.clone())
    };
    access_token(http::send(ATTEMPTS, post))
        .map_err(|reason| Error::new(one_line(&reason.replace(&assertion, "[redacted]"), 300)))
}

pub fn from_metadata(base: &Url) -> Result<String> {
    let url = http::under(base, "computeMetadata/v1/instance/service-accounts/default/token".split('/'));
    let client = http::client(true)?;
    access_token(http::send(ATTEMPTS, || client.get(url.clone()).header("Metadata-Flavor", "Google")))
        .map_err(|reason| {
            Error::new(format!("the metadata server gave no token: {}", one_line(&reason, 300)))
        })
}

fn access_token(reply: Result<String, Refusal>) -> Result<String, String> {
    let reply = reply.map_err(|refusal| refusal.reason)?;
    let token =
        serde_json::from_str::<Object<'_>>(&reply).ok().and_then(|reply| reply.string("access_token"));
    token.ok_or_else(|| "the reply has no `access_token`".to_owned())
}
