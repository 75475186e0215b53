//! The four lists, from what is remembered.

use mcpkeep::protocol::Object;
use mcpkeep::{Entry, Json, ListKind, Result};

use super::{Reply, Request};
use crate::bridge::errors;
use crate::resources;

impl Request {
    pub(super) async fn list(&self, kind: ListKind, params: &Object) -> Reply {
        if params
            .string("cursor")
            .is_some_and(|cursor| !cursor.is_empty())
        {
            let message = "this cursor is not ours: every list has a single page";
            return Err(errors::invalid_params(message));
        }
        let items = self.items(kind).await.map_err(errors::ours)?;
        // A host that was promised more, before the server had been listed, gets an empty list.
        if self.session.is_none() && !self.route.has(kind.capability()).await {
            return Err(errors::method_not_found(kind.method()));
        }
        Ok(Object::new().with(kind.field(), Json::array(&items)).into())
    }

    async fn items(&self, kind: ListKind) -> Result<Vec<Json>> {
        let route = &self.route;
        let mut told = match &self.session {
            Some(session) => Some(session.told.lock().await),
            None => None,
        };
        route.wait_for_first_listings().await?;
        // Taken first, so that a change in between is announced rather than missed.
        if let Some(told) = &mut told {
            told[kind as usize] = route.fingerprints().await?[kind as usize];
        }
        let offers = route.offers().await?;
        let entries = offers.iter().flat_map(|offer| offer.entries(kind));
        Ok(match kind {
            _ if route.only.is_some() => entries.map(Entry::original).cloned().collect(),
            ListKind::Tools => route.toolset().definitions().await?,
            ListKind::Prompts => entries.map(Entry::definition).collect(),
            _ => resources::exposed_list(&offers, kind),
        })
    }
}
