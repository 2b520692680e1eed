//! What the program prints: results on standard output, and errors and the log on standard error.

pub mod diff_text;
pub mod logging;
pub mod messages;
pub mod output;
pub mod question;
pub mod report;
