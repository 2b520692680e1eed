//! Accepts connections, up to a limit, and closes them gently when the node stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::problem::Problem;
use super::tls::Certificate;
use crate::serve::node::Node;
use crate::settings::ServeSettings;

/// So many connections past the limit are told why they are refused. Further ones are just closed.
const MOST_SURPLUS: usize = 64;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);
/// Bounds a request's head, and so its query.
const BUFFER_BYTES: usize = 64 << 10;

/// The addresses of a request's connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

#[derive(Clone)]
pub struct Listener {
    node: Arc<Node>,
    router: Router,
    tls: Option<Certificate>,
    timeout: Duration,
    max_connections: usize,
    keep_alive: bool,
}

impl Listener {
    pub fn new(node: Arc<Node>, router: Router, tls: Option<Certificate>, settings: &ServeSettings) -> Self {
        let (timeout, max_connections) = (settings.request_timeout, settings.max_connections.get().into());
        Self { node, router, tls, timeout, max_connections, keep_alive: true }
    }

    pub async fn run(self, socket: TcpListener) {
        let refuse = Router::new().fallback(async || Problem::busy("the server has too many connections"));
        let refuser = Self { router: refuse, timeout: SURPLUS_TIMEOUT, keep_alive: false, ..self.clone() };
        let (mut served, mut surplus) = (JoinSet::new(), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.node.stopping() => break,
                Some(_) = served.join_next() => continue,
                Some(_) = surplus.join_next() => continue,
                accepted = socket.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) if served.len() < self.max_connections => {
                    _ = served.spawn(self.clone().handshake(stream))
                }
                Ok((stream, _)) if surplus.len() < MOST_SURPLUS => _ = surplus.spawn(refuser.clone().handshake(stream)),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        while served.join_next().await.is_some() {}
    }

    async fn handshake(self, stream: TcpStream) {
        let (Ok(local), Ok(remote)) = (stream.local_addr(), stream.peer_addr()) else { return };
        let ends = Ends { local, remote };
        _ = stream.set_nodelay(true);
        // Otherwise a client that never reads its answer would keep its connection for ever.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(self.timeout));
        let Some(tls) = self.tls.as_ref().map(|current| current.lock().clone()) else {
            return self.serve_requests(stream, ends).await;
        };
        tokio::select! {
            greeted = timeout(self.timeout, tls.accept(stream)) => match greeted {
                Ok(Ok(stream)) => self.serve_requests(stream, ends).await,
                Ok(Err(error)) => tracing::info!("a TLS handshake failed: {error}"),
                Err(_) => {}
            },
            () = self.node.stopping() => {}
        }
    }

    async fn serve_requests(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, ends: Ends) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(self.timeout)
            .max_buf_size(BUFFER_BYTES)
            .keep_alive(self.keep_alive);
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ends);
            router.call(request)
        });
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
        let ended = tokio::select! {
            ended = &mut connection => ended,
            () = self.node.stopping() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection ended: {error}");
        }
    }
}
