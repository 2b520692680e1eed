//! The HTTP API. One table of routes gives the router, the role checks, the argument checks and the OpenAPI document.

mod api;
mod arguments;
mod body;
mod call;
mod guard;
mod listener;
mod long_poll;
mod openapi;
mod partners;
mod problem;
mod route;
mod routes;
mod state;
mod tls;
mod upgrades;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use api::Api;
use axum::Router;
use listener::Listener;
use message_transform_connectors::Endpoints;
use tls::Certificate;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::node::Node;
use crate::print::report::{self, Exit};
use crate::settings::ServeSettings;

pub struct Server {
    runtime: Runtime,
    accepting: Vec<JoinHandle<()>>,
    url: String,
    /// That of the listener for partners, if they have their own.
    pub as2_url: Option<String>,
    certificate: Option<Certificate>,
}

impl Server {
    pub fn start(
        node: Arc<Node>,
        endpoints: Endpoints,
        settings: &ServeSettings,
        base: &Path,
        max_payload: usize,
    ) -> Result<Self> {
        let tls = tls::acceptor(settings, base)?.map(|acceptor| Arc::new(acceptor.into()));
        let address = resolve(&settings.listen)?;
        let is_local = address.ip().to_canonical().is_loopback();
        if !is_local && node.engine.access_tokens()?.is_empty() {
            let text = format!("without access tokens the server listens on loopback only, and not on {address}");
            let help = "`msgt tokens create NAME --role admin` makes the first";
            return Err(report::Problem::new(Exit::Error, text).help(help).into());
        }
        if !is_local && tls.is_none() {
            report::warning("tokens and messages travel unencrypted: set tls_certificate and tls_key, or use a proxy");
        }
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4).min(4)))
            .max_blocking_threads(2 * usize::from(settings.max_requests.get()) + 2 * long_poll::MOST_WATCHED)
            .thread_name("msgt-http")
            .enable_all()
            .build()?;
        let mut accepting = Vec::new();
        let mut listen = |address: SocketAddr, router: Router| {
            let socket = runtime.block_on(tokio::net::TcpListener::bind(address));
            let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
            let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
            accepting.push(runtime.spawn(Listener::new(node.clone(), router, tls.clone(), settings).run(socket)));
            anyhow::Ok(url)
        };
        // Partners have limits of their own, so that strangers cannot use up those of the API.
        let api = || Api::new(node.clone(), settings, max_payload, is_local);
        let mut partners = partners::router(Arc::new(api()), endpoints.clone());
        let as2_url =
            settings.as2_listen.as_ref().map(|own| listen(resolve(own)?, std::mem::take(&mut partners))).transpose()?;
        let url = listen(address, api().into_router(partners, endpoints))?;
        Ok(Self { runtime, accepting, url, as2_url, certificate: tls })
    }

    /// New connections get the new certificate, and open ones go on.
    pub fn reload_certificate(&self, settings: &ServeSettings, base: &Path) -> Result<()> {
        let new = tls::acceptor(settings, base)?;
        ensure!(new.is_some() == self.certificate.is_some(), "turning TLS on or off takes a restart");
        self.certificate.iter().zip(new).for_each(|(current, new)| *current.lock() = new);
        Ok(())
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether the node is stopping and every connection has closed.
    pub fn is_finished(&self) -> bool {
        self.accepting.iter().all(JoinHandle::is_finished)
    }

    pub fn close(self, grace: Duration) {
        self.runtime.shutdown_timeout(grace);
    }
}

fn resolve(listen: &str) -> Result<SocketAddr> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(listen).ok().and_then(|mut all| all.next());
    found.with_context(|| format!("`{listen}` is no address to listen on: write one like 127.0.0.1:8470"))
}
