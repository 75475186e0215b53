//! An interactive sign-in: showing the link, opening the browser, and waiting for the redirect.

use std::convert::Infallible;

use mcpkeep::{Agent, Class, Code, Error, Link, Result, Status, Tenant};

use crate::context::Context;
use crate::terminal::input::Pastes;
use crate::terminal::status::logged_in_browser;
use crate::terminal::{Exit, Signal, browser, input, spin};

/// How the wait ended, when it was not with an error.
pub enum SignInOutcome {
    SignedIn(Box<Status>),
    /// By a signal, which has been reported.
    Stopped(Exit),
}

/// Shows the link and waits until it has been used. The manager must answer callbacks.
pub async fn wait(
    context: &Context,
    name: &str,
    mut link: Link,
    open_browser: bool,
) -> Result<SignInOutcome> {
    let (tenant, agent) = (context.tenant().await?, context.agent().await?);
    let signal = context.signals.claim();
    let terminal = Pastes::begin();
    let pastes = take_pastes(context, &tenant, name, terminal.as_ref());
    tokio::pin!(signal, pastes);
    loop {
        show(context, name, &link);
        if open_browser {
            browser::open(link.url());
        }
        let login = tokio::select! {
            biased;
            login = agent.wait_for_sign_in(name, &link) => login?,
            signal = &mut signal => return stop(context, &agent, name, &link, signal).await,
            never = &mut pastes => match never {},
        };
        match login.link {
            Some(next) => link = next,
            None => return Ok(SignInOutcome::SignedIn(login.status.into())),
        }
        context.output.note("\nThat link no longer serves.");
    }
}

fn show(context: &Context, name: &str, link: &Link) {
    let output = &context.output;
    output.note(format!("To sign in to {name}, open:\n\n  {}\n", link.url()));
    let callback = output.suggest(&format!("login {name} --callback URL"));
    output.note(match (link.returns_to_loopback(), input::is_interactive()) {
        _ if link.expires_at().is_none() => format!("To finish, {}.", logged_in_browser(output)),
        (true, true) => format!(
            "If the browser is on another machine, paste the address that it ends at here, or give it to {callback}."
        ),
        (true, false) => format!("If the browser is on another machine, give the address that it ends at to {callback}."),
        (false, true) => "Then paste the address that the browser ends at here.".to_owned(),
        (false, false) => format!("Then give the address that the browser ends at to {callback}."),
    });
    // A spinner would wipe out a paste as it is typed.
    output.note("Waiting…");
}

/// Completes sign-ins from pasted redirect URLs. It never returns, since [`wait`] sees a success.
async fn take_pastes(
    context: &Context,
    tenant: &Tenant,
    name: &str,
    terminal: Option<&Pastes>,
) -> Infallible {
    let output = &context.output;
    while let Some(terminal) = terminal
        && let Some(line) = terminal.next().await
    {
        if line.trim().is_empty() {
            continue;
        }
        match tenant.complete_sign_in(line.trim()).await {
            Ok(done) => match done.status {
                Some(status) if status.name.as_str() != name => {
                    output.note(format!("That signed in to {}.", status.name));
                }
                _ => continue,
            },
            Err(error) if will_finish(&error) => output.warn_of(&delayed(error)),
            Err(error) => output.warn_of(&error),
        }
        output.note("Still waiting…");
    }
    std::future::pending().await
}

/// Whether the redirect was stored despite this error, so that its code exchange is retried.
pub fn will_finish(error: &Error) -> bool {
    error.class() == Class::Transient && error.code() != Code::StoreUnavailable
}

pub fn delayed(error: Error) -> Error {
    error.with_hint(
        "the redirect is stored, and the sign-in will finish by itself: any running mcpkeep tries again",
    )
}

async fn stop(
    context: &Context,
    agent: &Agent,
    name: &str,
    link: &Link,
    signal: Signal,
) -> Result<SignInOutcome> {
    let output = &context.output;
    let login = output.suggest(&format!("login {name}"));
    let consequence = match signal {
        Signal::Interrupt => {
            spin(agent, "Cancelling", agent.cancel_sign_in(name, link)).await?;
            Error::new(Code::SignInCancelled, "the sign-in was cancelled")
                .with_hint(format!("run {login} to start again"))
        }
        Signal::Terminate => Error::new(
            Code::SignInRequired,
            "stopped with the sign-in still pending",
        )
        .with_hint(format!("run {login} to go on with the same link")),
    };
    Ok(SignInOutcome::Stopped(output.stopped(signal, &consequence)))
}
