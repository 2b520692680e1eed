//! Local folders: one that is watched for files, and one that messages are written to.

mod archive;
mod destination;
mod identity;
mod late_writes;
mod out_folder;
mod settings;
mod source;
mod stamp;
mod writers;

pub(super) use destination::DESTINATION;
pub use destination::verdict_on;
pub use out_folder::OutFolder;
pub(super) use settings::SOURCE;
