//! The body of `POST /v1/page-links`, and the rules for which links the API makes.

use serde::Deserialize;
use url::form_urlencoded;
use utoipa::ToSchema;

use super::host_request::HostRequest;
use super::{CONNECT_PATH, Connect, is_id};
use crate::problem::Problem;
use crate::web::{Access, Page, Ticket};

/// Where a page link leads, for which browser, and what its login may do.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PageLinkRequest {
    /// A sign-in to go on to: a status's `auth_url`, or the `sign_in` that the login URL was given.
    sign_in: Option<String>,
    /// Where the browser goes once that sign-in has ended, with `outcome` added. It must be at or
    /// below a URL that the operator allows.
    return_to: Option<String>,
    /// The `nonce` that the login URL was given. If the service has a login URL, it is required,
    /// and the link works only in the browser that brought it.
    nonce: Option<String>,
    /// Whether the login may use the whole page. Otherwise it covers only `sign_in`. The default is
    /// false with a `nonce` or a `sign_in`, and true with neither.
    console: Option<bool>,
}

impl PageLinkRequest {
    /// Checks the request, and makes the link's ticket.
    pub fn ticket(self, page: &Page, tenant: &str) -> Result<Ticket, Problem> {
        self.check_nonce(page.connect.as_ref(), tenant)?;
        let (sign_in, next) = self.destination(page)?.unzip();
        let by_default = self.nonce.is_none() && sign_in.is_none();
        let access = match (self.console.unwrap_or(by_default), sign_in) {
            (true, _) => Access::Console,
            (false, Some(id)) => Access::SignIn(id),
            (false, None) => {
                let why = "must be true for a link with no `sign_in`";
                let hint = r#"send "console": true if this person may use the whole page"#;
                return Err(invalid("console", why, hint));
            }
        };
        Ok(Ticket {
            tenant: tenant.to_owned(),
            access: Some(access),
            nonce: self.nonce,
            next,
        })
    }

    fn check_nonce(&self, connect: Option<&Connect>, tenant: &str) -> Result<(), Problem> {
        let has_login_url = connect.is_some_and(Connect::has_login_url);
        match (self.nonce.as_deref(), has_login_url) {
            (Some(nonce), true) if is_id(nonce) => Ok(()),
            (_, true) => Err(invalid(
                "nonce",
                "is missing, or is not one of ours",
                "send the browser to /connect, and pass on the `nonce` that it brings to the \
                 login URL",
            )),
            (Some(_), false) => Err(invalid("nonce", "needs a login URL", "leave it out")),
            (None, false) if connect.is_none_or(|it| it.allows_link_without_nonce(tenant)) => {
                Ok(())
            }
            (None, false) => Err(Problem::forbidden(
                "without a login URL, a tenant could pass this link on and collect another \
                 person's sign-ins",
                "ask whoever runs mcpkeep to set a login URL, or to declare that the tenants \
                 trust each other",
            )),
        }
    }

    /// The id of the sign-in that the link leads to, and the URL that begins it.
    fn destination(&self, page: &Page) -> Result<Option<(String, String)>, Problem> {
        let Some(named) = &self.sign_in else {
            let hint = "name one, or leave it out";
            return match self.return_to {
                Some(_) => Err(invalid("return_to", "needs a `sign_in`", hint)),
                None => Ok(None),
            };
        };
        let Some(connect) = &page.connect else {
            let hint = "open the `auth_url` itself";
            return Err(invalid(
                "sign_in",
                "needs a service with a public URL",
                hint,
            ));
        };
        if let Some(request) = HostRequest::from_sign_in(named) {
            return Ok(Some((request.id(), request.url(&page.base_url))));
        }
        let start = format!("{}{CONNECT_PATH}/", page.base_url);
        let id = named.strip_prefix(&start).unwrap_or(named);
        if !is_id(id) {
            let hint = "give a status's `auth_url`";
            return Err(invalid("sign_in", "names no link of ours", hint));
        }
        let return_to = self.return_to.as_deref();
        let return_to = return_to.map(|url| connect.allowed_return(url)).transpose();
        let return_to = return_to.map_err(|error| Problem::from(error).about("return_to"))?;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("returned", "1")
            .extend_pairs(return_to.map(|url| ("return_to", url)))
            .finish();
        Ok(Some((id.to_owned(), format!("{start}{id}?{query}"))))
    }
}

fn invalid(field: &str, why: &str, hint: &str) -> Problem {
    Problem::invalid(format!("`{field}` {why}"), hint).about(field)
}
