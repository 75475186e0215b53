//! Making a sign-in link, or sharing the live one.

use mcpkeep_core::{Class, Code, Error, Link, Result, after, digest, until};
use mcpkeep_oauth as oauth;
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;
use url::Url;

use super::account::removed;
use super::invitation::require_open;
use super::{Account, Remote};
use crate::records::{AccountRow, Doubt, SignIn, Stage, StepUp, state_tag};

const MAX_OFFERS_OF_SAME_SCOPES: u32 = 2;
const MAX_SCOPES: usize = 200;

/// Who wants a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    /// A connection or call that was turned away.
    Server,
    /// A person, who gets one however often the same scopes were offered.
    Person,
    /// A person who wants a new one, even beside a live one.
    PersonInsisting,
}

impl Account {
    /// A live link for the server with this key. If none can be made for a lasting reason, that
    /// reason is stored, so that every process gives it.
    pub async fn link(&self, server: &Key, remote: &Remote, asker: Asker) -> Result<Link> {
        let made = self.share_or_make(server, remote, asker, None).await;
        if let Err(error) = &made
            && error.class() != Class::Transient
        {
            self.update(|row| {
                row.link_owed = false;
                if error.class() != Class::Input && !row.is_unused() {
                    row.setback = Some(error.clone());
                }
                Ok(())
            })
            .await?;
        }
        self.shared.answer_callbacks().await;
        made
    }

    /// A link for a program that receives the redirect itself. No status shows it, or its failure.
    pub async fn link_returning_to(
        &self,
        server: &Key,
        remote: &Remote,
        asker: Asker,
        redirect_uri: &str,
    ) -> Result<Link> {
        mcpkeep_core::parse_http_url(redirect_uri)
            .map_err(|error| error.with_code(Code::InvalidInput).context("redirect_uri"))?;
        let fixed = remote.oauth.redirect_uri.as_deref();
        if fixed.is_some_and(|fixed| fixed != redirect_uri) {
            let message = "this server's spec names another redirect URI";
            return Err(Error::new(Code::InvalidInput, message).with_hint("leave one of them out"));
        }
        self.share_or_make(server, remote, asker, Some(redirect_uri))
            .await
    }

    async fn share_or_make(
        &self,
        server: &Key,
        remote: &Remote,
        asker: Asker,
        elsewhere: Option<&str>,
    ) -> Result<Link> {
        if remote.acts_alone() {
            return Err(Error::new(
                Code::SignInUnsupported,
                "this server uses client credentials, not a sign-in",
            ));
        }
        self.vault().await?;
        let redirect_uri = match elsewhere.or(remote.oauth.redirect_uri.as_deref()) {
            Some(named) => named.to_owned(),
            None => self.shared.working_redirect_uri().await?,
        };
        let connect_url = self.shared.settings.connect_url.as_deref();
        let connect_url = connect_url.filter(|_| elsewhere.is_none());
        let _lease = self.lease("link").await?;
        let shared = self.update(|row| {
            let live = self
                .live_link(row, remote, &redirect_uri, connect_url.is_some())
                .filter(|_| asker != Asker::PersonInsisting);
            row.link_owed &= live.is_none();
            // An invitation outlives a decline, and whoever asks again has put that behind them.
            row.setback
                .take_if(|_| live.is_some() && connect_url.is_some());
            row.expire_sign_ins(self.shared.now());
            if asker == Asker::PersonInsisting {
                row.registrations
                    .iter_mut()
                    .for_each(|known| known.doubt = known.doubt.max(Doubt::Slight));
            }
            Ok(live)
        });
        if let Some(link) = shared.await? {
            return Ok(link);
        }
        let row = self.row()?;
        let step_up = row.step_up.as_ref().filter(|step_up| step_up.pending);
        if let Some(step_up) =
            step_up.filter(|s| asker == Asker::Server && s.offers >= MAX_OFFERS_OF_SAME_SCOPES)
        {
            let scopes = mcpkeep_core::text::excerpt(&step_up.scopes.join(" "), 300);
            let message = format!(
                "the server still wants more access, though `{scopes}` was asked for twice"
            );
            return Err(Error::new(Code::InsufficientScope, message));
        }
        let sign_in = self.begin(server, remote, &row, redirect_uri).await?;
        let sign_in = match connect_url {
            Some(base) => self.invitation_to(sign_in, base),
            None => sign_in,
        };
        self.keep(&row, sign_in).await
    }

    /// Stores a sign-in that was begun from `row`, and gives its link.
    pub(super) async fn keep(&self, row: &AccountRow, sign_in: SignIn) -> Result<Link> {
        self.update(|current| {
            if current.is_unused() {
                return Err(removed());
            }
            // A logout came between.
            if current.generation != row.generation && current.sign_ins.is_empty() {
                return Err(super::grant::changed_meanwhile());
            }
            match sign_in.invitation.as_ref().map(|id| current.sign_in(id)) {
                Some(invitation) => require_open(invitation)?,
                None => {
                    if let Some(step_up) = current.step_up.as_mut().filter(|s| s.pending) {
                        step_up.offers += 1;
                    }
                }
            }
            (current.link_owed, current.setback) = (false, None);
            let sign_in = SignIn {
                superseded: current.epoch != row.epoch,
                ..sign_in.clone()
            };
            current.add_sign_in(sign_in, self.shared.now());
            Ok(())
        })
        .await?;
        sign_in.link(self.shared.now()).ok_or_else(|| {
            Error::new(
                Code::Timeout,
                "the sign-in link expired while it was being made",
            )
        })
    }

