//! What the kinds share whose messages follow each other on a connection: TCP, WebSocket and serial lines.

#[cfg(feature = "framed")]
pub mod framed;
#[cfg(feature = "framed")]
pub mod framing;
#[cfg(feature = "framed")]
mod hl7;
#[cfg(feature = "net")]
pub mod net;
pub mod reader;
pub mod sender;

use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;

use crate::{OptionInfo, Options};

/// The longest that one read waits.
pub const TICK: Duration = Duration::from_millis(200);

pub const MAX_FRAME: &[OptionInfo] =
    &[OptionInfo::optional("max_frame", "`16MiB`", "The largest message that is read. `--max-payload` holds too.")];

pub fn max_frame(options: &Options) -> Result<usize> {
    #[derive(Deserialize)]
    struct Settings {
        max_frame: Option<toml::Value>,
    }
    let given =
        options.read::<Settings>()?.max_frame.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let size = given.as_deref().unwrap_or("16MiB").parse::<bytesize::ByteSize>();
    let size = size.map_err(|_| anyhow!("`max_frame` is not like 64KiB or 16MiB"))?.as_u64();
    ensure!(size > 0, "`max_frame` must be more than zero");
    Ok(size.min(options.environment.max_payload as u64) as usize)
}

/// Whether a read has only found nothing for now.
pub fn is_quiet(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}
