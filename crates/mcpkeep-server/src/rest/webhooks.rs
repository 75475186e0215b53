//! Webhooks, for admin keys.

use axum::Json;
use axum::http::StatusCode;
use mcpkeep::text::display_url;
use mcpkeep::{EventKind, Secret, Timestamp};
use mcpkeep_core::parse_http_url;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use super::caller::Admin;
use super::history::event_kinds;
use super::input::{InBody, InPath};
use crate::problem::Problem;
use crate::webhooks::{Failure, Webhook};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookRequest {
    /// Where to send each event, with `POST`.
    #[schema(example = "https://app.example.com/webhook")]
    url: String,
    /// The kinds of event to send. The default is all but `state`, `refreshed`, `sign_in_started`
    /// and `token_fallback`.
    #[schema(min_items = 1)]
    kinds: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct NewWebhook {
    id: String,
    /// For a Standard Webhooks library. It is shown only now.
    #[schema(value_type = String)]
    secret: Secret,
}

/// Add a webhook
///
/// From now on, it gets the events of all tenants, in order and at least once. Each body is
/// `{"type", "timestamp", "data"}`, where `type` is the kind and `data` is the Event.
#[utoipa::path(post, path = "/v1/webhooks", tag = "webhooks", request_body = WebhookRequest,
    responses((status = 201, description = "The webhook's id and secret", body = NewWebhook)))]
pub(super) async fn create_webhook(
    Admin(manager): Admin,
    InBody(request): InBody<WebhookRequest>,
) -> Result<(StatusCode, Json<NewWebhook>), Problem> {
    let url = parse_http_url(&request.url).map_err(|error| {
        let hint = "write it like https://app.example.com/webhook";
        Problem::invalid(error.message(), hint).about("url")
    })?;
    let kinds = (request.kinds.as_ref()).map(|it| event_kinds(it.iter().map(|it| &**it), "kinds"));
    let webhook = Webhook::create(&manager, url, kinds.transpose()?).await?;
    let (secret, id) = (webhook.secret(), webhook.id);
    Ok((StatusCode::CREATED, Json(NewWebhook { id, secret })))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
pub(super) struct Shown {
    id: String,
    /// With query values hidden.
    url: String,
    /// Null for the default kinds.
    #[schema(required, value_type = Option<Vec<String>>)]
    kinds: Option<Vec<EventKind>>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(required)]
    failure: Option<Failure>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct WebhookList {
    webhooks: Vec<Shown>,
}

/// List the webhooks
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks",
    responses((status = 200, description = "All of them, without their secrets", body = WebhookList)))]
pub(super) async fn list_webhooks(Admin(manager): Admin) -> Reply<WebhookList> {
    let shown = |webhook: Webhook| Shown {
        url: display_url(&webhook.url),
        id: webhook.id,
        kinds: webhook.kinds,
        created_at: webhook.created_at,
        failure: webhook.failure,
    };
    let webhooks = Webhook::all(manager.db())
        .await?
        .into_iter()
        .map(shown)
        .collect();
    Ok(Json(WebhookList { webhooks }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct WebhookPath {
    /// The webhook's id.
    #[param(min_length = 1)]
    id: String,
}

/// Delete a webhook
#[utoipa::path(delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(WebhookPath),
    responses((status = 204, description = "Its deliveries stop")))]
pub(super) async fn delete_webhook(
    Admin(manager): Admin,
    InPath(WebhookPath { id }): InPath<WebhookPath>,
) -> Result<StatusCode, Problem> {
    if Webhook::delete(manager.db(), &id).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    let problem = Problem::invalid(
        "there is no webhook with that id",
        "/v1/webhooks lists their ids",
    );
    Err(problem.with_status(StatusCode::NOT_FOUND))
}
