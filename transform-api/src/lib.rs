//! Write transform libraries for MessageTransform.
//!
//! A library is a `cdylib` that exports one or more classes. A rule names a class and gives it a
//! Config, which becomes the value of your type.
//!
//! ```
//! use message_transform_api::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct AddTax {
//!     rate: Decimal,
//! }
//!
//! impl MessageTransform for AddTax {
//!     fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
//!         let net = message.get_decimal("net")?;
//!         if net.is_sign_negative() {
//!             return Err(MessageTransformFailed::new("net is negative").into());
//!         }
//!         message.set("tax", net.exact_mul(self.rate)?.round_to(2, Rounding::HalfUp)?)
//!     }
//! }
//!
//! export_transforms! { "acme.AddTax" => AddTax }
//! ```

#[allow(unsafe_code)]
pub mod abi;
mod class;
mod connection;
mod context;
mod decimal;
mod description;
mod digest;
mod document;
mod error;
mod exchange;
#[allow(unsafe_code)]
mod export;
#[allow(unsafe_code)]
mod host;
mod json;
mod keys;
mod message;
mod number;
mod path;
mod resource;
mod status;
mod suggest;
mod values;

pub use class::{Configure, MessageTransform, StreamTransform};
pub use connection::Connection;
pub use context::{FileRole, Level, MessageTransformContext, Setup, Stage, Violation};
pub use decimal::{Decimal, Rounding};
pub use description::{Description, Example, OptionDescription};
pub use digest::{Algorithm, Digest};
pub use document::Kind;
pub use error::{MessageTransformFailed, TransformError, TransformResult};
pub use exchange::Answer;
pub use export::Library;
pub use json::{Json, Number};
pub use keys::Key;
pub use message::Message;
pub use path::{At, Locate, Node, Path, Segment};
pub use resource::ResourceFile;
pub use status::{Severity, Status, Vendor};
pub use suggest::did_you_mean;
pub use values::{BigInteger, ByteString};
pub use {chrono, num_bigint, rust_decimal};

/// All that most libraries import.
pub mod prelude {
    pub use crate::{
        Algorithm, BigInteger, ByteString, Configure, Connection, Decimal, Description, Example, FileRole, Json, Key,
        Kind, Level, Message, MessageTransform, MessageTransformContext, MessageTransformFailed, Node, Path, Rounding,
        Setup, Severity, Stage, Status, StreamTransform, TransformError, TransformResult, Vendor, export_transforms,
    };
    pub use serde::{Deserialize, Serialize};
}

/// What the macros expand to. No promise of stability covers it.
#[doc(hidden)]
pub mod __private {
    pub use crate::export::{Descriptor, class};
}
