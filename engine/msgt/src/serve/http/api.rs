//! Runs every request through authentication, the role check and the limits, and then its handler.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::on;
use message_transform::Role;
use message_transform_connectors::Endpoints;
use tokio::sync::Semaphore;

use super::arguments::Arguments;
use super::body::{self, Bodies};
use super::call::Call;
use super::guard::{self, Access, Admission};
use super::long_poll::Unsent;
use super::problem::{Problem, Result};
use super::route::{Content, Reply, Route, VALUE_CHAIN};
use super::state::ServerState;
use super::{routes, upgrades};
use crate::serve::console;
use crate::serve::node::Node;
use crate::settings::ServeSettings;

/// The console needs nothing from elsewhere, nothing inline, and no markup made from text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub struct Api {
    pub state: Arc<ServerState>,
    pub bodies: Bodies,
    slots: Arc<Semaphore>,
    pub max_body: usize,
    max_payload: usize,
}

impl Api {
    pub fn new(node: Arc<Node>, settings: &ServeSettings, max_payload: usize, is_local: bool) -> Self {
        Self {
            state: Arc::new(ServerState::new(node, is_local)),
            bodies: Bodies::new(settings.max_buffered.max(settings.max_body), settings.request_timeout),
            slots: Arc::new(Semaphore::new(settings.max_requests.get().into())),
            max_body: settings.max_body,
            max_payload,
        }
    }

    /// `others` has routes that are no part of the API.
    pub fn into_router(self, others: Router, endpoints: Endpoints) -> Router {
        let file = |call: Call| {
            let (media_type, bytes) = console::file(call.arguments.text("file").unwrap_or("index.html"))
                .ok_or_else(|| Problem::not_found("the console has no such file"))?;
            Reply::bytes(media_type, bytes)
        };
        let page = |target| Route::new("console", target, file, Content::Bytes("A file.")).access(Access::Instant);
        let api = Arc::new(self);
        let router = routes::all().into_iter().chain(["GET /", "GET /console/{*file}"].map(page)).fold(
            others,
            |router, route| {
                let (path, method) = (route.path, route.method.clone().try_into().expect("a usual method"));
                let (api, route) = (api.clone(), Arc::new(route));
                router.route(path, on(method, async move |request| api.answer(&route, request).await))
            },
        );
        let wrong_method = || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid", "the path takes another method");
        router.method_not_allowed_fallback(async move || wrong_method()).fallback(async move |request: Request| {
            match endpoints.for_upgrade(request.uri().path()) {
                Some(endpoint) => upgrades::answer(api, endpoint, request).await,
                None => Problem::not_found("there is no such path; /openapi.json lists them").into_response(),
            }
        })
    }

    async fn answer(self: Arc<Self>, route: &Route, request: Request) -> Response {
        let ((mut head, mut body), started) = (request.into_parts(), Instant::now());
        let waits_to_send = head.headers.contains_key(header::EXPECT);
        let mut response = self.attempt(route, &mut head, &mut body).await.into_response();
        // Reading the body would tell a client that waits for 100 Continue to send it.
        if !waits_to_send {
            body::discard(body);
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().extend(guard::challenges(route.access));
        }
        Unsent::sent(&mut response);
        let (operation, status) = (route.name, response.status().as_u16());
        self.state.node.metrics.answered(operation, status);
        tracing::info!(
            operation,
            status,
            microseconds = started.elapsed().as_micros() as u64,
            "{} {}",
            head.method,
            head.uri.path()
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn attempt(self: &Arc<Self>, route: &Route, head: &mut Parts, body: &mut Body) -> Result<Response> {
        let token = self.authorize(route.access, head).await?;
        let arguments = arguments(route, head).await?;
        let scope = match (token.as_ref().map(|token| token.grant.value_chain), arguments.parse(VALUE_CHAIN.name)?) {
            (Some(own), Some(named)) if own != named => {
                return Err(Problem::forbidden(format_args!("the token is for value chain {own}")));
            }
            (own, named) => own.or(named),
        };
        if route.body.is_some() {
            body::check_plain(&head.headers)?;
        }
        let (body, share) = match route.body {
            Some(Content::Bytes(_)) if route.access == Access::Role(Role::Produce) => {
                self.bodies.read(body, self.max_body.min(self.max_payload)).await?
            }
            Some(_) => self.bodies.read(body, self.max_body).await?,
            // Arguments sent as a body by mistake must not be passed over: a filter would then take everything.
            None => self
                .bodies
                .read(body, 0)
                .await
                .map_err(|_| Problem::invalid("it takes no body: put arguments in the query"))?,
        };
        let (headers, ends) = (std::mem::take(&mut head.headers), head.extensions.remove());
        let (call, handler) =
            (Call { server: self.state.clone(), token, scope, arguments, headers, body, ends }, route.handler);
        let work = move || {
            let _share = share;
            handler(call)
        };
        match if route.access == Access::Instant { work()? } else { self.block_on(work).await? } {
            Reply::Now(response) => Ok(response),
            Reply::Later(response) => response.await,
        }
    }

    pub async fn authorize(self: &Arc<Self>, access: Access, head: &Parts) -> Result<Admission> {
        let host = guard::check_host(&head.headers);
        if matches!(access, Access::Instant | Access::Public) {
            let is_refused = host.is_err() && self.state.guard.is_local && self.admit(None).await.is_ok();
            return if is_refused { host.map(|()| None) } else { Ok(None) };
        }
        guard::check_site(&head.headers)?;
        let Some(token) = self.admit(guard::secret(&head.headers)).await? else { return host.map(|()| None) };
        match (access, token.grant.role) {
            (Access::Role(needed), held) if !access.allows(held) => {
                Err(Problem::forbidden(format_args!("it takes the role {needed}, and the token has the role {held}")))
            }
            _ => Ok(Some(token)),
        }
    }

    async fn admit(self: &Arc<Self>, secret: Option<String>) -> Result<Admission> {
        if let Some(admission) = self.state.guard.recall(&secret) {
            return Ok(admission);
        }
        let state = self.state.clone();
        self.block_on(move || state.guard.admit(&state.node.engine, secret)).await
    }

    /// Runs work that may block, or refuses it if too much is under way.
    pub async fn block_on<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let slot =
            self.slots.clone().try_acquire_owned().map_err(|_| Problem::busy("the server has too many requests"))?;
        let work = move || {
            let _slot = slot;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
    }
}

async fn arguments(route: &Route, head: &mut Parts) -> Result<Arguments> {
    let mut arguments = Arguments::from_query(head.uri.query().unwrap_or_default())?;
    if route.ignores_other_arguments {
        arguments.0.retain(|(name, _)| route.arguments.iter().any(|known| known.name == name));
    }
    let from_path = RawPathParams::from_request_parts(head, &()).await.map_err(Problem::invalid)?;
    arguments.check(&route.arguments)?;
    arguments.0.extend(from_path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    Ok(arguments)
}