    /// One that asks for enough, and that leaves the person time to use it.
    fn live_link(
        &self,
        row: &AccountRow,
        remote: &Remote,
        redirect_uri: &str,
        invites: bool,
    ) -> Option<Link> {
        let now = self.shared.now();
        let wanted = row
            .step_up
            .as_ref()
            .map_or(&[][..], |step_up| &step_up.scopes);
        let suits = |sign_in: &&SignIn| {
            !sign_in.superseded
                && sign_in.is_invitation() == invites
                && sign_in.invitation.is_none()
                && sign_in.redirect_uri == redirect_uri
                && sign_in.server_url == remote.url_digest
                // An invitation's scopes are chosen when it is opened.
                && (invites || wanted.iter().all(|scope| sign_in.scopes.contains(scope)))
                && until(now, sign_in.expires_at) > self.shared.settings.shortest_link_life()
        };
        row.sign_ins
            .iter()
            .rev()
            .filter(suits)
            .find_map(|sign_in| sign_in.link(now))
    }

    pub(super) async fn begin(
        &self,
        server: &Key,
        remote: &Remote,
        row: &AccountRow,
        redirect_uri: String,
    ) -> Result<SignIn> {
        let (cx, challenge) = (&self.shared.oauth, row.challenge.as_ref());
        let discovered = oauth::discover(cx, &remote.target(), challenge, &mut Vec::new()).await?;
        let client = self.client(remote, &discovered, &redirect_uri).await?;
        let also = row
            .step_up
            .as_ref()
            .map_or(&[][..], |step_up| &step_up.scopes);
        let scopes = oauth::select_scopes(&discovered, &remote.oauth, challenge, also);
        let request = oauth::authorize(
            cx,
            &discovered,
            &client,
            &remote.oauth,
            &redirect_uri,
            &scopes,
        )?;
        let redirect_is_fixed = remote.oauth.redirect_uri.is_some();
        let loopback = match Url::parse(&redirect_uri) {
            // Only a trusted author may choose a port for us to listen on.
            Ok(uri) if redirect_is_fixed => {
                remote.trusted && uri.scheme() == "http" && mcpkeep_core::is_loopback(&uri)
            }
            _ => {
                self.shared.settings.redirect_uri.is_none()
                    && self.shared.is_own_redirect(&redirect_uri)
            }
        };
        Ok(SignIn {
            id: state_tag(request.state.expose()),
            agent: server.agent.clone(),
            server: server.name.clone(),
            server_url: remote.url_digest.clone(),
            provider: discovered.provider,
            client,
            resource: discovered.resource,
            scopes,
            redirect_uri,
            redirect_is_fixed,
            loopback,
            superseded: false,
            invitation: None,
            browser: None,
            link_digest: digest([request.url.as_str()]),
            expires_at: after(self.shared.now(), self.shared.settings.sign_in_ttl),
            stage: Stage::Waiting {
                url: request.url.into(),
                verifier: request.verifier,
            },
        })
    }

    /// Has the next link ask for the challenge's scopes as well as all that was asked for before.
    pub async fn want_scopes(&self, remote: &Remote, challenge: Option<&Challenge>) -> Result<()> {
        let grant = self.grant(remote).await?;
        let held = grant
            .iter()
            .flat_map(|grant| &grant.origin)
            .flat_map(|origin| origin.scopes.iter().cloned());
        let named = challenge
            .and_then(|challenge| challenge.scope.as_deref())
            .unwrap_or_default();
        let wanted: Vec<String> = held
            .chain(named.split_whitespace().map(str::to_owned))
            .collect();
        self.update(|row| {
            let step_up = row.step_up.get_or_insert(StepUp {
                scopes: Vec::new(),
                offers: 0,
                pending: true,
            });
            step_up.pending = true;
            for scope in &wanted {
                if !step_up.scopes.contains(scope) && step_up.scopes.len() < MAX_SCOPES {
                    step_up.scopes.push(scope.clone());
                    // Scopes that the grant was already asked with make no new offer.
                    if named.split_whitespace().any(|name| name == scope) {
                        step_up.offers = 0;
                    }
                }
            }
            if row.challenge.is_none() {
                row.challenge = challenge.cloned();
            }
            Ok(())
        })
        .await
    }

    /// Whether there is no grant for this URL, or one that is known to fall short.
    pub async fn wants_sign_in(&self, remote: &Remote) -> Result<bool> {
        let more_scope = self
            .row()?
            .step_up
            .as_ref()
            .is_some_and(|step_up| step_up.pending);
        Ok(more_scope || self.grant(remote).await?.is_none())
    }
}
