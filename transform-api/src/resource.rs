//! The files that an operator keeps in the database for classes to read.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Deserialize;

use crate::{Setup, TransformError, TransformResult, abi, host};

/// One file of a resource.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct ResourceFile {
    /// Its whole name, such as `ubl/common/basic.xsd`.
    pub name: String,
    /// The SHA-256 of its bytes, in hexadecimal.
    pub sha256: String,
}

/// What `shared_resource` has made, by type, by the file's name and hash, and by variant.
type Shared = BTreeMap<(TypeId, [String; 3]), Weak<dyn Any + Send + Sync>>;

static SHARED: Mutex<Shared> = Mutex::new(BTreeMap::new());

/// Resources can be read only while the class is configured. When one that it asked for changes, it is configured again.
impl Setup {
    /// The bytes of a resource file of the rule's value chain. If there is none, the error holds the rule's messages.
    ///
    /// ```
    /// # use message_transform_api::prelude::*;
    /// struct Footer(Vec<u8>);
    ///
    /// impl Configure for Footer {
    ///     fn configure(setup: &Setup) -> TransformResult<Self> {
    ///         setup.resource("footer.txt").map(Self)
    ///     }
    /// }
    /// ```
    pub fn resource(&self, name: &str) -> TransformResult<Vec<u8>> {
        host::resource(name)
    }

    /// A resource file that must be UTF-8, without its byte order mark.
    pub fn resource_text(&self, name: &str) -> TransformResult<String> {
        match String::from_utf8(self.resource(name)?) {
            Ok(text) => Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = valid.split(|byte| *byte == b'\n').count();
                Err(TransformError::failed(format!("{name}, line {line}: the text is not UTF-8")))
            }
        }
    }

    /// The files that a name stands for: itself, or all in the folder of that name at any depth, or none. They are in order.
    pub fn resource_files(&self, name: &str) -> TransformResult<Vec<ResourceFile>> {
        Ok(serde_json::from_str(&host::context(abi::CONTEXT_RESOURCE_FILES, Some(name))?.unwrap_or_default())?)
    }

    /// What `parse` makes of a resource file's bytes. The rules of one process share one `T` for each file and `variant`,
    /// so a large one is read and held once. `variant` must spell out whatever else the result depends on.
    pub fn shared_resource<T: Send + Sync + 'static>(
        &self,
        name: &str,
        variant: &str,
        parse: impl FnOnce(Vec<u8>) -> TransformResult<T>,
    ) -> TransformResult<Arc<T>> {
        let shared = || SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        // Without such a file, nothing is found here and reading it gives the error.
        let file = self.resource_files(name)?.into_iter().find(|file| file.name == name);
        let key = (
            TypeId::of::<T>(),
            [name.to_owned(), file.map(|file| file.sha256).unwrap_or_default(), variant.to_owned()],
        );
        if let Some(known) = shared().get(&key).and_then(Weak::upgrade).and_then(|known| known.downcast().ok()) {
            return Ok(known);
        }
        let made = Arc::new(parse(self.resource(name)?)?);
        let mut shared = shared();
        shared.retain(|_, known| known.strong_count() > 0);
        shared.insert(key, Arc::downgrade(&made) as Weak<_>);
        Ok(made)
    }
}
