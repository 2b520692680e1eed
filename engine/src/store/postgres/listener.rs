//! Rings this engine's bells when another node, or a direct edit of the rules, announces a change.

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::{Client, Notification};

use super::site::Site;
use crate::store::QueueNotifier;

const CHANNEL: &str = "message_transform";
const REDIAL_AFTER: Duration = Duration::from_secs(1);

pub(super) fn announcement(site: &Site, bells: u32) -> String {
    format!("NOTIFY {CHANNEL}, '{} {bells}'", site.mark)
}

/// It listens on a connection of its own until the reactor stops.
pub(super) async fn run(site: Arc<Site>, bells: Arc<QueueNotifier>) {
    loop {
        let why = listen(&site, &bells).await;
        tracing::debug!("not listening for other nodes: {why}");
        tokio::time::sleep(REDIAL_AFTER).await;
    }
}

/// Gives the reason that it stopped.
async fn listen(site: &Site, bells: &QueueNotifier) -> String {
    let subscribe = |client: Client| async move {
        client.batch_execute(&format!("LISTEN {CHANNEL}")).await?;
        // Whatever was announced before now went unheard.
        bells.notify(QueueNotifier::ALL);
        std::future::pending().await
    };
    let own = site.mark.to_string();
    let hear = |heard: Notification| match heard.payload().split_once(' ') {
        Some((mark, _)) if mark == own => {}
        said => bells.notify(said.and_then(|(_, bells)| bells.parse().ok()).unwrap_or(QueueNotifier::ALL)),
    };
    site.attend(subscribe, hear).await
}
