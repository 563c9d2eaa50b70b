//! The two ways that senders sign: an HMAC of the body in hex, and Standard Webhooks.

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use hookbridge_sdk::Secret;
use hookbridge_sdk::wire::{Headers, Problem};
use jiff::Timestamp;
use serde_json::Value;
use sha2::Sha256;

use super::{Refused, header};
use crate::random;

/// How far a signed timestamp may be from our clock, either way.
const MAX_SKEW_SECONDS: u64 = 300;
const MAX_SECRET_LENGTH: usize = 1024;
const STANDARD_PREFIX: &str = "whsec_";

#[derive(Clone, Copy, Debug)]
pub enum Scheme {
    Hex { header: &'static str, prefix: &'static str },
    Standard,
}

/// Checks a signature as the body streams past, so that no forgery is ever held whole.
pub struct Verifier {
    /// One for each secret that the terminal accepts.
    macs: Vec<Hmac<Sha256>>,
    claimed: Vec<Vec<u8>>,
}

impl Scheme {
    /// Refuses whatever the headers alone rule out.
    pub fn verifier<'a>(
        self,
        secrets: impl IntoIterator<Item = &'a Secret>,
        headers: &HeaderMap,
        now: Timestamp,
    ) -> Result<Verifier, Refused> {
        let required = |name: &str| {
            let missing = || format!("the {name} header is missing: give the sender this terminal's secret");
            header(headers, name).ok_or_else(|| Refused::Signature(missing()))
        };
        let (claimed, signed_prefix) = match self {
            Self::Hex { header, prefix } => {
                let digest =
                    required(header)?.strip_prefix(prefix).and_then(|digest| hex::decode(digest).ok());
                (Vec::from_iter(digest), String::new())
            }
            Self::Standard => {
                let signatures = required("webhook-signature")?.split(' ');
                let digests = signatures.filter_map(|entry| BASE64.decode(entry.strip_prefix("v1,")?).ok());
                let timestamp = required("webhook-timestamp")?;
                if timestamp.parse().map_or(true, |at: i64| at.abs_diff(now.as_second()) > MAX_SKEW_SECONDS) {
                    let reason = "webhook-timestamp is more than 5 minutes from the bridge's clock";
                    return Err(Refused::Signature(reason.into()));
                }
                (digests.collect(), format!("{}.{timestamp}.", required("webhook-id")?))
            }
        };
        if claimed.is_empty() {
            return Err(Refused::Signature("the signature header is malformed".into()));
        }
        let macs = secrets.into_iter().filter_map(|secret| self.mac(secret.expose()));
        Ok(Verifier { macs: macs.map(|mac| mac.chain_update(&signed_prefix)).collect(), claimed })
    }

    /// The headers that make `body` pass.
    pub fn sign(self, secret: &Secret, delivery_id: &str, body: &[u8], now: Timestamp) -> Option<Headers> {
        let mac = self.mac(secret.expose())?;
        let digest = |prefix: &str| mac.chain_update(prefix).chain_update(body).finalize().into_bytes();
        Some(match self {
            Self::Hex { header, prefix } => {
                vec![(header.into(), format!("{prefix}{}", hex::encode(digest(""))))]
            }
            Self::Standard => {
                let timestamp = now.as_second().to_string();
                let signature =
                    format!("v1,{}", BASE64.encode(digest(&format!("{delivery_id}.{timestamp}."))));
                vec![("webhook-timestamp".into(), timestamp), ("webhook-signature".into(), signature)]
            }
        })
    }

    /// Checks the secret that somebody gave, or makes one.
    pub fn secret(self, given: Option<Secret>) -> Result<Secret, Problem> {
        let Some(given) = given else {
            return Ok(match self {
                Self::Hex { .. } => random::token("").into(),
                Self::Standard => format!("{STANDARD_PREFIX}{}", BASE64.encode(random::bytes::<24>())).into(),
            });
        };
        let secret = given.expose().trim();
        let fault = if secret.is_empty() {
            "it is empty"
        } else if serde_json::from_str::<Value>(secret).is_ok_and(|json| !json.is_number()) {
            "it is JSON; pick the secret out of it, for example with `jq -r .secret`"
        } else if secret.contains(char::is_control) {
            "it has several lines or control characters"
        } else if secret.len() > MAX_SECRET_LENGTH {
            "it is longer than 1024 bytes"
        } else if secret.starts_with('<') && secret.ends_with('>') {
            "it looks like HTML or a placeholder"
        } else if self.mac(secret).is_none() {
            "this adapter needs `whsec_` followed by base64"
        } else {
            return Ok(secret.into());
        };
        Err(Problem::invalid(format!("that is not a secret: {fault}")))
    }

    fn mac(self, secret: &str) -> Option<Hmac<Sha256>> {
        match self {
            Self::Hex { .. } => Hmac::new_from_slice(secret.as_bytes()).ok(),
            Self::Standard => {
                let key = BASE64.decode(secret.trim_prefix(STANDARD_PREFIX)).ok()?;
                Hmac::new_from_slice(&key).ok().filter(|_| !key.is_empty())
            }
        }
    }
}

