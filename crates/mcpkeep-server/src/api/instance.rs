//! Where this service is, and the way in to its page.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::caller::Owner;
use super::input::InBody;
use super::{Api, Reply, Routes};
use crate::connect::PageLinkRequest;
use crate::http::problem::Problem;
use crate::page::LINK_LIFE;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_info))
        .routes(routes!(create_page_link))
}

#[derive(Serialize, ToSchema)]
struct Info {
    /// Whom the caller acts for. Null for an admin key that names no tenant.
    #[schema(required)]
    tenant: Option<String>,
    /// Where this service is, with no final slash.
    url: String,
    /// What to register with a provider, for a client of your own.
    redirect_uri: String,
    /// The version of mcpkeep.
    version: &'static str,
}

/// Describe the service and the caller
#[utoipa::path(get, path = "/v1/info", tag = "access",
    responses((status = 200, description = "The facts", body = Info)))]
async fn get_info(State(api): State<Arc<Api>>, owner: Owner) -> Json<Info> {
    Json(Info {
        tenant: owner.named_tenant().map(|tenant| tenant.name().to_owned()),
        url: api.url.clone(),
        redirect_uri: api.redirect_uri.clone(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

#[derive(Serialize, ToSchema)]
struct PageLink {
    /// It logs one browser in as the tenant.
    url: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Make a one-time link to the Connect page
///
/// With `--public-url` this takes an admin key: a tenant could otherwise log a stranger's browser in
/// as itself, and be given that person's sign-ins. For the same reason, a tenant other than `default`
/// then needs `--login-url` or `--tenants-trust-each-other`.
#[utoipa::path(post, path = "/v1/page-links", tag = "access", request_body = Option<PageLinkRequest>,
    responses((status = 200, description = "The link", body = PageLink)))]
async fn create_page_link(
    State(api): State<Arc<Api>>,
    owner: Owner,
    InBody(request): InBody<PageLinkRequest>,
) -> Reply<PageLink> {
    if owner.is_page() || api.options.public_url.is_some() && !owner.is_admin() {
        return Err(Problem::forbidden(
            "this caller cannot make a link to the page",
            "use an admin key, or run `mcpkeep open`",
        ));
    }
    let ticket = request.ticket(&api.page, owner.tenant()?.name())?;
    // The link is bound to the tenant's record, so that removing the tenant ends it.
    api.manager().add_tenant(&ticket.tenant).await?;
    let now = api.manager().now();
    Ok(Json(PageLink {
        url: ticket.link(api.manager(), &api.url).await?,
        expires_at: format!("{:.0}", now.checked_add(LINK_LIFE).unwrap_or(now)),
    }))
}
