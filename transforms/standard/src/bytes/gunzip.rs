//! `std.Gunzip`.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use message_transform_api::prelude::*;

use crate::errors::{check_size, fail};

#[derive(Deserialize)]
pub(crate) struct Gunzip {
    max_bytes: Option<usize>,
}

impl MessageTransform for Gunzip {
    fn describe() -> Description {
        Description::new(
            "Decompresses a gzip payload. Several members are joined; a wrong checksum or bytes after the last \
             member fail. A file name loses `.gz`.",
        )
        .option("max_bytes", "Fails as soon as the result is larger. The payload limit always applies.")
        .example(Example::new("{}", "plain text").fails("the payload is not gzip"))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let own_limit = self.max_bytes.unwrap_or(usize::MAX);
        let payload_limit = context.max_payload();
        let mut bytes = Vec::new();
        message.read_bytes(|packed| {
            if !packed.starts_with(&[0x1f, 0x8b]) {
                return fail("the payload is not gzip");
            }
            let read =
                MultiGzDecoder::new(packed).take(own_limit.min(payload_limit) as u64 + 1).read_to_end(&mut bytes);
            read.or_else(|error| fail(format!("the gzip data is damaged: {error}")))
        })?;
        if bytes.len() > own_limit {
            return fail(format!("the result is over the {own_limit} bytes that `max_bytes` allows"));
        }
        check_size(bytes.len(), payload_limit)?;
        message.set_bytes(bytes)?;
        let name = message.file_name()?.unwrap_or_default();
        name.strip_suffix(".gz").or(name.strip_suffix(".GZ")).map_or(Ok(()), |name| message.set_file_name(name))
    }
}