impl Verifier {
    pub fn update(&mut self, chunk: &[u8]) {
        self.macs.iter_mut().for_each(|mac| mac.update(chunk));
    }

    pub fn finish(self) -> Result<(), Refused> {
        let matches =
            |mac: &Hmac<Sha256>| self.claimed.iter().any(|digest| mac.clone().verify_slice(digest).is_ok());
        if self.macs.iter().any(matches) {
            return Ok(());
        }
        Err(Refused::Signature("the signature does not match: the sender has another secret".into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const GITHUB: Scheme = Scheme::Hex { header: "x-hub-signature-256", prefix: "sha256=" };
    const KEY: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

    fn passes(scheme: Scheme, secret: &str, headers: &Headers, body: &[u8], now: i64) -> bool {
        let headers =
            headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
        let verifier =
            scheme.verifier([&secret.into()], &headers.collect(), Timestamp::from_second(now).unwrap());
        verifier.is_ok_and(|mut verifier| {
            body.chunks(7).for_each(|chunk| verifier.update(chunk));
            verifier.finish().is_ok()
        })
    }

    fn headers<const N: usize>(pairs: [(&str, &str); N]) -> Headers {
        pairs.map(|(name, value)| (name.into(), value.into())).into()
    }

    #[test]
    fn githubs_published_example_passes() {
        let digest = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let headers = headers([("x-hub-signature-256", digest)]);
        assert!(passes(GITHUB, "It's a Secret to Everybody", &headers, b"Hello, World!", 0));
    }

    #[test]
    fn the_standard_webhooks_example_passes_within_five_minutes_and_among_other_signatures() {
        let headers = headers([
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1a,AAAA v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ]);
        let after = |skew: i64| {
            passes(Scheme::Standard, KEY, &headers, br#"{"test": 2432232314}"#, 1614265330 + skew)
        };
        assert_eq!([-301, -300, 0, 300, 301].map(after), [false, true, true, true, false]);
    }

    #[test]
    fn what_is_plainly_no_secret_is_refused_without_being_quoted() {
        for wrong in
            [" \n", r#"{"secret":"s3cr3t"}"#, r#""s3cr3t""#, "null", "s3cr3t\nmore", "<html>s3cr3t</html>"]
        {
            let problem = GITHUB.secret(Some(wrong.into())).unwrap_err();
            assert!(!problem.message.contains("s3cr3t"), "{problem}");
        }
        assert!(Scheme::Standard.secret(Some("whsec_not base64".into())).is_err());
        for right in ["123456", "two words", "{not json"] {
            assert_eq!(GITHUB.secret(Some(format!("{right}\r\n").into())).unwrap().expose(), right);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn a_signature_passes_only_whole_for_its_own_body_and_secret(
            scheme in prop_oneof![Just(GITHUB), Just(Scheme::Standard)],
            mut body in prop::collection::vec(any::<u8>(), 1..200),
            spot: prop::sample::Index,
        ) {
            let mut headers = vec![("webhook-id".into(), "id".into())];
            headers.extend(scheme.sign(&KEY.into(), "id", &body, Timestamp::UNIX_EPOCH).unwrap());
            prop_assert!(passes(scheme, KEY, &headers, &body, 0));
            prop_assert!(!passes(scheme, "whsec_AAAA", &headers, &body, 0));

            let mut cut = headers.clone();
            let signature = &mut cut.last_mut().unwrap().1;
            signature.truncate(spot.index(signature.len()));
            prop_assert!(!passes(scheme, KEY, &cut, &body, 0));

            *spot.get_mut(&mut body) ^= 1;
            prop_assert!(!passes(scheme, KEY, &headers, &body, 0));
        }

        #[test]
        fn no_made_up_header_passes(
            signature in "(sha256=|v1,)?([0-9a-f]{0,70}|[A-Za-z0-9+/= ,]{0,90}|.{0,20})",
            timestamp in "0|-?[0-9]{0,20}|.{0,5}",
        ) {
            let headers = headers([
                ("x-hub-signature-256", &signature),
                ("webhook-signature", &signature),
                ("webhook-timestamp", &timestamp),
                ("webhook-id", "id"),
            ]);
            prop_assert!(!passes(GITHUB, KEY, &headers, b"body", 0));
            prop_assert!(!passes(Scheme::Standard, KEY, &headers, b"body", 0));
        }
    }
}
