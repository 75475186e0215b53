//! Information about the service, and links to the Connect page.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::caller::Caller;
use super::input::InBody;
use super::{Api, Reply};
use crate::problem::Problem;
use crate::web::LINK_TTL;
use crate::web::connect::PageLinkRequest;

#[derive(Serialize, ToSchema)]
pub(super) struct Info {
    /// Whom the caller acts for. Null for an admin key that names no tenant.
    #[schema(required)]
    tenant: Option<String>,
    /// Where this service is, with no final slash.
    url: String,
    /// What to register with a provider, for a client of your own.
    redirect_uri: String,
    /// What the operator calls this service.
    name: String,
    /// The version of mcpkeep.
    version: &'static str,
}

/// Describe the service and the caller
#[utoipa::path(get, path = "/v1/info", tag = "access",
    responses((status = 200, description = "The facts", body = Info)))]
pub(super) async fn get_info(State(api): State<Arc<Api>>, caller: Caller) -> Json<Info> {
    Json(Info {
        tenant: caller
            .tenant
            .as_ref()
            .map(|tenant| tenant.name().to_owned()),
        url: api.page.base_url.clone(),
        redirect_uri: api.redirect_uri.clone(),
        name: api.page.brand.name.clone(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

#[derive(Serialize, ToSchema)]
pub(super) struct PageLink {
    /// It logs one browser in as the tenant.
    url: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Make a one-time link to the Connect page
///
/// If the service has a public URL, this needs an admin key. A tenant could otherwise log a
/// stranger's browser in as itself, and receive that person's sign-ins. For the same reason, a
/// tenant other than `default` then gets a link only if the operator has set a login URL, or has
/// said that the tenants trust each other.
#[utoipa::path(post, path = "/v1/page-links", tag = "access", request_body = Option<PageLinkRequest>,
    responses((status = 200, description = "The link", body = PageLink)))]
pub(super) async fn create_page_link(
    State(api): State<Arc<Api>>,
    caller: Caller,
    InBody(request): InBody<PageLinkRequest>,
) -> Reply<PageLink> {
    if caller.is_page || api.options.public_url.is_some() && !caller.author.is_admin {
        return Err(Problem::forbidden(
            "this caller cannot make a link to the page",
            "ask whoever runs mcpkeep for a link",
        ));
    }
    let ticket = request.ticket(&api.page, caller.tenant()?.name())?;
    // The link is bound to the tenant's record, so that removing the tenant ends it.
    api.manager().add_tenant(&ticket.tenant).await?;
    let now = api.manager().now();
    Ok(Json(PageLink {
        url: ticket.link(api.manager(), &api.page.base_url).await?,
        expires_at: format!("{:.0}", now.checked_add(LINK_TTL).unwrap_or(now)),
    }))
}
