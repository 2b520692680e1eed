//! What a class can learn of its rule and its stream.

use message_transform_api::abi;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Request;
use super::state::{Phase, Stream};
use crate::failure::Fault;

impl Stream<'_> {
    /// One of `abi::CONTEXT_*`.
    pub(super) fn context(&mut self, what: u32, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        match what {
            // Later, the engine could not tell which rules a change concerns, nor which revision ran.
            abi::CONTEXT_RESOURCE | abi::CONTEXT_RESOURCE_FILES if self.phase != Phase::Configure => {
                Err(Fault::invalid("a class can ask for a resource only while it is configured"))
            }
            abi::CONTEXT_RESOURCE => Ok(Some(self.io.read_resource(name)?.into())),
            abi::CONTEXT_RESOURCE_FILES => Ok(Some(self.io.ask(Request::ResourceFiles(name.to_owned()))?.into())),
            _ => Ok(self.context_text(what, name)?.map(String::into_bytes)),
        }
    }

    fn context_text(&mut self, what: u32, name: &str) -> Result<Option<String>, Fault> {
        let (step, job) = (self.step(), self.job);
        match what {
            abi::CONTEXT_CONFIG => return Ok(step.rule.definition.config.clone()),
            abi::CONTEXT_PORT => return Ok(step.ports.get(name).map(|binding| binding.queue().to_owned())),
            abi::CONTEXT_STAGE => return Ok(Some(step.rule.definition.stage.to_string())),
            abi::CONTEXT_TYPE_SCHEMA => return self.ask(Request::TypeSchema(name.to_owned())).map(Some),
            abi::CONTEXT_MAX_PAYLOAD => return Ok(Some(self.limits.max_payload.to_string())),
            _ => self.require_stream()?,
        }
        let source = job.envelope.source.as_deref().cloned().unwrap_or_default();
        Ok(match what {
            abi::CONTEXT_RULE => Some(step.rule.id.to_string()),
            abi::CONTEXT_ATTEMPT => Some(job.attempt.to_string()),
            abi::CONTEXT_NOW => Some(job.now.to_string()),
            abi::CONTEXT_IDEMPOTENCY_KEY => {
                let received = self.rule_states.get(self.call.position).map_or(0, |rule_state| rule_state.received);
                Some(self.key_for(json!([received, self.call.input.is_some()])))
            }
            abi::CONTEXT_BATCH => job.batch.as_ref().map(|batch| batch.id.to_string()),
            abi::CONTEXT_REJECTED => Some(self.rejected.to_string()),
            abi::CONTEXT_STREAM_ID => Some(self.stream_id()),
            abi::CONTEXT_STREAM_NAME => Some(self.stream_name().to_owned()),
            abi::CONTEXT_STREAM_ORIGINAL_NAME => Some(self.original_name().to_owned()),
            abi::CONTEXT_STREAM_PATH => source.path,
            abi::CONTEXT_STREAM_PREFIX => source.prefix,
            abi::CONTEXT_STREAM_SUFFIX => source.suffix,
            abi::CONTEXT_SOURCE_METADATA => Some(json!(source.metadata).to_string()),
            _ => return Err(Fault::invalid(format!("{what} is no CONTEXT value"))),
        })
    }

    fn original_name(&self) -> &str {
        self.job.envelope.file_name.as_ref().unwrap_or(&self.job.envelope.queue)
    }

    fn stream_name(&self) -> &str {
        let (name, source) = (self.original_name(), self.job.envelope.source.as_deref());
        let name = source.and_then(|source| name.strip_prefix(source.prefix.as_ref()?)).unwrap_or(name);
        source.and_then(|source| name.strip_suffix(source.suffix.as_ref()?)).unwrap_or(name)
    }

    /// The source metadata that a message gains when it leaves through a port.
    pub(super) fn as_parent(&mut self) -> [(String, String); 2] {
        [
            ("ParentStreamName".into(), self.stream_name().to_owned()),
            (crate::Envelope::PARENT_STREAM_ID.into(), self.stream_id()),
        ]
    }

    fn stream_id(&mut self) -> String {
        let random = || uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string();
        self.id.get_or_insert_with(random).clone()
    }

    fn is_repeatable(&self) -> bool {
        self.job.message.is_some() || self.job.envelope.id.is_some()
    }

    /// Names the submission or stored message, the running rule, and `position`. Hashed, it fits any header or column.
    fn key_for(&mut self, position: serde_json::Value) -> String {
        let (job, once) = (self.job, (!self.is_repeatable()).then(|| self.stream_id()));
        let envelope = &job.envelope;
        let parts = json!([
            envelope.value_chain,
            envelope.sender,
            envelope.id,
            job.message,
            job.salt,
            once,
            self.step().rule.id,
            position
        ]);
        hex::encode(&Sha256::digest(parts.to_string())[..16])
    }

    pub(super) fn next_number(&mut self, counter: &str) -> Result<String, Fault> {
        let drawn = self.drawn.entry((self.call.position, counter.to_owned())).or_default();
        *drawn += 1;
        let position = json!(*drawn);
        let request = Request::NextNumber {
            counter: counter.to_owned(),
            key: self.key_for(position),
            repeatable: self.is_repeatable(),
        };
        self.ask(request)
    }
}
