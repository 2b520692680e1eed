//! Bearer tokens, for a server in front of the engine.

use sha2::{Digest, Sha256};

use crate::queue::Engine;
use crate::{AccessToken, Error, Grant, Result};

/// Secrets are 256 random bits, so they need neither salt nor a slow hash.
fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Engine {
    /// Makes an access token and gives its secret, which cannot be had again.
    pub fn create_access_token(&self, name: &str, grant: &Grant) -> Result<String> {
        if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
            return Err(Error::Invalid(
                "a token's name must have 1 to 200 bytes, and no control characters".to_owned(),
            ));
        }
        grant.check()?;
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|why| Error::io("draw a secret", std::io::Error::other(why.to_string())))?;
        let secret = format!("msgt_{}", hex::encode(random));
        match self.inner.store.add_access_token(&hash(&secret), name, grant)? {
            true => Ok(secret),
            false => Err(Error::Invalid(format!("value chain {} already has a token `{name}`", grant.value_chain))),
        }
    }

    /// Stops a token from working. It stays in the list, and its name is free again.
    pub fn revoke_access_token(&self, value_chain: i64, name: &str) -> Result<()> {
        let missing = || Error::NotFound(format!("value chain {value_chain} has no live token `{name}`"));
        self.inner.store.revoke_access_token(value_chain, name)?.then_some(()).ok_or_else(missing)
    }

    /// Every access token, revoked ones included, by value chain and age.
    pub fn access_tokens(&self) -> Result<Vec<AccessToken>> {
        self.inner.store.access_tokens()
    }

    /// The live token that has this secret.
    pub fn authenticate(&self, secret: &str) -> Result<Option<AccessToken>> {
        self.inner.store.live_access_token(&hash(secret))
    }
}
