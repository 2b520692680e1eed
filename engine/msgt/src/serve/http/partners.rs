//! The paths at which partners reach connectors. A connector authenticates its requests itself, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use message_transform_connectors::{Endpoints, Post};

use super::api::Api;
use super::body;
use super::problem::{Problem, Result};

const AS2: &str = "/as2";

pub fn router(api: Arc<Api>, endpoints: Endpoints) -> Router {
    let handler = async move |request: Request| {
        let response = answer(&api, endpoints, request).await.into_response();
        api.state.node.metrics.answered("as2", response.status().as_u16());
        response
    };
    Router::new().route(AS2, post(handler))
}

async fn answer(api: &Api, endpoints: Endpoints, request: Request) -> Result<Response> {
    let (head, mut body) = request.into_parts();
    let read = api.bodies.read(&mut body, api.max_body).await;
    body::discard(body);
    let (body, share) = read?;
    let (request, node) = (Post { body, ..post_of(&head.headers) }, api.state.node.clone());
    let work = move || {
        let _share = share;
        endpoints.answer(&node.engine, AS2, &request).ok_or_else(|| Problem::not_found("no connector takes AS2 here"))
    };
    response_of(api.block_on(work).await?)
}

/// A request without a body, as a connector takes it.
pub fn post_of(headers: &HeaderMap) -> Post {
    let headers =
        headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    Post { headers: headers.collect(), body: Vec::new() }
}

pub fn response_of((status, Post { headers, body }): (u16, Post)) -> Result<Response> {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).map_err(Problem::internal)?;
    for (name, value) in headers {
        let name = HeaderName::try_from(name).map_err(Problem::internal)?;
        response.headers_mut().append(name, HeaderValue::try_from(value).map_err(Problem::internal)?);
    }
    Ok(response)
}
